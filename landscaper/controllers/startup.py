"""Lets a restarted controller work on changed Installations before it has listed everything.

Installations are listed first, because the dependency graph needs them all. Until DeployItems, Secrets and
ConfigMaps are listed too, a reconcile that reads one of those kinds has its few objects loaded on demand.
"""

import asyncio
from collections.abc import Hashable, Mapping
from contextlib import suppress

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Key, Resource
from landscaper.engine.core.requests import Load, ResponseNeeded
from landscaper.runtime.informer import Informer

# Beyond this many, listing everything is quicker.
_MOST_LOADS = 200
_HEAD_START_SECONDS = 3


class Startup:
    def __init__(self, informers: Mapping[type[Resource], Informer]) -> None:
        self._informers = informers
        # Without the watch cache, each list by label would read the whole namespace from etcd.
        self._late = [model for model in (DeployItem, Secret, ConfigMap) if informers[model].resuming]
        self._loaded: set[Load] = set()
        self.may_list_rest = asyncio.Event()
        self.complete = False

    async def run_informer(self, model: type[Resource]) -> None:
        """Changed Installations get a head start, as parsing the long lists keeps the process busy."""
        if model in self._late:
            await self.until_work_can_begin()
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEAD_START_SECONDS):
                    await self.may_list_rest.wait()
        await self._informers[model].run()

    async def until_work_can_begin(self) -> None:
        for model, informer in self._informers.items():
            if model not in self._late:
                await informer.synced.wait()

    async def until_complete(self) -> None:
        for informer in self._informers.values():
            await informer.synced.wait()
        self.complete = True
        self._loaded.clear()

    def require(self, model: type[Resource], read: Key | tuple[Hashable, ...]) -> None:
        """Raises ResponseNeeded if the cache may lack something for this key or index entry."""
        if (
            not self._informers[model].synced.is_set()
            and (load := _load_for(model, read)) not in self._loaded
        ):
            raise ResponseNeeded(load)

    async def load(self, request: Load) -> None:
        informer = self._informers[request.model]
        if not request.key or not informer.resuming or len(self._loaded) >= _MOST_LOADS:
            self.may_list_rest.set()
            await informer.synced.wait()
            return
        await informer.load(request.key, request.label)
        self._loaded.add(request)


def _load_for(model: type[Resource], read: Key | tuple[Hashable, ...]) -> Load:
    match read:
        case Key():
            return Load(model, read)
        case (names.INSTALLATION | "flags" | "hooks" | "made for", str(namespace), str(owner), *_):
            return Load(model, Key(namespace, owner), names.INSTALLATION)
        case (names.ITEM, str(namespace), str(item)):
            return Load(model, Key(namespace, item), names.ITEM)
    return Load(model)
