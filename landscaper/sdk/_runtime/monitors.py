"""Keeps a deployer's `monitor` running for each of its items that has succeeded and has no open job."""

import asyncio
import time
from collections.abc import Callable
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
from landscaper.formats.errors import BadInput
from landscaper.formats.masking import masked
from landscaper.kube.errors import ApiError
from landscaper.kube.fairness import TENANT
from landscaper.runtime.backoff import backoff
from landscaper.runtime.tasks import stop
from landscaper.sdk._protocol.job_inputs import JobInputs, read_job_inputs
from landscaper.sdk._runtime.scope import Scope
from landscaper.sdk.deployer import Deployer, config_model, error_message, implements
from landscaper.sdk.job import Services
from landscaper.sdk.monitor_job import DriftChannel, MonitorJob

log = structlog.get_logger()

_FAILURES_TOLERATED = 2
_LONGEST_PAUSE_SECONDS = 120
_HEALTHY_AFTER_SECONDS = 60


@dataclass
class _Running:
    channel: DriftChannel
    task: asyncio.Task[None]
    stopper: asyncio.Task[None] | None = None


class Monitors:
    def __init__(
        self,
        deployer: Deployer[Any],
        services: Services,
        scope: Scope,
        identity: str,
        wrote: Callable[[Json], None],
    ) -> None:
        self._deployer = deployer
        self._services = services
        self._scope = scope
        self._identity = identity
        self._wrote = wrote
        self._wanted: dict[Key, DeployItem] = {}
        self._running: dict[Key, _Running] = {}
        self._closed = not implements(deployer, "monitor")

    def observe(self, key: Key, item: DeployItem | None, job_inputs: JobInputs | None) -> None:
        if item and not self._closed and self._is_at_rest(item):
            self._wanted[key] = item
        else:
            self._wanted.pop(key, None)
        if not (running := self._running.get(key)):
            self._start(key, job_inputs)
        elif key in self._wanted and _job_identity(self._wanted[key]) == _job_identity(running.channel.item):
            running.channel.item = self._wanted[key]
        elif not running.stopper:
            running.stopper = asyncio.create_task(_stop_when_safe(running))
            running.stopper.add_done_callback(partial(self._stopped, key))

    async def ended(self, key: Key) -> None:
        """Waits until the item's monitor has stopped, so that no repair overwrites what a job applies."""
        if (running := self._running.get(key)) and running.stopper:
            await asyncio.wait([running.stopper])

    async def close(self) -> None:
        self._closed = True
        self._wanted.clear()
        await stop(task for each in self._running.values() for task in (each.task, each.stopper) if task)

    def _is_at_rest(self, item: DeployItem) -> bool:
        status = item.status
        ours = status.deployer is not None and status.deployer.identity == self._identity
        done = status.phase == Phase.SUCCEEDED and status.observed_generation == item.metadata.generation
        held = (
            item.flag(names.PAUSED) or item.flag(names.HOLD_REPAIR) or names.HOOK in item.metadata.annotations
        )
        return ours and done and not (status.job_open or status.job_wanted or item.deleting or held)

    def _start(self, key: Key, job_inputs: JobInputs | None) -> None:
        if item := self._wanted.get(key):
            channel = DriftChannel(self._services.client, item, self._wrote)
            self._running[key] = _Running(
                channel, asyncio.create_task(self._run_with_retries(channel, job_inputs))
            )

    def _stopped(self, key: Key, _: asyncio.Task[None]) -> None:
        del self._running[key]
        self._start(key, None)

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
                failures = failures + 1 if time.monotonic() - started < _HEALTHY_AFTER_SECONDS else 1
                # The first failures are not reported, or a brief outage would cost two writes for each item.
                if failures > _FAILURES_TOLERATED or isinstance(error, BadInput):
                    cause = masked(error_message(error), channel.secrets)
                    log.warning("cannot check for drift", item=str(channel.item.key), error=cause[:2000])
                    with suppress(ApiError):
                        await channel.set_reason(Reason.DRIFT_UNKNOWN, f"cannot check for drift: {cause}")
                await asyncio.sleep(backoff(failures, first=0.5, longest=_LONGEST_PAUSE_SECONDS))
            job_inputs = None

    async def _call(self, channel: DriftChannel, job_inputs: JobInputs | None) -> bool:
        """Calls the deployer's `monitor` once, and returns whether to call it again."""
        client = self._services.client
        if not job_inputs:
            async with self._services.drift_checks:
                if not await self._scope.covers(client, channel.item, self._identity):
                    return False
                job_inputs = await read_job_inputs(client, channel.item, config_model(self._deployer))
        async with AsyncExitStack() as resources:
            return bool(
                await self._deployer.monitor(MonitorJob(channel, self._services, resources, job_inputs))
            )


async def _stop_when_safe(running: _Running) -> None:
    async with running.channel.unsafe_to_stop:
        await stop([running.task])


def _job_identity(item: DeployItem) -> tuple[str, str]:
    """Identifies the job that a monitor follows. When this changes, the monitor is restarted."""
    return item.metadata.uid, item.status.job_id
