"""Runs a deployer: watches the items of its type, and keeps one task for each open job."""

import asyncio
from functools import partial
from typing import Any

import structlog
from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.base import Json, Key
from landscaper.api.deployitem import DeployerInfo, DeployItem
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.client import Client
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import stop
from landscaper.sdk.deployer import Deployer, config_model
from landscaper.sdk.execution import Execution
from landscaper.sdk.reporting import Reporter
from landscaper.sdk.targets import Clusters

log = structlog.get_logger()

_PAUSE_AFTER_CRASH_SECONDS = 5


class Runner:
    def __init__(self, name: str, deployer: Deployer[Any], client: Client, hosts: HostPolicy) -> None:
        config_model(deployer)
        self._deployer = deployer
        self._identity = DeployerInfo(name=name, identity=name, version=deployer.version)
        self._client = client
        self._clusters = Clusters(client, hosts)
        self._informer = Informer(
            client, DeployItem.kind, self._observe, selectors={"fieldSelector": f"spec.type={deployer.type}"}
        )
        self._due: dict[Key, DeployItem] = {}
        self._running: dict[Key, tuple[Execution, asyncio.Task[None]]] = {}
        self._stopping = False

    async def run(self) -> None:
        try:
            await self._informer.run()
        finally:
            # Open jobs stay open, and the next leader picks them up again.
            self._stopping = True
            await stop(task for _, task in self._running.values())
            await self._clusters.close()

    def _observe(self, key: Key, obj: Json | None) -> None:
        try:
            item = DeployItem.model_validate(obj) if obj else None
        except ValidationError:
            log.error("an item does not fit its CRD; run `landscaper init`", item=str(key))
            return
        if item and _is_due(item):
            self._due[key] = item
        else:
            self._due.pop(key, None)
        if key not in self._running:
            self._start(key)
            return
        execution, task = self._running[key]
        reporter = execution.reporter
        if not item or (item.metadata.uid, item.status.job_id) != (
            reporter.item.metadata.uid,
            reporter.job_id,
        ):
            task.cancel()
            return
        reporter.observe(item)
        if key not in self._due and not reporter.ending:
            task.cancel()
        elif item.metadata.annotations.get(names.INTERRUPT_JOB) == reporter.job_id:
            execution.interrupted.set()

    def _start(self, key: Key) -> None:
        if self._stopping or not (item := self._due.get(key)):
            return
        reporter = Reporter(self._client, item, self._informer.wrote)
        execution = Execution(self._deployer, self._identity, self._client, self._clusters, reporter)
        if item.metadata.annotations.get(names.INTERRUPT_JOB) == reporter.job_id:
            execution.interrupted.set()
        task = asyncio.create_task(_guarded(execution))
        self._running[key] = execution, task
        task.add_done_callback(partial(self._ended, key))

    def _ended(self, key: Key, task: asyncio.Task[None]) -> None:
        execution, _ = self._running.pop(key)
        item = self._due.get(key)
        # The watch may still show the job that has just ended.
        same_job = item and (item.metadata.uid, item.status.job_id) == (
            execution.reporter.item.metadata.uid,
            execution.reporter.job_id,
        )
        if not same_job or task.cancelled() or task.exception():
            self._start(key)


def _is_due(item: DeployItem) -> bool:
    released = item.deleting and names.FINALIZER not in item.metadata.finalizers
    abandoned = item.deleting and item.flag(names.DELETE_WITHOUT_UNINSTALL)
    return item.status.job_open and not (item.flag(names.PAUSED) or released or abandoned)


async def _guarded(execution: Execution) -> None:
    try:
        await execution.run()
    except Exception:
        log.exception("unexpected error", item=str(execution.reporter.item.key))
        await asyncio.sleep(_PAUSE_AFTER_CRASH_SECONDS)
        raise
