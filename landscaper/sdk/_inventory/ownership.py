"""Decides whether another item still owns an object, or is about to give it up."""

import asyncio

from cachetools import TTLCache

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.apply.model.desired import Owner
from landscaper.apply.model.inventory import Identity, Inventory
from landscaper.engine.core.controls import MAX_NESTING, Controls
from landscaper.kube.client import Client
from landscaper.sdk.storage import State


class Ownership:
    """Reads other items' inventories, each at most once a second however many objects change owner."""

    def __init__(self, management: Client) -> None:
        self._management = management
        self._lookups: TTLCache[Key, asyncio.Future[set[Identity]]] = TTLCache(maxsize=64, ttl=1)

    async def is_claimed(self, other: Owner, identity: Identity) -> bool:
        lookup = self._lookups.get(other.item)
        if lookup is None:
            lookup = self._lookups[other.item] = asyncio.ensure_future(self._claimed_by(other.item))
        return identity in await lookup

    async def _claimed_by(self, key: Key) -> set[Identity]:
        raw = (
            await self._management.get(DeployItem.kind, key) if all(map(names.is_object_name, key)) else None
        )
        item = DeployItem.model_validate(raw) if raw else None
        if not item or item.deleting or _is_finished_hook(item) or await self._is_outdated(item):
            return set()
        inventory = Inventory.from_stored(await State(self._management, key).load())
        return {entry.identity for entry in inventory.entries if not entry.dropped}

    async def _is_outdated(self, item: DeployItem) -> bool:
        """Returns whether a newer run drops or changes the item. That run may be waiting for our job."""
        lineage: list[Installation] = []
        name = item.installation
        while name and len(lineage) <= MAX_NESTING:
            if not (raw := await self._management.get(Installation.kind, Key(item.key.namespace, name))):
                break
            lineage.append(Installation.model_validate(raw))
            name = lineage[-1].parent
        if not lineage or not (run := lineage[0].status.run):
            return False
        awaits_run = any(each.parent and each.status.phase == Phase.INIT for each in lineage)
        replaced = run.items.get(item.name) != item.status.job_id.partition("-")[0]
        return replaced or awaits_run or not Controls(tuple(lineage)).current


def _is_finished_hook(item: DeployItem) -> bool:
    """A finished hook owns nothing: what it applied ahead of an upgrade passes to the regular item."""
    return names.HOOK in item.metadata.annotations and not item.status.job_open
