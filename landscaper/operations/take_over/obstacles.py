"""Finds what must be settled before a take-over. Each function returns sentences for the user."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.builtin import POD
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.parsing import parse
from landscaper.base.errors import BadInput
from landscaper.base.tasks import concurrently
from landscaper.engine.blueprint.executions import check_mappings
from landscaper.engine.validation.static_checks import BlueprintCall, Findings, check_call
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError
from landscaper.operations.move.contents import annotations_of, labels_of
from landscaper.operations.take_over.survey import Survey
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.runtime.workers import Workers
from landscaper.sources.access import AccessPolicy
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.ocm.context_components import ContextComponents

_IMAGES = (
    "landscaper-controller",
    *(f"{name}-deployer-controller" for name in ("helm", "manifest", "container", "mock")),
)
_ANSWER_SECONDS = 5
WAY_OUT = (
    f"To take over the others first, annotate the root of such an Installation with {names.PAUSED}=true."
)


async def running_processes(client: Client) -> list[str]:
    found = []
    async for page in client.pages(
        POD, "", {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
    ):
        for pod in page["items"]:
            images = (
                container["image"].partition("@")[0].rpartition("/")[2]
                for container in pod["spec"]["containers"]
            )
            if any(image.partition(":")[0] in _IMAGES for image in images):
                found.append(f"the pod {key_of(pod)} of Gardener Landscaper is still there; scale it to zero")
    return found


async def answering_controller(client: Client, namespace: str) -> list[str]:
    """Finds a controller that runs in another cluster. It would add its finalizer to a new Installation."""
    place = Installation.kind, Key(namespace, f"take-over-probe-{secrets.token_hex(4)}")
    spec = {"blueprint": {"inline": {"filesystem": {"blueprint.yaml": "kind: Blueprint"}}}}

    def is_untouched(seen: Mapping[Located, Json]) -> str | None:
        return None if any(obj["metadata"].get("finalizers") for obj in seen.values()) else "untouched"

    await client.create(Installation.kind, Installation.manifest(place[1], spec=spec))
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await wait_until(client, selections_for([place]), is_untouched)
        return ["a controller is still working on the Installations of this cluster; stop it"]
    except TimeoutError:
        return []
    finally:
        if await client.delete(*place):
            with suppress(ApiError):
                await client.patch(*place, {"metadata": {"finalizers": None}})


def open_jobs(survey: Survey) -> list[str]:
    found = []
    for obj in (*survey.installations, *survey.executions, *survey.items):
        status = obj.get("status") or {}
        if status.get("jobID") != status.get("jobIDFinished"):
            found.append(f"{obj['kind']} {key_of(obj)} has an open job; let Gardener's controller finish it")
    return found


async def unable_to_run(client: Client, survey: Survey) -> tuple[list[str], list[str]]:
    """Returns what would fail or change by surprise, and what could not be checked."""
    fetcher, workers, unchecked = Fetcher(client, AccessPolicy()), Workers(), []
    by_key = {key_of(obj): obj for obj in survey.installations}

    async def problems_of(obj: Json) -> list[str]:
        if _is_paused(obj, by_key):
            return []
        status, subject = obj.get("status") or {}, f"Installation {key_of(obj)}"
        if status.get("observedGeneration") != obj["metadata"]["generation"]:
            return [
                f"{subject} has changes that Gardener's controller has not run, and this one would deploy"
            ]
        try:
            installation = parse(Installation, obj, [])
            check_mappings(installation.spec)
        except (BadInput, ValidationError) as error:
            return [f"{subject}: {error}"]
        spec = installation.spec
        components = ContextComponents(fetcher, installation.key.namespace, spec.context)
        try:
            folder = await components.blueprint(spec.blueprint, spec.component_descriptor)
        except (BadInput, ApiError) as error:
            unchecked.append(f"{subject}: its blueprint could not be checked from here: {error}")
            return []
        found: Findings | BadInput = await workers.call(check_call, BlueprintCall(subject, folder, "", None))
        return [f"{subject}: {found}"] if isinstance(found, BadInput) else found.errors

    try:
        return [
            line for lines in await concurrently(problems_of, survey.installations, 4) for line in lines
        ], unchecked
    finally:
        await workers.close()


def _is_paused(obj: Json | None, by_key: dict[Key, Json]) -> bool:
    if not obj:
        return False
    parent = Key(key_of(obj).namespace, labels_of(obj).get(names.PARENT, ""))
    return annotations_of(obj).get(names.PAUSED) == "true" or _is_paused(by_key.get(parent), by_key)
