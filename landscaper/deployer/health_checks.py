"""Keeps `status.health` of a deployer's items up to date between their jobs.

These checks call the deployer's `health`. They are apart from those that call `monitor`, so a change of a
status costs no comparison, and they go on while repairs are held and after a job has failed.
"""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem, DeployItemStatus
from landscaper.api.kinds.managed_resources import (
    MOST_LISTED,
    PODS,
    UNHEALTHY,
    details_in,
    reference_to,
    with_entries,
)
from landscaper.api.meta.base import Json, utc_now
from landscaper.api.meta.causes import Cause, Reason
from landscaper.api.meta.health import Health, HealthState, health_after
from landscaper.api.meta.status import Phase
from landscaper.apply.drift.pace import Pace
from landscaper.apply.drift.trouble import Assessment, Problem, Troubles
from landscaper.apply.drift.wakeups import StatusWakeups
from landscaper.apply.wait.pod_summaries import all_ready, updated_pods
from landscaper.base.errors import BadInput, TryAgain, printable, shortened
from landscaper.base.masking import masked
from landscaper.deployer.loading import error_message
from landscaper.deployer.monitors import Monitored, Monitors
from landscaper.jobs.check import Check, CheckState
from landscaper.jobs.job_inputs import JobInputs
from landscaper.kube.errors import ApiError
from landscaper.runtime.backoff import backoff
from landscaper.runtime.watch import Located
from landscaper.sdk.monitor_job import MonitorJob

_LONGEST_MESSAGE = 1000
_LONGEST_GIST = 200
_SHORTEST_TIMEOUT_SECONDS = 10
_LONGEST_HEALING_PAUSE_SECONDS = 300


@dataclass(slots=True)
class _State(CheckState):
    """Times are monotonic."""

    failing_since: float | None = None
    rewrites: Pace = field(default_factory=Pace)
    """For the writes that change the cause while the state stays."""


class HealthChecks(Monitors):
    method = "health"
    queue_name = "health-checks"

    def _is_at_rest(self, item: DeployItem) -> bool:
        has_ended = item.status.phase in (Phase.SUCCEEDED, Phase.FAILED) and self._is_ours_and_idle(item)
        return has_ended and not (item.flag(names.PAUSED) or names.HOOK in item.metadata.annotations)

    def _new_state(self) -> CheckState:
        return _State(StatusWakeups())

    def _follow_job(self, monitored: Monitored, job_inputs: JobInputs) -> None:
        if job_inputs.has_health:
            self._start(monitored, job_inputs)

    async def _look(self, monitored: Monitored, check: Check, job_inputs: JobInputs | None) -> None:
        state, grace = check.state, self._services.watches.grace
        assert isinstance(state, _State)
        if state.failing_since is None:
            watch = state.wakeups.failed_watch()
            state.failing_since = (watch and watch.failing_since) or time.monotonic()
        failing_since = state.failing_since
        try:
            state.wakeups.begin()
            if not (job_inputs := job_inputs or await self._inputs_in_scope(check.item)):
                return
            problems = await self._call_health(check, job_inputs)
            state.failing_since, monitored.failures = None, 0
            await _report(check, state, problems, grace)
        except Exception as error:
            monitored.failures += 1
            state.wakeups.clear()
            state.wakeups.after(backoff(monitored.failures, first=0.5, longest=grace))
            if (left := failing_since + grace - time.monotonic()) > 0:
                state.wakeups.after(left)
            elif state.failing_since is not None:
                await _report_unknown(check, error)

    async def _call_health(self, check: Check, job_inputs: JobInputs) -> list[Problem] | None:
        if check.item.status.phase == Phase.FAILED and isinstance(job_inputs.config, BadInput):
            return None
        grace = self._services.watches.grace
        limit = max(grace, _SHORTEST_TIMEOUT_SECONDS)
        try:
            async with asyncio.timeout(limit), AsyncExitStack() as resources:
                job: MonitorJob[Any] = MonitorJob(check, self._services, resources, job_inputs)
                problems = await self._deployer.health(job)
        except TimeoutError:
            raise TryAgain(f"there was no answer in {limit:.0f} seconds") from None
        if problems is not None and not job.wakes_itself:
            check.state.wakeups.after(grace)
        return None if problems is None else list(problems)


async def _report(check: Check, state: _State, problems: list[Problem] | None, grace: float) -> None:
    stored, now = check.item.status.health, time.monotonic()
    if problems is None:
        await check.change_status(partial(_with_health, None, [], []))
        return
    if not state.troubles and (problems or (stored and stored.state == HealthState.DEGRADED)):
        age = (utc_now() - stored.since).total_seconds() if stored else 0
        state.troubles = Troubles(grace, stored.state if stored else "", now - age, now)
    found: list[Assessment] = []
    if troubles := state.troubles:
        troubles.note(problems, now)
        state.wakeups.after(troubles.next_look(now))
        if troubles.is_undecided(now):
            return
        found = troubles.assessments(now)
    pods = state.pods.unwritten if state.pods else {}
    if _is_worth_a_write(check, state, found, grace):
        worst = found[0].state if found else HealthState.HEALTHY
        listed = [entry for one in found[:MOST_LISTED] if (entry := _listed(check, one))]
        detail = found and _shown(check, f"{found[0].problem.subject}: {found[0].problem.message}")
        health = health_after(
            stored, worst, Cause(reason=worst, code=_code_of(found), detail=detail or ""), utc_now()
        )
        await check.change_status(partial(_with_health, health, listed, [*pods.values()]))
        state.details.next_at = max(state.details.next_at, now + grace)
        pods.clear()
    elif not _tell_more(check, pods, found):
        # The write that ends the trouble needs the pods that were ready meanwhile.
        if not found:
            pods.clear()
    elif check.may_write(state.details, grace):
        await check.change_status(partial(_with_pods, [*pods.values()]))
        pods.clear()
    if not any(one.problem.holds_job for one in found):
        await _resume(check)


