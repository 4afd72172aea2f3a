"""Writes the status of one job, waits for its approvals and keeps its timeout."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NoReturn

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployerInfo, DeployItem, InventorySummary, ItemInput
from landscaper.api.meta.approval import Approval
from landscaper.api.meta.base import Json, utc_now
from landscaper.api.meta.causes import Cause, Reason
from landscaper.api.meta.health import Health, HealthState, health_after
from landscaper.api.meta.status import FINAL_PHASES, Phase, TransitionTimes
from landscaper.base.advice import command
from landscaper.base.errors import BadInput, shortened
from landscaper.base.masking import masked
from landscaper.formats.durations import parse_duration
from landscaper.jobs.job_log import JobLog
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, Invalid, NotFound
from landscaper.runtime.backoff import backoff

ApprovalReason = Literal["Removal", "Plan", "TargetChanged"]

DEFAULT_TIMEOUT = "10m"
_PROGRESS_SECONDS = 2
_OBJECTS_SECONDS = 15
_SUMMARY_SHOWN = 3000


class Superseded(Exception):
    """The item is gone, or the core has closed this job."""


class Channel:
    """Receives a deployer's progress messages and approval requests for an item.

    This base class ignores progress and output, and refuses approvals: only a real job can wait for one.
    """

    def __init__(self, item: DeployItem) -> None:
        self.item = item
        self.uninstalls = False
        self.deleted_roots: tuple[str, ...] = ()
        self.reports_objects = False
        self.needs_rollback = True
        """A deployer clears it while it knows that its `roll_back` would have nothing to do."""
        self.has_health = False
        self.awaits_readiness = False
        """Whether the job is only waiting for its objects, so that it may go on later if it times out now."""
        self.objects_status: Json | None = None
        """The `providerStatus` to show until the job succeeds: the item's objects, and which are unready."""
        self.inventory: InventorySummary | None = item.status.inventory
        self.inputs = item.status.inputs
        self.secrets: list[str] = []
        self.has_read_secrets = False
        self.has_decrypted = False
        self.marked_exports: set[str] = set()
        self.is_repeatable = item.status.is_repeatable
        """Whether the job has begun nothing that must not be repeated unasked."""
        self.unsafe_to_stop = asyncio.Lock()
        self.clock = asyncio.timeout(None)

    @property
    def has_fetched_secrets(self) -> bool:
        """Whether the job has secrets that are not in its configuration, and may change without it."""
        return self.has_read_secrets or self.has_decrypted

    def note_secrets(self, replaced_all: bool) -> None:
        """Records whether the objects hold secrets. An earlier job's stay until all objects are replaced."""
        summary = self.inventory or InventorySummary()
        brings = self.has_fetched_secrets or bool(self.item.spec.config_ref)
        self.inventory = summary.replace(holds_secrets=brings or (summary.holds_secrets and not replaced_all))

    def sensitive_among(self, exports: Json | None) -> list[str]:
        """Returns the names of the sensitive exports. If the job has read Secrets, any export may be one."""
        return sorted(
            name
            for name, value in (exports or {}).items()
            if self.has_read_secrets
            or name in self.marked_exports
            or masked(str(value), self.secrets) != str(value)
        )

    def progress(self, message: str) -> None:
        pass

    def log(self, text: str) -> None:
        pass

    async def report_pickup(self) -> None:
        pass

    async def forbid_retry(self) -> None:
        pass

    async def report_inputs(self, inputs: tuple[ItemInput, ...]) -> None:
        pass

    async def request_approval(
        self, summary: str, reason: ApprovalReason, destroys: Sequence[str] = ()
    ) -> None:
        again = command(self.item.key.namespace, "reconcile", self.item.name)
        raise BadInput(f"{summary}\nThat takes a job, with its approval; run {again}")


