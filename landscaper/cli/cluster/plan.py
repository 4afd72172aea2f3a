"""Does the I/O for `landscaper plan`.

It gives the engine's Planner the live objects, the files as the API server would store them, and the
deployers' previews of the jobs that would run.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TypeVar

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret, content_of, encoded_data
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json
from landscaper.api.meta.status import Phase
from landscaper.apply.operations.update import changed_fields
from landscaper.cli.cluster.apply import MANAGER, is_refusal, with_namespace
from landscaper.cli.cluster.previews import Previewer
from landscaper.cli.cluster.session import NOT_INSTALLED
from landscaper.cli.files.objects import Loaded
from landscaper.controllers.external import ExternalResponder
from landscaper.controllers.responder import Responder
from landscaper.engine.core.landscape import OBSERVED
from landscaper.engine.inputs.sources import is_observed
from landscaper.engine.simulation.cluster import MODELS
from landscaper.engine.simulation.plan import FileChange, Plan, plan_of
from landscaper.engine.simulation.planner import Planner
from landscaper.formats.errors import BadInput, located
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, NotFound, UnknownKind
from landscaper.runtime.tasks import each
from landscaper.runtime.workers import Workers
from landscaper.sources.access import AccessPolicy
from landscaper.sources.errors import Unavailable
from landscaper.sources.fetcher import Fetcher

T = TypeVar("T")


async def make_plan(
    client: Client, loaded: list[Loaded], previewer: Previewer, access_policy: AccessPolicy
) -> Plan:
    dry_runs = await each(partial(_as_stored, client), loaded)
    changed = [(change, obj) for change, obj in dry_runs if change]
    planner = Planner()
    for namespace in sorted({key_of(obj).namespace for _, obj in dry_runs if _is_input(obj)}):
        await _load(client, namespace, planner)
    inputs = [obj for _, obj in changed if _is_input(obj)]
    for obj in inputs:
        planner.apply(obj)
    fetcher = Fetcher(client.dry_run(inputs), access_policy)
    await _pin_sources(fetcher, planner)
    async with AsyncExitStack() as cleanup:
        workers, external = Workers(), ExternalResponder(fetcher)
        cleanup.push_async_callback(workers.close)
        cleanup.push_async_callback(external.close)
        responder = Responder(client, workers, external)

        async def resolved(call: Callable[[], T]) -> T:
            return await responder.resolve(lambda _: call(), planner.cluster.responses)

        while requests := await resolved(planner.advance):
            for request, response in zip(requests, await each(previewer.preview, requests), strict=True):
                planner.finish(request, response)
        plan = await resolved(partial(plan_of, planner))
    return plan.replace(objects=tuple(change for change, _ in changed))


def _is_input(obj: Json) -> bool:
    return obj["kind"] in MODELS and obj["apiVersion"] == MODELS[obj["kind"]].kind.api_version


async def _as_stored(client: Client, given: Loaded) -> tuple[FileChange | None, Json]:
    """Applies an object as a dry run, and returns the change, if any, and the resulting object."""
    obj, live = given.obj, None
    try:
        kind, obj = await with_namespace(client, obj)
        live = await client.get(kind, key_of(obj))
        obj = await client.dry_run().apply(kind, obj, MANAGER)
    except ApiError as error:
        if isinstance(error, UnknownKind) and obj["apiVersion"] == names.API_VERSION:
            raise BadInput(NOT_INSTALLED) from None
        # A missing namespace or kind may be in the files too. A refusal by the webhook is not final either,
        # because it sees one object and the plan sees them all.
        if not isinstance(error, NotFound | UnknownKind) and not is_refusal(error):
            raise BadInput(f"{given.place}: {error}") from None
        if obj["kind"] == Secret.kind.name:
            obj = obj | {"data": encoded_data(content_of(obj)), "stringData": None}
    if live and not changed_fields(live, obj):
        return None, obj
    change = FileChange(action="update" if live else "create", kind=obj["kind"], **key_of(obj)._asdict())
    return change, obj


async def _load(client: Client, namespace: str, planner: Planner) -> None:
    for model in OBSERVED:
        async for page in client.pages(model.kind, namespace, metadata_only=model in (Secret, ConfigMap)):
            for obj in page["items"]:
                planner.load(obj)


async def _pin_sources(fetcher: Fetcher, planner: Planner) -> None:
    """Resolves the revision of new and changed Sources. The others keep the one that the controller found."""
    for source in planner.cluster.all(Source):
        if is_observed(source):
            continue
        with located(f'Source "{source.name}"'):
            try:
                pin, _ = await fetcher.latest(source)
            except Unavailable as error:
                raise BadInput(str(error)) from None
        status = source.status.replace(
            observed_generation=source.metadata.generation, phase=Phase.SUCCEEDED, pin=pin
        )
        planner.resolve(source, status)
