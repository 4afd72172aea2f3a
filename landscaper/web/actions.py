"""Carries out the buttons of the web view, by the operations that the commands use."""

import asyncio
from collections.abc import Iterable, Mapping

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.describe.addresses import MODELS
from landscaper.engine.core.landscape import View
from landscaper.engine.simulation.plan import Plan
from landscaper.operations import actions
from landscaper.operations.plans import reviews
from landscaper.operations.promote import promote, worth_sending
from landscaper.operations.rollback import roll_back
from landscaper.web.visible import VisibleLandscape
from landscaper.web.visit import Viewer
from landscaper.web.watched import Watched


async def act(watched: Watched, viewer: Viewer, route: Mapping[str, str], query: Mapping[str, str]) -> str:
    """Returns a sentence about what was done. It decides on the object as it is now, not as it was cached."""
    client = viewer.reads.client
    model, key = MODELS[route["plural"]], Key(route["namespace"], route["name"])
    if not (obj := await client.get(model.kind, key)):
        raise BadInput(f"the {model.kind.name} {key} no longer exists")

    async def require_shown_plan(subject: Installation | Fleet, step: reviews.Step) -> Plan:
        if not query.get("plan"):
            raise BadInput("a confirmation must name the plan that was shown")
        plan = await reviews.make(client, subject, step, viewer.reads.access_policy)
        # The inputs are read last, because they may change while the deployers answer.
        cache = watched.cache
        view = View(VisibleLandscape(cache.landscape, viewer.rights, set()), {}) if cache else None
        latest = view.get(type(subject), subject.key) if view else None
        if (
            not view
            or not latest
            or reviews.id_of(reviews.basis_of(view, latest), step, plan) != query["plan"]
        ):
            raise BadInput("The plan has changed, so nothing was done. Review the new plan.")
        return plan

    match route["action"], model.model_validate(obj):
        case "approve", Installation() | Fleet() | Module() as subject:
            if not query.get("id"):
                raise BadInput("an approval must name the request that was shown")
            asked = subject.status.pending_approval
            if isinstance(subject, Fleet) and asked and (asked.reason, asked.id) == ("Wave", query["id"]):
                await require_shown_plan(subject, reviews.of_approval(subject))
            # The page has shown the whole request, which may have hundreds of lines.
            return (await actions.approve(client, subject, query["id"])).partition("\n")[0].rstrip(":")
        case "promote", Fleet() as subject:
            wave, numbers = query.get("wave", ""), (kept.number for kept in subject.status.revisions)
            if not (number := _named(numbers, query.get("revision"))):
                raise BadInput(f"{subject.path} does not keep that revision")
            revision = worth_sending(subject, wave, number)
            if (await require_shown_plan(subject, reviews.of_promotion(subject, wave, revision))).errors:
                raise BadInput("the plan has errors, so nothing was sent")
            # A promotion that no controller takes must be withdrawn, also if the browser has gone by then.
            return await asyncio.shield(promote(client, subject, wave, revision, ignore_windows=False))
        case "reconcile", Installation() | Fleet() | Source() as subject:
            return await actions.reconcile(client, subject)
        case "suspend", Installation() | Fleet() as subject:
            return await actions.suspend(client, subject)
        case "resume", Installation() | Fleet() as subject:
            return await actions.resume(client, subject)
        case "unpin", Installation() | Fleet() as subject:
            await require_shown_plan(subject, reviews.Step())
            return await roll_back(client, subject, None)
        case "rollback", Installation() | Fleet() as subject:
            if not (wanted := _named((entry.number for entry in subject.status.history), query.get("to"))):
                raise BadInput(f"{subject.path} does not have that revision")
            await require_shown_plan(subject, reviews.Step(wanted))
            return await roll_back(client, subject, wanted)
    raise BadInput(f"the {model.kind.name} {key} has no such action")


def _named(numbers: Iterable[int], text: str | None) -> int:
    return next((number for number in numbers if str(number) == text), 0)
