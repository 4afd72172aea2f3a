"""Lets drift repair write an item's status, update its inventory and request a new job."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from landscaper.apply.model.desired import Desired
from landscaper.apply.model.inventory import ClusterIdentity, Identity, Inventory, identity_of
from landscaper.apply.model.options import ApplyOptions
from landscaper.apply.wait.watch import Located
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.sdk.monitor_job import MonitorJob

_IDENTITY_SECONDS = 1
_identities: WeakKeyDictionary[Client, tuple[float, ClusterIdentity]] = WeakKeyDictionary()


async def _recent_identity(client: Client) -> ClusterIdentity:
    """After a restart, thousands of items ask the same cluster in a row, and can share an answer."""
    now, known = time.monotonic(), _identities.get(client)
    if not known or now - known[0] > _IDENTITY_SECONDS:
        known = _identities[client] = now, await identity_of(client)
    return known[1]


@dataclass
class ItemDriftReporter:
    job: MonitorJob[Any]
    client: Client
    inventory: Inventory
    options: ApplyOptions
    _confirmed: bool = False
    _one_save: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def report(self, findings: str, drifted: list[Located]) -> None:
        await self.job._drift.report_drift(findings, drifted)

    async def confirm_cluster(self) -> None:
        """Raises BadInput if the Target no longer points at the cluster that the inventory describes."""
        before = self.inventory.cluster
        if before and not self._confirmed and not before.same_as(await _recent_identity(self.client)):
            raise BadInput(
                f'the Target "{self.job.target.name}" now points at another cluster; '
                "to deploy there, run `landscaper reconcile`"
            )
        self._confirmed = True

    async def forget_uids(self, found: list[tuple[Desired, str]]) -> None:
        """Clears the stored UIDs that differ from those found, if drift is to be repaired.

        Without a UID, an object is recognized by its owner mark, so an uninstall also deletes a recreated
        one.
        """
        async with self._one_save:
            stale = {
                identity
                for desired, uid in found
                if self._uids.get(identity := desired.entry.identity) not in ("", uid)
            }
            if stale and self.options.drift == "repair":
                entries = (
                    each.replace(uid="") if each.identity in stale else each
                    for each in self.inventory.entries
                )
                self.inventory = self.inventory.replace(entries=tuple(entries))
                await self.job.state.save(self.inventory.to_json())
                self._uids.update(dict.fromkeys(stale, ""))

    @cached_property
    def _uids(self) -> dict[Identity, str]:
        return {entry.identity: entry.uid for entry in self.inventory.entries}

    async def recreated(self) -> None:
        if self.options.exports.exports:
            await self.job.request_job("a deleted object was made again, so the exports are read again")

    def uninterruptible(self) -> AbstractAsyncContextManager[None]:
        return self.job.uninterruptible()
