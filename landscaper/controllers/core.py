"""The core controller, which reconciles Installations, Fleets, Modules and the core's side of DeployItems.

Informers fill the Landscape, a cache that records what each reconcile has read. A change therefore requeues
exactly the objects that depend on it.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

import structlog
from prometheus_client import REGISTRY

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.export_grant import ExportGrant
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation, InstallationStatus
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, Resource, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.parsing import read_stored
from landscaper.api.meta.status import Phase
from landscaper.controllers.deferred_status import DeferredStatuses, deferrable_status
from landscaper.controllers.events import record_status_change
from landscaper.controllers.external import ExternalResponder
from landscaper.controllers.job_annotations import JobAnnotations
from landscaper.controllers.metrics import RECONCILE_SECONDS, RECONCILES, ObjectCollector
from landscaper.controllers.notifications import NotificationController
from landscaper.controllers.other_shards import OtherShards
from landscaper.controllers.previews import PreviewExpiry
from landscaper.controllers.published_settings import publish_settings
from landscaper.controllers.responder import Responder
from landscaper.controllers.sources import SourceController
from landscaper.controllers.startup import Startup
from landscaper.controllers.targetsyncs import TargetSyncController
from landscaper.controllers.unreadable import UnreadableObjects
from landscaper.controllers.writer import Writer
from landscaper.engine.core.landscape import CACHED, METADATA_ONLY, Landscape, TypedKey, View
from landscaper.engine.core.requests import Request
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import Decision, SetStatus
from landscaper.engine.reconcile import reconcile, report_error
from landscaper.formats.errors import Unreadable, describe_bug
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, Invalid, NotFound, Unreachable
from landscaper.runtime.informer import Informer
from landscaper.runtime.shards import Shard
from landscaper.runtime.tasks import until_first
from landscaper.runtime.workers import Workers
from landscaper.runtime.workqueue import Retry, WorkQueue
from landscaper.sources.fetcher import Fetcher

log = structlog.get_logger()

_PARALLEL_RECONCILES = 32


class CoreController:
    def __init__(self, client: Client, settings: Settings, fetcher: Fetcher, shard: Shard) -> None:
        self._shard = shard
        self._client = client
        self._settings = settings
        self._landscape = Landscape()
        self._landscape.verifies_signatures = settings.verifies_signatures
        self._queue: WorkQueue[TypedKey] = WorkQueue(
            self._reconcile, "core", lambda subject: subject[1].namespace
        )
        self._workers = Workers()
        self._external = ExternalResponder(fetcher)
        self._informers = {
            model: Informer(
                client,
                model.kind,
                partial(self._observe, model),
                metadata_only=model in METADATA_ONLY,
                resumes=True,
            )
            for model in CACHED
        }
        self._startup = Startup(self._informers)
        self._others = OtherShards(self._informers)
        self._landscape.require = self._startup.require
        self._unchecked: list[TypedKey] = []
        self._responder = Responder(client, self._workers, self._external, self._startup)
        self._writer = Writer(client, self._informers, self._responder)
        self._jobs = JobAnnotations()
        self._deferred = DeferredStatuses()
        self._sources = SourceController(client, fetcher, self._landscape, self._informers[Source])
        self._syncs = TargetSyncController(
            client, fetcher.access_policy.hosts, self._landscape, self._workers
        )
        self._unreadable = UnreadableObjects(client)
        self._notifications = NotificationController(fetcher, self._landscape, shard, self._unreadable)
        REGISTRY.register(ObjectCollector(self._landscape, shard))

    async def run(self) -> None:
        try:
            await until_first(self._work(), self._others.run(), *map(self._run_informer, CACHED))
        finally:
            await self._workers.close()
            await self._external.close()

    async def _run_informer(self, model: type[Resource]) -> None:
        if self._shard.count > 1 and model is not ExportGrant:
            await self._informers[ExportGrant].synced.wait()
        await self._startup.run_informer(model)

    async def _work(self) -> None:
        await publish_settings(self._client, self._settings)
        await self._startup.until_work_can_begin()
        await until_first(self._queue.run(_PARALLEL_RECONCILES), self._work_on_all())

    async def _work_on_all(self) -> None:
        await until_first(self._list_rest_when_idle(), self._startup.until_complete())
        self._landscape.require = None
        log.info("ready")
        while self._unchecked:
            self._queue.add(self._unchecked.pop(), when_idle=True)
        await until_first(
            self._sources.run(),
            self._syncs.run(),
            self._notifications.run(),
            self._unreadable.run(),
            PreviewExpiry(self._client, self._shard).run(),
        )

    async def _list_rest_when_idle(self) -> None:
        await self._queue.until_idle()
        self._startup.may_list_rest.set()
        await self._startup.until_complete()

    def _observe(self, model: type[Resource], key: Key, obj: Json | None) -> None:
        is_own = self._shard.has(key.namespace)
        if not is_own and not (obj and self._others.is_needed(model, key, obj)):
            if not self._landscape.knows(model, key):
                return
            obj = None
        if obj and names.LAST_APPLIED in (annotations := obj["metadata"].get("annotations") or {}):
            # This annotation is a second copy of the object, including a Secret's content, so it is not
            # cached.
            annotations[names.LAST_APPLIED] = ""
        try:
            resource = read_stored(model, obj) if obj else None
        except Unreadable as error:
            self._observe_unreadable(model, key, cast(Json, obj), str(error))
            return
        if not is_own:
            self._requeue(self._landscape.observe(model, key, resource))
            return
        if isinstance(resource, DeployItem):
            self._jobs.observe(resource)
            self._deferred.observe_item(resource)
        elif model is DeployItem and (gone := self._landscape.stores[model].objects.get(key)):
            self._jobs.observe(gone, is_gone=True)
        elif model is Installation:
            resource = self._deferred.observe(key, cast(Installation | None, resource))
        # After a restart, changed objects are reconciled first. Those that look unchanged are rechecked when
        # the queue is idle.
        routine = not self._informers[model].synced.is_set() and _looks_settled(resource)
        requeued = self._landscape.observe(model, key, resource)
        if routine:
            unchecked = {subject for subject in requeued if subject == (model, key) or subject[0] is Secret}
            requeued -= unchecked
            self._unchecked += unchecked
        self._requeue(requeued)
        self._sources.observe(model, key)
        self._syncs.observe(model, key, resource is not None)
        self._notifications.observe(model, key)

    def _observe_unreadable(self, model: type[Resource], key: Key, obj: Json, problem: str) -> None:
        self._requeue(self._landscape.observe_unreadable(model, key, obj, problem))
        if not self._shard.has(key.namespace):
            return
        log.error(problem, namespace=key.namespace)
        if model is Installation:
            self._deferred.observe(key, None)
        self._syncs.observe(model, key, True)
        # The status of a DeployItem is its deployer's, so only its Installation tells.
        if model in (Installation, Fleet, Module, Source, TargetSync):
            self._unreadable.report(model.kind, obj, problem)

    def _requeue(self, subjects: set[TypedKey]) -> None:
        for subject in subjects:
            if self._shard.has(subject[1].namespace):
                self._queue.add(subject)

    async def _reconcile(self, subject: TypedKey) -> float | None:
        """Reconciles one object, and returns the seconds until its requeue, if it needs one.

        This is the one place where an outcome becomes status, Events, metrics and retries.
        """
        result, started = "transient", time.monotonic()
        try:
            decision = await self._step(subject)
            # Keeping the worker also keeps the controller from starting jobs faster than they end.
            while subject[0] is Installation and (deferred := self._deferred.get(subject[1])):
                await self._queue.added_again(subject, deferred.seconds_left)
                decision = await self._step(subject)
            result = "done"
            return decision.requeue_at.timestamp() - time.time() if decision.requeue_at else None
        except (Conflict, NotFound):
            # The cache was stale. The watch normally requeues the object, and the retry covers the cases
            # where it does not.
            result = "conflict"
            raise Retry from None
        except ApiError as error:
            log.warning("a step failed", object=str(subject[1]), error=str(error))
            if isinstance(error, Invalid):
                await self._report(subject, Reason.REFUSED, f"the API server refused a write: {error}")
            elif not isinstance(error, Unreachable):
                await self._report(subject, Reason.RETRYING, str(error))
            raise Retry from None
        except Exception as error:
            await self._report(subject, Reason.INTERNAL_ERROR, describe_bug(error))
            raise  # The queue logs the traceback and backs off.
        finally:
            RECONCILES.labels("Module" if subject[0] is Target else subject[0].kind.name, result).inc()
            RECONCILE_SECONDS.observe(time.monotonic() - started)

    def _call_engine(self, subject: TypedKey, responses: Mapping[Request, Any]) -> Decision:
        view = View(self._landscape, responses)
        try:
            decision = reconcile(view, subject, self._settings, utc_now())
        except Unreadable as error:
            decision = report_error(self._landscape, subject, Reason.UNREADABLE, str(error), utc_now())
        self._landscape.subscribe(subject, view.topics if self._landscape.has(subject) else set())
        return decision

    async def _step(self, subject: TypedKey) -> Decision:
        decision = await self._responder.resolve(partial(self._call_engine, subject))
        writes = self._jobs.merged(decision.writes)
        if subject[0] is not Installation:
            await self._writer.make(writes)
        elif deferred := self._deferred.get(subject[1]):
            await self._writer.make(self._deferred.with_status_if_due(deferred, writes))
        elif self._startup.complete and (last := deferrable_status(subject[1], writes)):
            await self._writer.make(writes[:-1])
            await self._defer(*last)
        else:
            await self._writer.make(writes)
        await self._record(decision)
        return decision

    async def _defer(self, before: Installation, status: InstallationStatus) -> None:
        if self._landscape.stores[Installation].objects.get(before.key) is not before:
            await self._writer.make([SetStatus(before, status)])
            return
        self._requeue(self._landscape.observe(Installation, before.key, self._deferred.defer(before, status)))

    async def _record(self, decision: Decision) -> None:
        for write in decision.writes:
            if isinstance(write, SetStatus) and isinstance(write.subject, Installation | Module | Fleet):
                await record_status_change(self._client, write.subject, write.status)

    async def _report(self, subject: TypedKey, reason: Reason, detail: str) -> None:
        with suppress(ApiError):
            decision = report_error(self._landscape, subject, reason, detail, utc_now())
            await self._writer.make(decision.writes)
            await self._record(decision)


def _looks_settled(resource: Resource | None) -> bool:
    if isinstance(resource, Target | Secret):
        return not resource.deleting
    if not isinstance(resource, Installation | DeployItem) or resource.deleting:
        return False
    status, metadata = resource.status, resource.metadata
    is_current = (
        status.observed_generation == metadata.generation and names.OPERATION not in metadata.annotations
    )
    return status.phase == Phase.SUCCEEDED and is_current
