"""Reconciles one Fleet: stores its snapshot, advances its rollout, and deletes unused snapshots."""

from contextlib import suppress
from datetime import datetime

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.fleet import Fleet, FleetStatus
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput
from landscaper.engine.core.health import with_health
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import (
    Outcome,
    Waiting,
    most_urgent,
    outcome_of,
    outcome_of_error,
    report_status,
)
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import (
    Decision,
    SetStatus,
    Write,
    add_finalizer,
    annotate,
    finalize_and_delete,
    remove_finalizers,
)
from landscaper.engine.fleet.approvals import remove_used_approval
from landscaper.engine.fleet.members import FleetMembers, members_of
from landscaper.engine.fleet.paths import update_paths
from landscaper.engine.fleet.promotion import requested_promotion
from landscaper.engine.fleet.renames import rename_members
from landscaper.engine.fleet.revisions.kept import Newest, contents_of, secrets_of, with_newest
from landscaper.engine.fleet.revisions.snapshot import as_installation, shared_snapshot
from landscaper.engine.fleet.rollback import pin
from landscaper.engine.fleet.rollout import Rollout
from landscaper.engine.inputs.components import component_origin
from landscaper.engine.inputs.source_files import are_compared, read_by
from landscaper.engine.inputs.sources import blueprint_revision
from landscaper.engine.inputs.stored_files import is_needed, keep_for_uninstall
from landscaper.engine.installation.deletion_policy import await_approval
from landscaper.engine.installation.parts.children import child_outcome
from landscaper.engine.installation.restore import (
    is_restored,
    remove_by_owner,
    restore_by_owner,
    save_for_successor,
    take_from_predecessor,
)


def reconcile_fleet(view: View, key: Key, settings: Settings, now: datetime) -> Decision:
    fleet = view.get(Fleet, key)
    if not fleet or fleet.flag(names.PAUSED):
        return Decision()
    installations = members_of(view, fleet)
    decision = _decide(view, fleet, installations, settings, now)
    parts = (member.status.health for member in installations.values() if not member.deleting)
    decision.writes = with_health(decision.writes, fleet, parts, now)
    return decision


def _decide(
    view: View, fleet: Fleet, installations: dict[str, Installation], settings: Settings, now: datetime
) -> Decision:
    members = list(installations.values())
    if fleet.deleting and is_restored(view, fleet):
        finalizers = remove_finalizers(fleet)
        # If no successor comes, nobody would remove those of the Secrets either.
        released = (write for secret in _secrets(view, fleet) for write in remove_finalizers(secret))
        return Decision([*save_for_successor(view, fleet), *released, *finalizers] if finalizers else [])
    if fleet.deleting:
        return Decision(_delete(view, fleet, members, settings, now))
    if writes := add_finalizer(fleet) or take_from_predecessor(view, fleet):
        return Decision(writes)
    if writes := remove_used_approval(fleet) or _retry(fleet, members):
        return Decision(writes)
    try:
        if writes := rename_members(view, fleet, installations):
            return Decision(writes)
        if writes := [] if fleet.spec.revision else update_paths(view, fleet):
            return Decision(writes)
        # The way back must not depend on the template, which may be what is broken.
        status, writes = (fleet.status, []) if fleet.spec.revision else shared_snapshot(view, fleet, members)
        if writes or status.snapshot != fleet.status.snapshot:
            return Decision([*writes, SetStatus(fleet, status)])
        read = [
            *fleet.replace(status=status).followed_files,
            *(files for own in members for files in read_by(own).files),
        ]
        if not fleet.spec.revision and not are_compared(view, fleet.key.namespace, read):
            # The Source's controller finds in the status what it has to compare.
            return Decision([SetStatus(fleet, status)] if status != fleet.status else [])
        fleet_members = FleetMembers(view, fleet, installations)
        wanted = (own for name, own in installations.items() if name in fleet_members.members)
        if writes := [write for own in wanted for write in restore_by_owner(own)]:
            return Decision(writes)
        if fleet.spec.revision:
            decision = pin(fleet_members, fleet.spec.revision, now)
        else:
            newest = with_newest(view, fleet, status, installations, now)
            decision = Rollout(fleet_members, newest, settings, now).reconcile()
    except (Waiting, BadInput) as error:
        return _blocked(
            FleetMembers(view, fleet, installations), outcome_of_error(fleet, error), settings, now
        )
    decision.writes = decision.writes or _unused_snapshots(view, fleet, status, members)
    return decision


