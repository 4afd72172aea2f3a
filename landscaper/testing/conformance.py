"""Runs a deployer, and checks it against the contract through the API alone."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.data import Context
from landscaper.api.kinds.deployitem import CONFIG_KEY, DeployItem
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import FINAL_PHASES, Phase
from landscaper.kube.client import Client
from landscaper.kube.connection import own_connection
from landscaper.kube.errors import Conflict, NotFound
from landscaper.sandbox.components import component
from landscaper.sandbox.control_plane import ControlPlane
from landscaper.testing.probe import Probe, Violation, require


@dataclass(frozen=True)
class Samples:
    """Configurations for the deployer under test. Items that use them run one after another."""

    type: str
    config: dict[str, Any]
    """A configuration that succeeds."""
    failing_config: dict[str, Any]
    """A configuration that fails."""
    endless_config: dict[str, Any] | None = None
    """A configuration that never ends, to check the timeout."""
    exports: dict[str, Any] | None = None
    """Exports that `config` must give; it may give more."""
    target: str | None = None
    """A Target that exists in the namespace."""


async def check_conformance(
    kubeconfig: Path | str, namespace: str, samples: Samples, patience: float = 60
) -> list[str]:
    """Returns a message for each rule that the deployer breaks. A job may take `patience` seconds."""
    async with Client(await own_connection(str(kubeconfig))) as client:
        with suppress(Conflict):
            await client.create(Context.kind, Context.manifest(Key(namespace, "default")))
        suite, violations = _Suite(client, namespace, samples, patience), []
        checks: dict[str, Callable[[], Awaitable[None]]] = {
            "a job and its uninstall": suite.life_cycle,
            "items that are not due": suite.leaves_alone,
            "a failure": suite.failure,
            "the timeout": suite.timeout,
        }
        for name, check in checks.items():
            try:
                await check()
            except Violation as violation:
                violations.append(f"{name}: {violation}")
        return violations


@dataclass(frozen=True)
class _Suite:
    client: Client
    namespace: str
    samples: Samples
    patience: float

    async def life_cycle(self) -> None:
        async with self._item(self.samples.config) as probe:
            for timeout in ("9m", "8m"):
                await self.client.patch(DeployItem.kind, probe.key, {"spec": {"timeout": timeout}})
                last = _checked_end(await probe.run_job(), Phase.SUCCEEDED)
                require(not last.status.last_error, "lastError is set after a success")
                await self._check_exports(last)
            await self._uninstall(probe)

    async def leaves_alone(self) -> None:
        config = self.samples.config
        async with (
            self._item(config) as idle,
            self._item(config) as deleted,
            self._item(config, type="example.com/nobodys") as foreign,
        ):
            await self.client.delete(DeployItem.kind, deleted.key)
            await foreign.start_job()
            probes = {
                "an item without a job": idle,
                "a deleted item without a job": deleted,
                "an item of another type": foreign,
            }
            # Once a later item has come and gone, the deployer has seen these.
            async with self._item(config) as later:
                await later.run_job()
                with suppress(Violation):  # The first check reports that.
                    await self._uninstall(later)
            for what, probe in probes.items():
                item = await probe.live()
                require(item and not item.status.picked_up and not item.status.phase, f"it changed {what}")

    async def failure(self) -> None:
        async with self._item(self.samples.failing_config) as probe:
            error = _checked_end(await probe.run_job(), Phase.FAILED).status.last_error
            require(error and error.message, "lastError does not say why it failed")
            fix = [{"op": "replace", "path": "/spec/config", "value": self.samples.config}]
            await self.client.patch(DeployItem.kind, probe.key, fix)
            _checked_end(await probe.run_job(), Phase.SUCCEEDED)
            await self._uninstall(probe)

    async def timeout(self) -> None:
        if self.samples.endless_config is not None:
            async with self._item(self.samples.endless_config, timeout="3s") as probe:
                _checked_end(await probe.run_job(), Phase.FAILED)
                await self.client.patch(DeployItem.kind, probe.key, {"spec": {"timeout": None}})
                await self._uninstall(probe)

    def _item(self, config: dict[str, Any], **more: str) -> AbstractAsyncContextManager[Probe]:
        target = self.samples.target and {"name": self.samples.target, "namespace": self.namespace}
        spec = {"type": self.samples.type, "context": "default", "config": config, "target": target} | more
        return Probe(self.client, self.namespace, self.patience).created(spec)

    async def _uninstall(self, probe: Probe) -> None:
        require(
            await self.client.delete(DeployItem.kind, probe.key),
            "it removed the finalizer before any uninstall",
        )
        try:
            await probe.start_job()
        except NotFound:
            raise Violation("it uninstalled without a job") from None
        await probe.until(lambda item: item is None, "it did not remove the finalizer")

    async def _check_exports(self, item: DeployItem) -> None:
        if not (expected := self.samples.exports):
            return
        reference = item.status.export_ref
        secret = reference and await self.client.get(Secret.kind, Key(self.namespace, reference.name))
        try:
            found = dict(json.loads(content_of(secret or {})[CONFIG_KEY]))
        except (KeyError, TypeError, ValueError):
            raise Violation(f'exportRef names no Secret with a JSON map under "{CONFIG_KEY}"') from None
        for key, value in expected.items():
            require(found.get(key) == value, f'the export "{key}" is {found.get(key)!r}, not {value!r}')


def _checked_end(states: list[DeployItem], phase: Phase) -> DeployItem:
    """Checks the states of one job, and returns the state that ends it.

    The first state is the core's trigger, and the rest are the deployer's writes.
    """
    job = states[0].status.job_id
    last = next(item for item in states if item.status.job_id_finished == job)
    status, working = last.status, states[1 : states.index(last)]
    cause = f": {status.last_error.message}" if status.last_error else ""
    require(
        status.phase == phase, f"it ended the job in the phase {status.phase or '(none)'}, not {phase}{cause}"
    )
    require(working, "it did not report its pickup before the end")
    require(
        all(item.status.phase not in FINAL_PHASES for item in working),
        "it wrote a final phase without jobIDFinished",
    )
    pickup = working[0].status
    require(pickup.last_reconcile_time, "it did not set lastReconcileTime on pickup")
    require(
        pickup.transition_times and pickup.transition_times.init_time,
        "it did not set transitionTimes.initTime on pickup",
    )
    require(pickup.deployer, "it did not set `deployer` on pickup")
    require(
        status.observed_generation == last.metadata.generation,
        "observedGeneration is not the item's generation",
    )
    return last


@asynccontextmanager
async def running(
    plane: ControlPlane, *arguments: str, environment: Mapping[str, str] = {}
) -> AsyncIterator[None]:
    """Keeps `landscaper ARGUMENTS` running, such as ("deployer", "dns") or ("controller",).

    Its log is in `plane.folder / "logs"`.
    """
    process = component(plane, *arguments, environment=environment)
    await process.start()
    try:
        yield
    finally:
        await process.stop()
