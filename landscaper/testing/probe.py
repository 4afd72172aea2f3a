"""Acts as the core controller for one DeployItem, and records every state that the item passes through."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Self

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Json, Key, utc_now
from landscaper.kube.client import Client
from landscaper.kube.errors import NotFound
from landscaper.runtime.watch import Watch, selections_for


class Violation(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


class Probe:
    def __init__(self, client: Client, namespace: str, patience: float) -> None:
        self.key = Key(namespace, f"conformance-{uuid.uuid4().hex[:10]}")
        self.states: list[DeployItem | None] = []
        self._client = client
        self._timeout = patience
        self._watch = Watch(client)

    @asynccontextmanager
    async def created(self, spec: Json) -> AsyncIterator[Self]:
        (selection,) = selections_for([(DeployItem.kind, self.key)])
        informer = self._watch.start(selection, self._on_change)
        target = spec["target"]["name"] if spec.get("target") else names.NO_TARGET
        metadata = {
            "finalizers": [names.FINALIZER],
            "labels": {names.ITEM_NAME: "main"},
            "annotations": {names.DEPLOYER_TYPE: spec["type"], names.DEPLOYER_TARGET: target},
        }
        try:
            async with asyncio.timeout(self._timeout):
                await self._watch.until_listed(informer)
            await self._client.create(DeployItem.kind, DeployItem.manifest(self.key, metadata, spec=spec))
            yield self
        finally:
            await self._watch.close()
            if await self._client.delete(DeployItem.kind, self.key):
                with suppress(NotFound):
                    await self._client.patch(DeployItem.kind, self.key, {"metadata": {"finalizers": None}})

    async def live(self) -> DeployItem | None:
        obj = await self._client.get(DeployItem.kind, self.key)
        return DeployItem.model_validate(obj) if obj else None

    async def start_job(self) -> str:
        job, now = str(uuid.uuid4()), utc_now().isoformat()
        times = {"triggerTime": now, "initTime": None, "waitTime": None, "finishedTime": None}
        status = {"jobID": job, "jobIDGenerationTime": now, "transitionTimes": times}
        await self._client.patch(DeployItem.kind, self.key, {"status": status}, "status")
        return job

    async def run_job(self) -> list[DeployItem]:
        """Starts a job, and returns the item's states from the trigger to the job's end."""
        job = await self.start_job()
        await self.until(
            lambda item: item and item.status.job_id_finished == job, "it did not set jobIDFinished"
        )
        return [item for item in self.states if item and item.status.job_id == job]

    async def until(self, holds: Callable[[DeployItem | None], object], otherwise: str) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                async for _ in self._watch:
                    if self.states and holds(self.states[-1]):
                        return
        except TimeoutError:
            last = self.states[-1] if self.states else None
            detail = f"; its status was {last.status.to_json()}" if last else ""
            raise Violation(f"{otherwise} within {self._timeout:g} seconds{detail}") from None

    def _on_change(self, _: Key, obj: Json | None) -> None:
        self.states.append(DeployItem.model_validate(obj) if obj else None)
