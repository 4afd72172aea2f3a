"""Stores the states that an earlier deployer process has left in a pod, or on this disk."""

import asyncio
from functools import partial
from typing import Any

from landscaper.sdk import Job, Pod, Pods, TerraformState
from landscaper_deployers.terraform.runners import GRACE_SECONDS, POD_STATE, Local, Runner
from landscaper_deployers.terraform.working_copy import WorkingCopy


async def store_abandoned_states(job: Job[Any], own: Runner) -> None:
    """An apply that is still running in a pod is followed to its end. The caller must hold the lock."""
    state, own_name = TerraformState.of(job), own.name if isinstance(own, Pod) else ""
    if own_name:
        await WorkingCopy(state, job.progress, Local()).opened(partial(asyncio.sleep, 0))
    for pod in await Pods(job).existing():
        if pod.name == own_name:
            continue
        if await pod.has_started() and not await pod.has_ended() and await pod.stamp(POD_STATE):
            copy = WorkingCopy(state, job.progress, pod)
            async with job.uninterruptible():
                job.progress(f"waiting for an earlier run in the pod of the Job {pod.name}")
                await copy.opened(partial(copy.storing, partial(pod.wait_for_programs, GRACE_SECONDS)))
        await pod.release(POD_STATE)
