"""Runs one landscape, and measures its time and its writes."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.objects import installation, ours
from landscaper.api import names
from landscaper.api.base import Json, Key
from landscaper.api.builtin import NAMESPACE, SERVICE_ACCOUNT, ConfigMap
from landscaper.api.data import Target
from landscaper.api.installation import Installation
from landscaper.apply.watching import selections_for, wait_until
from landscaper.kube.client import Client
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import each, until_first
from landscaper.sandbox.control_plane import ControlPlane

Run = Callable[[Client, str, list[Json], bool], Awaitable[None]]

_WRITING = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
# The control plane's own background work.
_NOT_COUNTED = ("leases", "endpoints", "flowschemas", "servicecidrs", "ipaddresses")


@dataclass(frozen=True)
class Measured:
    seconds: float
    writes: Counter[str]


async def measure(plane: ControlPlane, run: Run, namespace: str, size: int, chained: bool) -> Measured:
    client = plane.client
    await prepare(plane, namespace)
    objects = [installation(namespace, number, chained) for number in range(size)]
    before = await counted_writes(client)
    started = time.perf_counter()
    await run(client, namespace, objects, chained)
    seconds = time.perf_counter() - started
    return Measured(seconds, await counted_writes(client) - before)


async def run_landscaper(client: Client, namespace: str, objects: list[Json], _: bool) -> None:
    """From the first create until the last Installation has succeeded."""
    unfinished = {obj["metadata"]["name"] for obj in objects}
    ended: asyncio.Queue[str] = asyncio.Queue()

    def note(key: Key, obj: Json | None) -> None:
        status = obj["status"] if obj else {}
        if status.get("phase") == "Succeeded":
            unfinished.discard(key.name)
        if status.get("phase") == "Failed" or not unfinished:
            ended.put_nowait(status.get("lastError", {}).get("message", ""))

    async def create_and_wait() -> None:
        await each(partial(client.create, Installation.kind), objects, at_once=32)
        if failure := await ended.get():
            raise RuntimeError(failure)

    await until_first(create_and_wait(), Informer(client, Installation.kind, note, namespace).run())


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
    """As the API server counted them, refused ones included."""
    lines = [
        line
        for line in (await client.text("/metrics")).splitlines()
        if line.startswith("apiserver_request_total")
    ]
    counts: Counter[str] = Counter()
    for family in text_string_to_metric_families("\n".join(lines)):
        for _, labels, value, *_rest in family.samples:
            if labels["verb"] in _WRITING and labels["resource"] not in left_out:
                what = "/".join(filter(None, (labels["resource"], labels["subresource"])))
                counts[f"{labels['verb']} {what} {labels['code']}"] += int(value)
    return counts
