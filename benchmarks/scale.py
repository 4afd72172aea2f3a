"""Measures what a full namespace costs: more work beside it, one change in it, memory, and a restart."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.memory import described, peak_mebibytes
from benchmarks.objects import installation
from benchmarks.runs import OURS, Driver, counted_writes, cpu_seconds, measure, prepare, until_idle
from landscaper.api.builtin import LEASE, NAMESPACE
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.kube.client import key_of
from landscaper.runtime.bundled import HOME_NAMESPACE
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane

_NAMESPACE = "scale"
_CHANGES = 30


class _Restart(NamedTuple):
    began: float
    ended: float
    controller: int
    deployer: int


@click.command()
@click.option("--total", default=10000, show_default=True, help="How many Installations in the end.")
@click.option("--batch", default=1000, show_default=True, help="How many of them are timed, first and last.")
@click.option("--restarts", default=3, show_default=True, help="How many follow an orderly shutdown.")
@click.option("--crashes", default=1, show_default=True, help="How many restarts follow a kill.")
@click.option(
    "--dir",
    "kept",
    type=click.Path(path_type=Path),
    help="Keep the cluster in this folder. If it is there already, only the restarts are measured.",
)
def scale(total: int, batch: int, restarts: int, crashes: int, kept: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_measure(kept or Path(folder), total, batch, [False] * restarts + [True] * crashes))


async def _measure(folder: Path, total: int, batch: int, kills: list[bool]) -> None:
    async with control_plane(folder) as plane, components(plane, ["manifest"]):
        driver = Driver(plane.client)
        if await plane.client.get(NAMESPACE, Key("", _NAMESPACE)):
            await until_idle(plane)
        else:
            async with peak_mebibytes(plane) as peaks:
                await _fill(plane, driver, total, batch)
            click.echo(f"while filling: {described(peaks)}")
        results = [(killed, await _restart(plane, driver, total, killed)) for killed in kills]
    if orderly := [result for killed, result in results if not killed]:
        median = _Restart(*map(statistics.median, zip(*orderly, strict=True)))
        click.echo(
            f"median after a shutdown: new work begins after {median.began:.1f} s and has ended after "
            f"{median.ended:.1f} s; controller {median.controller} MiB, deployer {median.deployer} MiB"
        )
    # Only a shutdown leaves resource versions in the Leases, so the ratio shows what they are worth.
    if orderly and (crashed := [result.ended for killed, result in results if killed]):
        click.echo(f"after a kill it takes {statistics.median(crashed) / median.ended:.2f} times as long")


async def _fill(plane: ControlPlane, driver: Driver, total: int, batch: int) -> None:
    objects = [installation(_NAMESPACE, number, False) for number in range(total)]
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


async def _one_change(driver: Driver, label: str) -> float:
    """Returns the median time for a single change, in milliseconds."""
    times = []
    for number in range(_CHANGES):
        started = time.perf_counter()
        await driver.update([installation(_NAMESPACE, number % 10, False, f"{label}{number}")])
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


async def _restart(plane: ControlPlane, driver: Driver, total: int, killed: bool) -> _Restart:
    """Starts the processes again, and creates one more Installation at the same moment."""
    client, new = plane.client, installation(_NAMESPACE, total, False)
    place = Installation.kind, key_of(new)

    async def jobs() -> set[str]:
        pages = client.pages(DeployItem.kind, selectors={"resourceVersion": "0"})
        return {
            obj["metadata"]["name"] + obj["status"]["jobID"] async for page in pages for obj in page["items"]
        }

    def begun(seen: Mapping[Located, Json]) -> str | None:
        return None if "run" in seen.get(place, {}).get("status", {}) else "not yet"

    before = await jobs()
    for name in OURS:
        await plane.processes[name].stop(grace=0 if killed else 90)
        if killed:
            # The wait for the Lease to run out is a setting, and not part of the restart.
            await client.delete(LEASE, Key(HOME_NAMESPACE, f"landscaper-{name}"))
    written, cpu, started = await counted_writes(client), cpu_seconds(plane), time.perf_counter()
    await asyncio.gather(*(plane.processes[name].start() for name in OURS))
    async with peak_mebibytes(plane) as peaks:
        creating = asyncio.create_task(driver.create([new]))
        await wait_until(client, selections_for([place]), begun, lambda _: None)
        began = time.perf_counter() - started
        used = ", ".join(
            f"{name} {seconds - cpu.get(name, 0):.1f}" for name, seconds in cpu_seconds(plane).items()
        )
        await creating
        ended = time.perf_counter() - started
        click.echo(
            f"after a {'kill' if killed else 'shutdown'}: new work begins after {began:.1f} s, "
            f"and has ended after {ended:.1f} s\n    CPU seconds until it begins: {used}"
        )
        await until_idle(plane)
    writes = (await counted_writes(client) - written).total()
    click.echo(
        f"    idle after {time.perf_counter() - started:.0f} s, with {writes} writes "
        f"and {len(before - await jobs())} items rerun; {described(peaks)}"
    )
    await driver.delete([new])
    return _Restart(began, ended, *(peaks[name] for name in OURS))
