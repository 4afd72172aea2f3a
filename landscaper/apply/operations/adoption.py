"""Remembers the objects that a job finds in the cluster, so that its failure does not cost them.

An adopted object becomes the item's to delete only once a job has succeeded with it.
"""

import structlog

from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import Owner
from landscaper.apply.model.inventory import Entry, Inventory
from landscaper.apply.operations.context import Context
from landscaper.kube.errors import ApiError

log = structlog.get_logger()

_RESTORED_METADATA = ("labels", "annotations", "managedFields")


def with_adopted(inventory: Inventory, entry: Entry, live: Json, restorable: bool) -> Inventory | None:
    """Returns the inventory to store before the entry's object is taken, or None if it needs no change."""
    # What another item has given up must not be left behind by both.
    adopted, identity = not Owner.of(live), entry.identity
    index = next(index for index, known in enumerate(inventory.entries) if known.identity == identity)
    entries = list(inventory.entries)
    if entries[index].uid or not (adopted or restorable):
        return None
    before = {name: value for name, value in live.items() if name != "status"} if restorable else None
    entries[index] = entries[index].replace(adopted=adopted, keep=entry.keep or adopted, before=before)
    return inventory.replace(entries=tuple(entries))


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
