"""The core's side of the job protocol on one DeployItem.

A job is one apply, prune or uninstall. The core starts it by writing a new job ID into the item's status. The
job is open until that ID is reported as finished.

A job ID is `<goal>-<attempt>-<serial>`. The goal is the item's digest, or "delete". The attempt is a digest
of what could make a retry succeed, and a failed job is repeated when it changes. The core can thus tell from
the ID alone what it requested, and keeps no other record.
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
from landscaper.engine.core.in_use import credentials_version
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, in_progress, item_outcome
from landscaper.engine.core.ownership import takers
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


def attempt_for(view: View, namespace: str, spec: DeployItemSpec, trigger: object) -> str:
    """Returns the attempt part of a job ID.

    It changes with `trigger`, the Target and the Target's Secret, so fixing either object retries the job.
    """
    target = view.get(Target, Key(namespace, spec.target.name)) if spec.target else None
    reference = target.spec.secret_ref if target else None
    secret = view.get(Secret, Key(namespace, reference.name)) if reference else None
    versions = [target and (target.metadata.uid, target.metadata.generation)]
    return digest([trigger, versions, secret and credentials_version(view, secret)], 8)


def attempt_to_remove(view: View, item: DeployItem, attempt: str) -> str:
    """Returns the attempt of a prune or an uninstall. It also changes when other items take objects over."""
    taken = [(str(key), kept) for key, kept in takers(view, item)]
    return digest([attempt, taken], 8) if taken else attempt


def asks_for_lost_objects(view: View, item: DeployItem, attempt: str) -> bool:
    """Whether the item's open job asks to destroy objects, of which others have taken some since."""
    approval = item.status.pending_approval
    is_asking = item.status.job_open and approval is not None and approval.reason == "Removal"
    return is_asking and not is_attempt(item, attempt) and bool(takers(view, item))


def triggered(
    before: DeployItemStatus, goal: str, attempt: str, mode: JobMode | None, now: datetime
) -> DeployItemStatus:
    """Returns the item's status with a new job ID, which tells the deployer to start."""
    return before.replace(
        job_id=f"{goal}-{attempt}-{digest([before.job_id, now.isoformat()], 6)}",
        job_id_generation_time=now,
        job_mode=mode,
        job_wanted=False,
        transition_times=TransitionTimes(trigger_time=now),
    )


def interrupt(item: DeployItem, why: str, now: datetime) -> list[Write]:
    """Asks the deployer to stop an open job. A job not picked up or not interruptible is closed as failed."""
    if not item.status.job_open:
        return []
    if item.status.job_annotated or (item.status.picked_up and item.status.interruptible):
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
    """Lets a deleted item go without an uninstall, and deletes its Secrets.

    Secrets with the retain label, such as Terraform state, are kept.
    """
    writes: list[Write] = []
    for secret in view.find(Secret, names.ITEM, item.key.namespace, names.label_value(item.name)):
        writes += (
            remove_finalizers(secret)
            if names.RETAIN in secret.metadata.labels
            else finalize_and_delete(secret)
        )
    return [*writes, *remove_finalizers(item)]


def orphan(view: View, item: DeployItem) -> list[Write]:
    """Lets a deleted item go without an uninstall, and keeps all its state for a later item of its name."""
    secrets = view.find(Secret, names.ITEM, item.key.namespace, names.label_value(item.name))
    return [write for each in (*secrets, item) for write in remove_finalizers(each)]


def awaiting_stop(controls: Controls, item: DeployItem) -> Outcome:
    """Returns the outcome to report while an earlier job has yet to stop.

    Most jobs stop at once. For one that does not, such as a hook, the outcome says what it is still doing.
    """
    status, owner = item.status, controls.lineage[0]
    if not status.interruptible or status.reason != Reason.WAITING:
        return in_progress(owner)
    detail = f"the previous job must end first: {status.message}"
    return item_outcome(owner, item, Phase.PROGRESSING, Reason.WAITING_FOR_JOB, detail)


def job_outcome(
    view: View, controls: Controls, item: DeployItem, now: datetime, decision: Decision
) -> Outcome:
    """Returns the outcome of an open or failed job. It also passes a given approval on to the item."""
    status = item.status
    outcome = partial(item_outcome, controls.lineage[0], item)
    if not status.job_open:
        if not (error := status.last_error):
            return outcome(Phase.FAILED, Reason.FAILED, "its deployer gave no reason")
        return outcome(Phase.FAILED, error.reason or Reason.FAILED, error.message)
    if approval := status.pending_approval:
        if not controls.approves(approval):
            action = f"To go on, run: landscaper approve {controls.root.name} --id {approval.id}"
            waiting = outcome(
                Phase.PROGRESSING, Reason.WAITING_FOR_APPROVAL, approval.summary, next_action=action
            )
            return replace(waiting, approval=approval)
        decision.writes += annotate(item, names.APPROVE, approval.id)
    elif not status.picked_up:
        report_at = (status.job_id_generation_time or now) + _NO_DEPLOYER_AFTER
        if now < report_at:
            decision.requeue_by(report_at)
        elif not view.has(DeployItem, "served", item.spec.type):
            return outcome(
                Phase.PROGRESSING, Reason.NO_DEPLOYER, f"waiting for a deployer of {item.spec.type}"
            )
    elif status.interruptible and status.reason:
        return outcome(Phase.PROGRESSING, status.reason, status.message)
    elif status.last_error:
        return outcome(Phase.PROGRESSING, Reason.RETRYING, status.last_error.message)
    return outcome(Phase.PROGRESSING, Reason.PROGRESSING, "")
