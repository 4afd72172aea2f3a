"""Chooses what a sharded controller caches of the namespaces that it does not reconcile.

An importer must see all that lies upstream of it, so every shard holds the namespaces that have ExportGrants.
An exporter must see who imports from it, and a revision records the commit of the item that applied its root.
"""

from collections.abc import Mapping

from landscaper.api import names
from landscaper.api.builtin import Namespace
from landscaper.api.kinds.data import ExportGrant
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Resource
from landscaper.runtime.informer import Informer
from landscaper.runtime.workqueue import WorkQueue


class OtherShards:
    def __init__(self, informers: Mapping[type[Resource], Informer]) -> None:
        self._informers = informers
        self._granting: set[str] = set()
        self._queue: WorkQueue[str] = WorkQueue(self._load, "granting namespaces", lambda name: name)

    async def run(self) -> None:
        await self._queue.run(1)

    def is_needed(self, model: type[Resource], key: Key, obj: Json) -> bool:
        if model is ExportGrant and key.namespace not in self._granting:
            self._granting.add(key.namespace)
            # The other kinds are listed after the first grants, so only a later one has missed anything.
            if self._informers[ExportGrant].synced.is_set():
                self._queue.add(key.namespace)
        if model is Namespace or key.namespace in self._granting:
            return True
        if model is Installation:
            return any("namespace" in entry for entry in obj["spec"].get("imports", {}).get("data", ()))
        return model is DeployItem and names.BOOTSTRAP in (obj["metadata"].get("labels") or ())

    async def _load(self, namespace: str) -> None:
        for model, informer in self._informers.items():
            if model is not Namespace:
                await informer.report_again(namespace)
