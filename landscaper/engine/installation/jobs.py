"""The core's side of the job protocol on one DeployItem.

A job ID is `<goal>-<attempt>-<serial>`. The goal is the item's digest, or "delete". A failed job is repeated
when the attempt differs. So the core can tell from the ID alone what was asked, and keeps no other record.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import DeployItem, DeployItemSpec, DeployItemStatus, JobMode
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase, TransitionTimes, conditions_for, error_for
from landscaper.engine.core.controls import Controls
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, in_progress, item_outcome
from landscaper.engine.core.writes import (
    Decision,
    SetStatus,
    Write,
    annotate,
    finalize_and_delete,
    remove_finalizers,
)
from landscaper.formats.digests import digest

DELETE_GOAL = "delete"
_NO_DEPLOYER_AFTER = timedelta(seconds=10)


def goal_of(item: DeployItem) -> str:
    return item.status.job_id.partition("-")[0]


def is_attempt(item: DeployItem, attempt: str) -> bool:
    return item.status.job_id.split("-")[1:2] == [attempt]


def attempt_for(view: View, namespace: str, spec: DeployItemSpec, occasion: object) -> str:
    """Changes with the Target and its Secret, so that mending either repeats a failed job."""
    target = view.get(Target, Key(namespace, spec.target.name)) if spec.target else None
    reference = target.spec.secret_ref if target else None
    secret = view.get(Secret, Key(namespace, reference.name)) if reference else None
    versions = [target and (target.metadata.uid, target.metadata.generation)]
    return digest([occasion, versions, secret and secret.metadata.resource_version], 8)


def triggered(
    before: DeployItemStatus, goal: str, attempt: str, mode: JobMode | None, now: datetime
) -> DeployItemStatus:
    return before.replace(
        job_id=f"{goal}-{attempt}-{digest([before.job_id, now.isoformat()], 6)}",
        job_id_generation_time=now,
        job_mode=mode,
        job_wanted=False,
        transition_times=TransitionTimes(trigger_time=now),
    )


def interrupt(item: DeployItem, why: str, now: datetime) -> list[Write]:
    if not item.status.job_open:
        return []
    if item.status.picked_up and item.status.interruptible:
        return annotate(item, names.INTERRUPT_JOB, item.status.job_id)
    return [close_as_failed(item, Reason.INTERRUPTED, why, now)]


def close_as_failed(item: DeployItem, reason: str, message: str, now: datetime) -> Write:
    before, generation = item.status, item.metadata.generation
    phase = Phase.DELETE_FAILED if item.deleting else Phase.FAILED
    status = before.replace(
        phase=phase,
        job_id_finished=before.job_id,
        observed_generation=generation,
        conditions=conditions_for(before.conditions, phase, reason, message, generation, now),
        last_error=error_for(before, phase, reason, message, now),
        transition_times=(before.transition_times or TransitionTimes()).replace(finished_time=now),
        pending_approval=None,
    )
    return SetStatus(item, status)


def abandon(view: View, item: DeployItem) -> list[Write]:
    """Lets a deleted item go without its deployer. Secrets marked for it, such as Terraform state, stay."""
    writes: list[Write] = []
    for secret in view.find(Secret, names.ITEM, item.key.namespace, names.label_value(item.name)):
        writes += (
            remove_finalizers(secret)
            if names.RETAIN in secret.metadata.labels
            else finalize_and_delete(secret)
        )
    return [*writes, *remove_finalizers(item)]


def awaiting_stop(controls: Controls, item: DeployItem) -> Outcome:
    """Most jobs stop at once. One that does not, such as a hook, says what it is still doing."""
    status, owner = item.status, controls.lineage[0]
    if not status.interruptible or status.reason != Reason.WAITING:
        return in_progress(owner)
    detail = f"the previous job must end first: {status.message}"
    return item_outcome(owner, item, Phase.PROGRESSING, Reason.WAITING_FOR_JOB, detail)


def job_outcome(
    view: View, controls: Controls, item: DeployItem, now: datetime, decision: Decision
) -> Outcome:
    """Says how an open or failed job stands, and passes an approval on to it."""
    status = item.status
    outcome = partial(item_outcome, controls.lineage[0], item)
    if not status.job_open:
        if not (error := status.last_error):
            return outcome(Phase.FAILED, Reason.FAILED, "its deployer gave no reason")
        return outcome(Phase.FAILED, error.reason or Reason.FAILED, error.message)
    if approval := status.pending_approval:
        if not controls.approves(approval):
            action = f"To go on, run: landscaper approve {controls.root.name}"
            waiting = outcome(
                Phase.PROGRESSING, Reason.WAITING_FOR_APPROVAL, approval.summary, next_action=action
            )
            return replace(waiting, approval=approval)
        decision.writes += annotate(item, names.APPROVE, approval.id)
    elif not status.picked_up:
        noticed = (status.job_id_generation_time or now) + _NO_DEPLOYER_AFTER
        if now < noticed:
            decision.requeue_by(noticed)
        elif not view.has(DeployItem, "served", item.spec.type):
            return outcome(
                Phase.PROGRESSING, Reason.NO_DEPLOYER, f"waiting for a deployer of {item.spec.type}"
            )
    elif status.interruptible and status.reason:
        return outcome(Phase.PROGRESSING, status.reason, status.message)
    elif status.last_error:
        return outcome(Phase.PROGRESSING, Reason.RETRYING, status.last_error.message)
    return outcome(Phase.PROGRESSING, Reason.PROGRESSING, "")
