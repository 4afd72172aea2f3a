"""Measures what health costs with many Deployments: writes at rest and for a flapping pod, and memory."""

import asyncio
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import click

from benchmarks.memory import described, peak_mebibytes
from benchmarks.objects import MANIFEST_TYPE, ours
from benchmarks.runs import OURS, Driver, counted_writes, prepare, until_idle
from landscaper.api.builtin import POD
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.formats import yaml
from landscaper.kube.client import Client, key_of
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane
from landscaper.sandbox.simulated_pods import SIMULATE

_NAMESPACE = "health"
_FLAP_SECONDS = 1


@click.command()
@click.option("--deployments", default=1000, show_default=True, help="Each has an Installation of its own.")
@click.option("--rest", default=20, show_default=True, help="For how many seconds to count writes at rest.")
@click.option("--flap", default=45, show_default=True, help="For how many seconds one pod flaps.")
def health(deployments: int, rest: int, flap: int) -> None:
    asyncio.run(_measure(deployments, rest, flap))


async def _measure(size: int, rest: int, flap: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with control_plane(Path(folder)) as plane, components(plane, ["manifest"]):
            client = plane.client
            await prepare(plane, _NAMESPACE)
            await _restart(plane, "--health-grace=0")
            await Driver(client).create([_installation(number) for number in range(size)])
            without = await _restart(plane, "--health-grace=0")
            # This peak includes the first report on every item, as after an upgrade.
            with_health = await _restart(plane, "--health-grace=30s")
            roots = await client.list_all(Installation.kind, _NAMESPACE)
            click.echo(f"{size} Deployments; the health of the roots: {dict(Counter(map(_state, roots)))}")
            click.echo(f"peak memory without health: {described(without)}")
            click.echo(f"peak memory with health: {described(with_health)}")
            growth = (f"{name} {with_health[name] / without[name] - 1:+.1%}" for name in OURS)
            together = with_health.total() / without.total() - 1
            click.echo(f"growth: {', '.join(growth)}; together {together:+.1%}")

            before = await counted_writes(client)
            await asyncio.sleep(rest)
            click.echo(f"writes in {rest} seconds at rest: {await _our_writes(client, before)}")

            before = await counted_writes(client)
            crashes = await _flap(client, flap)
            state = _state(await client.get(Installation.kind, Key(_NAMESPACE, "app-0")))
            writes = await _our_writes(client, before)
            click.echo(f"writes for {crashes} crashes of one pod in {flap} seconds: {writes}")
            click.echo(f"its root is {state}")


async def _restart(plane: ControlPlane, flag: str) -> Counter[str]:
    """Starts both processes anew, and returns their peak memory until they have checked every item."""
    await asyncio.gather(*(plane.processes[name].stop() for name in OURS))
    # The last of several values counts.
    plane.processes["deployer-manifest"].command.append(flag)
    for name in OURS:
        await plane.processes[name].start()
    async with peak_mebibytes(plane) as peaks:
        await until_idle(plane)
    return peaks


async def _flap(client: Client, seconds: int) -> int:
    (pod,) = await client.list_all(POD, _NAMESPACE)
    place, end, crashes = (POD, key_of(pod)), time.monotonic() + seconds, 0
    while time.monotonic() < end:
        for problem in ("crash", None):

            def check(seen: Mapping[Located, Json], wanted: str = str(not problem)) -> str | None:
                conditions = {one["type"]: one["status"] for one in seen[place]["status"]["conditions"]}
                return None if conditions["Ready"] == wanted else "not yet"

            await client.patch(*place, {"metadata": {"annotations": {SIMULATE: problem}}})
            await wait_until(client, selections_for([place]), check)
            await asyncio.sleep(_FLAP_SECONDS)
        crashes += 1
    return crashes


async def _our_writes(client: Client, before: Counter[str]) -> dict[str, int]:
    """Leaves out what the flapping itself writes: the statuses of the pod and of its owners."""
    writes = await counted_writes(client) - before
    theirs = ("pods", "replicasets", "deployments/status")
    return {what: count for what, count in writes.items() if not what.split()[1].startswith(theirs)}


def _state(obj: Json | None) -> str:
    return str((obj or {}).get("status", {}).get("health", {}).get("state", "none"))


def _installation(number: int) -> Json:
    """Only the first Deployment has a pod. A healthy one is judged without a look at its pods."""
    name = f"app-{number}"
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "main", "image": "example"}]},
    }
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": _NAMESPACE},
        "spec": {"replicas": 0 if number else 1, "selector": {"matchLabels": labels}, "template": template},
    }
    item = {"name": "main", "type": MANIFEST_TYPE, "target": {"import": "cluster"}}
    items = [item | {"config": {"manifests": [{"manifest": deployment}]}}]
    blueprint = {
        "imports": [{"name": "cluster", "targetType": "kubernetes-cluster"}],
        "deployExecutions": [{"type": "Jinja", "template": yaml.dump({"deployItems": items})}],
    }
    spec = {
        "blueprint": {"inline": {"filesystem": {"blueprint.yaml": yaml.dump(blueprint)}}},
        "imports": {"targets": [{"name": "cluster", "target": "cluster"}]},
    }
    return ours("Installation", _NAMESPACE, name, spec=spec)
