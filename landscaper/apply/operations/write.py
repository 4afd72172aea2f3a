"""Creates or updates one object, with server-side apply where that can do it, and else with a patch.

Server-side apply cannot remove a field that the item has not applied itself. It also refuses a list that has
a key twice, and fails on managedFields from an API version that lacks one of the object's fields. In those
cases the whole object is computed here and written in one patch, so that a workload rolls out only once. An
apply then makes the item the owner of its fields. Every step also works as a dry run.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.model.field_sets import fields_of, union
from landscaper.apply.model.managers import PATCH_MANAGER, Managers, with_entries
from landscaper.apply.model.merge import Merge, Path, without
from landscaper.base.values import map_at
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, Conflict, Invalid

_MOST_DRY_RUNS = 200
_TRIES = 5
# The field of the cause that quotes the patched object.
_WHOLE_OBJECT = "patch"
_NO_FIELD = ("", _WHOLE_OBJECT)
# Removing somebody's keys would get a Secret under its size limit, but their values may exist nowhere else.
_NO_OBSTACLES = ("metadata", "status", "data", "binaryData")


async def create(client: Client, kind: Kind, body: Json, manager: str) -> Json:
    """Raises Conflict if another item has just created the object."""
    try:
        return await client.apply(kind, body, manager, force=False)
    except Invalid as refusal:
        if _names_fields(refusal):
            raise
        with suppress(Invalid):
            return await client.create(kind, body, PATCH_MANAGER, strict=True)
        raise


async def with_managers(client: Client, kind: Kind, live: Json, manager: str) -> Json:
    """An object from a backup may have no managedFields. Any apply gives all its fields a manager."""
    if live["metadata"].get("managedFields"):
        return live
    nothing = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": key_of(live)._asdict()}
    try:
        tried = await client.dry_run().apply(kind, nothing, manager)
    except Invalid:
        # The server has dropped them because a list's member lacks its key. Only a patch can fix that.
        return live
    return with_entries(live, Managers(tried, manager).entries)


@dataclass(frozen=True)
class Write:
    client: Client
    kind: Kind
    body: Json
    manager: str
    removes_leftovers: bool
    """Whether the fields that other tools have set are removed even if they are not in the way."""
    adopts: bool
    """Whether the object is not the item's yet."""

    async def over(self, live: Json, if_unchanged: bool) -> Json:
        """Updates the object. Raises Conflict if it has changed since `live` was read, and that matters."""
        managers = Managers(live, self.manager)
        if managers.leftovers(self.removes_leftovers) or self._merge(managers).resets_default:
            try:
                return await self._patch(managers)
            except Invalid as refusal:
                # A leftover may be immutable. It stays then.
                try:
                    return await self._apply(live)
                except Invalid as second:
                    raise (refusal if _names_fields(refusal) else second) from None
        try:
            return await (self._apply(live) if if_unchanged else self._apply_to_latest(live))
        except ApiError as refusal:
            if not isinstance(refusal, Invalid) and not self._may_be_outdated(live, refusal):
                raise
            try:
                return await self._patch(managers)
            except Invalid as second:
                raise (second if _names_fields(second) else refusal) from None

    async def _apply(self, live: Json) -> Json:
        return await self.client.apply(self.kind, _at_version_of(live, self.body), self.manager)

    async def _apply_to_latest(self, live: Json) -> Json:
        """Unless a field is another manager's, a busy object's newer status is no reason to start again."""
        with suppress(Conflict):
            return await self.client.apply(self.kind, self.body, self.manager, force=False)
        return await self._apply(live)

    def _may_be_outdated(self, live: Json, error: ApiError) -> bool:
        """Whether managedFields from another API version could be why an apply has failed."""
        versions = {entry.get("apiVersion") for entry in Managers(live, self.manager).entries}
        return (error.status == 500 or isinstance(error, Invalid)) and bool(
            versions - {self.kind.api_version}
        )

    def _merge(self, managers: Managers) -> Merge:
        going = union(managers.applied, managers.leftovers(self.removes_leftovers))
        return Merge(managers.live, self.body, going, fields_of(managers.staying(self.removes_leftovers)))

    async def _patch(self, managers: Managers) -> Json:
        live, merge = managers.live, self._merge(managers)
        try:
            patched = await self._send(self.client, live, merge.result)
        except Invalid as refusal:
            cleared = await self._without_obstacles(merge, refusal)
            patched = await self._send(self.client, live, cleared)
        return patched if self.client.is_dry_run else await self._take_ownership(patched)

    async def _send(self, client: Client, live: Json, wanted: Json) -> Json:
        patch = _at_version_of(live, _merge_patch(live, wanted))
        # If `with_managers` has made these up, storing them lets the server track owners from now on.
        patch = with_entries(patch, Managers(live, self.manager).entries)
        return await client.patch(self.kind, key_of(live), patch, manager=PATCH_MANAGER, strict=True)

    async def _take_ownership(self, patched: Json) -> Json:
        """The patch has woken the object's controller, so these writes expect it to have changed again."""
        try:
            applied = await self._apply_in_this_version(patched)
        except Invalid:
            # The next update takes the patch's fields for leftovers, and so patches again.
            return patched
        await self._rewrite_entries(applied, lambda found: found.without_leftovers(self.removes_leftovers))
        # A later version may hold somebody's edit, which drift repair must not take for our own write.
        return applied

    async def _apply_in_this_version(self, live: Json) -> Json:
        try:
            return await self.client.apply(self.kind, self.body, self.manager)
        except ApiError as error:
            if not self._may_be_outdated(live, error):
                raise
        version = {"apiVersion": self.kind.api_version}
        await self._rewrite_entries(live, lambda found: [entry | version for entry in found.entries])
        return await self.client.apply(self.kind, self.body, self.manager)

    async def _rewrite_entries(self, live: Json, rewrite: Callable[[Managers], list[Json]]) -> Json:
        for _ in range(_TRIES):
            entries = rewrite(Managers(live, self.manager))
            patch = _at_version_of(live, {"metadata": {"managedFields": entries}})
            with suppress(Conflict):
                return await self.client.patch(self.kind, key_of(live), patch, manager=self.manager)
            live = await self.client.get(self.kind, key_of(live)) or live
        raise Conflict("it keeps changing")

    async def _without_obstacles(self, merge: Merge, refusal: Invalid) -> Json:
        """Removes the fields that are not in the manifest, and for which the server refuses it.

        A field is removed only if a dry run shows that one of the server's objections goes with it.
        """
        if any(cause.immutable for cause in refusal.causes):
            raise refusal
        # In a custom resource, a controller's field may be a lock that a validation rule enforces.
        any_owner = self.adopts or _is_built_in(self.kind)
        named = {_path_of(cause.field) for cause in refusal.causes if cause.field not in _NO_FIELD}
        suspects = [
            extra.path
            for extra in merge.extras
            if extra.path[0] not in _NO_OBSTACLES
            and (any_owner or not extra.has_owner)
            and any(_is_near(extra.path, path) for path in named)
        ]
        wanted = merge.result
        # Going backwards keeps the indexes of the remaining suspects valid.
        for path in sorted(suspects, reverse=True)[:_MOST_DRY_RUNS]:
            try:
                await self._send(self.client.dry_run(), merge.live, without(wanted, path))
            except Invalid as error:
                if _names_fields(error) and len(error.causes) < len(refusal.causes):
                    wanted, refusal = without(wanted, path), error
            else:
                return dict(without(wanted, path))
        raise refusal


