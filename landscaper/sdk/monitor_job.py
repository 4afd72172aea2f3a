"""Defines `MonitorJob`, which a deployer's `monitor` and `health` receive to check an item between jobs."""

import asyncio
import time
from contextlib import AsyncExitStack

import orjson

from landscaper.api.kinds.deployitem import CONFIG_KEY
from landscaper.api.meta.base import Json
from landscaper.api.meta.causes import Reason
from landscaper.formats.durations import parse_duration
from landscaper.jobs.check import Check
from landscaper.jobs.job import C, Job, Services
from landscaper.jobs.job_inputs import JobInputs, secrets_of, target_of


class MonitorJob(Job[C]):
    def __init__(
        self, check: Check, services: Services, resources: AsyncExitStack, job_inputs: JobInputs
    ) -> None:
        super().__init__(check, services, resources, job_inputs)
        self.check = check
        self.was_due = False
        self.wakes_itself = False
        """Whether watches have `health` called again, so that it needs no polling."""
        self._polled_at = check.state.polled_at

    async def report_drift(self, findings: str) -> None:
        """Shows the findings on the item and its root Installation. An empty string means no drift."""
        self.check.turn.release()
        await self.check.report_drift(findings)

    async def request_job(self, findings: str) -> None:
        """Requests a new job, which runs `apply` with its approvals and exports, and ends this monitor."""
        await self.check.set_reason(Reason.DRIFTED, findings, job_wanted=bool(self.check.item.installation))

    async def inputs_changed(self) -> None:
        """Requests a new job for a change that is no drift, such as a new version of a chart."""
        if self.check.item.installation:
            await self.check.set_reason(Reason.SUCCEEDED, "", job_wanted=True)
        else:
            await self.report_drift("its inputs have changed, and no Installation starts a job for it")

    async def exports(self) -> Json:
        """Returns what the last job has exported. To replace that, call `request_job`."""
        reference = self.check.item.status.export_ref
        keys = await self.management.read_secret(reference.name) if reference else None
        return dict(orjson.loads(keys[CONFIG_KEY])) if keys else {}

    def is_due(self, interval: str) -> bool:
        """Returns whether another interval is over, and has `monitor` called again after the next one.

        Intervals count from the last job, so a restart does not shift them. "none" is never due.
        """
        if not (seconds := parse_duration(interval).total_seconds()):
            return False
        state = self.check.state
        state.polled_at = now = time.time()
        left = self._left_of(seconds, now)
        state.wakeups.after(max(left, 1))
        interval_began = now + left - seconds
        is_due = interval_began > self._polled_at
        self.was_due |= is_due
        return is_due

    async def next_interval(self, interval: str) -> None:
        """Sleeps until the interval is over, as `is_due` counts it, then rereads the Target.

        With the interval "none", the call never returns.
        """
        self.check.turn.release()
        if not (seconds := parse_duration(interval).total_seconds()):
            await asyncio.Event().wait()
        await asyncio.sleep(max(self._left_of(seconds, time.time()), 1))
        self.inputs.target = await target_of(self.services.client, self.check.item)
        self.mask(secrets_of(self.inputs.target))

    def _left_of(self, interval_seconds: float, now: float) -> float:
        times = self.check.item.status.transition_times
        finished = times.finished_time.timestamp() if times and times.finished_time else 0
        return interval_seconds - (now - finished) % interval_seconds
