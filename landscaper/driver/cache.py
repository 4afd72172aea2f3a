"""Caches a landscape (Landscaper's objects in a namespace or cluster) and checks whether it is up to date.

A status can be stale, for example when an imported DataObject changed a moment ago. The cache therefore runs
the controller's engine on its own copy, and does not rely on statuses alone.
"""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import structlog

from landscaper.api import names
from landscaper.api.kinds.data import DataObject, ExportGrant, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, Resource, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.parsing import read_stored
from landscaper.api.meta.status import HealthStatus, Phase, ReadyStatus
from landscaper.base.errors import BadInput, Unreadable
from landscaper.base.tasks import concurrently
from landscaper.driver.published_settings import published_settings
from landscaper.driver.responder import Responder
from landscaper.engine.core.facets import is_observed
from landscaper.engine.core.landscape import (
    CACHED,
    METADATA_ONLY,
    OBSERVED,
    TOP_LEVEL_KINDS,
    Landscape,
    TopLevel,
    TypedKey,
    View,
)
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.requests import (
    CompareFiles,
    ExternalRequest,
    FindFiles,
    FindMembers,
    Measure,
    PreviewDeletion,
    ReadSource,
    Request,
    ResponseNeeded,
)
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import SetStatus
from landscaper.engine.inputs.source_files import lacks_comparisons
from landscaper.engine.installation.settled import is_up_to_date, require_settled_upstream, will_prune
from landscaper.engine.reconcile import reconcile
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import Forbidden, NotFound
from landscaper.runtime.crds import NOT_INSTALLED
from landscaper.runtime.informer import Informer
from landscaper.runtime.watch import Selection, Watch
from landscaper.runtime.workers import Workers

log = structlog.get_logger()

T = TypeVar("T")


