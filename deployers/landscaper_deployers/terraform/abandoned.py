"""Stores the states that an earlier deployer process has left in a pod, or on this disk."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from landscaper.sdk import Job, Pod, Pods, TerraformState
from landscaper_deployers.terraform.runners import GRACE_SECONDS, POD_STATE, Local, Runner
from landscaper_deployers.terraform.working_copy import WorkingCopy


async def store_abandoned_states(job: Job[Any], own: Runner) -> None:
    """An apply that is still running is followed to its end. The caller must hold the lock."""
    local, own_name = Local(TerraformState.of(job)), own.name if isinstance(own, Pod) else ""
    if local.state_folder.exists():
        await _follow(job, local, local.apply.wait, "on the deployer's machine")
    for pod in await Pods(job).existing():
        if pod.name == own_name:
            continue
        if await pod.has_started() and not await pod.has_ended() and await pod.stamp(POD_STATE):
            await _follow(job, pod, pod.wait_for_programs, f"in the pod of the Job {pod.name}")
        await pod.release(POD_STATE)


async def _follow(
    job: Job[Any], runner: Runner, wait: Callable[[float], Coroutine[Any, Any, None]], where: str
) -> None:
    copy = WorkingCopy(TerraformState.of(job), job.progress, runner)

    async def earlier_run() -> None:
        job.progress(f"waiting for an earlier run {where}")
        await wait(GRACE_SECONDS)

    async with job.uninterruptible():
        await copy.opened(lambda: asyncio.sleep(0), earlier_run)
