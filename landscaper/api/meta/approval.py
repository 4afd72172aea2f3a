"""The gate at which a step waits for a person. Deployers, removals, deletions and waves all ask through it.

1. Whoever needs an approval makes the request with `Approval.covering`, and shows it in a status.
2. A person sets the annotation `approve` to the request's ID, and `approved-by` to that ID and their name.
3. The step goes on once `is_given` holds, and `with_approval` records it for the history.

The ID is a digest of the change that the request shows, so an approval opens the gate for no other change.
Pending and given IDs are stored in clusters: what an existing kind of request covers must stay the same.

The API server itself refuses a write that puts anybody but its own author into `approved-by`. That takes the
admission policy at the end of this module, which guards the name in `pinned-by` too.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from typing import Literal, Self

from landscaper.api import names
from landscaper.api.meta.base import Json, Kind, Model, Resource
from landscaper.base.digests import digest
from landscaper.base.errors import shortened

StepKind = Literal["Removal", "Plan", "TargetChanged", "Wave", "Deletion"]

_APPROVALS_KEPT = 10
_APPROVERS_KEPT = 100
_DESTROYS_SIZE = 100_000
_API_VERSION = "admissionregistration.k8s.io/v1"
_NAME = f"approver.{names.GROUP}"
APPROVABLE = {
    "apiGroups": [names.GROUP],
    "apiVersions": [names.VERSION],
    "resources": ["installations", "fleets", "modules"],
}


class Approval(Model):
    id: str
    """The ID of the approval. To approve, set the annotation landscaper.gardener.cloud/approve to it."""
    reason: StepKind
    """The kind of change that needs approval. With `prune: always`, a Removal is approved automatically."""
    summary: str
    """A description of what would happen after the approval."""
    destroys: tuple[str, ...] = ()
    """What would be deleted or replaced, one entry for each. The summary may name only some of it."""

    @classmethod
    def covering(cls, reason: StepKind, change: list[object], summary: str = "") -> Self:
        """Returns the request for a change. Its ID is public, so `change` must hold no secret."""
        return cls(id=digest(change, 12), reason=reason, summary=summary)

    def also_covering(self, details: list[str]) -> Self:
        return self.replace(id=self.id + digest(details, 4))

    def destroying(self, entries: Sequence[str]) -> Self:
        """Lists what goes, as far as a status has room. The ID stays, as it covers the change already."""
        fitting = sum(size <= _DESTROYS_SIZE for size in accumulate(map(len, entries)))
        rest = [f"and {len(entries) - fitting:,} more"] if entries[fitting:] else []
        return self.replace(destroys=(*entries[:fitting], *rest))

    @property
    def is_destructive(self) -> bool:
        return self.reason in ("Removal", "Deletion") or bool(self.destroys)

    def is_about(self, request: "Approval") -> bool:
        """Whether this one asks for the same change, with or without further details."""
        return self.id.startswith(request.id)

    def is_given(self, *holders: Resource) -> bool:
        """Whether the annotation of any of the objects answers this request."""
        return any(holder.metadata.annotations.get(names.APPROVE) == self.id for holder in holders)

    def annotations(self, user: str) -> dict[str, str]:
        """Returns the annotations with which the user gives this approval."""
        return {names.APPROVE: self.id, names.APPROVED_BY: f"{self.id} {user}"}


class Approved(Model):
    id: str
    """The ID of the approval."""
    summary: str
    """What was approved."""
    by: str = ""
    """The user who approved it, as the API server authenticated them. It is empty if that is not known."""
    time: datetime
    """When the controller saw the approval."""


def with_approval(
    known: tuple[Approved, ...], holder: Resource, asked: Approval | None, now: datetime
) -> tuple[Approved, ...]:
    """Adds what was asked to the known approvals, if the object's annotations approve it."""
    if not asked or not asked.is_given(holder) or (known and known[-1].id == asked.id):
        return known
    by = user_in(holder, names.APPROVED_BY, asked.id)
    return joined(known, (Approved(id=asked.id, summary=shortened(asked.summary, 200), by=by, time=now),))


def user_in(holder: Resource, annotation: str, step: str) -> str:
    """Returns the user whom `approved-by` or `pinned-by` names, if the annotation is about this step."""
    named_step, _, user = holder.metadata.annotations.get(annotation, "").partition(" ")
    return shortened(user, 200) if named_step == step else ""


def pin_id(pinned: Resource, revision: int) -> str:
    """Nobody knows the UID before the object exists, so a copy of it names nobody, and can be created."""
    return f"{pinned.metadata.uid}/{revision}"


def joined(first: tuple[Approved, ...], second: tuple[Approved, ...]) -> tuple[Approved, ...]:
    """Keeps the latest approvals, and of the older ones the last of each approver."""
    both = (*first, *second)
    last_of = {approved.by: approved for approved in both}
    older = (approved for approved in both[:-_APPROVALS_KEPT] if last_of[approved.by] is approved)
    return (*older, *both[-_APPROVALS_KEPT:])[-_APPROVERS_KEPT:]


def annotation_changes(annotation: str) -> str:
    """Returns a CEL expression that holds if the write gives the annotation a new value."""
    value = f"metadata.?annotations[?'{annotation}']"
    return f"object.{value}.hasValue() && (oldObject == null || object.{value} != oldObject.{value})"


def policy_objects() -> list[tuple[Kind, Json]]:
    written = {
        names.APPROVED_BY: annotation_changes(names.APPROVED_BY),
        names.PINNED_BY: f"oldObject != null && {annotation_changes(names.PINNED_BY)}",
    }

    def validation(annotation: str) -> Json:
        words = f"object.metadata.annotations['{annotation}'].split(' ', 2)"
        return {
            "expression": f"!({written[annotation]}) || {words} == [{words}[0], request.userInfo.username]",
            "message": f"the annotation {annotation} must be an ID and your own name",
        }

    policy = {
        "matchConstraints": {"resourceRules": [APPROVABLE | {"operations": ["CREATE", "UPDATE"]}]},
        "matchConditions": [{"name": "names-a-user", "expression": " || ".join(written.values())}],
        "validations": list(map(validation, written)),
    }
    specs = {
        Kind(_API_VERSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False): policy,
        Kind(_API_VERSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False): {
            "policyName": _NAME,
            "validationActions": ["Deny"],
        },
    }
    return [
        (kind, {"apiVersion": _API_VERSION, "kind": kind.name, "metadata": {"name": _NAME}, "spec": spec})
        for kind, spec in specs.items()
    ]
