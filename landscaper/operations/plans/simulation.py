"""Does the I/O for `landscaper plan`.

It gives the engine's Planner the live objects, the files as the API server would store them, and the
deployers' previews of the jobs that would run.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from landscaper.api import names
from landscaper.api.builtin import CRD, Secret, content_of, encoded_data
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source, SourceStatus
from landscaper.api.meta.base import Json, Resource
from landscaper.api.meta.status import Phase
from landscaper.apply.model.desired import with_namespace
from landscaper.apply.operations.restore import can_make_way
from landscaper.apply.operations.update import changed_fields
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.base.tasks import concurrently, stop
from landscaper.base.values import merged
from landscaper.driver.previewer import Previewer
from landscaper.driver.published_settings import published_settings
from landscaper.driver.responder import ExternalResponder, Responder
from landscaper.engine.core.facets import is_observed
from landscaper.engine.core.landscape import Landscape, TypedKey, View
from landscaper.engine.core.settings import Settings
from landscaper.engine.holds import Holdable
from landscaper.engine.inputs.source_files import files_to_compare, with_comparisons
from landscaper.engine.module.catalog import with_catalog
from landscaper.engine.render.snapshot import render
from landscaper.engine.simulation.cluster import MODELS
from landscaper.engine.simulation.comparison import holding_back, plan_of, reached_by, with_later
from landscaper.engine.simulation.configs import config_checks, with_config_findings
from landscaper.engine.simulation.placeholders import local_pin
from landscaper.engine.simulation.plan import FileChange, Plan, without_idle_runs
from landscaper.engine.simulation.planner import Planner
from landscaper.engine.validation.admission import review
from landscaper.formats.trees import Tree
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, NotFound, UnknownKind
from landscaper.operations.apply import MANAGER, is_refusal, refusal_text
from landscaper.operations.files.local_sources import as_source
from landscaper.operations.files.objects import Loaded
from landscaper.operations.files.part_checks import refuse_wrong_parts
from landscaper.operations.files.schemas import published_schemas
from landscaper.operations.plans.live_objects import LiveObjects
from landscaper.runtime.crds import NOT_INSTALLED
from landscaper.runtime.workers import Workers
from landscaper.sources.access import AccessPolicy
from landscaper.sources.errors import Unavailable
from landscaper.sources.fetcher import Fetcher, pin_without_revision

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _DryRun:
    obj: Json
    """The object as the API server would store it, or as the file gives it if the server could not tell."""
    live: Json | None
    change: FileChange | None
    refusal: str
    """Why Landscaper's webhook has refused the object, if it has."""

    def resources(self) -> tuple[Resource | None, Resource]:
        """Returns the live object and the new one, which keeps the status, as the webhook sees them."""
        model, live = MODELS[self.obj["kind"]], self.live or {}
        new = self.obj | {"metadata": merged(live.get("metadata", {}), self.obj["metadata"])}
        new |= {"status": live["status"]} if "status" in live else {}
        return model.model_validate(live) if live else None, model.model_validate(new)


async def make_plan(
    client: Client,
    loaded: list[Loaded],
    previewer: Previewer,
    access_policy: AccessPolicy,
    local: Mapping[str, Tree] = {},
    timeout: float = 0,
) -> Plan:
    """`local` has the folders that stand for Sources, by the Sources' names."""
    try:
        async with asyncio.timeout(timeout or None):
            if any(given.has_parts for given in loaded):
                await refuse_wrong_parts(client, loaded)
            dry_runs = await concurrently(partial(_dry_run, client, loaded), loaded)
            given = {
                (MODELS[tried.obj["kind"]], key_of(tried.obj)) for tried in dry_runs if _is_input(tried.obj)
            }
            return await _simulate(client, dry_runs, previewer, access_policy, local, plan_of, given)
    except TimeoutError:
        raise BadInput("timed out; give it longer with --timeout") from None
    except Unavailable as error:
        raise BadInput(str(error)) from None


async def plan_of_patch(
    client: Client,
    subject: Installation | Fleet,
    patch: Json,
    previewer: Previewer,
    members: Collection[str],
    access_policy: AccessPolicy,
) -> Plan:
    """Returns what follows for the subject and its importers, if it is patched and all is approved."""
    obj = await client.dry_run().patch(subject.kind, subject.key, patch)
    patched = _DryRun(
        obj, None, FileChange(action="update", kind=subject.kind.name, **subject.key._asdict()), ""
    )

    def describe(planner: Planner) -> Plan:
        return plan_of(planner, reached_by(planner, subject, members))

    plan = await _simulate(client, [patched], previewer, access_policy, {}, describe)
    return plan.replace(objects=())


