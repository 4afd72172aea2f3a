"""Keeps the history of a root Installation, and provides the inputs for going back to a revision.

A revision is a successful run whose snapshot is kept. A root goes back to one when `spec.revision` pins it
there, or when a run fails and `spec.rollback.onFailure` is set. Either way, it keeps today's secrets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import overload

from landscaper.api import names
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet, FleetRevision
from landscaper.api.kinds.history import ChartsByItem, Revision, Rollback
from landscaper.api.kinds.installation import Installation, Run
from landscaper.api.kinds.source import SourceFiles
from landscaper.api.kinds.wiring import Exports
from landscaper.api.meta.approval import joined, with_approval
from landscaper.api.meta.base import MESSAGE_LIMIT, Json, Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import command
from landscaper.base.errors import BadInput, shortened
from landscaper.engine.core.controls import is_current
from landscaper.engine.core.facets import inputs_facet
from landscaper.engine.core.graph import tree_of
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, Waiting, outcome_of
from landscaper.engine.core.slots import exported_slots
from landscaper.engine.core.writes import Change, Write
from landscaper.engine.inputs.gather import Inputs, gather, recorded_inputs
from landscaper.engine.inputs.rotation import same_but_for_secrets, with_current_secrets
from landscaper.engine.inputs.salt import salt_of
from landscaper.engine.inputs.snapshots import (
    Snapshot,
    changed_imports,
    import_changed,
    other_changes,
    stored_snapshot,
)
from landscaper.engine.inputs.source_files import ReadFiles, are_compared, are_latest, read_by
from landscaper.engine.inputs.sources import sources_changed, sources_changed_since
from landscaper.engine.inputs.upgrades import installed_of
from landscaper.engine.installation.deployed import DeployedTree
from landscaper.formats.durations import parse_duration

_CHANGES_KEPT = 5


def inputs_of(view: View, installation: Installation) -> Inputs:
    """Returns the inputs to run on.

    These are the latest inputs, unless the Installation is pinned or the latest inputs were rolled back.
    """
    if number := installation.spec.revision:
        return _restored(view, installation, number)
    rollback, run = installation.status.rollback, installation.status.run
    if not rollback:
        return gather(view, installation)
    try:
        latest = gather(view, installation)
        if latest.digest != rollback.inputs or sources_changed_since(
            view, installation, rollback.snapshot, rollback.sources, rollback.files
        ):
            return latest
    except (Waiting, BadInput):
        # Inputs that cannot run yet must not leave a rollback half done.
        if run and run.restores and run.parts:
            raise
    return _restored(view, installation, rollback.revision)


def runs_latest_inputs(view: View, installation: Installation) -> bool:
    """Whether the last run is on the inputs and the revisions of Sources that a new run would take."""
    if not (run := installation.status.run):
        return False
    try:
        same = has_inputs_of_run(view, installation) or inputs_of(view, installation).digest == run.inputs
        is_known = are_compared(view, installation.key.namespace, _deciding_files(installation))
        return same and is_known and not sources_changed(view, installation)
    except (Waiting, BadInput):
        return False


def _deciding_files(installation: Installation) -> tuple[SourceFiles, ...]:
    """Returns the files whose change would start a run."""
    if installation.spec.snapshot_ref or installation.spec.revision:
        return ()
    run = installation.status.rollback or installation.status.run
    return *read_by(installation).files, *([run.blueprint] if run and run.blueprint else [])


def has_inputs_of_run(view: View, installation: Installation) -> bool:
    """Whether the inputs are known to be those of the last run, which spares gathering and digesting them.

    If not, they may still be the same, and `inputs_of` tells.
    """
    status, key = installation.status, installation.key
    if not status.run or status.rollback or installation.spec.revision:
        return False
    observed = status.observed_generation == installation.metadata.generation
    return observed and view.get(Installation, key) is installation and view.memoized(_gathers_same, key)


def _gathers_same(view: View, key: Key) -> bool:
    installation = view.get_facet(inputs_facet, key)
    if not installation or not (run := installation.status.run):
        return False
    try:
        inputs = gather(view, installation)
    except (Waiting, BadInput):
        return False
    return (inputs.digest, inputs.blueprint_origin, inputs.blueprint_files) == (
        run.inputs,
        run.origin,
        run.blueprint,
    )


@overload
def revision_of(owner: Installation, number: int) -> Revision: ...


@overload
def revision_of(owner: Fleet, number: int) -> FleetRevision: ...


def revision_of(owner: Installation | Fleet, number: int) -> Revision | FleetRevision:
    history: Sequence[Revision | FleetRevision] = owner.status.history
    for revision in history:
        if revision.number == number:
            return revision
    known = ", ".join(str(each.number) for each in history)
    raise BadInput(
        f"there is no revision {number}; " + (f"there are: {known}" if known else "none has succeeded")
    )


def current_revision(owner: Installation | Fleet) -> int:
    """Returns the number of the revision that was last reached or, for a pinned Fleet, that is wanted."""
    if isinstance(owner, Installation):
        return owner.status.revision
    return owner.spec.revision or (owner.status.history[-1].number if owner.status.history else 0)


def history_after_success(
    view: View,
    root: Installation,
    run: Run,
    snapshot: Snapshot,
    read: ReadFiles,
    published: Sequence[Write],
    now: datetime,
) -> Json:
    """Returns the status fields that record a success. A run that deploys nothing new adds no revision.

    `published` holds the writes that publish the run's exports.
    """
    charts = {} if run.restores else _resolved_charts(view, root)
    fields = _with_revision(view, root, run, snapshot, read, published, charts, now)
    if root.status.revision not in (0, fields["revision"]):
        previous = 0 if run.restores else root.status.revision
        fields |= {"previous_revision": previous, "revision_time": now if previous else None}
    if charts and "history" not in fields and fields["revision"] == root.status.history[-1].number:
        # A revision that an earlier release has recorded gets its charts with the first job since.
        *earlier, last = root.status.history
        fields["history"] = (*earlier, last.replace(charts=charts | last.charts))
    if not (approvals := with_approval(root.status.approvals, root, root.status.pending_approval, now)):
        return fields
    history = tuple(
        each.replace(approvals=joined(each.approvals, approvals))
        if each.number == fields["revision"]
        else each
        for each in fields.get("history", root.status.history)
    )
    return fields | {"history": history, "approvals": ()}


def _with_revision(
    view: View,
    root: Installation,
    run: Run,
    snapshot: Snapshot,
    read: ReadFiles,
    published: Sequence[Write],
    charts: ChartsByItem,
    now: datetime,
) -> Json:
    history, sources = root.status.history, read.sources
    if run.restores:
        return {"revision": run.restores}
    new_charts = _chart_changes(view, root, history[-1], charts) if history else []
    if history and not new_charts and _repeats(history[-1], run, snapshot):
        return {"revision": history[-1].number}
    if root.status.revision and not new_charts and installed_of(view, root).snapshot == run.snapshot:
        return {"revision": root.status.revision}
    tree = DeployedTree(view, root, run, snapshot)
    changes, only_secrets = ["first install"], False
    if history:
        last = history[-1]
        old = stored_snapshot(view, root, last.snapshot)
        follows_last = root.status.revision == last.number
        # The digests of the exports do not cover the labels and annotations of Targets.
        relabelled = follows_last and any(
            isinstance(each, Change) and isinstance(each.subject, Target) for each in published
        )
        if old and not relabelled and not new_charts and tree.repeats(last.deployed):
            return {"revision": last.number}
        only_secrets = follows_last and not new_charts and _restores_nothing(view, root, snapshot, read)
        before = old or snapshot
        changes = [
            *other_changes(before, snapshot, _changed_sources(view, root, last, read)),
            *new_charts,
            *map(import_changed, changed_imports(before, snapshot)),
        ]
    of_fleet = root.metadata.annotations.get(names.FLEET_REVISION, "")
    new = Revision(
        number=history[-1].number + 1 if history else 1,
        time=now,
        snapshot=run.snapshot,
        content=run.content,
        version=snapshot.blueprint_version,
        sources={name: snapshot.sources[name].revision for name in sources if name in snapshot.sources},
        files=read.files,
        charts=charts,
        changes=tuple(shortened(change, 200) for change in changes[:_CHANGES_KEPT]),
        deployed=tree.digest,
        only_secrets=only_secrets,
        commit=run.commit
        or next((snapshot.sources[each].revision for each in sources if each in snapshot.sources), ""),
        fleet_revision=int(of_fleet) if of_fleet.isdecimal() else 0,
    )
    earlier = (revision.replace(files=()) for revision in history)
    return {"revision": new.number, "history": (*earlier, new)[-root.spec.revision_history_limit :]}


def rollback_for(
    view: View, root: Installation, run: Run, snapshot: Snapshot, outcome: Outcome, read: ReadFiles
) -> Rollback | None:
    """Returns the rollback that a failed run calls for, or None if there is to be none."""
    wanted = root.spec.rollback and root.spec.rollback.on_failure and root.status.revision
    if not wanted or not outcome.failed or outcome.reason == Reason.INTERRUPTED or run.restores:
        return None
    revision = revision_of(root, root.status.revision)
    same_inputs = _repeats(revision, run, snapshot) or _restores_nothing(view, root, snapshot, read)
    if same_inputs and not _chart_changes(
        view, root, revision, _resolved_charts(view, root, with_failed=True)
    ):
        return None
    return _rollback(root.status.revision, outcome.without_consequence, run, read)


def rollback_for_health(root: Installation, run: Run, read: ReadFiles, now: datetime) -> Rollback | None:
    """Returns the rollback that Degraded health calls for, for a run that has succeeded."""
    policy, status = root.spec.rollback, root.status
    if not (policy and policy.on_failure and status.health) or run.restores:
        return None
    is_due = has_degraded_within(root, parse_duration(policy.window), now)
    return _rollback(status.previous_revision, status.health.message, run, read) if is_due else None


def has_degraded_within(root: Installation, window: timedelta, now: datetime) -> bool:
    """Whether the root has turned Degraded so soon after a new revision that going back may mend it."""
    status, health = root.status, root.status.health
    if not (health and status.is_degraded and status.revision_time and status.phase == Phase.SUCCEEDED):
        return False
    if health.cause and health.cause.code == Reason.NOT_AWAITED:
        return False  # The run would have succeeded with this trouble, so it may be older than the revision.
    kept = {revision.number: revision for revision in status.history}
    can_go_back = status.previous_revision in kept and not revision_of(root, status.revision).only_secrets
    return can_go_back and status.revision_time <= health.since and now < status.revision_time + window


def _rollback(revision: int, cause: str, run: Run, read: ReadFiles) -> Rollback:
    return Rollback(
        revision=revision,
        cause=shortened(cause, MESSAGE_LIMIT // 2),
        inputs=run.inputs,
        snapshot=run.snapshot,
        origin=run.origin,
        blueprint=run.blueprint,
        **read._asdict(),
    )


def as_rollback(root: Installation, rollback: Rollback, outcome: Outcome) -> Outcome:
    """Rewords the outcome of an automatic rollback so that it names the failure that caused it."""
    description = _described(rollback)
    if outcome.phase == Phase.SUCCEEDED:
        return outcome_of(root, Phase.FAILED, Reason.ROLLED_BACK, f"rolled back {description}")
    if outcome.failed:
        return rollback_failed(outcome, description)
    if outcome.reason == Reason.PROGRESSING:
        return outcome_of(root, Phase.PROGRESSING, Reason.ROLLING_BACK, f"rolling back {description}")
    return outcome


def rollback_failed(failure: Outcome, description: str) -> Outcome:
    cause = failure.with_reason(Reason.ROLLBACK_FAILED).cause
    return Outcome(Phase.FAILED, cause.with_consequence(f"That stopped the rollback {description}"))


def pinned(root: Installation) -> Outcome:
    """Returns the outcome of a root that has succeeded on the revision in `spec.revision`."""
    namespace = root.key.namespace
    if fleet := root.metadata.labels.get(names.FLEET):
        why = command(namespace, "explain", f"fleet/{fleet}")
        advice = f"its Fleet has taken it back. To see how to go on, run: {why}"
    else:
        advice = f"to follow its spec again, run: {command(namespace, 'rollback', root.name, '--unpin')}"
    return outcome_of(
        root, Phase.SUCCEEDED, Reason.PINNED, f"it stays on revision {root.spec.revision}; {advice}"
    )


def _described(rollback: Rollback) -> str:
    return f"to revision {rollback.revision} after this failure: {rollback.cause}"


def _restores_nothing(view: View, root: Installation, snapshot: Snapshot, read: ReadFiles) -> bool:
    """Whether the snapshot differs from the last success only in what a rollback keeps."""
    sources = _changed_sources(view, root, revision_of(root, root.status.revision), read)
    return any(same_but_for_secrets(each, snapshot, sources) for each in _last_successes(view, root))


def _changed_sources(view: View, root: Installation, revision: Revision, read: ReadFiles) -> tuple[str, ...]:
    """Returns the Sources in use, but for those whose files are known to be the same as in the revision."""

    def is_same(name: str) -> bool:
        old, new = (
            [files for files in entries if files.name == name] for entries in (revision.files, read.files)
        )
        if old and [files.id for files in old] == [files.id for files in new]:
            return True
        return bool(old and new) and are_latest(view, root.key.namespace, [*old, *new])

    return tuple(name for name in read.sources if not is_same(name))


def _last_successes(view: View, root: Installation) -> Iterator[Snapshot]:
    """Yields the snapshot of the current revision, and that of a later run that has deployed the same."""
    for name in (revision_of(root, root.status.revision).snapshot, installed_of(view, root).snapshot):
        if (found := stored_snapshot(view, root, name)) and not found.restoring:
            yield found


def _repeats(revision: Revision, run: Run, snapshot: Snapshot) -> bool:
    pins = {name: pin.revision for name, pin in snapshot.sources.items()}
    return revision.content == run.content and revision.sources.items() <= pins.items()


def _restored(view: View, root: Installation, number: int) -> Inputs:
    """Returns the inputs of a revision, with today's secrets."""
    revision = revision_of(root, number)
    name = revision.snapshot
    if not (old := stored_snapshot(view, root, name)):
        raise BadInput(f'the Secret "{name}" with revision {number} is gone; choose another revision')
    try:
        recorded = replace(_recorded(root, number, old), salt=salt_of(view, root))
        return with_current_secrets(view, root, recorded, old, revision.content)
    except (Waiting, BadInput) as error:
        if isinstance(error, Waiting) and error.reason != Reason.MISSING_IMPORT:
            raise
        problem = f"revision {number} needs today's value of an import: {error}"
    if root.status.rollback and not root.spec.revision:
        problem += f". That stopped the rollback {_described(root.status.rollback)}"
        raise Waiting(Reason.ROLLBACK_FAILED, problem, Phase.FAILED)
    raise Waiting(Reason.MISSING_IMPORT, problem, Phase.FAILED)