def _tell_more(check: Check, pods: dict[Located, Json], found: list[Assessment]) -> bool:
    """Between two crashes a pod may be ready, which says less than the status does."""
    troubled = {one.problem.place for one in found}
    telling = [
        entry
        for place, entry in pods.items()
        if not (place in troubled and entry["count"] and all_ready(entry))
    ]
    stored = details_in(check.item.status.provider_status, PODS)
    return bool(telling) and updated_pods(stored, telling) != stored


def _code_of(found: list[Assessment]) -> str:
    """Trouble that no job waits for may be older than the last job, so it is no reason for a rollback."""
    worst = [one.problem for one in found if one.state == found[0].state]
    return "" if any(problem.holds_job for problem in worst) else Reason.NOT_AWAITED


def _is_worth_a_write(check: Check, state: _State, found: list[Assessment], grace: float) -> bool:
    """A new state always is. A new cause of lasting trouble is, but ever more rarely."""
    status = check.item.status
    worst = found[0].state if found else HealthState.HEALTHY
    cause = status.health and status.health.cause
    has_become_awaited = cause and cause.code and worst == HealthState.DEGRADED and not _code_of(found)
    if not status.health or status.health.state != worst or has_become_awaited:
        state.rewrites = Pace()
        return True
    if worst == HealthState.HEALTHY:
        return False
    listed = [_gist_of(entry) for entry in details_in(status.provider_status, UNHEALTHY)]
    lasting = [_listed(check, one) for one in found[:MOST_LISTED] if one.state == worst]
    # What is not listed counts as healthy. It cannot wait if it is gone, or unwell for a whole grace.
    unlisted = [entry for entry in lasting if entry and _gist_of(entry) not in listed]
    if any(worst != HealthState.PROGRESSING or "missing" in entry for entry in unlisted):
        return True
    if worst == HealthState.PROGRESSING:
        return bool(unlisted) and check.may_write(state.rewrites, grace)
    problem = found[0].problem
    gist = _shown(check, problem.message if problem.gist is None else problem.gist)[:_LONGEST_GIST]
    is_told = all(part in status.health.message for part in (_shown(check, problem.subject), gist))
    return not (is_told and len(listed) <= len(found)) and check.may_write(state.rewrites, grace)


def _gist_of(entry: Json) -> tuple[Json, bool]:
    return entry["resource"], "missing" in entry


async def _resume(check: Check) -> None:
    """Asks for a job if the last has failed only for want of readiness. The pause before it doubles."""
    item, status = check.item, check.item.status
    if not (status.awaits_readiness and status.unready and item.installation):
        return
    finished = status.transition_times and status.transition_times.finished_time
    pause = min(2 ** min(status.unready.count, 20), _LONGEST_HEALING_PAUSE_SECONDS)
    if finished and (left := pause - (utc_now() - finished).total_seconds()) > 0:
        check.state.wakeups.after(left)
    else:
        await check.change_status(lambda before: before.replace(job_wanted=True))


async def _report_unknown(check: Check, error: Exception) -> None:
    status = check.item.status
    # An item that has never got as far as its cluster has no health to lose.
    if status.health.state == HealthState.UNKNOWN if status.health else status.phase == Phase.FAILED:
        return
    target = check.item.spec.target
    where = f' in the Target "{target.name}"' if target else ""
    detail = _shown(check, f"cannot check the health{where}: {error_message(error)}")
    cause = Cause(reason=HealthState.UNKNOWN, detail=detail)
    health = health_after(status.health, HealthState.UNKNOWN, cause, utc_now())
    with suppress(ApiError):
        # What was unwell stays listed, with its pods, since nothing says that it has recovered.
        await check.change_status(lambda before: before.with_health(health, utc_now()))


def _with_health(
    health: Health | None, listed: list[Json], pods: list[Json], status: DeployItemStatus
) -> DeployItemStatus:
    if health != status.health:
        status = status.with_health(health, utc_now())
    status = status.replace(provider_status=with_entries(status.provider_status, UNHEALTHY, listed))
    return _with_pods(pods, status) if pods else status


def _with_pods(fresh: list[Json], status: DeployItemStatus) -> DeployItemStatus:
    pods = updated_pods(details_in(status.provider_status, PODS), fresh)
    return status.replace(provider_status=with_entries(status.provider_status, PODS, pods))


def _listed(check: Check, found: Assessment) -> Json | None:
    problem = found.problem
    if not problem.place:
        return None
    entry = {"resource": reference_to(*problem.place), "health": found.state}
    return (
        entry
        | {"message": _shown(check, problem.message)}
        | ({"missing": True} if problem.is_missing else {})
    )


def _shown(check: Check, text: str) -> str:
    return shortened(printable(masked(text, check.secrets)), _LONGEST_MESSAGE)