class LandscapeCache:
    def __init__(self, client: Client, workers: Workers, watch: Watch, landscape: Landscape) -> None:
        self.landscape = landscape
        self.settings = Settings()
        self.watch = watch
        self.on_change: Callable[[type[Resource], Key, Resource | None, Resource | None], None] | None = None
        """Is called with an object's old and new state."""
        self._workers = workers
        self._responder = Responder(client, workers)

    def limited_to(self, landscape: Landscape, client: Client) -> "LandscapeCache":
        """Returns a cache of a part of this one, whose queries read with another client."""
        limited = LandscapeCache(client, self._workers, self.watch, landscape)
        limited.settings = self.settings
        return limited

    @property
    def complete(self) -> bool:
        """This is False if the user may not read every kind that the engine reads. Statuses then decide."""
        return not self.landscape.forbidden

    @property
    def installations(self) -> dict[Key, Installation]:
        return self.landscape.stores[Installation].objects

    @property
    def items(self) -> dict[Key, DeployItem]:
        return self.landscape.stores[DeployItem].objects

    def observe(self, model: type[Resource], key: Key, obj: Json | None) -> None:
        try:
            resource = read_stored(model, obj) if obj else None
        except Unreadable as error:
            log.warning(str(error))
            resource = None
        old = self.landscape.stores[model].objects.get(key)
        self.landscape.observe(model, key, resource)
        if self.on_change:
            self.on_change(model, key, old, resource)

    def get(self, subject: TypedKey) -> TopLevel | None:
        found: TopLevel | None = self.landscape.stores[subject[0]].objects.get(subject[1])
        return found

    async def have_succeeded(self, subjects: list[TypedKey]) -> bool:
        """Returns whether all subjects report success and the engine confirms that it is current."""

        def reported() -> bool:
            return all(_reports_success(self.get(subject)) for subject in subjects)

        unchecked = list(subjects)

        def confirmed(view: View) -> bool:
            # Each subject may need a response, after which this is called again. So it first goes on where it
            # was, and only then checks all against one state of the cache.
            while unchecked and self._is_confirmed(view, self.get(unchecked[-1])):
                unchecked.pop()
            if unchecked or not reported():
                return False
            return all(self._is_confirmed(view, self.get(subject)) for subject in subjects)

        try:
            return reported() and (not self.complete or await self.query(confirmed))
        except ResponseNeeded:
            return False  # The controller has yet to read a new revision of a Source.

    async def is_at_rest(self, count: int) -> bool:
        """Returns whether nothing will change until somebody acts. `count` is what `watch` has yielded."""
        # The check makes API requests, and its result is void if the landscape changes meanwhile.
        return await self._seems_at_rest() and self.watch.changes.count == count

    async def _seems_at_rest(self) -> bool:
        if any(item.status.job_open and not item.status.pending_approval for item in self.items.values()):
            return False
        stores = self.landscape.stores
        everything = [top for model in TOP_LEVEL_KINDS for top in stores[model].objects.values()]
        for subject in dict.fromkeys(map(_reconcile_key, everything)) if self.complete else ():
            try:
                if await self.query(partial(_has_work, subject, self.settings)):
                    return False
            except ResponseNeeded as needed:
                if not self._has_been_tried(subject, needed.request):
                    return False
        syncs, fleets = stores[TargetSync].objects.values(), stores[Fleet].objects.values()
        if not all(map(is_observed, (*stores[Source].objects.values(), *syncs))):
            return False
        if any(
            lacks_comparisons(View(self.landscape, {}), source) for source in stores[Source].objects.values()
        ):
            return False
        if any(fleet.status.reason in (Reason.SOAKING, Reason.SCHEDULED) for fleet in fleets):
            return False
        return all(
            top.status.observed_generation == top.metadata.generation
            for top in everything
            if names.PARENT not in top.metadata.labels and not top.flag(names.PAUSED)
        )

    def _is_confirmed(self, view: View, resource: TopLevel | None) -> bool:
        if not isinstance(resource, Installation):
            sources = view.find(Source, "in", resource.key.namespace) if resource else []
            return (
                resource is not None
                and all(is_observed(source) and not lacks_comparisons(view, source) for source in sources)
                and not _has_work(_reconcile_key(resource), self.settings, view, resource)
            )
        try:
            require_settled_upstream(view, resource)
        except (Waiting, BadInput):
            return False
        return is_up_to_date(view, resource) and not will_prune(view, resource)

    def _has_been_tried(self, subject: TypedKey, request: Request) -> bool:
        """Returns whether the controller has already tried an external request and failed.

        This cache fetches nothing from outside the cluster, so it relies on the status.
        """
        assert isinstance(request, ExternalRequest)
        if isinstance(request, PreviewDeletion | CompareFiles | Measure):
            return False
        if subject[0] is Target:
            modules: list[Module] = self.landscape.stores[Module].lookup(("target", *subject[1]))
            return all(not module.status.resolved_from and module.status.refusal for module in modules)
        reader = self.installations.get(request.reader) or self.get(subject)
        if not reader or isinstance(reader, Module):
            return True
        if isinstance(request, FindFiles | FindMembers):
            return reader.status.reason in (Reason.FETCH_FAILED, Reason.NO_DEPLOYER)
        origin = request.pin.revision if isinstance(request, ReadSource) else getattr(request, "origin", "")
        return origin in reader.status.blocked_revision if origin else reader.status.phase == Phase.FAILED

    async def query(self, function: Callable[[View], T]) -> T:
        """Calls an engine function on the cached objects, and serves the requests that it raises."""
        return await self._responder.resolve(lambda responses: function(View(self.landscape, responses)))


def _reconcile_key(resource: TopLevel) -> TypedKey:
    """Returns the key under which an object is reconciled. Modules are reconciled together, per Target."""
    return (
        (Target, Key(resource.key.namespace, resource.spec.target))
        if isinstance(resource, Module)
        else (type(resource), resource.key)
    )