async def _simulate(
    client: Client,
    dry_runs: list[_DryRun],
    previewer: Previewer,
    access_policy: AccessPolicy,
    local: Mapping[str, Tree],
    describe: Callable[[Planner], Plan],
    given: Collection[TypedKey] = (),
) -> Plan:
    changed = [tried for tried in dry_runs if tried.change and _is_input(tried.obj)]
    inputs = [tried.obj for tried in changed]
    async with AsyncExitStack() as cleanup:
        workers = Workers()
        cleanup.push_async_callback(workers.close)
        if changed or local:
            # To be given `render`, a worker imports the engine. It does that while the live objects are read.
            cleanup.push_async_callback(stop, [asyncio.create_task(workers.call(callable, render))])
        settings = await published_settings(client)
        planner = Planner(settings or Settings())
        live = LiveObjects(client, planner)
        with_sources = [client.connection.namespace] if local else []
        await live.load_for((tried.obj for tried in dry_runs if _is_input(tried.obj)), with_sources)
        for obj in inputs:
            planner.apply(obj)
        known = {source.name for source in planner.cluster.all(Source) if not source.spec.image}
        for name in local.keys() - known:
            raise BadInput(f'--source: there is no Source "{name}"{suggestion(name, known)}')
        fetcher = Fetcher(client.dry_run(inputs), access_policy)
        await _pin_sources(fetcher, planner, local)
        external = ExternalResponder(fetcher, for_command=True)
        cleanup.push_async_callback(external.close)
        cleanup.push_async_callback(previewer.aclose)
        responder = Responder(client, workers, external)
        await _require_admission(responder, planner, changed)

        async def resolved(call: Callable[[], T]) -> T:
            return await responder.resolve(lambda _: call(), planner.cluster.responses)

        async def finished_plan() -> Plan:
            while requests := await resolved(planner.advance):
                responses = await previewer.previews(requests)
                # The root `bootstrap` reports the objects that it would write, and the plan uses them.
                written = [obj for response in responses for obj in response.objects.applied]
                await live.load_for(
                    written, (obj["namespace"] for one in responses for obj in one.objects.deleted)
                )
                for request, response in zip(requests, responses, strict=True):
                    planner.finish(request, response)
                if written:
                    inputs.extend(written)
                    await _pin_sources(
                        Fetcher(client.dry_run(inputs), access_policy, fetcher.cache), planner, local
                    )
            return await resolved(partial(describe, planner))

        plan = await finished_plan()
        plan.warnings.extend(live.warnings)
        if not settings:
            plan.warnings.append("the controller's settings cannot be read, so the defaults are assumed")
        applied = (tried.obj for tried in dry_runs)
        schemas = await published_schemas(client, live.namespaces, applied, plan.warnings)
        checks = await resolved(partial(config_checks, planner, schemas))
        found = {check: await workers.call(check.function, check.argument) for check in checks}
        plan = with_config_findings(plan, planner, found)
        plan = without_idle_runs(plan) if local else plan
        held, later = list[Holdable](), Plan()
        # What one held object exports may reach the next.
        while more := await resolved(partial(holding_back, planner, given)):
            held += more
            planner.release(more)
            later = await finished_plan()
    if held:
        plan = with_later(plan, held, without_idle_runs(later) if local else later)
    return plan.replace(objects=tuple(tried.change for tried in dry_runs if tried.change))


def _is_input(obj: Json) -> bool:
    return obj["kind"] in MODELS and obj["apiVersion"] == MODELS[obj["kind"]].kind.api_version


