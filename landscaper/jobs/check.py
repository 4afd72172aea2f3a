"""Defines `Check`, which is one look at an item between its jobs, and what is kept from one to the next."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem, DeployItemStatus, ItemInput
from landscaper.api.kinds.managed_resources import (
    DIFFERENCES,
    DRIFTED,
    MOST_LISTED,
    dated,
    details_in,
    reference_to,
    with_entries,
    with_listed,
)
from landscaper.api.meta.base import Json, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase, conditions_for
from landscaper.apply.drift.health import ListedPods
from landscaper.apply.drift.pace import Pace
from landscaper.apply.drift.repair import DriftCheck, ObjectDrift
from landscaper.apply.drift.shown_fields import shown_fields
from landscaper.apply.drift.trouble import Troubles
from landscaper.apply.drift.wakeups import Wakeups
from landscaper.apply.model.desired import Desired, desired_objects
from landscaper.apply.model.inventory import Inventory
from landscaper.apply.model.options import ApplyOptions, Manifest
from landscaper.apply.model.pod_config import with_checksums
from landscaper.apply.operations.apply import Applier
from landscaper.base.masking import masked, secret_strings
from landscaper.jobs.inventory import JobInventory
from landscaper.jobs.status import Channel
from landscaper.kube.client import Client
from landscaper.kube.errors import Conflict, NotFound
from landscaper.runtime.watch import Located

_FINDINGS_SHOWN = 5
_OBJECTS_WITH_FIELDS = 20
_FIRST_PAUSE_SECONDS = 2
_SECRET_FIELDS = "data", "stringData"
_WRITE_TRIES = 3
_TURN_SECONDS = 1


@dataclass(slots=True)
class CheckState:
    """What the checks of one item hand on, until its next job. It is only in memory."""

    wakeups: Wakeups = field(default_factory=Wakeups)
    drift: dict[Located, ObjectDrift] = field(default_factory=dict)
    troubles: Troubles | None = None
    pods: ListedPods | None = None
    details: Pace = field(default_factory=Pace)
    """For the writes that change nothing but pods or differences."""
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

    async def report_drift(
        self, findings: str, drifted: Sequence[Located] = (), differences: Sequence[Json] = ()
    ) -> None:
        def with_drift(before: DeployItemStatus) -> DeployItemStatus:
            # A health check may write its own lists meanwhile, so they are taken from each try's status.
            listed = with_listed(before.provider_status, DRIFTED, drifted)
            status = self._with_reason(Reason.DRIFTED if findings else Reason.SUCCEEDED, findings, before)
            return status.replace(provider_status=listed)

        def with_differences(before: DeployItemStatus) -> DeployItemStatus:
            status, stored = with_drift(before), details_in(before.provider_status, DIFFERENCES)
            listed = with_entries(status.provider_status, DIFFERENCES, dated(differences, stored))
            return status.replace(provider_status=listed)

        # Another controller may keep changing the value of a field.
        status = self.item.status
        is_detail = with_drift(status) == status != with_differences(status)
        if not is_detail or self.may_write(self.state.details, _FIRST_PAUSE_SECONDS):
            await self.change_status(with_differences)

    def may_write(self, pace: Pace, first_pause: float) -> bool:
        """If it is too early, this asks for a check at the right time."""
        now = time.monotonic()
        if now < pace.next_at:
            self.state.wakeups.after(pace.next_at - now)
            return False
        pace.note_write(first_pause, now)
        return True

    async def report_inputs(self, inputs: tuple[ItemInput, ...]) -> None:
        self.inputs, status = inputs, self.item.status
        if inputs != status.inputs:
            await self.set_reason(status.reason, status.message)

    async def set_reason(self, reason: str, message: str, **changes: Any) -> None:
        await self.change_status(lambda before: self._with_reason(reason, message, before).replace(**changes))

    def _with_reason(self, reason: str, message: str, before: DeployItemStatus) -> DeployItemStatus:
        conditions = conditions_for(
            before.conditions,
            Phase.SUCCEEDED,
            reason,
            masked(message, self.secrets),
            before.observed_generation,
            utc_now(),
            before.health,
        )
        return before.replace(conditions=conditions, inputs=self.inputs)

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
    may_hold_secrets: bool,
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
        drifted = sorted(findings, key=str)
        differences = _differences(check, drifted, objects, inventory.current, may_hold_secrets)
        await check.report_drift(_summary(sorted(findings.values())), drifted, differences)


def _differences(
    check: Check, drifted: list[Located], objects: list[Desired], inventory: Inventory, may_hold_secrets: bool
) -> list[Json]:
    """Returns a `ResourceDifference` for each object that a status can list, without its time."""
    if not drifted:
        return []
    item, summary = check.item, check.item.status.inventory
    pin = item.spec.source and item.spec.source.pin
    # Of an item that an earlier release has deployed, it is not known what has gone into it.
    may_hold_secrets |= not summary or summary.holds_secrets or bool(item.spec.config_ref)
    is_public = not (may_hold_secrets or check.secrets or check.has_fetched_secrets or (pin and pin.decrypts))
    # What stands in a Secret may stand in other objects too.
    contents = [one.body.get(name) for one in objects if one.kind == Secret.kind for name in _SECRET_FIELDS]
    secrets = [*check.secrets, *(inventory.masked or ()), *secret_strings(contents)]
    entries = []
    for index, place in enumerate(drifted[:MOST_LISTED]):
        drift = check.state.drift[place]
        fields = shown_fields(
            place[0], drift.fields if index < _OBJECTS_WITH_FIELDS else (), secrets, is_public
        )
        entry = {"resource": reference_to(*place), "count": drift.field_count, "fields": fields}
        entries.append(entry | {"missing": True} if drift.is_missing else entry)
    return entries


def _summary(findings: list[str]) -> str:
    shown, more = "; ".join(findings[:_FINDINGS_SHOWN]), len(findings) - _FINDINGS_SHOWN
    return f"{shown}; and {more} more" if more > 0 else shown