def _has_work(subject: TypedKey, settings: Settings, view: View, only_for: TopLevel | None = None) -> bool:
    """Returns whether reconciling the subject now would change anything."""

    def compared_fields(status: ReadyStatus) -> object:
        """Returns the fields to compare. Messages are left out, since they differ between versions."""
        run = getattr(status, "run", None)
        return (
            run and (run.number, run.pruning),
            status.phase,
            status.reason,
            status.observed_generation,
            status.health.state if isinstance(status, HealthStatus) and status.health else "",
            [getattr(status, name, "") for name in ("resolved_from", "inputs", "snapshot")],
        )

    own = view.get(subject[0], subject[1])
    if isinstance(own, TOP_LEVEL_KINDS) and own.status.reason == Reason.REFUSED:
        return False
    for write in reconcile(view, subject, settings, utc_now()).writes:
        if not isinstance(write, SetStatus) or not isinstance(write.subject, TOP_LEVEL_KINDS):
            return True
        if only_for in (None, write.subject) and compared_fields(write.subject.status) != compared_fields(
            write.status
        ):
            return True
    return False


def _reports_success(resource: TopLevel | None) -> bool:
    if not resource or resource.deleting:
        return False
    return resource.status.phase == Phase.SUCCEEDED and is_observed(resource)


@asynccontextmanager
async def cached_landscape(
    client: Client,
    namespace: str,
    statuses_only: bool = False,
    live: bool = True,
    kinds: Iterable[type[Resource]] = (),
    gives_up: bool = False,
) -> AsyncIterator[LandscapeCache]:
    """Yields a filled cache. If `live` is False, it lists the objects once and opens no watch.

    `kinds` limits what is cached. With `gives_up`, the cache's `watch` raises when a kind has failed twice in
    a row. Otherwise it keeps trying.
    """
    workers, watch = Workers(), Watch(client)
    cache = LandscapeCache(client, workers, watch, Landscape())
    cache.landscape.has_namespace = lambda other: namespace in ("", other)

    async def follow(model: type[Resource]) -> None:
        informer: Informer = watch.start(
            Selection(model.kind, namespace),
            partial(cache.observe, model),
            metadata_only=model in METADATA_ONLY,
            # A connection that has gone silent is noticed only when its watch should have ended.
            watch_seconds=20 if gives_up else 60,
            is_fatal=lambda _, failures: not informer.synced.is_set() or (gives_up and failures > 1),
        )
        await watch.until_listed(informer)

    async def list_once(model: type[Resource]) -> None:
        async for page in client.pages(model.kind, namespace, {}, model in METADATA_ONLY, silence_limit=60):
            for obj in page["items"]:
                cache.observe(model, key_of(obj), obj)

    async def load(model: type[Resource]) -> None:
        try:
            await (follow(model) if live else list_once(model))
        except NotFound:
            # A cluster with an earlier release has no grants, and its landscape can still be shown.
            if model is not ExportGrant:
                raise BadInput(NOT_INSTALLED) from None
        except Forbidden:
            if model is Installation:
                raise
            cache.landscape.forbidden.add(model)

    try:
        usual = (*TOP_LEVEL_KINDS, DeployItem) if statuses_only else OBSERVED if namespace else CACHED
        await concurrently(load, kinds or usual)
        if statuses_only and any(
            fleet.spec.preview_source for fleet in cache.landscape.stores[Fleet].objects.values()
        ):
            await load(DataObject)  # They hold the addresses of previews.
        if not statuses_only and (settings := await published_settings(client)):
            cache.settings, cache.landscape.verifies_signatures = settings, settings.verifies_signatures
        yield cache
    finally:
        await watch.close()
        await workers.close()


async def read_landscape(client: Client, namespace: str, statuses_only: bool = False) -> Landscape:
    """Lists the objects once, for a caller that needs no `query`."""
    async with cached_landscape(client, namespace, statuses_only, live=False) as cache:
        return cache.landscape