def _blocked(fleet_members: FleetMembers, outcome: Outcome, settings: Settings, now: datetime) -> Decision:
    """The kept revisions need nothing of today's template, so they can be promoted and rolled back."""
    view, fleet = fleet_members.view, fleet_members.fleet
    template = as_installation(fleet)
    status = fleet.status.replace(
        blocked_revision=blueprint_revision(view, template) + component_origin(view, template),
        pending_approval=None,
    )
    has_stages = status.revisions and not fleet.spec.revision
    if has_stages and (not settings.dry_run or requested_promotion(fleet)):
        with suppress(Waiting, BadInput):
            contents = contents_of(view, fleet, status.revisions[-1])
            if contents and not rename_members(view, fleet, fleet_members.installations):
                return Rollout(
                    fleet_members, Newest(status, contents, []), settings, now, outcome
                ).reconcile()
    return Decision(report_status(fleet, status, outcome, now))


def _retry(fleet: Fleet, members: list[Installation]) -> list[Write]:
    """Handles the operation annotation, which ends a rollback, and repeats failed runs and verifications."""
    if names.OPERATION not in fleet.metadata.annotations:
        return []
    failed = (each for each in members if each.status.phase == Phase.FAILED)
    writes = [write for each in failed for write in annotate(each, names.OPERATION, "reconcile")]
    status = fleet.status.replace(
        rollback=None,
        revisions=tuple(revision.replace(failure="", failed_in="") for revision in fleet.status.revisions),
        waves=tuple(
            wave.replace(verification=None) if wave.verification and wave.verification.failed else wave
            for wave in fleet.status.waves
        ),
    )
    if status != fleet.status:
        writes.append(SetStatus(fleet, status))
    return [*writes, *annotate(fleet, names.OPERATION, None)]


def _delete(
    view: View, fleet: Fleet, members: list[Installation], settings: Settings, now: datetime
) -> list[Write]:
    if not members:
        deletions = (write for secret in _secrets(view, fleet) for write in finalize_and_delete(secret))
        return [*deletions, *remove_finalizers(fleet)]
    if (waiting := await_approval(view, fleet, members, settings, now)) is not None:
        return waiting
    writes: list[Write] = []
    for member in members:
        if fleet.flag(names.DELETE_WITHOUT_UNINSTALL):
            writes += annotate(member, names.DELETE_WITHOUT_UNINSTALL, "true")
        writes += remove_by_owner(member)
    terminating = [child_outcome(each) for each in members if each.deleting]
    general = outcome_of(fleet, Phase.DELETING, Reason.DELETING, "uninstalling its members")
    return writes + report_status(
        fleet,
        fleet.status.replace(pending_approval=None),
        most_urgent(general, terminating, all_may_wait=False),
        now,
    )


def _unused_snapshots(
    view: View, fleet: Fleet, status: FleetStatus, members: list[Installation]
) -> list[Write]:
    given = [own.spec.snapshot_ref for own in members if own.spec.snapshot_ref]
    used = {
        status.snapshot,
        status.generated.secret if status.generated else "",
        *secrets_of(view, fleet, status),
    }
    used.update(name for reference in given for name in (reference.name, reference.imports))
    writes: list[Write] = []
    for secret in _secrets(view, fleet):
        if is_needed(view, secret):
            writes += keep_for_uninstall(secret)
        elif secret.name not in used:
            writes += finalize_and_delete(secret)
    return writes


def _secrets(view: View, fleet: Fleet) -> list[Secret]:
    return view.find(Secret, names.FLEET, *fleet.key)
