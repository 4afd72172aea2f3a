"""Carries out the buttons of the web view, by the operations that the commands use."""

from collections.abc import Mapping

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.cli.cluster import operations
from landscaper.cli.ui.addresses import MODELS
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client


async def act(client: Client, route: Mapping[str, str], query: Mapping[str, str]) -> str:
    """Returns a sentence about what was done. It decides on the object as it is now, not as it was cached."""
    model, key = MODELS[route["plural"]], Key(route["namespace"], route["name"])
    if not (obj := await client.get(model.kind, key)):
        raise BadInput(f"the {model.kind.name} {key} no longer exists")
    match route["action"], model.model_validate(obj):
        case "approve", Installation() | Fleet() | Module() as subject:
            if not query.get("id"):
                raise BadInput("an approval must name the request that was shown")
            return await operations.approve(client, subject, query["id"])
        case "reconcile", Installation() | Fleet() | Source() as subject:
            return await operations.reconcile(client, subject)
        case "suspend", Installation() | Fleet() as subject:
            return await operations.suspend(client, subject)
        case "resume", Installation() | Fleet() as subject:
            return await operations.resume(client, subject)
        case "unpin", Installation() | Fleet() as subject:
            return await operations.roll_back(client, subject, None)
        case "rollback", Installation() | Fleet() as subject:
            wanted = next(
                (each.number for each in subject.status.history if str(each.number) == query.get("to")), 0
            )
            if not wanted:
                raise BadInput(f"{subject.path} does not have that revision")
            return await operations.roll_back(client, subject, wanted)
    raise BadInput(f"the {model.kind.name} {key} has no such action")
