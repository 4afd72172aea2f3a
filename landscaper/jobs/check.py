"""Defines `Check`, which is one look at an item between its jobs, and what is kept from one to the next."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from landscaper.api.kinds.deployitem import DeployItem, DeployItemStatus, ItemInput
from landscaper.api.kinds.managed_resources import DRIFTED, with_listed
from landscaper.api.meta.base import Json, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase, conditions_for
from landscaper.apply.drift.repair import DriftCheck, ObjectDrift
from landscaper.apply.drift.trouble import Troubles
from landscaper.apply.drift.wakeups import Wakeups
from landscaper.apply.model.desired import desired_objects
from landscaper.apply.model.inventory import Inventory
from landscaper.apply.model.options import ApplyOptions, Manifest
from landscaper.apply.model.pod_config import with_checksums
from landscaper.apply.operations.apply import Applier
from landscaper.base.masking import masked
from landscaper.jobs.inventory import JobInventory
from landscaper.jobs.status import Channel
from landscaper.kube.client import Client
from landscaper.kube.errors import Conflict, NotFound
from landscaper.runtime.watch import Located

_FINDINGS_SHOWN = 5
_WRITE_TRIES = 3
_TURN_SECONDS = 1


@dataclass(slots=True)
class CheckState:
    """What the checks of one item hand on, until its next job. It is only in memory."""

    wakeups: Wakeups = field(default_factory=Wakeups)
    drift: dict[Located, ObjectDrift] = field(default_factory=dict)
    troubles: Troubles | None = None
    polled_at: float = field(default_factory=time.time)
    """When a check has last asked whether an interval is over."""


class Turn:
    """A check's hold on a worker of the queue.

    A check that takes long goes on without its worker. So a cluster that is down, a Terraform plan or a
    `monitor` that never returns keeps no other item waiting.
    """

    def __init__(self, enqueue: Callable[[], None]) -> None:
        self._enqueue = enqueue
        self._has_worker = asyncio.Event()
        self._released = asyncio.Event()
        self._kept = asyncio.Lock()

    async def serve(self) -> None:
        """Occupies the worker that calls this, until the turn is over."""
        self._released.clear()
        self._has_worker.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_TURN_SECONDS):
                await self._released.wait()
        async with self._kept:
            self._has_worker.clear()

    def release(self) -> None:
        self._released.set()

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Runs a costly block with a worker, however long it takes. Without one, it queues up again first."""
        if not self._has_worker.is_set():
            self._enqueue()
            await self._has_worker.wait()
        async with self._kept:
            yield


class Check(Channel):
    """Reports in the status of an item whose job has ended. It never changes the phase."""

    def __init__(
        self, client: Client, item: DeployItem, wrote: Callable[[Json], None], state: CheckState, turn: Turn
    ) -> None:
        super().__init__(item)
        self.state = state
        self.turn = turn
        self._client = client
        self._wrote = wrote

    async def until_woken(self) -> None:
        """Ends this check and begins the next in the same task, for a `monitor` that does not return."""
        woken = asyncio.Event()
        self.state.wakeups.arm(woken.set)
        self.turn.release()
        await woken.wait()
        self.state.wakeups.begin()

    async def report_drift(self, findings: str, drifted: Iterable[Located] = ()) -> None:
        listed = with_listed(self.item.status.provider_status, DRIFTED, drifted)
        await self.set_reason(
            Reason.DRIFTED if findings else Reason.SUCCEEDED, findings, provider_status=listed
        )

    async def report_inputs(self, inputs: tuple[ItemInput, ...]) -> None:
        self.inputs, status = inputs, self.item.status
        if inputs != status.inputs:
            await self.set_reason(status.reason, status.message)

    async def set_reason(self, reason: str, message: str, **changes: Any) -> None:
        def with_reason(before: DeployItemStatus) -> DeployItemStatus:
            conditions = conditions_for(
                before.conditions,
                Phase.SUCCEEDED,
                reason,
                masked(message, self.secrets),
                before.observed_generation,
                utc_now(),
                before.health,
            )
            return before.replace(conditions=conditions, inputs=self.inputs, **changes)

        await self.change_status(with_reason)

    async def change_status(self, change: Callable[[DeployItemStatus], DeployItemStatus]) -> None:
        # After a conflict, the watch either delivers the newer item or ends the check.
        item = None
        for pause in range(_WRITE_TRIES):
            if item is self.item:
                await asyncio.sleep(pause)
            item = self.item
            if (status := change(item.status)) == item.status:
                return
            with suppress(Conflict, NotFound):
                version = item.metadata.resource_version
                self._wrote(await self._client.set_status(item.kind, item.key, version, status.to_json()))
                return
        raise Conflict("the item's status keeps changing")


async def check_objects(
    check: Check,
    inventory: JobInventory,
    manifests: Iterable[Manifest],
    options: ApplyOptions,
    namespace: str,
) -> None:
    """Watches the objects of an item, repairs those that have drifted, and reports what is left."""
    job, context, state = inventory.job, inventory.context, check.state
    ours = {entry.identity for entry in inventory.current.entries if not entry.dropped}
    wanted = await desired_objects(context.client, manifests, context.owner, namespace)
    wanted = with_checksums(wanted, options, inventory.current.salt)
    objects = [desired for desired in wanted if desired.entry.identity in ours]

    async def save(changed: Inventory) -> None:
        await job.state.save(changed.to_json())
        inventory.current = changed

    applier = Applier(context, options, inventory.current)
    drift = DriftCheck(applier, state.wakeups, state.drift, job.target.name, save, job.uninterruptible)
    applied, job.inputs.applied = job.inputs.applied, None
    findings = await drift.run(
        objects, job.services.watches, await job.connector(), applied, check.turn.kept()
    )
    if drift.has_recreated and options.exports.exports and check.item.installation:
        reason = "a deleted object was made again, so the exports are read again"
        await check.set_reason(Reason.DRIFTED, reason, job_wanted=True)
    else:
        await check.report_drift(_summary(sorted(findings.values())), sorted(findings, key=str))


def _summary(findings: list[str]) -> str:
    shown, more = "; ".join(findings[:_FINDINGS_SHOWN]), len(findings) - _FINDINGS_SHOWN
    return f"{shown}; and {more} more" if more > 0 else shown
