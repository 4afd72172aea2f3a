"""Keeps the history of a Fleet. A revision is a rollout that has reached every member.

A Fleet stores no inputs of its own. Each revision of a member notes the Fleet's revision that it was made
for, so going back means pinning each member to one of its own.
"""

from collections.abc import Iterable
from datetime import datetime

from landscaper.api.kinds.fleet import Fleet, FleetRevision, FleetStatus
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.engine.core.audit import joined

_CHANGES_KEPT = 5


def next_number(status: FleetStatus) -> int:
    return status.history[-1].number + 1 if status.history else 1


def member_revision(member: Installation, number: int) -> Revision | None:
    """Returns the revision that the member had when the Fleet completed that one, if it is still kept."""
    return next((each for each in reversed(member.status.history) if each.fleet_revision <= number), None)


def after_completion(
    fleet: Fleet, status: FleetStatus, members: Iterable[Installation], now: datetime
) -> FleetStatus:
    """Adds a revision, unless the rollout has given no member a new one."""
    number = next_number(status)
    latest = [each.status.history[-1] for each in members if each.status.history]
    fresh = [each for each in latest if each.fleet_revision == number or not status.history]
    if not fresh:
        if not status.history or not status.approvals:
            return status
        last = status.history[-1]
        amended = last.replace(approvals=joined(last.approvals, status.approvals))
        return status.replace(history=(*status.history[:-1], amended), approvals=())
    new = FleetRevision(
        number=number,
        time=now,
        version=fresh[0].version,
        commit=status.commit,
        changes=tuple(dict.fromkeys(change for each in fresh for change in each.changes))[:_CHANGES_KEPT],
        approvals=status.approvals,
    )
    kept = max(fleet.spec.template.revision_history_limit, 2)
    return status.replace(history=(*status.history, new)[-kept:], approvals=())
