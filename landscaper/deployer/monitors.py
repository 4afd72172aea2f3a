"""Checks a deployer's items between their jobs, from one work queue.

A check is one call of the deployer's `monitor`. It looks at the item, says what should wake it next, and
returns. Until then, the item has no task, and is kept in a compact form.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput
from landscaper.base.limits import is_too_deep
from landscaper.base.masking import masked
from landscaper.base.tasks import stop
from landscaper.deployer.loading import config_model, error_message, implements
from landscaper.deployer.scope import Scope
from landscaper.jobs.check import Check, CheckState, Turn
from landscaper.jobs.job import Services
from landscaper.jobs.job_inputs import JobInputs, read_job_inputs
from landscaper.kube.errors import ApiError
from landscaper.kube.fairness import TENANT
from landscaper.runtime.backoff import backoff
from landscaper.runtime.informer import Informer
from landscaper.runtime.workqueue import WorkQueue
from landscaper.sdk.deployer import Deployer
from landscaper.sdk.monitor_job import MonitorJob

log = structlog.get_logger()

_WORKERS_PER_TARGET = 4
_FAILURES_TOLERATED = 2
_LONGEST_BACKOFF_SECONDS = 120
_HEALTHY_AFTER_SECONDS = 60
# A check is followed by a pause of several times its length, so an object that keeps changing costs little.
_PAUSE_FACTOR = 4
_LONGEST_PAUSE_SECONDS = 5
# For this long after an event about an open job, first checks are spaced out. They are not held back
# altogether, since some job may always be open.
_BUSY_SECONDS = 1
_SPACING_SECONDS = 0.125
_last_packed: list[tuple[DeployItem, bytes]] = []


@dataclass(slots=True, eq=False, repr=False)
class Monitored:
    """An item from the end of one job to the start of the next."""

    key: Key
    target: str
    job: tuple[str, ...]
    item: bytes | DeployItem
    state: CheckState
    running: tuple[Check, asyncio.Task[None]] | None = None
    is_unchecked: bool = False
    failures: int = 0
    working_since: float | None = None
    """When the first check after the last failure has started."""


class Monitors:
    method = "monitor"
    queue_name = "checks"

    def __init__(
        self,
        deployer: Deployer[Any],
        services: Services,
        scope: Scope,
        identity: str,
        wrote: Callable[[Json], None],
        informers: Mapping[str, Informer],
    ) -> None:
        """`informers` has those of the items by their namespace, where "" stands for all."""
        self._deployer = deployer
        self._services = services
        self._scope = scope
        self._identity = identity
        self._wrote = wrote
        self._informers = informers
        self._items: dict[Key, Monitored] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping: dict[Key, asyncio.Task[None]] = {}
        # Each Target has workers of its own, so one that is down holds up only its own items.
        self._queue = WorkQueue(self._work, self.queue_name, lambda monitored: monitored.target)
        self._busy_until = 0.0
        self._spacing = asyncio.Lock()
        self._closed = not implements(deployer, self.method)

    async def run(self) -> None:
        await self._queue.run(_WORKERS_PER_TARGET)

    def observe(self, key: Key, item: DeployItem | None, job_inputs: JobInputs | None) -> None:
        """`job_inputs` are those of the item's job, if this process has just run it."""
        if item and item.status.job_open:
            self._busy_until = time.monotonic() + _BUSY_SECONDS
        monitored = self._items.get(key)
        if not item or self._closed or not self._is_at_rest(item):
            self._forget(key)
        elif monitored and monitored.job == _job_identity(item):
            monitored.item = _packed(item)
            if monitored.running:
                monitored.running[0].item = item
        else:
            self._forget(key)
            self._add(item, job_inputs)

    async def ended(self, key: Key) -> None:
        """Waits until the item's last check has stopped, so that no repair overwrites what a job applies."""
        if stopping := self._stopping.get(key):
            await asyncio.wait([stopping])

    async def close(self) -> None:
        self._closed = True
        await stop([*self._tasks, *self._stopping.values()])

    def _is_at_rest(self, item: DeployItem) -> bool:
        status = item.status
        done = status.phase == Phase.SUCCEEDED and self._is_ours_and_idle(item)
        held = (
            item.flag(names.PAUSED) or item.flag(names.HOLD_REPAIR) or names.HOOK in item.metadata.annotations
        )
        return done and not (status.job_wanted or held)

    def _is_ours_and_idle(self, item: DeployItem) -> bool:
        status = item.status
        ours = status.deployer is not None and status.deployer.identity == self._identity
        is_current = status.observed_generation == item.metadata.generation
        return ours and is_current and not (status.job_open or item.deleting)

    def _new_state(self) -> CheckState:
        return CheckState()

    def _add(self, item: DeployItem, job_inputs: JobInputs | None) -> None:
        key = item.key
        target = f"{key.namespace}/{item.spec.target.name if item.spec.target else ''}"
        monitored = Monitored(key, target, _job_identity(item), _packed(item), self._new_state())
        self._items[key] = monitored
        if not job_inputs or key in self._stopping:
            monitored.is_unchecked = True
            self._queue.add(monitored, when_idle=True)
        else:
            self._follow_job(monitored, job_inputs)

    def _follow_job(self, monitored: Monitored, job_inputs: JobInputs) -> None:
        wakeups, key = monitored.state.wakeups, monitored.key
        applied = job_inputs.applied if job_inputs.skips_first_check else None
        if applied and applied.wake_on_changes(wakeups, self._services.watches, key.namespace):
            wakeups.arm(partial(self._queue.add, monitored))
        else:
            self._start(monitored, job_inputs)

    def _forget(self, key: Key) -> None:
        if not (monitored := self._items.pop(key, None)):
            return
        if monitored.running:
            self._stopping[key] = asyncio.create_task(self._stop_when_safe(key, *monitored.running))
        else:
            monitored.state.wakeups.clear()

    async def _stop_when_safe(self, key: Key, check: Check, task: asyncio.Task[None]) -> None:
        async with check.unsafe_to_stop:
            await stop([task])
        check.state.wakeups.clear()
        del self._stopping[key]

    async def _work(self, monitored: Monitored) -> None:
        key = monitored.key
        if monitored.is_unchecked and self._items.get(key) is monitored:
            monitored.is_unchecked = False
            await self._let_jobs_go_first(key.namespace)
            await self.ended(key)
        if self._items.get(key) is monitored:
            check = monitored.running[0] if monitored.running else self._start(monitored, None)
            await check.turn.serve()

    async def _let_jobs_go_first(self, namespace: str) -> None:
        """After a restart, all items are due at once, and only the whole list shows which have open jobs."""
        await (self._informers.get(namespace) or self._informers[""]).synced.wait()
        async with self._spacing:
            if time.monotonic() < self._busy_until:
                await asyncio.sleep(_SPACING_SECONDS)

    def _start(self, monitored: Monitored, job_inputs: JobInputs | None) -> Check:
        turn = Turn(partial(self._queue.add, monitored))
        check = Check(self._services.client, _unpacked(monitored.item), self._wrote, monitored.state, turn)
        task = asyncio.create_task(self._check(monitored, check, job_inputs))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)
        task.add_done_callback(lambda _: turn.release())
        monitored.running = check, task
        return check

    async def _check(self, monitored: Monitored, check: Check, job_inputs: JobInputs | None) -> None:
        TENANT.set(monitored.key.namespace)
        started = time.monotonic()
        await self._look(monitored, check, job_inputs)
        monitored.running = None
        pause = min(_PAUSE_FACTOR * (time.monotonic() - started), _LONGEST_PAUSE_SECONDS)
        check.state.wakeups.arm(partial(self._queue.add, monitored), pause)

    async def _look(self, monitored: Monitored, check: Check, job_inputs: JobInputs | None) -> None:
        wakeups = check.state.wakeups
        monitored.working_since = monitored.working_since or time.monotonic()
        try:
            wakeups.begin()
            if await self._call_monitor(check, job_inputs):
                wakeups.after(0)
        except Exception as error:
            had_recovered = time.monotonic() - monitored.working_since > _HEALTHY_AFTER_SECONDS
            monitored.failures = 1 if had_recovered else monitored.failures + 1
            monitored.working_since = None
            # The first failures are not reported, or a brief outage would cost two writes for each item.
            if monitored.failures > _FAILURES_TOLERATED or isinstance(error, BadInput):
                await _report_failure(check, error)
            wakeups.clear()
            wakeups.after(backoff(monitored.failures, first=0.5, longest=_LONGEST_BACKOFF_SECONDS))

    async def _inputs_in_scope(self, item: DeployItem) -> JobInputs | None:
        client = self._services.client
        if not await self._scope.covers(client, item, self._identity):
            return None
        return await read_job_inputs(client, item, config_model(self._deployer))

    async def _call_monitor(self, check: Check, job_inputs: JobInputs | None) -> bool | None:
        if not (job_inputs := job_inputs or await self._inputs_in_scope(check.item)):
            return False
        async with AsyncExitStack() as resources:
            job: MonitorJob[Any] = MonitorJob(check, self._services, resources, job_inputs)
            again = await self._deployer.monitor(job)
        if job.was_due:
            # Work that outlasts its interval would otherwise be due again at once.
            check.state.polled_at = time.time()
        return again


async def _report_failure(check: Check, error: Exception) -> None:
    cause = masked(error_message(error), check.secrets)
    log.warning("cannot check for drift", item=str(check.item.key), error=cause[:2000])
    with suppress(ApiError):
        await check.set_reason(Reason.DRIFT_UNKNOWN, f"cannot check for drift: {cause}")


def _packed(item: DeployItem) -> bytes | DeployItem:
    """Returns the item as JSON, which takes a fifth of the memory. Both kinds of checks share the result."""
    if not _last_packed or _last_packed[0][0] is not item:
        if is_too_deep([item.spec.config, item.status.provider_status]):
            return item
        _last_packed[:] = [(item, item.model_dump_json(by_alias=True, exclude_defaults=True).encode())]
    return _last_packed[0][1]


def _unpacked(item: bytes | DeployItem) -> DeployItem:
    return DeployItem.model_validate_json(item) if isinstance(item, bytes) else item


def _job_identity(item: DeployItem) -> tuple[str, ...]:
    """Identifies the job that the checks follow. When this changes, they start afresh."""
    return item.metadata.uid, item.status.job_id, item.member
