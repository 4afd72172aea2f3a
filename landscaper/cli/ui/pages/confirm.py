"""The pages that show what an approval or a rollback would do, beside the button that does it."""

import asyncio
from functools import partial

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json
from landscaper.cli.cluster.operations import revision_to_restore
from landscaper.cli.cluster.plan import plan_of_patch
from landscaper.cli.output.plan_text import plan_lines
from landscaper.cli.ui.pages.node import heading
from landscaper.cli.ui.visit import Notice, Page, Visit
from landscaper.controllers.previewer import Previewer
from landscaper.engine.describe.hierarchy import items_below
from landscaper.engine.installation.revisions import revision_of
from landscaper.engine.simulation.plan import Plan
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.sources.errors import Unavailable

_PICKUP_SECONDS = 10
_PLAN_SECONDS = 600


async def approval(visit: Visit) -> Page:
    """The address names one request. Another one never takes its place while somebody is reading."""
    subject = visit.subject()
    if isinstance(subject, DeployItem | Source):
        raise Notice("Not found", f"The {subject.kind.name} {subject.path} has no such page.")
    asked = subject.status.pending_approval
    values: Json = await heading(visit, subject) | {"asked": asked, "jobs": [], "error": None, "plan": None}
    if not asked or asked.id != visit.query.get("id"):
        return Page("outdated.html", values)
    if asked.reason == "Wave" and isinstance(subject, Fleet) and values["may_act"]:
        waiting = next((each for each in subject.status.waves if each.state == "WaitingForApproval"), None)
        values["plan"] = _plan(visit, subject, subject.spec.revision, waiting.members if waiting else ())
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
    values = await heading(visit, subject)
    if not values["may_act"]:
        text = f"This view is read-only or out of reach, or your user may not change {subject.path}."
        raise Notice("Forbidden", text, "forbidden")
    try:
        number = (
            revision_to_restore(subject, visit.number("to")) if visit.route["action"] == "rollback" else None
        )
    except BadInput as error:
        raise Notice("Nothing to roll back to", str(error)) from None
    revision = revision_of(subject, number) if number else None
    return Page("rollback.html", values | {"revision": revision, "plan": _plan(visit, subject, number)})


def _plan(
    visit: Visit, subject: Installation | Fleet, revision: int | None, members: tuple[str, ...] = ()
) -> Json:
    """Returns the plan for the subject with that `spec.revision`. A change of the subject renews it."""
    inputs = (
        subject.status.run and subject.status.run.number
        if isinstance(subject, Installation)
        else subject.status.revision
    )
    key = visit.load, subject.metadata.uid, subject.metadata.generation, inputs, revision, members
    task = visit.reads.in_background(key, partial(_make_plan, visit.client, subject, revision, members))
    if not task.done():
        return {"is_ready": False}
    plan = task.result()
    deletions = [f"Installation {own.path}" for own in plan.installations if own.action == "delete"]
    deletions += [
        f"{change.subject} ({item.path})" + ", which is replaced" * (change.action == "replace")
        for own in plan.installations
        for item in own.items
        for change in item.changes
        if change.action in ("delete", "replace")
    ]
    items = [item for own in plan.installations for item in own.items]
    return {
        "is_ready": True,
        "lines": list(plan_lines(plan, all_fields=True)),
        "deletions": deletions,
        "is_complete": not plan.errors and all(item.previewed and not item.more_changes for item in items),
        "problems": [*plan.errors, *plan.warnings],
    }


async def _make_plan(
    client: Client, subject: Installation | Fleet, revision: int | None, members: tuple[str, ...]
) -> Plan:
    try:
        async with asyncio.timeout(_PLAN_SECONDS):
            previewer = Previewer(client, _PICKUP_SECONDS, _PLAN_SECONDS)
            return await plan_of_patch(
                client, subject, {"revision": revision, "suspend": None}, previewer, members
            )
    except TimeoutError:
        return Plan(errors=["making the plan has timed out"])
    except (ApiError, BadInput, Unavailable) as error:
        return Plan(errors=[str(error)])
