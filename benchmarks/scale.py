"""Measures what a full namespace costs: more work beside it, one change in it, memory, and a restart."""

import asyncio
import re
import statistics
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import click

from benchmarks.objects import installation
from benchmarks.runs import Driver, counted_writes, cpu_seconds, family_of, measure, prepare
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Resource
from landscaper.apply.wait.watch import Located, selections_for, wait_until
from landscaper.engine.core.landscape import OBSERVED
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane

_NAMESPACE = "scale"
_OURS = ("controller", "deployer-manifest")
_CHANGES = 30


@click.command()
@click.option("--total", default=10000, show_default=True, help="How many Installations in the end.")
@click.option("--batch", default=1000, show_default=True, help="How many of them are timed, first and last.")
def scale(total: int, batch: int) -> None:
    asyncio.run(_measure(total, batch))


async def _measure(total: int, batch: int) -> None:
    objects = [installation(_NAMESPACE, number, False) for number in range(total)]
    with tempfile.TemporaryDirectory() as folder:
        async with control_plane(Path(folder)) as plane, components(plane, ["manifest"]):
            driver = Driver(plane.client)
            await prepare(plane, _NAMESPACE)
            await driver.create(objects[:10])
            among_few = await _one_change(driver, "few")
            first = await measure(plane, driver.create(objects[10 : 10 + batch]))
            for start in range(10 + batch, total - batch, batch):
                await driver.create(objects[start : min(start + batch, total - batch)])
            last = await measure(plane, driver.create(objects[total - batch :]))
            click.echo(
                f"{batch} beside 10: {first.seconds:.1f} s; beside {total - batch}: {last.seconds:.1f} s; "
                f"ratio {last.seconds / first.seconds:.2f}"
            )
            among_all = await _one_change(driver, "all")
            click.echo(
                f"one change among 10: {among_few:.0f} ms; among {total}: {among_all:.0f} ms; "
                f"ratio {among_all / among_few:.2f}"
            )
            click.echo("; ".join(f"{name} {_peak_mebibytes(plane, name)} MiB" for name in _OURS))
            await _restart(plane, driver, total)


async def _one_change(driver: Driver, label: str) -> float:
    """Returns the median time for a single change, in milliseconds."""
    times = []
    for number in range(_CHANGES):
        started = time.perf_counter()
        await driver.update([installation(_NAMESPACE, number % 10, False, f"{label}{number}")])
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


async def _restart(plane: ControlPlane, driver: Driver, total: int) -> None:
    client, place = plane.client, (Installation.kind, Key(_NAMESPACE, f"app-{total}"))

    async def jobs() -> set[str]:
        return {
            obj["metadata"]["name"] + obj["status"]["jobID"] for obj in await client.list_all(DeployItem.kind)
        }

    def begun(seen: Mapping[Located, Json]) -> str | None:
        return None if "run" in seen.get(place, {}).get("status", {}) else "not yet"

    before = await jobs()
    await asyncio.gather(*(plane.processes[name].stop() for name in _OURS))
    listing = await measure(plane, _list_all_once(plane))
    written, cpu, started = await counted_writes(client), cpu_seconds(plane), time.perf_counter()
    await asyncio.gather(*(plane.processes[name].start() for name in _OURS))
    creating = asyncio.create_task(driver.create([installation(_NAMESPACE, total, False)]))
    await wait_until(client, selections_for([place]), begun, lambda _: None)
    began = time.perf_counter() - started
    used = ", ".join(
        f"{name} {seconds - cpu.get(name, 0):.1f}" for name, seconds in cpu_seconds(plane).items()
    )
    await creating
    click.echo(
        f"restart: new work begins after {began:.1f} s, "
        f"and has ended after {time.perf_counter() - started:.1f} s"
    )
    click.echo(f"    CPU seconds until then: {used}\n    listing alone: {listing.seconds:.1f} s")
    await _until_idle(plane)
    writes = (await counted_writes(client) - written).total()
    click.echo(
        f"idle after {time.perf_counter() - started:.0f} s, with {writes} writes "
        f"and {len(before - await jobs())} items rerun"
    )
    click.echo("; ".join(f"{name} {_peak_mebibytes(plane, name)} MiB" for name in _OURS))


async def _list_all_once(plane: ControlPlane) -> None:
    """Lists what the controller and the deployer must read, which is the floor of a restart."""

    async def read(model: type[Resource]) -> None:
        async for _ in plane.client.pages(model.kind, metadata_only=model in (Secret, ConfigMap)):
            pass

    await asyncio.gather(*map(read, OBSERVED), read(DeployItem))


async def _until_idle(plane: ControlPlane) -> None:
    before = -1.0
    while (now := sum(cpu_seconds(plane)[name] for name in _OURS)) - before > 0.05:
        before = now
        await asyncio.sleep(1)


def _peak_mebibytes(plane: ControlPlane, name: str) -> int:
    """Returns the peak memory of a process, including its worker processes."""
    family = family_of(plane.processes[name].pid)
    peaks = (re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{each}/status").read_text()) for each in family)
    return sum(int(peak[0]) for peak in peaks) // 1024
