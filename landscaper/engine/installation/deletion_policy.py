"""Decides what the deletion of a root Installation, a Fleet or a Module does to what it has deployed.

With `uninstall`, everything is removed. With `orphan`, everything stays with its state. With `approve`,
the deployers are first asked what their uninstalls would destroy. If that is anything, the deletion lists it
and waits, and nothing is removed until a person has approved.

If the answer is that nothing would be destroyed, each uninstall still asks before it destroys anything. So an
answer that is out of date loses no data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import DeletionPolicy, Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.preview import DeployItemPreviewStatus
from landscaper.api.meta.approval import Approval
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import annotating, command
from landscaper.base.errors import shortened
from landscaper.engine.core import graph
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.landscape import TopLevel, View
from landscaper.engine.core.outcomes import Outcome, asking, outcome_of, report, report_status
from landscaper.engine.core.ownership import takers
from landscaper.engine.core.requests import IsTerminating, PreviewDeletion
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import SetStatus, Write
from landscaper.engine.inputs.upgrades import has_template_state
from landscaper.engine.installation.handover import delay_uninstall
from landscaper.engine.installation.parts.removal import needs_no_uninstall
from landscaper.engine.installation.pending import items_below

_SAFEST_FIRST: tuple[DeletionPolicy, ...] = ("orphan", "approve", "uninstall")
_MOCK = names.qualified_type("mock")
LIST_LIMIT = 200_000


def policy_of(view: View, subject: TopLevel, settings: Settings) -> DeletionPolicy:
    """Returns the policy of the Fleet or the Modules that made the object, or its own, or the default."""
    given = {
        owner.spec.deletion_policy or (isinstance(owner, Module) and settings.default_deletion_policy)
        for owner in _owners(view, subject)
    }
    if of_owners := next((policy for policy in _SAFEST_FIRST if policy in given), None):
        return of_owners
    own = subject.spec.deletion_policy
    if isinstance(subject, Fleet):
        own = own or subject.spec.template.deletion_policy
    # Whoever can push ends a generated member, so only its Fleet can say that nobody is asked.
    is_generated = (
        subject.spec.generate
        if isinstance(subject, Fleet)
        else names.FLEET_ORIGIN in subject.metadata.annotations
    )
    # A question that is open stays open, also for a reader that does not know the controller's default.
    return own or ("approve" if is_generated or _is_asking(subject) else settings.default_deletion_policy)


def lacks_approval(view: View, subject: TopLevel, settings: Settings) -> bool:
    """Whether the subject's policy is `approve`, and nobody has approved that its deletion destroys data."""
    # A plan takes its own changes as approved, but not a deletion that was waiting before.
    if (settings.dry_run and not _is_asking(subject)) or _is_approved(subject):
        return False
    owners = _asking_owners(view, subject, settings)
    return policy_of(view, subject, settings) == "approve" and not (owners and all(map(_is_approved, owners)))


def _is_asking(subject: TopLevel) -> bool:
    approval = subject.status.pending_approval
    return approval is not None and approval.reason == "Deletion"


def _is_approved(subject: TopLevel) -> bool:
    return subject.status.deletion_approved or subject.flag(names.DELETE_WITHOUT_UNINSTALL)


def _asking_owners(view: View, subject: TopLevel, settings: Settings) -> list[Fleet | Module]:
    """A Fleet or a Module that is deleted asks once for all its Installations."""
    deleted = (owner for owner in _owners(view, subject) if owner.deleting)
    return [owner for owner in deleted if policy_of(view, owner, settings) == "approve"]