async def _dry_run(client: Client, loaded: list[Loaded], given: Loaded) -> _DryRun:
    """Applies an object as a dry run. Raises BadInput for a refusal that the other files cannot lift."""
    obj, live, refusal = given.obj, None, ""
    try:
        kind, obj = await with_namespace(client, obj, client.connection.namespace)
        live = await client.get(kind, key_of(obj))
        obj = await client.dry_run().apply(kind, obj, MANAGER)
    except ApiError as error:
        if isinstance(error, UnknownKind) and obj["apiVersion"] == names.API_VERSION:
            raise BadInput(NOT_INSTALLED) from None
        if is_refusal(error):
            refusal = f"{given.place}: {refusal_text(error)}"
        elif not any(_provides(other.obj, obj, error) for other in loaded):
            raise BadInput(f"{given.place}: {error}") from None
        if obj["kind"] == Secret.kind.name:
            obj = obj | {"data": encoded_data(content_of(obj)), "stringData": None}
    if live and not refusal and not changed_fields(live, obj) and not can_make_way(kind, live):
        return _DryRun(obj, live, None, "")
    change = FileChange(action="update" if live else "create", kind=obj["kind"], **key_of(obj)._asdict())
    return _DryRun(obj, live, change, refusal)


def _provides(other: Json, obj: Json, error: ApiError) -> bool:
    """Whether `other` is the namespace or the CRD that the server has missed for `obj`."""
    if isinstance(error, UnknownKind):
        spec = other.get("spec") or {} if other["kind"] == CRD.name else {}
        defined = spec.get("group"), (spec.get("names") or {}).get("kind")
        return defined == (obj["apiVersion"].rpartition("/")[0], obj["kind"])
    wanted = "Namespace", obj["metadata"].get("namespace")
    return isinstance(error, NotFound) and (other["kind"], other["metadata"]["name"]) == wanted


async def _require_admission(responder: Responder, planner: Planner, changed: list[_DryRun]) -> None:
    """Raises BadInput with the webhook's refusals, but for those that the other files lift.

    The webhook has seen each object alone. `apply` tries a refused one again after the others, so this
    repeats the webhook's review in the same order.
    """
    if not (refused := [tried for tried in changed if tried.refusal]):
        return
    landscape = Landscape()
    for model, store in planner.before.stores.items():
        for key, resource in store.objects.items():
            landscape.observe(model, key, resource)

    async def is_admitted(tried: _DryRun) -> bool:
        old, new = tried.resources()
        verdict = await responder.resolve(lambda responses: review(landscape, responses, old, new))
        return not verdict.refusals

    def admit(tried: _DryRun) -> None:
        new = tried.resources()[1]
        landscape.observe(type(new), new.key, new)

    # A refusal that this review cannot reproduce has a reason that it does not know, so it stands.
    liftable = [tried for tried in refused if not await is_admitted(tried)]
    for tried in changed:
        if not tried.refusal:
            admit(tried)
    remaining = None
    while remaining != len(liftable):
        remaining = len(liftable)
        for tried in list(liftable):
            if await is_admitted(tried):
                admit(tried)
                liftable.remove(tried)
                refused.remove(tried)
    if refused:
        raise BadInput("\n".join(tried.refusal for tried in refused))


async def _pin_sources(fetcher: Fetcher, planner: Planner, local: Mapping[str, Tree]) -> None:
    """Resolves the revision of new and changed Sources. The others keep the one that the controller found."""
    for source in planner.cluster.all(Source):
        status = source.status.replace(observed_generation=source.metadata.generation, phase=Phase.SUCCEEDED)
        if source.name in local:
            pin = local_pin(pin_without_revision(source), source.name)
            tree = planner.cluster.trees.setdefault(pin.revision, as_source(local[source.name], pin.ignore))
            planner.resolve(source, with_catalog(status.replace(pin=pin), tree))
        elif not is_observed(source):
            with located(f'Source "{source.name}"'):
                try:
                    pin, ref = await fetcher.latest(source)
                    await fetcher.verify(source, pin)
                    status = status.replace(ref=ref)
                    if pin != status.pin:
                        moved = status.replace(pin=pin, catalog="")
                        status = await _compared(fetcher, planner, source, moved)
                except Unavailable as error:
                    raise BadInput(str(error)) from None
            planner.resolve(source.replace(status=status), status)


async def _compared(fetcher: Fetcher, planner: Planner, source: Source, status: SourceStatus) -> SourceStatus:
    """Finds out which of the files in use another branch or tag leaves as they are."""
    assert status.pin
    if not (wanted := files_to_compare(View(planner.after, {}), source, status.pin)):
        return status
    trees = {status.pin.revision: await fetcher.tree(source.key.namespace, status.pin)}
    return await asyncio.to_thread(with_comparisons, source.status, status, wanted, trees)
