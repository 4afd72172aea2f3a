"""Polls each Source for its latest revision. The status is written only when it changes."""

import asyncio

import structlog

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.source import Pin, Source, SourceStatus, webhook_path
from landscaper.api.meta.base import Key, Resource
from landscaper.api.meta.causes import Reason
from landscaper.base.errors import BadInput, describe_bug
from landscaper.base.tasks import both
from landscaper.controller.loop import ReconcileLoop, StatusWriter, with_result
from landscaper.engine.core.landscape import Landscape, is_observed
from landscaper.engine.module.catalog import index_of
from landscaper.formats.durations import parse_duration
from landscaper.kube.errors import ApiError
from landscaper.runtime.informer import Informer
from landscaper.runtime.workqueue import Retry
from landscaper.sources.errors import Unavailable
from landscaper.sources.fetcher import Fetcher

log = structlog.get_logger()

_PARALLEL_POLLS = 16
_REVISIONS_KEPT = 10
_COMMITS_KEPT = 50
_SHORTEST_INTERVAL_SECONDS = 1


class SourceController:
    def __init__(self, fetcher: Fetcher, landscape: Landscape, informer: Informer) -> None:
        self._fetcher = fetcher
        self._sources = landscape.stores[Source]
        self._informer = informer
        self._status = StatusWriter(fetcher.client, informer, self._sources)
        self._loop = ReconcileLoop("sources", self._sources, self._poll)
        self._polled: dict[Key, str] = {}
        """For each Source that has been queued, the last request for a poll that was seen."""

    async def run(self) -> None:
        await self._loop.run(_PARALLEL_POLLS)

    def observe(self, model: type[Resource], key: Key) -> None:
        """Queues a poll when a Source is new or has been edited, or when its Secret changes."""
        if model is Source:
            source = self._sources.objects.get(key)
            if not source:
                self._polled.pop(key, None)
                return
            requested = source.metadata.annotations.get(names.POLL_REQUESTED, "")
            if self._polled.get(key) != requested or not is_observed(source):
                self._polled[key] = requested
                self._loop.add(key)
        elif model is Secret:
            for source in self._sources.lookup(("in", key.namespace)):
                used = source.spec.secret_ref, source.spec.verify and source.spec.verify.secret_ref
                if any(reference and reference.name == key.name for reference in used):
                    self._loop.add(source.key)

    async def _poll(self, source: Source) -> float | None:
        seconds = 0.0
        try:
            seconds = parse_duration(source.spec.interval).total_seconds()
            found = await self._with_latest(source)
        except (BadInput, Unavailable) as error:
            reason = Reason.VERIFICATION_FAILED if _is_unsigned(error) else Reason.FETCH_FAILED
            await self._report(source, with_result(source, await self._last_good(source), reason, str(error)))
            if isinstance(error, Unavailable) and error.retry_after:
                return max(error.retry_after, _SHORTEST_INTERVAL_SECONDS)
            if isinstance(error, Unavailable):
                raise Retry from None
        except ApiError:
            raise
        except Exception as error:
            # Reporting also takes away a request for a poll, for which the Source's users would wait.
            await self._report(
                source, with_result(source, source.status, Reason.INTERNAL_ERROR, describe_bug(error))
            )
            raise
        else:
            await self._report(source, with_result(source, found))
        return max(seconds, _SHORTEST_INTERVAL_SECONDS) if seconds else None

    async def _with_latest(self, source: Source) -> SourceStatus:
        (pin, ref), before = await self._fetcher.latest(source), source.status
        found = before.replace(pin=pin, ref=ref, verified_with=await self._fetcher.verify(source, pin))
        if pin == before.pin:
            return found.replace(commits=before.commits or await self._commits(source, pin))
        fetching = self._fetcher.files(source.key.namespace, pin)
        files, commits = await both(fetching, self._commits(source, pin))
        earlier = (*([before.pin.revision] if before.pin else []), *before.earlier_revisions)
        return found.replace(
            modules=await asyncio.to_thread(index_of, files),
            earlier_revisions=earlier[:_REVISIONS_KEPT],
            commits=commits,
        )

    async def _commits(self, source: Source, pin: Pin) -> tuple[str, ...]:
        """Only `wait --commit` needs them, so a failure is not the Source's. Without any, it is retried."""
        # Up to its first revision a Source has skipped nothing, so that fetch is spared until somebody asks.
        has_moved = source.status.pin not in (None, pin) or source.status.earlier_revisions
        if pin.kind != "git" or not (has_moved or names.POLL_REQUESTED in source.metadata.annotations):
            return ()
        try:
            return await self._fetcher.history(source.key.namespace, pin, _COMMITS_KEPT)
        except Unavailable:
            return ()
        except BadInput:
            return (pin.revision,)

    async def _last_good(self, source: Source) -> SourceStatus:
        """The revision in use stays, unless none of the keys that are trusted now has signed it."""
        status = source.status
        if not status.pin:
            return status
        try:
            return status.replace(verified_with=await self._fetcher.verify(source, status.pin))
        except (BadInput, Unavailable) as error:
            if status.verified_with and not _is_unsigned(error):
                return status
            return status.replace(pin=None, ref="", modules=(), commits=(), verified_with="")

    async def _report(self, source: Source, status: SourceStatus) -> None:
        """Writes the status, and then removes the annotation that has asked for the poll."""
        status = status.replace(webhook_path=webhook_path(source.key) if source.spec.webhook else "")
        version = await self._status.write(source, status)
        if status != source.status:
            revision = status.pin and status.pin.revision
            log.info(status.phase, source=str(source.key), revision=revision, message=status.message)
        if names.OPERATION in source.metadata.annotations:
            patch = {"metadata": {"resourceVersion": version, "annotations": {names.OPERATION: None}}}
            self._informer.wrote(await self._fetcher.client.patch(Source.kind, source.key, patch))


def _is_unsigned(error: Exception) -> bool:
    return isinstance(error, BadInput) and error.code == Reason.VERIFICATION_FAILED