def await_approval(
    view: View, subject: TopLevel, roots: Sequence[Installation], settings: Settings, now: datetime
) -> list[Write] | None:
    """Returns None if the deletion of `subject` may uninstall `roots`, and otherwise the writes to make."""
    status = subject.status
    if status.deletion_checked or not lacks_approval(view, subject, settings):
        return None
    if owners := _asking_owners(view, subject, settings):
        return _wait_for_owners(subject, owners, now)
    found = [each for root in roots for each in _at_risk(view, root)]
    if not found and isinstance(subject, Installation):
        return None
    # What another root is about to take over is not destroyed.
    if isinstance(subject, Installation) and settings.waits_for_other_roots and not status.pending_approval:
        delayed = delay_uninstall(view, subject)
        if delayed:
            return report(subject, delayed, now)
    if status.phase != Phase.INIT_DELETE:
        detail = "finding out what the uninstall would destroy"
        return _report(subject, outcome_of(subject, Phase.INIT_DELETE, Reason.DELETING, detail), now)
    approval = _approval(view, subject, roots, found) if found else None
    if not approval:
        return [SetStatus(subject, status.replace(deletion_checked=True, pending_approval=None))]
    if approval.is_given(subject):
        return [SetStatus(subject, status.replace(deletion_approved=True, pending_approval=None))]
    outcome = asking(subject, Phase.INIT_DELETE, approval)
    return _report(
        subject, replace(outcome, cause=outcome.cause.with_next_action(_way_back(view, subject))), now
    )


def _way_back(view: View, subject: TopLevel) -> str:
    if view.request(IsTerminating(subject.key, subject.metadata.uid, namespace_only=True)):
        return (
            "Its namespace is being deleted. To leave what is deployed behind, set `deletionPolicy: orphan`"
        )
    if not (owners := _owners(view, subject)):
        again = command(subject.key.namespace, "apply", "-f", "FILE")
        return f"To keep it, apply it again with {again} or from git"
    if subject.flag(names.REMOVED):
        return (
            f"To keep it, undo the change by which the {owners[0].kind.name} {owners[0].name} has dropped it"
        )
    restore = annotating(subject.key.namespace, "installation", subject.name, names.RESTORE)
    return f"To keep it, run: {restore}"


def _wait_for_owners(subject: TopLevel, owners: list[Fleet | Module], now: datetime) -> list[Write] | None:
    for owner in owners:
        if not _is_approved(owner) and not owner.status.deletion_checked:
            detail = f"waiting for the deletion of the {owner.kind.name} {owner.name} to be approved"
            return _report(subject, outcome_of(subject, Phase.INIT_DELETE, Reason.WAITING, detail), now)
    return None


def _report(subject: TopLevel, outcome: Outcome, now: datetime) -> list[Write]:
    if isinstance(subject, Installation):
        return report(subject, outcome, now)
    return report_status(subject, subject.status.replace(pending_approval=outcome.approval), outcome, now)


def _owners(view: View, subject: TopLevel) -> list[Fleet | Module]:
    """Returns the Fleet that an Installation is a member of, or the Modules that need it."""
    namespace, labels = subject.key.namespace, subject.metadata.labels
    if not isinstance(subject, Installation):
        return []
    if names.FLEET in labels:
        return [fleet] if (fleet := view.get(Fleet, Key(namespace, labels[names.FLEET]))) else []
    if not (part := subject.metadata.annotations.get(names.MODULE_PART)):
        return []
    return [
        module
        for module in view.find(Module, "in", namespace)
        if not module.spec.dry_run
        and names.label_value(module.spec.target) == labels.get(names.MODULE_TARGET)
        and (
            part in module.status.dropped
            or any(release.name == part.partition("/")[0] for release in module.status.modules)
        )
    ]


