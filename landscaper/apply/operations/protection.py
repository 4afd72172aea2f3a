"""Decides what a deletion must leave in place, and words the approval for the data that it would destroy.

An object stays if it has a keep mark, or if another item shares it. A Namespace, CRD or StatefulSet also
stays if its deletion would take along an object that is kept or that an item still wants.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from landscaper.api import names
from landscaper.api.builtin import CRD, NAMESPACE
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.model.desired import Owner
from landscaper.apply.model.inventory import Identity
from landscaper.apply.model.marks import confirm_mark, keep_mark
from landscaper.apply.operations.contents import Contents, contents_of
from landscaper.apply.operations.context import Context
from landscaper.base.errors import listed_briefly
from landscaper.kube.client import Client, key_of

_HOLDS_DATA = {
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("cluster.x-k8s.io", "Cluster"),
    *((names.GROUP, kind) for kind in ("Installation", "Fleet", "Module")),
}
_NAMES_SHOWN = 200


@dataclass(frozen=True)
class Verdict:
    """What it would mean to delete one object."""

    identity: Identity
    stays_because: str = ""
    needs_approval: bool = False
    takes_along: tuple[Identity, ...] = ()
    """The objects with data that Kubernetes would delete together with it."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Protection:
    context: Context
    staying: Collection[Identity] = ()
    """The objects that the item itself keeps or still wants."""
    going: Collection[Identity] = ()
    """The objects that the item is about to delete, unless they are protected."""

    async def verdict(self, client: Client, kind: Kind, live: Json, comes_back: bool = False) -> Verdict:
        """With `comes_back` the object is created again at once, so those who share it lose nothing."""
        identity = Identity(kind.group, kind.name, *key_of(live))
        if reason := _marked(live) or ("" if comes_back else await self._shared(identity, live)):
            return Verdict(identity, f"it {reason}")
        contents = await contents_of(client, kind, live)
        if reason := await self.kept_among(contents):
            return Verdict(identity, reason)
        lost = tuple(sorted(one for one in contents.objects if kind != NAMESPACE or _holds_data(one)))
        notes = []
        if lost:
            notes.append(f"With {identity} would go: {briefly(lost)}")
        if not contents.complete:
            notes.append(f"Not everything that would go with {identity} can be listed")
        elif not lost and kind in (NAMESPACE, CRD):
            notes.append(f"{identity} has no {'custom objects' if kind == CRD else 'volume claims'}")
        if kind == Installation.kind and any(other[:3] == identity[:3] for other in self.staying):
            notes.append(f"If {identity} was renamed, give the new one `movedFrom: {identity.name}`")
        if mark := confirm_mark(live):
            notes.append(f"{identity} is marked `{mark}`")
        return Verdict(identity, "", _holds_data(identity) or bool(notes), lost, tuple(notes))

    async def kept_among(self, contents: Contents) -> str:
        """Returns why one of these objects must not go, or an empty string."""
        for identity, obj in sorted(contents.objects.items()):
            if "deletionTimestamp" in obj["metadata"]:
                continue
            reason = _marked(obj) or await self._shared(identity, obj) or await self._wanted(identity, obj)
            if reason:
                return f"{identity} would go with it, and {reason}"
        return ""

    async def _shared(self, identity: Identity, obj: Json) -> str:
        for other in Owner.sharers_of(obj):
            if other != self.context.owner and await self.context.is_wanted(other, identity):
                return f"is needed by the DeployItem {other.item}"
        return ""

    async def _wanted(self, identity: Identity, obj: Json) -> str:
        if identity in self.going:
            return ""
        if identity in self.staying:
            return "is still wanted"
        metadata, other = obj["metadata"], Owner.of(obj)
        # A controller may copy annotations to what it creates, as a Deployment does to its ReplicaSets.
        if names.KEPT in (metadata.get("annotations") or {}) and not metadata.get("ownerReferences"):
            return "has `policy: keep`"
        if other and other != self.context.owner and await self.context.is_wanted(other, identity):
            return f"is wanted by the DeployItem {other.item}"
        return ""


def at_risk(verdicts: Iterable[Verdict]) -> set[Identity]:
    return {lost for one in verdicts if one.needs_approval for lost in (one.identity, *one.takes_along)}


async def require_approval(
    context: Context, verdicts: Iterable[Verdict], verb: str = "deleting", why: str = ""
) -> None:
    """Waits for approval if any of the verdicts needs it."""
    risky = {one.identity: one for one in verdicts if one.needs_approval}
    if risky:
        notes = [note for identity in sorted(risky)[:_NAMES_SHOWN] for note in risky[identity].notes]
        lines = (f"{verb} {briefly(sorted(risky))} would destroy data", why, *notes)
        lost = [f"{verb} {identity}" for identity in sorted(at_risk(risky.values()))]
        await context.approve_removal("\n".join(filter(None, lines)), lost)


def briefly(identities: Iterable[Identity]) -> str:
    return listed_briefly([str(identity) for identity in identities], _NAMES_SHOWN)


def _marked(obj: Json) -> str:
    mark = keep_mark(obj)
    return mark and f"is marked `{mark}`"


def may_hold_data(identity: Identity) -> bool:
    """Whether an object of this kind can need approval without being marked for it."""
    return _holds_data(identity) or (identity.group, identity.kind) == ("apps", "StatefulSet")


def _holds_data(identity: Identity) -> bool:
    return (identity.group, identity.kind) in _HOLDS_DATA
