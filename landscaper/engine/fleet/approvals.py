"""Asks for the approval of a wave, and remembers what it covers.

An approval covers the changes that its request has shown, each for one member and only once. A member that
joins the wave later, or would now get something else, needs another. The request lists the data that goes
with a member that leaves, and then approves that deletion too.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetStatus, Promotion
from landscaper.api.meta.approval import Approval, with_approval
from landscaper.base.errors import listed_briefly, shortened
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import Change, SetStatus, Write
from landscaper.engine.fleet.members import FleetMembers, Goal
from landscaper.engine.fleet.promotion import requested_promotion
from landscaper.engine.fleet.revisions.changes import described_changes
from landscaper.engine.fleet.waves import MemberState, WaveProgress
from landscaper.engine.installation.deletion_policy import LIST_LIMIT, losses, policy_of

# Further members that leave get a request of their own, so that each request can name all that it destroys.
_LEAVING_AT_ONCE = 20
# Follows the digest of a change whose loss of data is approved too.
_WITH_DATA = "+data"


@dataclass(frozen=True)
class Request:
    approval: Approval
    wave: str
    revision: int
    changes: tuple[str, ...]


@dataclass
class Approvals:
    fleet_members: FleetMembers
    status: FleetStatus
    settings: Settings

    @cached_property
    def _recorded(self) -> set[str]:
        return {change for wave in self.status.waves for change in wave.approved_changes}

    @cached_property
    def given(self) -> set[str]:
        """The changes that are approved."""
        return set(map(change_in, self._recorded))

    def request(self, goal: Goal, progress: WaveProgress) -> Request:
        """Returns what a wave asks for that waits for approval."""
        fleet_members, wave, asked = self.fleet_members, progress.wave.name, self.status.pending_approval
        waiting = [each for each in progress.members if each.is_movable and each.change not in self.given]
        changed = [each for each in waiting if not fleet_members.is_leaving(each.name)]
        leaving = [each for each in waiting if fleet_members.is_leaving(each.name)][:_LEAVING_AT_ONCE]
        approval = Approval.covering("Wave", [wave, [each.change for each in (*changed, *leaving)]])
        # The deployers are asked when the request is made, and again when it is answered.
        if asked and asked.is_about(approval) and not asked.is_given(fleet_members.fleet):
            return Request(asked, wave, goal.revision.number, ())
        kept = [each for each in leaving if self._is_orphaned(each)]
        deleted = [each for each in leaving if each not in kept]
        roots = [fleet_members.installations[each.name] for each in deleted]
        lost = losses(fleet_members.view, fleet_members.fleet, roots, approval.id)
        steps = [_described(goal, changed)] if changed else []
        steps += [f"delete {_named(deleted)}"] if deleted else []
        steps += [f"remove {_named(kept)} without an uninstall"] if kept else []
        why = next(why for gated, why in fleet_members.gated_waves if gated.name == wave)
        lines = [f'wave "{wave}" would {", and ".join(steps)}' + (f"; {why}" if why else "")]
        if lost:
            lines += ["That would destroy data:", *(line for of_root in lost.values() for line in of_root)]
            approval = approval.also_covering(lines)
        with_data = {each.name for each, root in zip(deleted, roots, strict=True) if root.key in lost}
        approval = approval.destroying([f"the data of the member {name}" for name in sorted(with_data)])
        changes = (
            each.change + (_WITH_DATA if each.name in with_data else "") for each in (*changed, *leaving)
        )
        # These lines are no part of the ID, which already stands for the revision.
        lines[1:1] = described_changes(goal, [member.name for member in changed])
        return Request(
            approval.replace(summary=shortened("\n".join(lines), LIST_LIMIT)),
            wave,
            goal.revision.number,
            tuple(changes),
        )

    def _is_orphaned(self, member: MemberState) -> bool:
        own = self.fleet_members.installations[member.name]
        is_kept = policy_of(self.fleet_members.view, own, self.settings) == "orphan"
        return is_kept or own.flag(names.DELETE_WITHOUT_UNINSTALL)

    def record(self, request: Request, now: datetime) -> list[Write]:
        """Returns the writes that record the approval, if the Fleet's annotation gives it."""
        fleet, approval = self.fleet_members.fleet, request.approval
        if not approval.is_given(fleet) or self.status.pending_approval != approval:
            return []
        wave = next(wave for wave in self.status.waves if wave.name == request.wave)
        is_promoted = wave.promotion and wave.promotion.revision == request.revision
        promotion = wave.promotion if is_promoted else None
        return self.recorded(request, promotion or Promotion(revision=request.revision), now)

    def recorded(self, request: Request, promotion: Promotion, now: datetime) -> list[Write]:
        """Returns the writes that send the wave its revision, and let the request's changes through."""
        fleet, status, approval = self.fleet_members.fleet, self.status, request.approval
        approvals = with_approval(status.approvals, fleet, approval, now)
        waves = tuple(
            wave.replace(
                approved=approval.id,
                approved_changes=tuple(dict.fromkeys((*wave.approved_changes, *request.changes))),
                promotion=promotion.replace(by=promotion.by or approvals[-1].by),
            )
            if wave.name == request.wave
            else wave
            for wave in status.waves
        )
        return [SetStatus(fleet, status.replace(waves=waves, approvals=approvals)), removal(fleet)]

    def pass_on(self, states: list[MemberState]) -> list[Write]:
        """Returns the writes that approve the deletions whose losses a wave's request has listed."""
        covered = (each.name for each in states if each.change + _WITH_DATA in self._recorded)
        return [
            SetStatus(own, own.status.replace(deletion_approved=True, pending_approval=None))
            for own in (self.fleet_members.installations[name] for name in covered)
            if own.deleting and not own.status.deletion_approved
        ]


def change_in(recorded: str) -> str:
    """Returns the change that an entry of `approvedChanges` approves."""
    return recorded.removesuffix(_WITH_DATA)


def with_changes_named(goal: Goal, status: FleetStatus) -> FleetStatus:
    """Up to release 0.4.0, an approval was stored as the revision, and covered all members of its wave."""
    known = goal.fleet_members.members.keys() | goal.installations.keys()
    waves = (
        wave.replace(approved_changes=tuple(goal.change_of(name) for name in wave.members if name in known))
        if wave.approved == goal.revision.id and not wave.approved_changes
        else wave
        for wave in status.waves
    )
    return status.replace(waves=tuple(waves))


def remove_used_approval(fleet: Fleet) -> list[Write]:
    """Removes the annotation of an approval that is recorded, so that it cannot answer a later request."""
    given, status = fleet.metadata.annotations.get(names.APPROVE), fleet.status
    used = {wave.approved for wave in status.waves}
    if requested_promotion(fleet):
        recorded = (*status.approvals, *(known for old in status.history for known in old.approvals))
        used.update(approved.id for approved in recorded)
    return [removal(fleet)] if given and given in used else []


def removal(fleet: Fleet) -> Write:
    return Change(fleet, annotations={names.APPROVE: None, names.APPROVED_BY: None})


def _described(goal: Goal, changed: list[MemberState]) -> str:
    item_inputs = goal.fleet_members.item_inputs
    waiting = (found for member in changed if goal.takes_inputs for found in item_inputs.waiting(member.name))
    inputs = sorted({f'{found.kind} "{found.name}"' for found in waiting})
    step = f"change {listed_briefly([member.name for member in changed])}"
    return f"{step}, with the latest {listed_briefly(inputs)}" if inputs else step


def _named(members: list[MemberState]) -> str:
    return ", ".join(member.name for member in members)
