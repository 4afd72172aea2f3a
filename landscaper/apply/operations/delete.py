"""Deletes the objects that an inventory lists, one deletion group after another."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from landscaper.api.builtin import CRD
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.model.desired import Owner
from landscaper.apply.model.inventory import Entry, Identity
from landscaper.apply.model.options import CustomGroup, DeletionGroup, PredefinedGroup, ResourceType
from landscaper.apply.operations.context import Context
from landscaper.apply.wait.in_use import wait_until_unused
from landscaper.apply.wait.watch import wait_until_gone
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import NotFound
from landscaper.runtime.tasks import each

_DEFAULT_ORDER = (
    PredefinedGroup(type="namespaced-resources"),
    PredefinedGroup(type="cluster-scoped-resources"),
    PredefinedGroup(type="crds"),
)


@dataclass(frozen=True)
class _Deletion:
    kind: Kind
    entry: Entry
    owner: Owner | None
    """The item that must still own the object. It is None for `deleteAllResources`."""


async def remove(
    context: Context,
    entries: Sequence[Entry],
    groups: Sequence[DeletionGroup],
    before: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Deletes the entries' objects, and waits until they are gone.

    `before` is called once the deletion is approved, unless the item owns none of the objects any more.
    """
    batches, taken_over = await _approved_groups(context, entries, groups)
    to_delete = [
        (one.kind, one.entry.key)
        for _, client, members in batches
        if client is context.client
        for one in members
    ]
    await wait_until_unused(context.client, to_delete, context.progress)
    if before and not taken_over:
        await before()
    for group, client, members in batches:
        uids = await each(partial(_delete, client, group.force_delete), members)
        terminating = {(one.kind, one.entry.key): uid for one, uid in zip(members, uids, strict=True) if uid}
        await wait_until_gone(client, terminating, context.progress)


async def preview_removal(
    context: Context, entries: Sequence[Entry], groups: Sequence[DeletionGroup]
) -> list[Identity]:
    batches, _ = await _approved_groups(context, entries, groups)
    return list(dict.fromkeys(to_delete.entry.identity for _, _, members in batches for to_delete in members))


async def _approved_groups(
    context: Context, entries: Sequence[Entry], groups: Sequence[DeletionGroup]
) -> tuple[list[tuple[PredefinedGroup | CustomGroup, Client, list[_Deletion]]], bool]:
    """Sorts the objects to delete into their groups, and waits for approval if that is needed.

    The second result is true if there were entries to delete, but all their objects are gone, replaced or
    taken over by another item.
    """
    kinds = {(entry.api_version, entry.kind) for entry in entries}
    served = {kind: await context.client.served_kind(*kind) for kind in kinds}
    listed = [
        _Deletion(kind, entry, context.owner)
        for entry in entries
        if not entry.keep and (kind := served[entry.api_version, entry.kind])
    ]
    live_objects = await each(partial(_get_if_owned, context.client), listed)
    owned = [to_delete for to_delete, live in zip(listed, live_objects, strict=True) if live]
    order = [
        group.predefined_resource_group or group.custom_resource_group for group in groups
    ] or _DEFAULT_ORDER
    batches = [(group, *await _members(context, group, owned)) for group in order if group]
    await context.guard(
        list({to_delete.entry.identity for _, _, members in batches for to_delete in members})
    )
    return batches, bool(listed) and not owned


async def _members(
    context: Context, group: PredefinedGroup | CustomGroup, owned: list[_Deletion]
) -> tuple[Client, list[_Deletion]]:
    if isinstance(group, PredefinedGroup):
        return context.client, [to_delete for to_delete in owned if _scope_of(to_delete.kind) == group.type]
    client = await context.other_cluster(group.target_name) if group.target_name else context.client
    candidates = owned
    if group.delete_all_resources:
        own_entries = {to_delete.entry.identity: to_delete for to_delete in owned if client is context.client}
        found = [to_delete for wanted in group.resources for to_delete in await _all_of(client, wanted)]
        candidates = [own_entries.get(to_delete.entry.identity, to_delete) for to_delete in found]
    return client, [one for one in candidates if any(_matches(wanted, one) for wanted in group.resources)]


def _scope_of(kind: Kind) -> str:
    return (
        "crds" if kind == CRD else "namespaced-resources" if kind.namespaced else "cluster-scoped-resources"
    )


def _matches(wanted: ResourceType, to_delete: _Deletion) -> bool:
    kind, entry = to_delete.kind, to_delete.entry
    return (
        wanted.api_version.rpartition("/")[0] == kind.group
        and wanted.kind in (kind.name, kind.plural)
        and (not wanted.names or entry.name in wanted.names)
        and (not wanted.namespaces or entry.namespace in wanted.namespaces)
    )


async def _all_of(client: Client, wanted: ResourceType) -> list[_Deletion]:
    if not (kind := await client.served_kind(wanted.api_version, wanted.kind)):
        return []
    objects = [
        obj for namespace in wanted.namespaces or ("",) for obj in await client.list_all(kind, namespace)
    ]
    entries = (
        Entry(api_version=kind.api_version, kind=kind.name, **key_of(obj)._asdict()) for obj in objects
    )
    return [_Deletion(kind, entry, None) for entry in entries]


async def _get_if_owned(client: Client, to_delete: _Deletion) -> Json | None:
    """Returns the live object, or None if it is gone, was replaced, or was taken over by another item."""
    live = await client.get(to_delete.kind, to_delete.entry.key)
    if not live or not to_delete.owner:
        return live
    marked, uid = Owner.of(live), to_delete.entry.uid
    # Somebody may have stripped the mark, and an apply may have died before it could record the UID.
    owned = (
        live["metadata"]["uid"] == uid and marked in (None, to_delete.owner)
        if uid
        else marked == to_delete.owner
    )
    return live if owned else None


async def _delete(client: Client, force: bool, to_delete: _Deletion) -> str | None:
    """Deletes one object. Returns its UID if finalizers keep it in the cluster for now."""
    kind, entry = to_delete.kind, to_delete.entry
    if not (live := await _get_if_owned(client, to_delete)):
        return None
    with suppress(NotFound):
        if annotations := entry.annotate_before_delete:
            live = await client.patch(kind, entry.key, {"metadata": {"annotations": annotations}})
        if entry.patch_before_delete:
            live = await client.patch(kind, entry.key, entry.patch_before_delete)
        metadata = live["metadata"]
        # The resource version guards against a takeover since the read, which would not change the UID.
        if not await client.delete(kind, entry.key, metadata["uid"], metadata["resourceVersion"]):
            return None
        if force:
            await client.patch(kind, entry.key, {"metadata": {"uid": metadata["uid"], "finalizers": None}})
        return str(metadata["uid"])
    return None