def _is_built_in(kind: Kind) -> bool:
    return "." not in kind.group or kind.group.endswith(".k8s.io")


def _names_fields(error: Invalid) -> bool:
    """Whether the object has failed validation. An error about the patch itself quotes the whole object."""
    return any(cause.field not in _NO_FIELD for cause in error.causes)


def _path_of(field: str) -> Path:
    """Reads the path in a cause, such as spec.ports[1].name. The object itself is called <nil> there."""
    steps = re.findall(r"[^.\[\]]+", field.removeprefix("<nil>"))
    return tuple(int(step) if step.isdecimal() else step for step in steps)


def _is_near(extra: Path, named: Path) -> bool:
    """Whether the field is in or around the named one, or is beside it or beside its parent."""
    shared = min(len(extra), len(named))
    parent = extra[:-1]
    return extra[:shared] == named[:shared] or (
        named[: len(parent)] == parent and len(named) <= len(extra) + 1
    )


def _at_version_of(live: Json, body: Json) -> Json:
    version = {"resourceVersion": live["metadata"]["resourceVersion"]}
    return body | {"metadata": body.get("metadata", {}) | version}


def _merge_patch(before: Json, after: Json) -> Json:
    patch: dict[str, Any] = dict.fromkeys(before.keys() - after.keys())
    for name, value in after.items():
        if value != (old := before.get(name)):
            patch[name] = (
                _merge_patch(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
            )
    return patch


async def merge_patch(client: Client, kind: Kind, key: Key, patch: Json, manager: str = "") -> Json:
    """Sends a patch whose content comes from a manifest, and keeps the object out of the error.

    If the patched object cannot be decoded, the API server quotes all of it, including a Secret's data.
    """
    try:
        return await client.patch(kind, key, patch, manager=manager)
    except Invalid as error:
        if all(cause.field != _WHOLE_OBJECT for cause in error.causes):
            raise
        refusal = Invalid("the patch has a value of the wrong type or format", error.status, error.reason)
    # An apply of the same fields fails for the same reason, and its error does not quote the live object.
    metadata = map_at(patch, "metadata") | key._asdict()
    trial = patch | {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    await client.dry_run().apply(kind, trial, manager)
    raise refusal