def _recorded(root: Installation, number: int, old: Snapshot) -> Inputs:
    """Returns the inputs that the snapshot of a revision holds."""
    # The dependency graph follows the current spec, so only keys that the spec still exports are published.
    keys, exports = set(exported_slots(root).values()), old.wiring.exports
    still_wanted = Exports(
        data=tuple(each for each in exports.data if each.data_ref in keys),
        targets=tuple(each for each in exports.targets if each.target in keys),
    )
    return replace(
        recorded_inputs(root, old),
        spec=old.spec.replace(exports=still_wanted),
        inherited_mask=old.mask,
        module_version=old.blueprint_version,
        restores=number,
        bound=True,
        restoring=True,
        pins=old.sources,
        charts=revision_of(root, number).charts,
    )


def _resolved_charts(view: View, installation: Installation, with_failed: bool = False) -> ChartsByItem:
    """Returns the charts that version ranges have given the tree's items whose last jobs have succeeded.

    No input of a run tells them. A revision records them, so that a rollback gets the same charts.
    """
    run = installation.status.run
    found = {
        item.short_name: item.status.charts
        for item in view.owned(DeployItem, installation)
        if item.status.charts
        and run
        and item.name in run.items
        and names.HOOK not in item.metadata.annotations
        if with_failed or item.status.phase == Phase.SUCCEEDED
    }
    for child in view.owned(Installation, installation):
        if is_current(child, installation):
            below = _resolved_charts(view, child, with_failed)
            found |= {f"{child.short_name}/{path}": charts for path, charts in below.items()}
    return found


def _shown_path(view: View, root: Installation, item: str) -> str:
    """Returns the path of an item below the root as people know it."""
    above, _, name = f"{root.path}/{item}".rpartition("/")
    paths = (own.item_path(name) for own in tree_of(view, root) if own.path == above)
    return next(paths, item).removeprefix(f"{root.path}/")


def _chart_changes(view: View, root: Installation, revision: Revision, charts: ChartsByItem) -> list[str]:
    """Describes each range that now gives another chart. Release 0.4.0 and earlier recorded none."""
    before = {(path, chart.id): chart for path in revision.charts for chart in revision.charts[path]}
    return [
        f"chart {new.name} of {_shown_path(view, root, path)}: {old.version} -> {new.version}"
        for path in sorted(charts)
        for new in charts[path]
        if (old := before.get((path, new.id))) and old != new
    ]
