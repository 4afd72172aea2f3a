"""Keeps the cache that all pages read, and reconnects for as long as the web view runs."""

import asyncio
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, NoReturn

from landscaper.api.builtin import LEASE, Namespace
from landscaper.api.kinds.data import DataObject, ExportGrant, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key, Resource
from landscaper.base.errors import BadInput, describe_bug
from landscaper.base.tasks import until_first
from landscaper.driver.cache import LandscapeCache, cached_landscape
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, Landscape
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.backoff import backoff
from landscaper.runtime.bundled import HOME_NAMESPACE
from landscaper.runtime.watch import Changes
from landscaper.web.processes import stopped_processes
from landscaper.web.rows import Rows
from landscaper.web.visible import topics_of

KINDS: tuple[type[Resource], ...] = (*TOP_LEVEL_KINDS, DeployItem, Source, DataObject, Target, ExportGrant)
_CHANGES_KEPT = 1000
_LEASES_SECONDS = 10


def is_forbidden(error: BaseException | None) -> bool:
    return isinstance(error, ApiError) and error.status == 403


class Change(NamedTuple):
    model: type[Resource]
    key: Key
    topics: set[Hashable]


class ChangeLog(Changes):
    """Keeps the latest changes. One outside the landscape, such as a new line of a log, is None."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: deque[Change | None] = deque(maxlen=_CHANGES_KEPT)

    def notify(self, change: Change | None = None) -> None:
        self._latest.appendleft(change)
        super().notify()

    def after(self, count: int) -> list[Change | None] | None:
        """Returns None if some of these changes are no longer kept."""
        return list(islice(self._latest, self.count - count)) if self.count - count <= _CHANGES_KEPT else None


class Watched:
    def __init__(self, client: Client, namespace: str, is_personal: bool = False) -> None:
        """Without a namespace it watches all. A person's own client falls back to its namespace."""
        self.client = client
        self.namespace = namespace
        self.is_personal = is_personal
        self.cache: LandscapeCache | None = None
        """While the cluster is out of reach, this is the last state that was seen."""
        self.rows = Rows(Landscape())
        self.problem: ApiError | BadInput | None = None
        self.stopped: frozenset[tuple[str, str]] = frozenset()
        """The processes that are not running, with the namespaces that depend on them."""
        self.changes = ChangeLog()
        """Counts all that may make a page look different."""

    async def run(self) -> NoReturn:
        failures = 0
        while True:
            try:
                await self._follow()
            except Exception as error:
                if is_forbidden(error) and self.is_personal and not self.namespace:
                    self.namespace = self.client.connection.namespace
                    continue
                failures = failures + 1 if self.problem else 1
                # Even after a bug, pages must not go on as if they were live.
                self.problem = (
                    error if isinstance(error, ApiError | BadInput) else BadInput(describe_bug(error))
                )
                self.cache = None if is_forbidden(error) else self.cache
                self.changes.notify()
            await asyncio.sleep(backoff(failures, longest=5))

    async def _follow(self) -> None:
        kinds: list[type[Resource]] = [*KINDS] if self.namespace else [*KINDS, Namespace]
        async with cached_landscape(self.client, self.namespace, kinds=kinds, gives_up=True) as cache:
            self.cache, self.rows, self.problem = cache, Rows(cache.landscape), None
            cache.on_change = self._note
            self.changes.notify()
            await until_first(_until_failure(cache), self._look_at_leases(cache))

    async def _look_at_leases(self, cache: LandscapeCache) -> NoReturn:
        """No watch tells that a Lease has run out. It looks twice, lest a change of the leader count."""
        home = HOME_NAMESPACE if self.is_personal else self.client.connection.namespace
        before = self.stopped
        while True:
            # A tenant may not list them.
            with suppress(ApiError):
                found = stopped_processes(await self.client.list_all(LEASE, home), cache.landscape)
                if self.stopped != found & before:
                    self.stopped = found & before
                    self.changes.notify()
                before = found
            await asyncio.sleep(_LEASES_SECONDS)

    def _note(self, model: type[Resource], key: Key, old: Resource | None, new: Resource | None) -> None:
        self.rows.note_change(model, key)
        self.changes.notify(Change(model, key, topics_of(model, key, old, new)))


async def _until_failure(cache: LandscapeCache) -> None:
    async for _ in cache.watch:
        pass
