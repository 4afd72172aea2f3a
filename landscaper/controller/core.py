"""The core controller, which reconciles Installations, Fleets, Modules and the core's side of DeployItems.

Informers fill the Landscape, a cache that records what each reconcile has read. A change therefore requeues
exactly the objects that depend on it.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import structlog
from prometheus_client import REGISTRY

from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import ExportGrant, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, Resource, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase, ReadyStatus
from landscaper.base.errors import Unreadable, describe_bug
from landscaper.base.tasks import until_first
from landscaper.controller.events import record_status_change
from landscaper.controller.listings import ListingController
from landscaper.controller.metrics import RECONCILE_SECONDS, RECONCILES, ObjectCollector
from landscaper.controller.notifications import NotificationController
from landscaper.controller.other_shards import OtherShards
from landscaper.controller.previews import PreviewExpiry
from landscaper.controller.sources import SourceController
from landscaper.controller.targetsyncs import TargetSyncController
from landscaper.controller.unreadable import UnreadableObjects
from landscaper.controller.writer import Writer
from landscaper.driver.published_settings import publish_settings
from landscaper.driver.responder import ExternalResponder, Responder
from landscaper.engine.core.facets import is_observed
from landscaper.engine.core.landscape import CACHED, METADATA_ONLY, Landscape, TypedKey, View
from landscaper.engine.core.requests import Request
from landscaper.engine.core.settings import Settings
from landscaper.engine.core.writes import Decision, SetStatus
from landscaper.engine.reconcile import reconcile, report_error
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, Invalid, NotFound, Unreachable
from landscaper.runtime.informer import TypedInformer
from landscaper.runtime.shards import Shard
from landscaper.runtime.workers import Workers
from landscaper.runtime.workqueue import Retry, WorkQueue
from landscaper.sources.fetcher import Fetcher

log = structlog.get_logger()

_PARALLEL_RECONCILES = 32


class CoreController:
    def __init__(
        self,
        client: Client,
        settings: Settings,
        fetcher: Fetcher,
        shard: Shard,
        ui_url: str = "",
        metrics_root_names: bool = False,
    ) -> None:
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
            model: TypedInformer(
                client,
                model,
                partial(self._observe, model),
                is_wanted=partial(self._is_wanted, model),
                on_unreadable=partial(self._observe_unreadable, model),
                metadata_only=model in METADATA_ONLY,
                resumes=True,
            )
            for model in CACHED
        }
        self._others = OtherShards(self._informers)
        self._responder = Responder(client, self._workers, self._external)
        self._writer = Writer(client, self._informers, self._responder, self._defer_status)
        self._sources = SourceController(fetcher, self._landscape, self._informers[Source])
        self._listings = ListingController(fetcher, self._landscape)
        self._syncs = TargetSyncController(
            client, fetcher.access_policy.hosts, self._landscape, self._workers, self._informers[TargetSync]
        )
        self._unreadable = UnreadableObjects(client)
        self._notifications = NotificationController(
            fetcher, self._landscape, shard, self._unreadable, ui_url
        )
        REGISTRY.register(ObjectCollector(self._landscape, shard, metrics_root_names))

    async def run(self) -> None:
        try:
            await until_first(self._work(), self._others.run(), *map(self._run_informer, CACHED))
        finally:
            await self._workers.close()
            await self._external.close()

    async def _run_informer(self, model: type[Resource]) -> None:
        if self._shard.count > 1 and model is not ExportGrant:
            await self._informers[ExportGrant].synced.wait()
        await self._informers[model].run()

    async def _work(self) -> None:
        await publish_settings(self._client, self._settings)
        for informer in self._informers.values():
            await informer.synced.wait()
        log.info("ready")
        await until_first(
            self._queue.run(_PARALLEL_RECONCILES),
            self._sources.run(),
            self._listings.run(),
            self._syncs.run(),
            self._notifications.run(),
            self._unreadable.run(),
            PreviewExpiry(self._client, self._shard).run(),
        )

    def _is_wanted(self, model: type[Resource], key: Key, obj: Json) -> bool:
        return self._shard.has(key.namespace) or self._others.is_needed(model, key, obj)

    def _observe(self, model: type[Resource], key: Key, resource: Resource | None) -> None:
        if not self._shard.has(key.namespace):
            if resource or self._landscape.knows(model, key):
                self._requeue(self._landscape.observe(model, key, resource))
            return
        # After a restart, changed objects are reconciled first. Those that look unchanged are rechecked when
        # the queue is idle.
        routine = not self._informers[model].synced.is_set() and _looks_settled(resource)
        self._requeue(self._landscape.observe(model, key, resource), when_idle=routine)
        self._sources.observe(model, key)
        self._listings.observe(model, key)
        self._syncs.observe(model, key, resource is not None)
        self._notifications.observe(model, key)

    def _observe_unreadable(self, model: type[Resource], key: Key, obj: Json, problem: str) -> None:
        self._requeue(self._landscape.observe_unreadable(model, key, obj, problem))
        if not self._shard.has(key.namespace):
            return
        log.error(problem, namespace=key.namespace)
        self._syncs.observe(model, key, True)
        # The status of a DeployItem is its deployer's, so only its Installation tells.
        if model in (Installation, Fleet, Module, Source, TargetSync):
            self._unreadable.report(model.kind, obj, problem)

    def _requeue(self, subjects: set[TypedKey], when_idle: bool = False) -> None:
        for subject in subjects:
            if self._shard.has(subject[1].namespace):
                self._queue.add(subject, when_idle)

    async def _reconcile(self, subject: TypedKey) -> float | None:
        """Reconciles one object, and returns the seconds until its requeue, if it needs one.

        This is the one place where an outcome becomes status, Events, metrics and retries.
        """
        result, started = "transient", time.monotonic()
        try:
            decision = await self._step(subject)
            while decision.keeps_worker:
                await self._queue.added_again(subject, _seconds_until(decision.requeue_at) or 0)
                decision = await self._step(subject)
            result = "done"
            return _seconds_until(decision.requeue_at)
        except (Conflict, NotFound):
            # The cache was stale. The watch normally requeues the object, and the retry covers the cases
            # where it does not.
            result = "conflict"
            raise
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
        await self._writer.make(decision.writes)
        await self._record(decision)
        return decision

    def _defer_status(self, installation: Installation, status: ReadyStatus) -> None:
        self._requeue(self._landscape.defer_status(installation, status))

    async def _record(self, decision: Decision) -> None:
        for write in decision.writes:
            if isinstance(write, SetStatus) and isinstance(write.subject, Installation | Module | Fleet):
                await record_status_change(self._client, write.subject, write.status)

    async def _report(self, subject: TypedKey, reason: Reason, detail: str) -> None:
        with suppress(ApiError):
            decision = report_error(self._landscape, subject, reason, detail, utc_now())
            await self._writer.make(decision.writes)
            await self._record(decision)


def _seconds_until(moment: datetime | None) -> float | None:
    return moment.timestamp() - time.time() if moment else None


def _looks_settled(resource: Resource | None) -> bool:
    if isinstance(resource, Target | Secret):
        return not resource.deleting
    if not isinstance(resource, Installation | DeployItem) or resource.deleting:
        return False
    return resource.status.phase == Phase.SUCCEEDED and is_observed(resource)
