"""Handles the operation annotation, which forces or interrupts a run, and `spec.automaticReconcile`."""

from datetime import datetime

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import AutomaticReconcileStatus, Installation, RetrySchedule
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.engine.core import graph
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import outcome_of, report
from landscaper.engine.core.writes import Decision, SetStatus, Write, annotate
from landscaper.engine.installation.parts import jobs
from landscaper.formats.durations import next_occurrence, parse_duration

OPERATIONS = ("reconcile", "reconcile-only", "reconcile-downstream", "interrupt")
_SHORTEST_INTERVAL = parse_duration("1s")


def handle_operation(view: View, installation: Installation, operation: str, now: datetime) -> Decision:
    """Records the operation in status and only then removes its annotation, so a crash cannot lose it."""
    if operation not in OPERATIONS:
        raise BadInput(f'the operation "{operation}" is not known{suggestion(operation, OPERATIONS)}')
    writes: list[Write] = []
    status = installation.status
    if operation == "interrupt":
        if installation.deleting:
            for item in view.owned(DeployItem, installation):
                writes += jobs.interrupt(item, "the uninstall was interrupted", now)
            for child in view.owned(Installation, installation):
                writes += annotate(child, names.OPERATION, operation)
        elif status.run and not status.run.parts:
            writes.append(SetStatus(installation, status.replace(interrupted=status.run.number)))
    elif status.phase:
        writes += _forced(installation, "own" if operation == "reconcile-only" else "tree", now)
    if operation == "reconcile-downstream":
        # A parent's exports are made from its children's, so its importers are downstream of each child.
        lineage = controls_of(view, installation).lineage
        for successor in (found for each in lineage for found in graph.downstream(view, each)):
            if successor.key != installation.key and not successor.deleting:
                writes += annotate(successor, names.OPERATION, "reconcile")
    return Decision([*writes, *annotate(installation, names.OPERATION, None)])


def scheduled(installation: Installation, now: datetime) -> Decision:
    """Forces a run if the Installation's schedule is due, or else requeues it for that time."""
    status, automatic = installation.status, installation.spec.automatic_reconcile
    failed = status.phase == Phase.FAILED
    if not automatic or not status.phase_transition_time or not (failed or status.phase == Phase.SUCCEEDED):
        return Decision()
    schedule = automatic.failed_reconcile if failed else automatic.succeeded_reconcile
    if schedule is None or (status.rollback and not installation.spec.revision):
        return Decision()
    counted, generation = status.automatic_reconcile_status, installation.metadata.generation
    same_series = counted and (counted.generation, counted.on_failed) == (generation, failed)
    count = counted.number_of_reconciles if counted and same_series else 0
    limit = schedule.number_of_reconciles if isinstance(schedule, RetrySchedule) else None
    if limit is not None and count >= limit:
        return Decision()
    since = status.phase_transition_time
    interval = parse_duration(schedule.interval or ("5m" if failed else "24h"))
    due = next_occurrence(schedule.cron_spec, since) if schedule.cron_spec else since + interval
    if now < (due := max(due, since + _SHORTEST_INTERVAL)):
        return Decision(requeue_at=due)
    new_status = AutomaticReconcileStatus(
        generation=generation, number_of_reconciles=count + 1, last_reconcile_time=now, on_failed=failed
    )
    return Decision(_forced(installation, "tree", now, automatic_reconcile_status=new_status))


def check_schedules(installation: Installation, now: datetime) -> None:
    automatic = installation.spec.automatic_reconcile
    for schedule in (automatic.succeeded_reconcile, automatic.failed_reconcile) if automatic else ():
        with located("automaticReconcile"):
            if schedule and schedule.cron_spec:
                next_occurrence(schedule.cron_spec, now)
            if schedule and schedule.interval and not parse_duration(schedule.interval):
                raise BadInput("an interval cannot be zero; leave the schedule out to switch it off")


def _forced(installation: Installation, scope: str, now: datetime, **changes: object) -> list[Write]:
    """Raises the "own" or "tree" count of forced runs. That changes the digest and so starts a run."""
    status = installation.status
    forced = status.forced.replace(**{scope: getattr(status.forced, scope) + 1})
    if installation.deleting:
        return [SetStatus(installation, status.replace(forced=forced))]
    outcome = outcome_of(installation, Phase.INIT, Reason.PROGRESSING, "a run was asked for")
    return report(installation, outcome, now, forced=forced, **changes)
