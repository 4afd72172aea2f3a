"""Says whether a request for approval can be answered now, and who has answered one or has rolled back."""

from landscaper.api import names
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.approval import pin_id, user_in
from landscaper.base.advice import command
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.landscape import TopLevel, View

UNKNOWN_USER = "an unknown user"


def root_of(view: View, subject: TopLevel) -> TopLevel:
    return controls_of(view, subject).lineage[-1] if isinstance(subject, Installation) else subject


def obstacle_to_approval(subject: TopLevel, root: TopLevel) -> str:
    """Returns why an approval would have no effect now, or nothing if it would have one."""
    for holder in (root, subject):
        if holder.flag(names.PAUSED):
            return f"{holder.path} is paused"
        if not isinstance(holder, Module) and holder.spec.suspend and not (holder.deleting or root.deleting):
            resume = command(holder.key.namespace, "resume", holder.argument)
            return f"{holder.path} is suspended; resume it first, with {resume}"
    return ""


def approver_of(subject: TopLevel, root: TopLevel, request: str) -> str:
    """Returns who has approved the request of this ID, or nothing if no approval is known."""
    for holder in (root, subject):
        if holder.metadata.annotations.get(names.APPROVE) == request:
            return user_in(holder, names.APPROVED_BY, request) or UNKNOWN_USER
    # A request that comes back with the same ID needs a new approval.
    asked = subject.status.pending_approval
    if isinstance(root, Module) or (asked and asked.id == request):
        return ""
    recorded = (*root.status.approvals, *(given for old in root.status.history for given in old.approvals))
    return next((given.by or UNKNOWN_USER for given in recorded if given.id == request), "")


def pinned_by(root: Installation | Fleet) -> str:
    """Returns who has rolled back to the pinned revision. A pin from a file names nobody."""
    return user_in(root, names.PINNED_BY, pin_id(root, root.spec.revision or 0))
