"""Asks for the approval of a wave, and remembers what it covers.

An approval covers the changes that its request has shown, each for one member and only once. A member that
joins the wave later, or would now get something else, needs another.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet, FleetStatus
from landscaper.api.meta.status import Approval
from landscaper.engine.core.audit import with_approval
from landscaper.engine.core.writes import Change, SetStatus, Write
from landscaper.engine.fleet.members import FleetMembers
from landscaper.engine.fleet.waves import WaveProgress
from landscaper.formats.digests import digest
from landscaper.formats.errors import listed_briefly


@dataclass(frozen=True)
class Request:
    approval: Approval
    wave: str
    changes: tuple[str, ...]


@dataclass
class Approvals:
    fleet_members: FleetMembers
    status: FleetStatus

    @cached_property
    def given(self) -> set[str]:
        """The changes that are approved."""
        return {change for wave in self.status.waves for change in wave.approved_changes}

    def request(self, progress: WaveProgress, why: str) -> Request | None:
        """Returns what the wave asks for, if it waits for approval. `why` explains an inherited gate."""
        if progress.state != "WaitingForApproval":
            return None
        waiting = [each for each in progress.members if each.pending and each.change not in self.given]
        changed = [each.name for each in waiting if not self.fleet_members.is_leaving(each.name)]
        leaving = [each.name for each in waiting if self.fleet_members.is_leaving(each.name)]
        steps = [f"change {listed_briefly(changed)}"] if changed else []
        steps += [f"delete {listed_briefly(leaving)}"] if leaving else []
        summary = f'wave "{progress.wave.name}" would {", and ".join(steps)}' + (f"; {why}" if why else "")
        changes = tuple(each.change for each in waiting)
        approval = Approval(id=digest(changes, 12), reason="Wave", summary=summary)
        return Request(approval, progress.wave.name, changes)

    def record(self, request: Request, now: datetime) -> list[Write]:
        """Returns the writes that record the approval, if the Fleet's annotation gives it."""
        fleet, status, approval = self.fleet_members.fleet, self.status, request.approval
        if (
            fleet.metadata.annotations.get(names.APPROVE) != approval.id
            or status.pending_approval != approval
        ):
            return []
        waves = tuple(
            wave.replace(approved=approval.id, approved_changes=(*wave.approved_changes, *request.changes))
            if wave.name == request.wave
            else wave
            for wave in status.waves
        )
        approvals = with_approval(status.approvals, fleet, approval, now)
        return [SetStatus(fleet, status.replace(waves=waves, approvals=approvals)), _removal(fleet)]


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
