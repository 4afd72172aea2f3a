"""Measures how long landscapes take to converge, compared with the floor in the same run."""

import asyncio
import os
import statistics
import tempfile
from pathlib import Path

import click

from benchmarks.floor import Floor
from benchmarks.objects import installation
from benchmarks.runs import OURS, Driver, Measured, measure, prepare
from landscaper.api.meta.base import Json
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane

_WARM_UP = 5
_CONTROL_PLANE = ("kube-apiserver", "etcd")


@click.command()
@click.option("--wide", default=1000, show_default=True, help="How many independent Installations.")
@click.option("--chain", default=50, show_default=True, help="How many that each import from the one before.")
@click.option("--rounds", default=3, show_default=True, help="Each has a control plane of its own.")
@click.option("--verbose", is_flag=True, help="List the writes, and the CPU time of each process.")
def throughput(wide: int, chain: int, rounds: int, verbose: bool) -> None:
    click.echo(f"{os.cpu_count()} cores, shared by the control plane, Landscaper and this client")
    click.echo("work    size  seconds   floor  ratio  writes each  floor")
    ratios = [asyncio.run(_round({"wide": wide, "chain": chain}, verbose)) for _ in range(rounds)]
    for work in ratios[0]:
        click.echo(f"median ratio, {work}: {statistics.median(each[work] for each in ratios):.2f}")


async def _round(sizes: dict[str, int], verbose: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        async with control_plane(Path(folder)) as plane:
            async with components(plane, ["manifest"]):
                ours = await _measure_all(plane, Driver(plane.client), "landscaper", sizes)
            floor = await _measure_all(plane, Floor(plane.client), "floor", sizes)
    for work, measured in ours.items():
        size, least = sizes.get(work, sizes["wide"]), floor[work]
        click.echo(
            f"{work:6} {size:5} {measured.seconds:8.2f} {least.seconds:7.2f}"
            f" {measured.seconds / least.seconds:6.2f}"
            f" {measured.writes.total() / size:12.2f} {least.writes.total() / size:6.2f}"
        )
        if verbose:
            click.echo(f"    CPU seconds: {measured.profile}\n    of the floor: {least.profile}")
        for write, count in measured.writes.most_common() if verbose else ():
            click.echo(f"    {count / size:6.2f}  {write}")
    ratios = {work: measured.seconds / floor[work].seconds for work, measured in ours.items()}
    if "create" in ours:
        used = sum(ours["create"].cpu[name] for name in OURS)
        available = sum(floor["create"].cpu[name] for name in _CONTROL_PLANE)
        click.echo(
            f"CPU seconds to create: ours {used:.1f}; API server and etcd for the floor {available:.1f}"
        )
        ratios["CPU to create"] = used / available
    return ratios


async def _measure_all(
    plane: ControlPlane, doer: Driver | Floor, name: str, sizes: dict[str, int]
) -> dict[str, Measured]:
    async def landscape(shape: str, size: int) -> list[Json]:
        await prepare(plane, f"{name}-{shape}")
        return [installation(f"{name}-{shape}", number, shape != "wide") for number in range(size)]

    results = {}
    await doer.create(await landscape("warm-up", _WARM_UP), chained=True)
    if objects := await landscape("wide", sizes["wide"]):
        changed = [installation(f"{name}-wide", number, False, "new") for number in range(len(objects))]
        results["create"] = await measure(plane, doer.create(objects))
        results["update"] = await measure(plane, doer.update(changed))
        results["delete"] = await measure(plane, doer.delete(objects))
    if objects := await landscape("chain", sizes["chain"]):
        results["chain"] = await measure(plane, doer.create(objects, chained=True))
    return results