def _approval(
    view: View, subject: TopLevel, roots: Sequence[Installation], found: list[tuple[str, DeployItem]]
) -> Approval | None:
    """Returns the question for a person, or None if the uninstall destroys no data.

    The deployers are asked once. They are asked again if the roots change, if another item takes objects
    over, or if somebody forces a run. The same occasion can come back with other losses, so the ID covers
    the list too.
    """
    occasion = sorted([root.metadata.uid, root.status.forced.tree] for root in roots)
    taken = sorted({(str(key), kept) for _, item in found for key, kept in takers(view, item)})
    request = Approval.covering("Deletion", [subject.metadata.uid, occasion, *taken])
    if (pending := subject.status.pending_approval) and pending.is_about(request):
        return pending
    lines = [line for of_root in losses(view, subject, roots, request.id).values() for line in of_root]
    if not lines:
        return None
    summary = "\n".join(["its uninstall would destroy data:", *lines])
    going: list[str] = []
    for _, path, preview in _previews(view, subject, roots, request.id):
        if _risks(preview):
            going += (f"{change.subject} ({path})" for change in preview.changes if change.action == "delete")
            going += [f"and {preview.more_changes:,} more ({path})"] if preview.more_changes else []
    return request.also_covering(lines).replace(summary=shortened(summary, LIST_LIMIT)).destroying(going)


def losses(view: View, asker: TopLevel, roots: Sequence[Installation], occasion: str) -> dict[Key, list[str]]:
    """Asks the deployers what uninstalling the roots would destroy. Returns lines for those with data."""
    if not (previews := _previews(view, asker, roots, occasion)):
        return {}
    lines: dict[Key, list[str]] = {root.key: [] for root in roots}
    for root, path, preview in previews:
        lines[root.key] += (f"  {path}: {risk}".replace("\n", "\n  ") for risk in _risks(preview))
    for root in roots:
        lines[root.key] += _state_left_behind(view, root)
    return {key: of_root for key, of_root in lines.items() if of_root}


def _previews(
    view: View, asker: TopLevel, roots: Sequence[Installation], occasion: str
) -> list[tuple[Installation, str, DeployItemPreviewStatus]]:
    """Returns the preview of each uninstall that may destroy data, with the item's root and path."""
    found = [(root, path, item) for root in roots for path, item in _at_risk(view, root)]
    if not found:
        return []
    # A Namespace that holds the objects of an importer goes too, since the uninstall waits for that importer.
    deleted = {each.name for root in roots for each in (root, *graph.downstream(view, root))}
    request = PreviewDeletion(occasion, asker.key, tuple(item for *_, item in found), tuple(sorted(deleted)))
    previews: list[DeployItemPreviewStatus] = view.request(request)
    return [(root, path, preview) for (root, path, _), preview in zip(found, previews, strict=True)]


def _state_left_behind(view: View, root: Installation) -> Iterator[str]:
    """Objects that another root takes over, such as a database's volume, may need the generated passwords."""
    for owner in graph.tree_of(view, root):
        if has_template_state(view, owner) and any(
            takers(view, item) for _, item in items_below(view, owner)
        ):
            yield (
                f"  {owner.path}: the state of its templates would go, although another Installation has "
                "taken its objects over. If that is a new name for it, give that one `movedFrom`"
            )


def _at_risk(view: View, root: Installation) -> Iterator[tuple[str, DeployItem]]:
    """Yields the items of a tree whose uninstall may destroy data, each with its path."""
    for owner, item in items_below(view, root):
        if not _holds_no_data(item) and not needs_no_uninstall(view, controls_of(view, owner), item):
            yield owner.item_path(item.short_name), item


def _holds_no_data(item: DeployItem) -> bool:
    """Whether that is known without a preview. Others' deployers may make more than Kubernetes objects."""
    inventory, hook = item.status.inventory, item.metadata.annotations.get(names.HOOK, "")
    if item.spec.type == _MOCK or hook.endswith(" preDelete"):
        return True
    return item.spec.type in names.BUILT_IN_TYPES and inventory is not None and inventory.stateless


def _risks(preview: DeployItemPreviewStatus) -> tuple[str, ...]:
    if preview.phase != "Succeeded":
        return (f"it may hold data, as its uninstall has no preview: {shortened(preview.message, 300)}",)
    return preview.approvals or preview.destroys
