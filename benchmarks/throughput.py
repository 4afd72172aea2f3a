"""How long landscapes take to converge, beside the floor of the same run."""

import asyncio
import os
import tempfile
from pathlib import Path

import click

from benchmarks.floor import run_floor
from benchmarks.runs import Measured, Run, measure, run_landscaper
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane

_WARM_UP = 5


@click.command()
@click.option("--wide", default=500, show_default=True, help="How many independent Installations.")
@click.option(
    "--chain", default=100, show_default=True, help="How many that each import from the one before."
)
@click.option("--rounds", default=3, show_default=True, help="Each has a control plane of its own.")
@click.option("--verbose", is_flag=True, help="List the writes by verb, resource and answer.")
def throughput(wide: int, chain: int, rounds: int, verbose: bool) -> None:
    click.echo(f"{os.cpu_count()} cores, shared by the control plane, Landscaper and this client")
    click.echo("run    size  seconds   floor  ratio  writes each  floor")
    for _ in range(rounds):
        asyncio.run(_round({"wide": wide, "chain": chain}, verbose))


async def _round(sizes: dict[str, int], verbose: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with control_plane(Path(folder)) as plane:
            async with components(plane, ["manifest"]):
                ours = await _measure_all(plane, run_landscaper, "landscaper", sizes)
            floor = await _measure_all(plane, run_floor, "floor", sizes)
    for shape, measured in ours.items():
        size, least = sizes[shape], floor[shape]
        click.echo(
            f"{shape:5} {size:5} {measured.seconds:8.2f} {least.seconds:7.2f}"
            f" {measured.seconds / least.seconds:6.2f}"
            f" {measured.writes.total() / size:12.2f} {least.writes.total() / size:6.2f}"
        )
        for write, count in measured.writes.most_common() if verbose else ():
            click.echo(f"    {count / size:6.2f}  {write}")


async def _measure_all(
    plane: ControlPlane, run: Run, name: str, sizes: dict[str, int]
) -> dict[str, Measured]:
    await measure(plane, run, f"{name}-warm-up", _WARM_UP, chained=True)
    return {
        shape: await measure(plane, run, f"{name}-{shape}", size, chained=shape == "chain")
        for shape, size in sizes.items()
        if size
    }
