"""Reconciles one Installation: decides whether it waits, starts a run, continues a run or is deleted."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import product

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation, Run
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import command
from landscaper.base.errors import BadInput
from landscaper.engine.core.controls import Controls, controls_of
from landscaper.engine.core.graph_rules import require_no_broken_importers, require_sole_exporter
from landscaper.engine.core.health import with_health, worst_part
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import (
    Waiting,
    in_progress,
    outcome_of,
    outcome_of_error,
    report,
    reported_outcome,
)
from landscaper.engine.core.requests import ReadsConfigRef
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.slots import Slot
from landscaper.engine.core.writes import Change, Decision, Write, add_finalizer, new_secret
from landscaper.engine.inputs.components import component_origin
from landscaper.engine.inputs.gather import Inputs
from landscaper.engine.inputs.item_moves import assign_parts
from landscaper.engine.inputs.part_names import part_key
from landscaper.engine.inputs.snapshots import SNAPSHOT_KEY, last_snapshot, snapshot_name
from landscaper.engine.inputs.source_files import merged_files
from landscaper.engine.inputs.sources import (
    available_pins,
    blueprint_revision,
    commit_of,
    require_latest_blueprint,
    require_spec_of_commit,
    sources_changed,
)
from landscaper.engine.inputs.stored_files import needing
from landscaper.engine.inputs.template_state import store_state
from landscaper.engine.inputs.upgrades import installed_of
from landscaper.engine.installation import operations
from landscaper.engine.installation.deletion import delete
from landscaper.engine.installation.parts import jobs, moves
from landscaper.engine.installation.publication import published
from landscaper.engine.installation.rendering import render_run
from landscaper.engine.installation.restore import take_from_predecessor
from landscaper.engine.installation.revisions import as_rollback, has_inputs_of_run, inputs_of
from landscaper.engine.installation.root_move import reconcile_move
from landscaper.engine.installation.run import RunReconciler
from landscaper.engine.installation.settled import require_settled_upstream

# The deployers' schemas are not watched.
_ASK_FOR_DEPLOYER_AFTER = timedelta(seconds=15)


def reconcile_installation(view: View, key: Key, settings: Settings, now: datetime) -> Decision:
    installation = view.get(Installation, key)
    if not installation:
        return Decision()
    controls = controls_of(view, installation)
    paused = controls.flag(names.PAUSED)
    mirrored = _mirror_flags(view, installation, paused, controls.pauses_drift_repair)
    if paused or mirrored:
        return Decision(mirrored)
    try:
        decision = _decide(view, controls, settings, now)
    except (Waiting, BadInput) as error:
        decision = _blocked(view, installation, error, now)
        if isinstance(error, Waiting) and error.reason == Reason.NO_DEPLOYER:
            decision.requeue_by(now + _ASK_FOR_DEPLOYER_AFTER)
    if not decision.writes and not installation.deleting and not controls.suspended:
        _add_schedule(installation, decision, now)
    decision.writes = with_health(decision.writes, installation, [worst_part(view, installation)], now)
    return decision


def _mirror_flags(view: View, installation: Installation, paused: bool, holds_repair: bool) -> list[Write]:
    """Returns the writes that pass these two settings on to the items that do not have them."""
    annotations = {
        names.PAUSED: "true" if paused else None,
        names.HOLD_REPAIR: "true" if holds_repair else None,
    }
    others = (each for each in product((False, True), repeat=2) if each != (paused, holds_repair))
    key = installation.key
    return [
        Change(item, annotations=annotations)
        for each in others
        for item in view.find(DeployItem, "flags", *key, *each)
    ]


def _blocked(view: View, installation: Installation, error: Waiting | BadInput, now: datetime) -> Decision:
    """Reports in the status why the Installation cannot go on."""
    # The root must learn of a Source that a descendant waits for, to pin it once it is there.
    source = error.source if isinstance(error, Waiting) else ""
    sources = tuple(sorted({*installation.status.sources, source} - {""}))
    # Which of its files the next run needs is not known, so any new revision counts.
    files = tuple(files for files in installation.status.files if files.name != source)
    outcome = outcome_of_error(installation, error)
    revision = blueprint_revision(view, installation) + component_origin(view, installation)
    return Decision(
        report(installation, outcome, now, sources=sources, files=files, blocked_revision=revision)
    )


def _add_schedule(installation: Installation, decision: Decision, now: datetime) -> None:
    try:
        operations.check_schedules(installation, now)
    except BadInput:
        return  # `_decide` has reported it.
    due = operations.scheduled(installation, now)
    decision.writes += due.writes
    decision.requeue_by(due.requeue_at)


def _decide(view: View, controls: Controls, settings: Settings, now: datetime) -> Decision:
    installation = controls.lineage[0]
    metadata = installation.metadata
    if not installation.deleting and (finalizer := add_finalizer(installation)):
        return Decision(finalizer)
    if (
        not installation.parent
        and not installation.deleting
        and (taken := take_from_predecessor(view, installation))
    ):
        return Decision(taken)
    if not installation.parent and (move := reconcile_move(view, installation, now)) is not None:
        return move
    operation = metadata.annotations.get(names.OPERATION)
    if operation is not None and (operation in operations.OPERATIONS or not installation.deleting):
        return operations.handle_operation(view, installation, operation, now)
    if installation.deleting:
        return delete(view, controls, settings, now)
    if not controls.current or any(ancestor.deleting for ancestor in controls.lineage):
        return Decision()  # The parent will update or delete this Installation, which requeues it.
    if controls.suspended:
        return _suspended(installation, now)
    operations.check_schedules(installation, now)
    require_sole_exporter(view, installation)
    # After a take-over there are also copies of imported Targets, which children do not need here.
    exports = (
        each
        for each in published(view, installation)
        if each.metadata.labels.get(names.DATA_SOURCE_TYPE) != "import"
    )
    require_no_broken_importers(view, installation, (Slot(type(each), each.key) for each in exports))
    run = installation.status.run
    inputs = None if has_inputs_of_run(view, installation) else _inputs(view, installation)
    unchanged = (
        run and (not inputs or run.inputs == inputs.digest) and not sources_changed(view, installation)
    )
    if run and unchanged and not _retries_with_parent(installation, run):
        if controls.interrupted and not run.parts:
            return _interrupted(view, installation, now)
        snapshot = last_snapshot(view, installation)
        # The same blueprint may now come from a preview's branch, or no longer.
        has_same_grant = not inputs or not snapshot or snapshot.preview in (None, inputs.preview)
        if snapshot and has_same_grant and not moves.is_misassigned(view, installation, snapshot):
            if inputs:
                run = run.replace(origin=inputs.blueprint_origin, blueprint=inputs.blueprint_files)
            return RunReconciler(view, controls, run, snapshot, now, settings).reconcile()
    inputs = inputs or _inputs(view, installation)
    if Controls(controls.lineage[1:]).interrupted:
        return _interrupted(view, installation, now)
    # A rollback starts at once. Only its rerun for a newer secret waits, as more may be on their way.
    if not inputs.restores or (run and run.restores == inputs.restores and run.content != inputs.content):
        require_settled_upstream(view, installation)
    return _start_run(view, installation, inputs, settings, now)


def _inputs(view: View, installation: Installation) -> Inputs:
    try:
        return inputs_of(view, installation)
    except (Waiting, BadInput):
        # A predecessor may be about to fix the missing or wrong input, so report waiting for it first.
        require_settled_upstream(view, installation)
        raise


def _retries_with_parent(installation: Installation, run: Run) -> bool:
    """Whether a failed child must run again. Each run of its parent retries it, even on the same inputs."""
    updated = bool(installation.parent) and run.generation != installation.metadata.generation
    return updated and not run.parts and installation.status.phase in (Phase.FAILED, Phase.INIT)


def _suspended(installation: Installation, now: datetime) -> Decision:
    status = installation.status
    if not installation.spec.suspend:
        return Decision()
    outcome = outcome_of(installation, status.phase or Phase.INIT, Reason.SUSPENDED, "suspended")
    if status.phase == Phase.FAILED:
        outcome = replace(reported_outcome(installation), approval=None)
    return Decision(report(installation, outcome, now))


def _interrupted(view: View, installation: Installation, now: datetime) -> Decision:
    items = view.owned(DeployItem, installation)
    writes = [write for item in items for write in jobs.interrupt(item, "the run was interrupted", now)]
    again = command(installation.key.namespace, "reconcile", installation.path.partition("/")[0])
    message = f"the run was interrupted; change its inputs or run {again} to start another"
    outcome = outcome_of(installation, Phase.FAILED, Reason.INTERRUPTED, message)
    return Decision(writes + report(installation, outcome, now))


def _require_reading_deployers(view: View, installation: Installation, item_types: set[str]) -> None:
    """A deployer that does not know `configRef` would take a sealed item for one with nothing to deploy."""
    for item_type in sorted(item_types):
        if not view.request(ReadsConfigRef(installation.key.namespace, item_type)):
            raise Waiting(
                Reason.NO_DEPLOYER,
                f"its items of type {item_type} hold sensitive values, and no deployer is known to read "
                "them from a Secret. If yours reads spec.configRef, add the type to the controller's "
                "--sealed-types. If it cannot, --plain-types puts the values where viewers can read them",
            )


def _start_run(
    view: View, installation: Installation, inputs: Inputs, settings: Settings, now: datetime
) -> Decision:
    """Renders the inputs, stores the snapshot and records the new run in the status.

    Nothing is stored unless rendering succeeds, so bad input leaves what is deployed as it is.
    """
    if settings.signature_policy == "Enforce" and not installation.parent and not inputs.has_signed_blueprint:
        raise BadInput(
            "this controller runs only signed blueprints; give blueprint.ref, componentDescriptor and "
            "verification"
        )
    require_latest_blueprint(view, installation.key.namespace, inputs.blueprint_files)
    if inputs.pins is None:
        require_spec_of_commit(view, installation)
    inputs, writes = inputs.with_stored_files(view, installation.key, names.INSTALLATION)
    previous = installation.status.run
    number = previous.number + 1 if previous else 1
    pins = available_pins(view, installation) if inputs.pins is None else inputs.pins
    rendered = render_run(view, installation, inputs, number, pins, settings)
    _require_reading_deployers(view, installation, rendered.sealed_types - set(settings.sealed_types))
    inputs = replace(inputs, salt=rendered.salt)
    name = snapshot_name(installation.name, rendered.snapshot)
    writes += store_state(view, installation, rendered.state)
    if not view.get(Secret, Key(installation.key.namespace, name)):
        writes.append(
            new_secret(installation, name, {SNAPSHOT_KEY: rendered.snapshot}, **needing(inputs.folder))
        )
    installed = installed_of(view, installation)
    renamed = assign_parts(view, installation, installed, rendered.wanted_items, rendered.wanted_children)
    sources = tuple(sorted({*installation.status.sources, *rendered.sources}))
    run = Run(
        number=number,
        inputs=inputs.digest,
        snapshot=name,
        generation=installation.metadata.generation,
        origin=inputs.blueprint_origin,
        blueprint=inputs.blueprint_files,
        content=inputs.content,
        commit="" if installation.parent else commit_of(view, installation, sources),
        restores=inputs.restores,
        has_hooks=rendered.has_hooks,
        items={
            part_key(installation, renamed.items, name).name: each for name, each in rendered.items.items()
        },
    )
    changes = {"run": run, "warnings": rendered.warnings, "sources": sources, "blocked_revision": ""}
    # Until the run has heard from its children, they count with what they read before.
    changes["files"] = merged_files([*installation.status.files, *rendered.files], pins)
    if renamed != installed or renamed.moved_items or renamed.moved_into:
        changes["installed"] = renamed
    outcome, rollback = in_progress(installation), installation.status.rollback if inputs.restores else None
    if rollback and not installation.spec.revision:
        outcome = as_rollback(installation, rollback, outcome)
    return Decision(writes + report(installation, outcome, now, rollback=rollback, **changes))
