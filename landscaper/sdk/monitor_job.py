"""Defines `MonitorJob`, which a deployer's `monitor` receives to check an item for drift between jobs."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

import orjson

from landscaper.api.kinds.deployitem import CONFIG_KEY, DeployItem, ItemInput
from landscaper.api.kinds.managed_resources import DRIFTED, with_listed
from landscaper.api.meta.base import Json, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase, conditions_for
from landscaper.apply.drift.idle import IdleMonitor, InSync
from landscaper.apply.wait.watch import Located
from landscaper.formats.durations import parse_duration
from landscaper.formats.masking import masked
from landscaper.kube.client import Client
from landscaper.kube.errors import Conflict, NotFound
from landscaper.runtime.tasks import until_first
from landscaper.sdk._protocol.job_inputs import JobInputs, secrets_of, target_of
from landscaper.sdk._protocol.status import Channel
from landscaper.sdk.job import C, Job, Services

M = TypeVar("M", bound=Callable[..., Any])

_WRITE_TRIES = 3
_RESUMABLE = "_landscaper_resumable"


def is_resumable(monitor: Callable[..., Any]) -> bool:
    return hasattr(monitor, _RESUMABLE)


class DriftChannel(Channel):
    """Reports drift in the conditions of an item that has succeeded. It never changes the phase."""

    def __init__(self, client: Client, item: DeployItem, wrote: Callable[[Json], None]) -> None:
        super().__init__(item)
        self._client = client
        self._wrote = wrote
        self.checked = asyncio.Event()
        """Is set once the monitor's first check is over, so that the next item's can start."""
        self.resumed: InSync | None = None
        """The objects that were in sync when the monitor was last idle, or None if it is not resumable."""
        self.idle: IdleMonitor | None = None
        """What listens in place of the monitor, once that has returned."""

    async def report_drift(self, findings: str, drifted: Iterable[Located] = ()) -> None:
        listed = with_listed(self.item.status.provider_status, DRIFTED, drifted)
        await self.set_reason(
            Reason.DRIFTED if findings else Reason.SUCCEEDED, findings, provider_status=listed
        )

    async def report_inputs(self, inputs: tuple[ItemInput, ...]) -> None:
        self.inputs, status = inputs, self.item.status
        # A Fleet waits for this report, so it must not be lost in silence.
        if inputs != status.inputs and not await self.set_reason(status.reason, status.message):
            raise Conflict("the item's status keeps changing")

    async def set_reason(self, reason: str, message: str, **changes: Any) -> bool:
        """Returns whether the status has been stored."""
        self.checked.set()
        # After a conflict, the watch either delivers the newer item or ends the monitor.
        for pause in range(_WRITE_TRIES):
            if pause:
                await asyncio.sleep(pause)
            item, before = self.item, self.item.status
            conditions = conditions_for(
                before.conditions,
                Phase.SUCCEEDED,
                reason,
                masked(message, self.secrets),
                before.observed_generation,
                utc_now(),
            )
            if (status := before.replace(conditions=conditions, inputs=self.inputs, **changes)) == before:
                return True
            with suppress(Conflict, NotFound):
                version = item.metadata.resource_version
                self._wrote(await self._client.set_status(item.kind, item.key, version, status.to_json()))
                return True
        return False


class MonitorJob(Job[C]):
    def __init__(
        self, channel: DriftChannel, services: Services, resources: AsyncExitStack, job_inputs: JobInputs
    ) -> None:
        super().__init__(channel, services, resources, job_inputs)
        self._drift = channel

    @staticmethod
    def _resumable(monitor: M) -> M:
        """Marks the `monitor` of a built-in deployer, if it only prepares and calls `Cluster.monitor`.

        That call then returns while the objects are in sync, which frees the item's memory. The SDK calls
        `monitor` again when one of them changes, and may skip the call that follows a job.
        """
        setattr(monitor, _RESUMABLE, True)
        return monitor

    async def report_drift(self, findings: str) -> None:
        """Shows the findings on the item and its root Installation. An empty string means no drift."""
        await self._drift.report_drift(findings)

    async def request_job(self, findings: str) -> None:
        """Requests a new job, which runs `apply` with its approvals and exports, and ends this monitor."""
        await self._drift.set_reason(Reason.DRIFTED, findings, job_wanted=bool(self._drift.item.installation))

    async def follow(
        self, drift: Coroutine[Any, Any, None] | None, *changes: Coroutine[Any, Any, None]
    ) -> None:
        """Checks for `drift` until one of the `changes` returns, and then calls `inputs_changed`."""
        if not drift:
            self._drift.checked.set()
        await until_first(*changes, *filter(None, [drift]))
        await self.inputs_changed()

    async def inputs_changed(self) -> None:
        """Requests a new job for a change that is no drift, such as a new version of a chart."""
        if self._drift.item.installation:
            await self._drift.set_reason(Reason.SUCCEEDED, "", job_wanted=True)
        else:
            await self.report_drift("its inputs have changed, and no Installation starts a job for it")

    async def exports(self) -> Json:
        """Returns what the last job has exported. To replace that, call `request_job`."""
        reference = self._drift.item.status.export_ref
        keys = await self.management.read_secret(reference.name) if reference else None
        return dict(orjson.loads(keys[CONFIG_KEY])) if keys else {}

    async def next_interval(self, interval: str) -> None:
        """Sleeps until the next multiple of the interval since the last job, then rereads the Target.

        A restart does not shift that schedule. With the interval "none", the call never returns.
        """
        item, seconds = self._drift.item, parse_duration(interval).total_seconds()
        if not seconds:
            await asyncio.Event().wait()
        times, now = item.status.transition_times, utc_now()
        since = (now - ((times and times.finished_time) or now)).total_seconds()
        await asyncio.sleep(max(seconds - since % seconds, 1))
        self._job_inputs.target = await target_of(self._services.client, item)
        self.mask(secrets_of(self._job_inputs.target))
