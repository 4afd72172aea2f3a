"""Carries out the buttons of the web view, by the operations that the commands use."""

from collections.abc import Mapping

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.cli.cluster import operations
from landscaper.cli.ui import plans
from landscaper.cli.ui.addresses import MODELS
from landscaper.cli.ui.reads import Reads
from landscaper.cli.ui.watched import Watched
from landscaper.engine.core.landscape import View
from landscaper.formats.errors import BadInput


async def act(watched: Watched, reads: Reads, route: Mapping[str, str], query: Mapping[str, str]) -> str:
    """Returns a sentence about what was done. It decides on the object as it is now, not as it was cached."""
    client = watched.client
    model, key = MODELS[route["plural"]], Key(route["namespace"], route["name"])
    if not (obj := await client.get(model.kind, key)):
        raise BadInput(f"the {model.kind.name} {key} no longer exists")

    async def require_shown_plan(
        subject: Installation | Fleet, revision: int | None, members: tuple[str, ...] = ()
    ) -> None:
        if not query.get("plan"):
            raise BadInput("a confirmation must name the plan that was shown")
        plan = await plans.make(client, subject, revision, members)
        # The inputs are read last, because they may change while the deployers answer.
        view = View(watched.cache.landscape, {}) if watched.cache else None
        latest = view.get(type(subject), subject.key) if view else None
        if not view or not latest or plans.id_of(plans.basis_of(view, latest), plan) != query["plan"]:
            reads.refusals[subject.metadata.uid] += 1
            watched.notify()
            raise BadInput("The plan has changed, so nothing was done. Review the new plan.")

    match route["action"], model.model_validate(obj):
        case "approve", Installation() | Fleet() | Module() as subject:
            if not query.get("id"):
                raise BadInput("an approval must name the request that was shown")
            asked = subject.status.pending_approval
            if isinstance(subject, Fleet) and asked and (asked.reason, asked.id) == ("Wave", query["id"]):
                await require_shown_plan(subject, subject.spec.revision, plans.waiting_members(subject))
            return await operations.approve(client, subject, query["id"])
        case "reconcile", Installation() | Fleet() | Source() as subject:
            return await operations.reconcile(client, subject)
        case "suspend", Installation() | Fleet() as subject:
            return await operations.suspend(client, subject)
        case "resume", Installation() | Fleet() as subject:
            return await operations.resume(client, subject)
        case "unpin", Installation() | Fleet() as subject:
            await require_shown_plan(subject, None)
            return await operations.roll_back(client, subject, None)
        case "rollback", Installation() | Fleet() as subject:
            wanted = next(
                (each.number for each in subject.status.history if str(each.number) == query.get("to")), 0
            )
            if not wanted:
                raise BadInput(f"{subject.path} does not have that revision")
            await require_shown_plan(subject, wanted)
            return await operations.roll_back(client, subject, wanted)
    raise BadInput(f"the {model.kind.name} {key} has no such action")
