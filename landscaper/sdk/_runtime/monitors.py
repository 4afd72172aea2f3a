"""Keeps a deployer's `monitor` running for each of its items that has succeeded and has no open job.

A monitor that follows a job starts at once, from that job's inputs. Any other waits in a queue. An item whose
monitor is queued, is idle or has ended has no task, and is kept in a compact form.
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
from landscaper.apply.drift.idle import Applied, IdleMonitor, InSync
from landscaper.formats.errors import BadInput
from landscaper.formats.limits import is_too_deep
from landscaper.formats.masking import masked
from landscaper.kube.errors import ApiError
from landscaper.kube.fairness import TENANT
from landscaper.runtime.backoff import backoff
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import stop
from landscaper.sdk._protocol.job_inputs import JobInputs, read_job_inputs
from landscaper.sdk._runtime.monitor_queue import MonitorQueue
from landscaper.sdk._runtime.scope import Scope
from landscaper.sdk.deployer import Deployer, config_model, error_message, implements
from landscaper.sdk.job import Services
from landscaper.sdk.monitor_job import DriftChannel, MonitorJob, is_resumable

log = structlog.get_logger()

_FAILURES_TOLERATED = 2
_LONGEST_PAUSE_SECONDS = 120
_HEALTHY_AFTER_SECONDS = 60
_WOKEN_AT_ONCE = 16
_UNCHECKED_AT_ONCE = 4
# For this long after an event about an open job, each first check waits before it starts. It is not held back
# altogether, since some job may always be open.
_BUSY_SECONDS = 1
_YIELD_SECONDS = 0.5


@dataclass
class _Running:
    channel: DriftChannel
    task: asyncio.Task[None]
    wanted: DeployItem | None
    """The latest state of the item, if that is to be monitored."""
    stopper: asyncio.Task[None] | None = None


@dataclass(slots=True)
class _Dormant:
    job: tuple[str, ...]
    item: bytes | DeployItem
    idle: IdleMonitor | None = None


class Monitors:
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
        self._running: dict[Key, _Running] = {}
        self._dormant: dict[Key, _Dormant] = {}
        self._woken = MonitorQueue(self._resume, _WOKEN_AT_ONCE)
        self._unchecked = MonitorQueue(self._resume, _UNCHECKED_AT_ONCE, self._listed, self._pause_for_jobs)
        self._busy_until = 0.0
        self._resumable = is_resumable(deployer.monitor)
        self._closed = not implements(deployer, "monitor")

    def observe(self, key: Key, item: DeployItem | None, job_inputs: JobInputs | None) -> None:
        if item and item.status.job_open:
            self._busy_until = time.monotonic() + _BUSY_SECONDS
        wanted = item if item and not self._closed and self._is_at_rest(item) else None
        if running := self._running.get(key):
            running.wanted = wanted
            if wanted and _job_identity(wanted) == _job_identity(running.channel.item):
                running.channel.item = wanted
            elif not running.stopper:
                running.stopper = asyncio.create_task(_stop_when_safe(running))
                running.stopper.add_done_callback(partial(self._stopped, key))
            return
        dormant = self._dormant.get(key)
        if dormant and wanted and dormant.job == _job_identity(wanted):
            dormant.item = _packed(wanted)
            return
        self._forget(key)
        if wanted and job_inputs:
            self._follow_job(key, wanted, job_inputs)
        elif wanted:
            self._keep_dormant(key, wanted, None)
            self._unchecked.add(key, _target_name(wanted))

    async def ended(self, key: Key) -> None:
        """Waits until the item's monitor has stopped, so that no repair overwrites what a job applies."""
        if (running := self._running.get(key)) and running.stopper:
            await asyncio.wait([running.stopper])

    async def close(self) -> None:
        self._closed = True
        await self._woken.close()
        await self._unchecked.close()
        await stop(task for each in self._running.values() for task in (each.task, each.stopper) if task)
        await self._services.watches.close()

    def _is_at_rest(self, item: DeployItem) -> bool:
        status = item.status
        ours = status.deployer is not None and status.deployer.identity == self._identity
        done = status.phase == Phase.SUCCEEDED and status.observed_generation == item.metadata.generation
        held = (
            item.flag(names.PAUSED) or item.flag(names.HOLD_REPAIR) or names.HOOK in item.metadata.annotations
        )
        return ours and done and not (status.job_open or status.job_wanted or item.deleting or held)

    def _listed(self, namespace: str) -> asyncio.Event:
        return (self._informers.get(namespace) or self._informers[""]).synced

    def _pause_for_jobs(self) -> float:
        return _YIELD_SECONDS if time.monotonic() < self._busy_until else 0

    def _follow_job(self, key: Key, item: DeployItem, job_inputs: JobInputs) -> None:
        """Starts the monitor, unless that would become idle at once."""
        applied, idle = job_inputs.applied, None
        if self._resumable and isinstance(applied, Applied):
            idle = applied.idle_monitor(self._services.watches, key.namespace)
        if idle:
            self._keep_dormant(key, item, idle)
        else:
            self._start(key, item, job_inputs, {})

    def _forget(self, key: Key) -> None:
        if dormant := self._dormant.pop(key, None):
            self._woken.discard(key)
            self._unchecked.discard(key)
            if dormant.idle:
                dormant.idle.close()

    def _resume(self, key: Key) -> asyncio.Event:
        dormant = self._dormant[key]
        self._forget(key)
        item = (
            DeployItem.model_validate_json(dormant.item) if isinstance(dormant.item, bytes) else dormant.item
        )
        return self._start(key, item, None, dormant.idle.objects if dormant.idle else {}).checked

    def _start(
        self, key: Key, item: DeployItem, job_inputs: JobInputs | None, resumed: InSync
    ) -> DriftChannel:
        channel = DriftChannel(self._services.client, item, self._wrote)
        channel.resumed = resumed if self._resumable else None
        running = _Running(channel, asyncio.create_task(self._run_with_retries(channel, job_inputs)), item)
        running.task.add_done_callback(partial(self._returned, key, running))
        self._running[key] = running
        return channel

    def _returned(self, key: Key, running: _Running, _: asyncio.Task[None]) -> None:
        item, idle = running.channel.item, running.channel.idle
        running.channel.checked.set()
        if running.stopper or self._closed:
            if idle:
                idle.close()
            return
        del self._running[key]
        self._keep_dormant(key, item, idle)

    def _keep_dormant(self, key: Key, item: DeployItem, idle: IdleMonitor | None) -> None:
        self._dormant[key] = _Dormant(_job_identity(item), _packed(item), idle)
        if idle:
            idle.on_wake = partial(self._woken.add, key, _target_name(item))
            if idle.woken:
                idle.on_wake()

    def _stopped(self, key: Key, _: asyncio.Task[None]) -> None:
        self.observe(key, self._running.pop(key).wanted, None)

    async def _run_with_retries(self, channel: DriftChannel, job_inputs: JobInputs | None) -> None:
        TENANT.set(channel.item.key.namespace)
        failures = 0
        while True:
            started = time.monotonic()
            try:
                if not await self._call(channel, job_inputs):
                    return
                failures = 0
            except Exception as error:
                channel.checked.set()
                failures = failures + 1 if time.monotonic() - started < _HEALTHY_AFTER_SECONDS else 1
                # The first failures are not reported, or a brief outage would cost two writes for each item.
                if failures > _FAILURES_TOLERATED or isinstance(error, BadInput):
                    cause = masked(error_message(error), channel.secrets)
                    log.warning("cannot check for drift", item=str(channel.item.key), error=cause[:2000])
                    with suppress(ApiError):
                        await channel.set_reason(Reason.DRIFT_UNKNOWN, f"cannot check for drift: {cause}")
                await asyncio.sleep(backoff(failures, first=0.5, longest=_LONGEST_PAUSE_SECONDS))
            job_inputs = None
            if channel.idle:
                channel.idle.close()
            channel.idle, channel.resumed = None, {} if self._resumable else None

    async def _call(self, channel: DriftChannel, job_inputs: JobInputs | None) -> bool:
        """Calls the deployer's `monitor` once, and returns whether to call it again."""
        client = self._services.client
        if not job_inputs:
            async with self._services.drift_checks:
                if not await self._scope.covers(client, channel.item, self._identity):
                    return False
                job_inputs = await read_job_inputs(client, channel.item, config_model(self._deployer))
        if not self._resumable:
            channel.checked.set()
        async with AsyncExitStack() as resources:
            return bool(
                await self._deployer.monitor(MonitorJob(channel, self._services, resources, job_inputs))
            )


async def _stop_when_safe(running: _Running) -> None:
    async with running.channel.unsafe_to_stop:
        await stop([running.task])


def _packed(item: DeployItem) -> bytes | DeployItem:
    """Returns the item as JSON, which takes a fifth of the memory."""
    if is_too_deep([item.spec.config, item.status.provider_status]):
        return item
    return item.model_dump_json(by_alias=True, exclude_defaults=True).encode()


def _target_name(item: DeployItem) -> str:
    return item.spec.target.name if item.spec.target else ""


def _job_identity(item: DeployItem) -> tuple[str, ...]:
    """Identifies the job that a monitor follows. When this changes, the monitor is restarted."""
    return item.metadata.uid, item.status.job_id, item.member
