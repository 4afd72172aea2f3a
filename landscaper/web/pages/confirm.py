"""The pages that show what an approval, a promotion or a rollback would do, beside its button."""

from collections.abc import Iterator

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput
from landscaper.describe.addresses import MODELS
from landscaper.describe.approvals import approver_of, obstacle_to_approval, root_of
from landscaper.describe.hierarchy import items_below
from landscaper.describe.plan_text import plan_lines
from landscaper.describe.stages import in_stage
from landscaper.engine.fleet.promotion import obstacle
from landscaper.engine.installation.revisions import revision_of
from landscaper.engine.simulation.plan import InstallationPlan
from landscaper.kube.errors import ApiError, Forbidden
from landscaper.operations.plans import reviews
from landscaper.operations.promote import worth_sending
from landscaper.operations.rollback import require_own_history, revision_to_restore
from landscaper.web.pages.fleet import gates_of, opening_of
from landscaper.web.pages.node import heading
from landscaper.web.visit import Notice, Page, Visit

_WITHHELD: Json = {"is_ready": False, "is_withheld": True, "refusal": None}


async def approval(visit: Visit) -> Page:
    """The address names one request. Another one never takes its place while somebody is reading."""
    model, key = MODELS[visit.route["plural"]], Key(visit.route["namespace"], visit.route["name"])
    if visit.view.is_missing(model, key):
        text = f"The {model.kind.name} {key.name} no longer exists, and nothing in it waits for approval."
        raise Notice("Deleted", text, "deleting")
    subject = visit.subject()
    if isinstance(subject, DeployItem | Source):
        raise Notice("Not found", f"The {subject.kind.name} {subject.path} has no such page.")
    asked, root = subject.status.pending_approval, root_of(visit.view, subject)
    values: Json = await heading(visit, subject) | {"asked": asked, "jobs": [], "error": None, "plan": None}
    approver = approver_of(subject, root, visit.query.get("id", ""))
    values |= {"root": root, "obstacle": obstacle_to_approval(subject, root)}
    if not asked or asked.id != visit.query.get("id") or approver:
        return Page("outdated.html", values | {"approver": approver})
    may_approve = await visit.may_act_on(root if root.status.pending_approval == asked else subject)
    values["may_approve"] = may_approve
    if asked.reason == "Wave" and isinstance(subject, Fleet):
        values["plan"] = _plan(visit, subject, reviews.of_approval(subject)) if may_approve else _WITHHELD
    for item in items_below(visit.view, subject):
        if item.status.pending_approval == asked:
            try:
                jobs = await visit.jobs_of(item)
                values["jobs"] += [(path, job) for path, job in jobs if job.id == item.status.job_id]
            except ApiError as error:
                values["error"] = error
    return Page("approve.html", values)


async def rollback(visit: Visit) -> Page:
    subject = visit.subject()
    if not isinstance(subject, Installation | Fleet):
        raise Notice("Not found", f"The {subject.kind.name} {subject.path} has no such page.")
    values, is_rollback = await _heading_for_editor(visit, subject), visit.route["action"] == "rollback"
    try:
        require_own_history(subject)
        number = revision_to_restore(subject, visit.number("to")) if is_rollback else None
        if not number and not subject.spec.revision:
            raise BadInput(f"{subject.path} is not pinned")
    except BadInput as error:
        raise Notice("Nothing to roll back to" if is_rollback else "Nothing to unpin", str(error)) from None
    revision = revision_of(subject, number) if number else None
    return Page(
        "rollback.html", values | {"revision": revision, "plan": _plan(visit, subject, reviews.Step(number))}
    )


async def promotion(visit: Visit) -> Page:
    """The address names one revision. A newer one never takes its place while somebody is reading."""
    fleet, wave = visit.subject(), visit.query.get("wave", "")
    if not isinstance(fleet, Fleet):
        raise Notice("Not found", f"The {fleet.kind.name} {fleet.path} has no such page.")
    values = await _heading_for_editor(visit, fleet)
    try:
        if not (number := visit.number("revision")):
            raise BadInput("the address must name a revision")
        revision = worth_sending(fleet, wave, number)
    except BadInput as error:
        raise Notice("Nothing to promote", str(error)) from None
    status = next(status for status in fleet.status.waves if status.name == wave)
    newer = (kept for kept in fleet.status.revisions if status.revision < kept.number != number)
    values |= {
        "wave": wave,
        "revision": revision,
        "has": in_stage(fleet, status),
        "opens": opening_of(gates_of(fleet).get(wave)),
        "others": [kept.number for kept in newer if not obstacle(fleet.status, status, kept)],
        "plan": _plan(visit, fleet, reviews.of_promotion(fleet, wave, revision)),
    }
    return Page("promote.html", values)


async def _heading_for_editor(visit: Visit, subject: Installation | Fleet) -> Json:
    values = await heading(visit, subject)
    if not values["may_act"]:
        text = f"This view is read-only or out of reach, or your user may not change {subject.path}."
        raise Notice("Forbidden", text, "forbidden")
    return values


def _plan(visit: Visit, subject: Installation | Fleet, step: reviews.Step) -> Json:
    """Returns the plan of the step. A change of the subject's inputs renews it."""
    basis = reviews.basis_of(visit.view, subject)
    try:
        plan = visit.plan(subject, step, basis)
    except Forbidden as error:
        return _WITHHELD | {"refusal": error}
    if not plan:
        return {"is_ready": False, "is_withheld": False}
    later = [f"{deletion}, once nothing is held back" for deletion in _deletions(plan.later)]
    return {
        "is_ready": True,
        "is_withheld": False,
        "has_errors": bool(plan.errors),
        "id": reviews.id_of(basis, step, plan),
        "lines": list(plan_lines(plan, all_fields=True)),
        "deletions": [*_deletions(plan.installations), *later],
        "held": plan.held,
        "is_complete": plan.is_complete,
        "problems": [*plan.errors, *plan.warnings],
    }


def _deletions(installations: list[InstallationPlan]) -> Iterator[str]:
    yield from (f"{own.noun} {own.path}" for own in installations if own.action == "delete")
    for own in installations:
        for item in own.items:
            for change in item.destructive:
                remark = ", which is replaced" if change.action == "replace" else ""
                yield f"{change.subject} ({item.path}){remark}"
