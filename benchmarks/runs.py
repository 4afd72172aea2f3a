"""Runs one landscape, and measures its time and its writes."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.objects import ours
from landscaper.api import names
from landscaper.api.builtin import NAMESPACE, SERVICE_ACCOUNT, ConfigMap
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.status import FAILED_PHASES
from landscaper.base.tasks import concurrently
from landscaper.kube.client import Client, key_of, path_of
from landscaper.runtime.watch import selections_for, wait_until
from landscaper.sandbox.control_plane import ControlPlane

OURS = ("controller", "deployer-manifest")

_WRITING = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
# The control plane's own background work.
_NOT_COUNTED = ("leases", "endpoints", "flowschemas", "servicecidrs", "ipaddresses")


@dataclass(frozen=True)
class Measured:
    seconds: float
    writes: Counter[str]
    cpu: dict[str, float]

    @property
    def profile(self) -> str:
        return ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.cpu.items())


async def measure(plane: ControlPlane, work: Awaitable[None]) -> Measured:
    writes, cpu, started = await counted_writes(plane.client), cpu_seconds(plane), time.perf_counter()
    await work
    seconds = time.perf_counter() - started
    used = {name: total - cpu[name] for name, total in cpu_seconds(plane).items()}
    return Measured(seconds, await counted_writes(plane.client) - writes, used)


class Driver:
    """Does through Landscaper what `Floor` does directly. A step ends when its last Installation is done."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def create(self, objects: list[Json], chained: bool = False) -> None:
        await self._until_done(objects, partial(self._client.create, Installation.kind))

    async def update(self, objects: list[Json]) -> None:
        def patch(obj: Json) -> Awaitable[Json]:
            return self._client.patch(
                Installation.kind, key_of(obj), {"spec": {"values": obj["spec"]["values"]}}
            )

        await self._until_done(objects, patch)

    async def delete(self, objects: list[Json]) -> None:
        await self._until_done(objects, lambda obj: self._client.delete(Installation.kind, key_of(obj)))

    async def _until_done(self, objects: list[Json], write: Callable[[Json], Awaitable[object]]) -> None:
        """Writes the objects and waits for them.

        It watches without listing, because the cost of a list depends on what else is there.
        """
        client, kind, unfinished = self._client, Installation.kind, {key_of(obj) for obj in objects}
        namespace = key_of(objects[0]).namespace
        first_page = await client.request("GET", path_of(kind, Key(namespace, "")), params={"limit": "1"})

        async def watch() -> None:
            version = first_page["metadata"]["resourceVersion"]
            while unfinished:
                async with aclosing(client.watch(kind, namespace, {}, version, 600)) as events:
                    async for event, obj in events:
                        version = obj["metadata"]["resourceVersion"]
                        if event == "DELETED" or _has_succeeded(obj):
                            unfinished.discard(key_of(obj))
                        if not unfinished:
                            break

        await asyncio.gather(watch(), concurrently(write, objects, at_once=32))


def _has_succeeded(obj: Json) -> bool:
    status = obj.get("status", {})
    if status.get("phase") in FAILED_PHASES:
        raise RuntimeError(status["lastError"]["message"])
    return bool(
        status.get("phase") == "Succeeded" and status["observedGeneration"] == obj["metadata"]["generation"]
    )


def cpu_seconds(plane: ControlPlane) -> dict[str, float]:
    """Returns the CPU time of each process, including its children."""

    def of(pid: str) -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().split()
        return sum(map(int, fields[13:17])) / os.sysconf("SC_CLK_TCK")

    used = {
        name: sum(map(of, family_of(process.pid))) for name, process in plane.processes.items() if process.pid
    }
    return used | {"client": time.process_time()}


def family_of(pid: int | None) -> list[str]:
    listings = Path(f"/proc/{pid}/task").glob("*/children")
    return [str(pid), *(child for file in listings for child in file.read_text().split())]


async def prepare(plane: ControlPlane, namespace: str) -> None:
    client = plane.client
    await client.create(NAMESPACE, {"metadata": {"name": namespace}})
    spec = {"type": names.KUBERNETES_CLUSTER, "config": {"kubeconfig": plane.kubeconfig.read_text()}}
    await client.create(Target.kind, ours("Target", namespace, "cluster", spec=spec))
    defaults = [
        (SERVICE_ACCOUNT, Key(namespace, "default")),
        (ConfigMap.kind, Key(namespace, "kube-root-ca.crt")),
    ]
    await wait_until(
        client, selections_for(defaults), lambda seen: "missing" if len(seen) < 2 else None, lambda _: None
    )


async def counted_writes(client: Client, left_out: tuple[str, ...] = _NOT_COUNTED) -> Counter[str]:
    """Returns the writes as the API server counted them, with refused ones and without dry runs."""
    lines = [
        line
        for line in (await client.text("/metrics")).splitlines()
        if line.startswith("apiserver_request_total")
    ]
    counts: Counter[str] = Counter()
    for family in text_string_to_metric_families("\n".join(lines)):
        for _, labels, value, *_rest in family.samples:
            if labels["verb"] in _WRITING and labels["resource"] not in left_out and not labels["dry_run"]:
                what = "/".join(filter(None, (labels["resource"], labels["subresource"])))
                counts[f"{labels['verb']} {what} {labels['code']}"] += int(value)
    return counts


async def until_idle(plane: ControlPlane, processes: Sequence[str] = OURS) -> None:
    before = -1.0
    while (now := sum(cpu_seconds(plane)[name] for name in processes)) - before > 0.05:
        before = now
        await asyncio.sleep(1)
