"""Asks for the approval of a wave, and remembers what it covers.

An approval covers the changes that its request has shown, each for one member and only once. A member that
joins the wave later, or would now get something else, needs another. The request lists the data that goes
with a member that leaves, and then approves that deletion too.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetStatus
from landscaper.api.meta.approval import Approval, with_approval
from landscaper.base.errors import listed_briefly, shortened
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import Change, SetStatus, Write
from landscaper.engine.fleet.changes import described_changes
from landscaper.engine.fleet.members import FleetMembers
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

    def request(self, progress: WaveProgress) -> Request | None:
        """Returns what the wave asks for, if it waits for approval."""
        if progress.state != "WaitingForApproval":
            return None
        fleet_members, wave, asked = self.fleet_members, progress.wave.name, self.status.pending_approval
        waiting = [each for each in progress.members if each.pending and each.change not in self.given]
        changed = [each for each in waiting if not fleet_members.is_leaving(each.name)]
        leaving = [each for each in waiting if fleet_members.is_leaving(each.name)][:_LEAVING_AT_ONCE]
        approval = Approval.covering("Wave", [wave, [each.change for each in (*changed, *leaving)]])
        # The deployers are asked when the request is made, and again when it is answered.
        if asked and asked.is_about(approval) and not asked.is_given(fleet_members.fleet):
            return Request(asked, wave, ())
        kept = [each for each in leaving if self._is_orphaned(each)]
        deleted = [each for each in leaving if each not in kept]
        roots = [fleet_members.installations[each.name] for each in deleted]
        lost = losses(fleet_members.view, fleet_members.fleet, roots, approval.id)
        steps = [self._described(changed)] if changed else []
        steps += [f"delete {_named(deleted)}"] if deleted else []
        steps += [f"remove {_named(kept)} without an uninstall"] if kept else []
        why = next(why for gated, why in fleet_members.gated_waves if gated.name == wave)
        lines = [f'wave "{wave}" would {", and ".join(steps)}' + (f"; {why}" if why else "")]
        if lost:
            lines += ["That would destroy data:", *(line for of_root in lost.values() for line in of_root)]
            approval = approval.also_covering(lines)
        with_data = {each.name for each, root in zip(deleted, roots, strict=True) if root.key in lost}
        changes = (
            each.change + (_WITH_DATA if each.name in with_data else "") for each in (*changed, *leaving)
        )
        # These lines are no part of the ID, which already stands for the revision.
        lines[1:1] = described_changes(fleet_members, [member.name for member in changed], self.status.commit)
        return Request(
            approval.replace(summary=shortened("\n".join(lines), LIST_LIMIT)), wave, tuple(changes)
        )

    def _described(self, changed: list[MemberState]) -> str:
        waiting = (found for each in changed for found in self.fleet_members.item_inputs.waiting(each.name))
        inputs = sorted({f'{found.kind} "{found.name}"' for found in waiting})
        step = f"change {listed_briefly([each.name for each in changed])}"
        return f"{step}, with the latest {listed_briefly(inputs)}" if inputs else step

    def _is_orphaned(self, member: MemberState) -> bool:
        own = self.fleet_members.installations[member.name]
        is_kept = policy_of(self.fleet_members.view, own, self.settings) == "orphan"
        return is_kept or own.flag(names.DELETE_WITHOUT_UNINSTALL)

    def record(self, request: Request, now: datetime) -> list[Write]:
        """Returns the writes that record the approval, if the Fleet's annotation gives it."""
        fleet, status, approval = self.fleet_members.fleet, self.status, request.approval
        if not approval.is_given(fleet) or status.pending_approval != approval:
            return []
        waves = tuple(
            wave.replace(approved=approval.id, approved_changes=(*wave.approved_changes, *request.changes))
            if wave.name == request.wave
            else wave
            for wave in status.waves
        )
        approvals = with_approval(status.approvals, fleet, approval, now)
        return [SetStatus(fleet, status.replace(waves=waves, approvals=approvals)), _removal(fleet)]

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


def with_changes_named(fleet_members: FleetMembers, status: FleetStatus) -> FleetStatus:
    """Up to release 0.4.0, an approval was stored as the revision, and covered all members of its wave."""
    known = fleet_members.members.keys() | fleet_members.installations.keys()
    waves = (
        wave.replace(approved_changes=tuple(fleet_members.change_of(n) for n in wave.members if n in known))
        if wave.approved == fleet_members.revision and not wave.approved_changes
        else wave
        for wave in status.waves
    )
    return status.replace(waves=tuple(waves))


def remove_used_approval(fleet: Fleet) -> list[Write]:
    """Removes the annotation of an approval that is recorded, so that it cannot answer a later request."""
    given = fleet.metadata.annotations.get(names.APPROVE)
    return [_removal(fleet)] if given and any(wave.approved == given for wave in fleet.status.waves) else []


def _removal(fleet: Fleet) -> Write:
    return Change(fleet, annotations={names.APPROVE: None, names.APPROVED_BY: None})


def _named(members: list[MemberState]) -> str:
    return ", ".join(member.name for member in members)
