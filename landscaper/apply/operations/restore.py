"""Brings back an object that is being deleted, or that a failed job has adopted.

Landscaper holds up the deletion of a root Installation, a Fleet or a Module, and of a Target or its Secret
that waits for an uninstall. If such an object is applied meanwhile, it makes way for its successor.
"""

from contextlib import suppress

import structlog

from landscaper.api import names
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.model.desired import Owner
from landscaper.apply.model.inventory import Entry
from landscaper.apply.operations.context import Context
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.runtime.watch import Progress, wait_until_gone

log = structlog.get_logger()

_KINDS = ("Installation", "Fleet", "Module")
_RESTORED_METADATA = ("labels", "annotations", "managedFields")


def is_top_level(kind: Kind) -> bool:
    return kind.group == names.GROUP and kind.name in _KINDS


def can_make_way(kind: Kind, live: Json) -> bool:
    """Whether the object is being deleted, and can be replaced."""
    return "deletionTimestamp" in live["metadata"] and (is_top_level(kind) or _is_only_in_use(live))


async def make_way(client: Client, kind: Kind, live: Json, progress: Progress) -> None:
    """Lets the object go without an uninstall. The caller then creates it again."""
    key, uid = key_of(live), live["metadata"]["uid"]
    change: Json = {"annotations": {names.RESTORE: "true"}}
    if _is_only_in_use(live):
        # It must stay if it cannot be made again, as in a namespace that is being deleted.
        with suppress(Conflict):
            await client.dry_run().create(kind, live | {"metadata": key._asdict()})
        change = {"finalizers": None}
    with suppress(NotFound, Conflict):
        await client.patch(kind, key, {"metadata": {"uid": uid} | change})
    await wait_until_gone(client, {(kind, key): uid}, progress)


def _is_only_in_use(live: Json) -> bool:
    return bool(live["metadata"].get("finalizers") == [names.IN_USE_FINALIZER])


async def give_back(context: Context, entry: Entry) -> None:
    """Makes an adopted object what it was before. If the server refuses that, it stays as it is."""
    client, before = context.client, entry.before
    kind = await client.served_kind(entry.api_version, entry.kind)
    live = await client.get(kind, entry.key) if kind else None
    if not before or not kind or not live or Owner.of(live) != context.owner:
        return
    metadata = live["metadata"] | {name: before["metadata"].get(name) for name in _RESTORED_METADATA}
    try:
        await client.replace(kind, before | {"metadata": metadata})
    except ApiError as error:
        if error.status not in (403, 422):
            raise
        # The server's message may quote a Secret's earlier content, which nothing masks.
        log.warning("object not restored", item=str(context.owner.item), object=str(entry.identity))
