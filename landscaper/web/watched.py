"""Keeps the cache that all pages read, and reconnects for as long as the web view runs."""

import asyncio
from typing import NoReturn

from landscaper.api.builtin import Namespace
from landscaper.api.kinds.data import DataObject, ExportGrant, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.source import Source
from landscaper.base.errors import BadInput, describe_bug
from landscaper.driver.cache import LandscapeCache, cached_landscape
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.backoff import backoff
from landscaper.runtime.watch import Changes

_KINDS = (*TOP_LEVEL_KINDS, DeployItem, Source, DataObject, Target, ExportGrant)


def is_forbidden(error: BaseException | None) -> bool:
    return isinstance(error, ApiError) and error.status == 403


class Watched:
    def __init__(self, client: Client, namespace: str) -> None:
        """Without a namespace it watches all, or the client's own if all are forbidden."""
        self.client = client
        self.namespace = namespace
        self.cache: LandscapeCache | None = None
        """While the cluster is out of reach, this is the last state that was seen."""
        self.problem: ApiError | BadInput | None = None
        self.changes = Changes()
        """Counts all that may make a page look different."""

    async def run(self) -> NoReturn:
        failures = 0
        while True:
            try:
                await self._follow()
            except Exception as error:
                if is_forbidden(error) and not self.namespace:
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
        kinds = _KINDS if self.namespace else (*_KINDS, Namespace)
        async with cached_landscape(self.client, self.namespace, kinds=kinds, gives_up=True) as cache:
            self.cache, self.problem = cache, None
            async for _ in cache.watch:
                self.changes.notify()
