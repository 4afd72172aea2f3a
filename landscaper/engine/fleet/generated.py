"""Turns folders, files, branches and pull requests into members, and names them.

A name follows from what the member came from. It gets a hash if another member has it already, or if whoever
pushes a branch could choose it. A member's Installation notes its origin, and so keeps its name whatever
comes, goes or changes in the pattern.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.generator import MAX_MEMBERS, FoundPath, Generate, Head, Listing
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Pin
from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.engine.core.landscape import View
from landscaper.engine.fleet.paths import stored_paths
from landscaper.engine.fleet.previews import listing_of
from landscaper.formats.patterns import open_steps

LABEL = "generated"
# That leaves room for a prefix in the name of a namespace or a Helm release.
_NAME_LENGTH = 40


@dataclass(frozen=True)
class RosterMember:
    name: str
    labels: dict[str, str]
    values: Json = field(default_factory=dict)
    target: str = ""
    """The Target that it imports as `cluster`, if the Fleet selects Targets."""
    origin: Json = field(default_factory=dict)
    """What a generated member came from, such as its `path` or its `branch`."""
    origin_id: str = ""
    """It tells a generated member from all others, for as long as it lives."""
    pins: Mapping[str, Pin] = field(default_factory=dict)
    """The Sources that it reads at a commit of its own, whatever its wave has."""
    annotations: dict[str, str] | None = None
    """Those of its Target, if the template reads them."""

    @property
    def fields(self) -> Json:
        """What expressions see as `member`."""
        target: Json = {"target": self.target} if self.target else {}
        if self.annotations is not None:
            target["annotations"] = self.annotations
        return {"name": self.name, "labels": self.labels, **target, **self.origin}


def generated_members(view: View, fleet: Fleet, targets: Sequence[RosterMember] | None) -> list[RosterMember]:
    """With `targets`, each origin gives a member for every one of them."""
    assert fleet.spec.generate
    # The Installations only ever get the names that are chosen here, so their changes need not repeat this.
    deployed = {
        own.metadata.annotations.get(names.FLEET_ORIGIN, ""): own
        for own in view.peek(Installation, names.FLEET, *fleet.key)
    }
    if fleet.spec.preview_source:
        members = list(_previews(fleet.spec.generate, listing_of(view, fleet), deployed))
    else:
        members = list(map(of_path, stored_paths(view, fleet)))
    return _with_unique_names(on_targets(members, targets), deployed)


def on_targets(members: list[RosterMember], targets: Sequence[RosterMember] | None) -> list[RosterMember]:
    if targets is not None:
        if len(members) * len(targets) > MAX_MEMBERS:
            raise BadInput(
                f"{len(members):,} generated members for each of {len(targets):,} Targets are more than "
                f"{MAX_MEMBERS:,}; narrow spec.generate or spec.targets"
            )
        members = [_on_target(member, target) for member in members for target in targets]
    return members


def origin_fields(generate: Generate) -> tuple[str, ...]:
    """Returns the keys of `origin` for this generator's members."""
    if not generate.preview_source:
        return "path", "folder"
    return ("branch", "commit") if generate.branches else ("branch", "commit", "number")


def _member(origin_id: str, steps: Sequence[str], origin: Json) -> RosterMember:
    name = names.short_name("-".join(steps), origin_id, _NAME_LENGTH)
    numbered = {f"{LABEL}.{number}": step for number, step in enumerate(steps, 1)}
    return RosterMember(name, {LABEL: name} | numbered, origin=origin, origin_id=origin_id)


def of_path(found: FoundPath) -> RosterMember:
    folder = (found.path.rpartition("/")[0] or ".") if found.is_file else found.path
    origin_id = f"{'file' if found.is_file else 'folder'} {found.path}"
    member = _member(origin_id, found.steps, {"path": found.path, "folder": folder})
    return replace(member, labels=member.labels | found.labels, values=found.values)


def _of_branch(head: Head, pattern: str, origin: Json) -> RosterMember:
    """A name decides whose state, export keys and namespace a member gets, so no pusher may choose it."""
    steps = open_steps(pattern, head.branch)
    member = _member(head.id, steps, origin)
    return replace(member, name=names.unchosen_name(steps)) if "*" in pattern else member


def _previews(
    generate: Generate, listing: Listing, deployed: Mapping[str, Installation]
) -> Iterator[RosterMember]:
    """A preview whose last commit cannot be used stays on the one that it has."""
    assert listing.pin
    had = {origin.partition("\n")[0]: own.own_pins.get(generate.source) for origin, own in deployed.items()}
    for head in listing.heads:
        pin = listing.pin.replace(revision=head.commit) if head.state == "Active" else None
        if head.state in ("Unsigned", "Unreadable"):
            pin = had.get(head.id)
        if pin:
            origin = {"branch": head.branch, "commit": pin.revision}
            if generate.branches:
                member = _of_branch(head, generate.branches.pattern, origin)
            else:
                member = _member(head.id, [f"pr-{head.number}"], origin | {"number": head.number})
            yield replace(member, pins={generate.source: pin})


def _on_target(member: RosterMember, target: RosterMember) -> RosterMember:
    """A Target's labels win, so that no file in git moves a cluster to another wave."""
    origin_id = f"{member.origin_id}\n{target.name}"
    name = names.short_name(f"{member.name}-{target.name}", origin_id)
    labels = member.labels | target.labels
    return replace(
        member,
        name=name,
        labels=labels,
        target=target.name,
        origin_id=origin_id,
        annotations=target.annotations,
    )


def _with_unique_names(
    members: list[RosterMember], deployed: Mapping[str, Installation]
) -> list[RosterMember]:
    """The name of one that has left is free. So a folder that moves and keeps its name keeps its member."""
    kept = {
        member.origin_id: own.metadata.annotations.get(names.FLEET_MEMBER, own.name)
        for member in members
        if (own := deployed.get(member.origin_id))
    }
    taken, named = set(kept.values()), []
    for member in members:
        name = kept.get(member.origin_id, member.name)
        if member.origin_id not in kept and name in taken:
            hashed = (names.hashed_name(member.name, [member.origin_id, attempt]) for attempt in count())
            name = next(free for free in hashed if free not in taken)
        taken.add(name)
        named.append(member if name == member.name else replace(member, name=name))
    return named