class Reporter(Channel):
    """The channel of a real job. It writes to the DeployItem's status, and retries writes that fail."""

    def __init__(self, client: Client, item: DeployItem, wrote: Callable[[Json], None]) -> None:
        super().__init__(item)
        self.job_id = item.status.job_id
        # If this job fails before it reads them, a change of these objects is no reason to repeat it.
        self.inputs = tuple(read.replace(resource_version=None) for read in self.inputs if item.member)
        # A job that was opened to apply the item must not uninstall it, even if the item has been deleted
        # since.
        goal = item.status.job_id.partition("-")[0]
        meant_to_apply = goal == item.metadata.annotations.get(names.ITEM_DIGEST)
        self.uninstalls = item.deleting and not meant_to_apply
        self.ending = False
        self.failure_may_pass = False
        self.last_progress = ("", "")
        self.preface = ""
        """The line that precedes progress messages and approval requests. A rollback gives its cause here."""
        self.output = JobLog(client, item, self.uninstalls, lambda: self.secrets)
        self._unreported: Json = {}
        self._client = client
        self._wrote = wrote
        self._item_changed = asyncio.Event()
        self._progressed = asyncio.Event()
        self._one_write = asyncio.Lock()
        self._one_approval = asyncio.Lock()

    @property
    def timeout(self) -> str:
        return self.item.spec.timeout or DEFAULT_TIMEOUT

    @property
    def _active_phase(self) -> Phase:
        return Phase.DELETING if self.uninstalls else Phase.PROGRESSING

    def observe(self, item: DeployItem) -> None:
        if int(item.metadata.resource_version) > int(self.item.metadata.resource_version):
            self.item = item
            self._item_changed.set()

    def start_clock(self) -> None:
        seconds = parse_duration(self.timeout).total_seconds()
        self.clock.reschedule(asyncio.get_running_loop().time() + seconds if seconds else None)

    async def pick_up(self, deployer: DeployerInfo) -> None:
        """Reports the pickup. If that may be deferred, the next write reports it."""
        now, times = utc_now(), self.item.status.transition_times or TransitionTimes()
        self._unreported = {
            "deployer": deployer,
            "interruptible": True,
            "last_reconcile_time": now,
            "observed_generation": self.item.metadata.generation,
            "transition_times": times.replace(init_time=times.init_time or now),
        }
        if not self.item.status.time_to_report(now):
            await self.report_pickup()

    async def report_pickup(self) -> None:
        if self._unreported:
            await self._write(self._active_phase, Reason.PROGRESSING, "")

    async def forbid_retry(self) -> None:
        # It is stored at once, since the process that ends the job may be another one.
        self.is_repeatable = False
        if self.item.status.is_repeatable:
            await self._write(self._active_phase, Reason.PROGRESSING, "")

    async def report_inputs(self, inputs: tuple[ItemInput, ...]) -> None:
        self.inputs = inputs
        # The change that is held back may be what this job needs, so the Fleet must hear of it now.
        if any(read.held and read not in self.item.status.inputs for read in inputs):
            await self._write(self._active_phase, Reason.PROGRESSING, "")

    def progress(self, message: str, reason: str = Reason.WAITING) -> None:
        if (reason, message) != self.last_progress:
            self.last_progress = reason, message
            self._progressed.set()

    def log(self, text: str) -> None:
        self.output.add(text)

    async def publish_progress(self) -> NoReturn:
        """Writes each progress message after a delay, so that a quick job causes no extra writes.

        A deferred pickup is written as soon as the job waits for something, or has taken a while.
        """
        if self._unreported:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.item.status.time_to_report(utc_now()).total_seconds()):
                    await self._progressed.wait()
            if not self.ending:
                await self.report_pickup()
        pause = _OBJECTS_SECONDS
        while True:
            try:
                async with asyncio.timeout(pause):
                    await self._progressed.wait()
            except TimeoutError:
                # Pods change under a message that stays. In a crash loop they never stop.
                if self.objects_status in (None, self.item.status.provider_status):
                    continue
                pause *= 2
            await asyncio.sleep(_PROGRESS_SECONDS)
            self._progressed.clear()
            if self.last_progress[0] and not self._one_approval.locked():
                reason, message = self.last_progress
                await self._write(self._active_phase, reason, self.preface + message)

    async def request_approval(
        self, summary: str, reason: ApprovalReason, destroys: Sequence[str] = ()
    ) -> None:
        """Shows the request in the status and waits for its approval. The timeout pauses meanwhile."""
        async with self._one_approval:
            # The ID is public, so it must not cover a secret.
            public = masked(summary, self.secrets)
            shown = self.preface + shortened(public, _SUMMARY_SHOWN)
            approval = Approval.covering(reason, [self.job_id, reason, public], shown)
            approval = approval.destroying([masked(entry, self.secrets) for entry in destroys])
            if approval.is_given(self.item):
                return
            if len(summary) > _SUMMARY_SHOWN:
                self.log(summary)
            loop, deadline = asyncio.get_running_loop(), self.clock.when()
            left = None if deadline is None else deadline - loop.time()
            self.clock.reschedule(None)
            try:
                await self._await_approval(approval)
            finally:
                self.clock.reschedule(None if left is None else loop.time() + left)

    async def _await_approval(self, approval: Approval) -> None:
        # Whoever sees the request must be able to read the whole plan, which is in the output.
        await self.output.flush()
        await self._write(
            self._active_phase, Reason.WAITING_FOR_APPROVAL, approval.summary, pending_approval=approval
        )
        while not approval.is_given(self.item):
            self._item_changed.clear()
            await self._item_changed.wait()
        self.last_progress = ("", "")
        await self._write(self._active_phase, Reason.PROGRESSING, "")

    async def succeed(self, **changes: Any) -> None:
        await self._write(Phase.SUCCEEDED, Reason.SUCCEEDED, "", **changes)

    async def fail(self, reason: str, message: str, **changes: Any) -> None:
        await self._write(
            Phase.DELETE_FAILED if self.uninstalls else Phase.FAILED, reason, message, **changes
        )

    async def _write(self, phase: Phase, reason: str, message: str, **changes: Any) -> None:
        if phase in FINAL_PHASES:
            await self.output.flush()
        message, failures = masked(message, self.secrets), 0
        async with self._one_write:
            while True:
                try:
                    if failures:
                        await self._refresh()
                    await self._send(phase, reason, message, self._unreported | changes)
                    self._unreported = {}
                    return
                except NotFound:
                    raise Superseded from None
                except Invalid:
                    raise
                except ApiError as error:
                    failures += 1
                    await asyncio.sleep(
                        0 if isinstance(error, Conflict) and failures < 3 else backoff(failures)
                    )

    async def _refresh(self) -> None:
        fresh = await self._client.get(DeployItem.kind, self.item.key)
        if not fresh or fresh["metadata"]["uid"] != self.item.metadata.uid:
            raise Superseded
        self.observe(DeployItem.model_validate(fresh))

    def _health(self, phase: Phase, reason: str) -> Health | None:
        """After a failure or a prune, the health stays as it is until the first check."""
        before = self.item.status.health
        if not self.has_health:
            return None
        if phase == Phase.SUCCEEDED and self.item.status.job_mode != "Prune":
            return health_after(before, HealthState.HEALTHY, None, utc_now())
        if phase == Phase.PROGRESSING and reason == Reason.WAITING and self.awaits_readiness:
            # The message is in the conditions. A copy here would be out of date once the job has failed.
            cause = Cause(reason=HealthState.PROGRESSING, detail="its objects are not ready yet")
            return health_after(before, HealthState.PROGRESSING, cause, utc_now())
        return before

    async def _send(self, phase: Phase, reason: str, message: str, changes: Json) -> None:
        item, before = self.item, self.item.status
        if before.job_id != self.job_id or not before.job_open:
            raise Superseded
        status = before.replace(
            pending_approval=None,
            provider_status=self.objects_status or before.provider_status,
            inventory=self.inventory,
            inputs=self.inputs,
            unrepeatable_job_id="" if self.is_repeatable else self.job_id,
            health=self._health(phase, reason),
        ).replace(**changes)
        status = status.reported(
            phase, reason, message, status.observed_generation, utc_now(), self.failure_may_pass
        )
        self.ending |= phase in FINAL_PHASES
        if status != before:
            stored = await self._client.set_status(
                item.kind, item.key, item.metadata.resource_version, status.to_json()
            )
            self._wrote(stored)
