"""Measures the peak memory of the controller, its workers and one deployer."""

import asyncio
import re
import statistics
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NoReturn

import click

from benchmarks.objects import installation
from benchmarks.runs import OURS, Driver, family_of, prepare
from landscaper.base.tasks import stop
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import ControlPlane, control_plane

_SAMPLE_SECONDS = 0.5


@click.command()
@click.option("--wide", default=300, show_default=True, help="How many independent Installations.")
@click.option("--rounds", default=3, show_default=True, help="Each has a control plane of its own.")
def memory(wide: int, rounds: int) -> None:
    totals = []
    for _ in range(rounds):
        peaks = asyncio.run(_round(wide))
        totals.append(peaks.total())
        click.echo(f"creating {wide}: {described(peaks)}; together {peaks.total()} MiB")
    click.echo(f"median: {statistics.median(totals):.0f} MiB")


async def _round(size: int) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder:
        async with control_plane(Path(folder)) as plane, components(plane, ["manifest"]):
            await prepare(plane, "wide")
            async with peak_mebibytes(plane) as peaks:
                await Driver(plane.client).create([installation("wide", n, False) for n in range(size)])
    return peaks


@asynccontextmanager
async def peak_mebibytes(plane: ControlPlane, processes: Sequence[str] = OURS) -> AsyncIterator[Counter[str]]:
    """Yields each process's peak resident memory, with its workers. Workers end, so it takes samples."""
    peaks: Counter[str] = Counter()

    def sample() -> None:
        for name in processes:
            # A worker can end while it is being read.
            with suppress(OSError):
                family = family_of(plane.processes[name].pid)
                peaks[name] = max(peaks[name], sum(map(_peak_kibibytes, family)) // 1024)

    async def keep_sampling() -> NoReturn:
        while True:
            sample()
            await asyncio.sleep(_SAMPLE_SECONDS)

    sampling = asyncio.create_task(keep_sampling())
    try:
        yield peaks
        sample()
    finally:
        await stop([sampling])


def _peak_kibibytes(pid: str) -> int:
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())))


def described(peaks: Counter[str]) -> str:
    return ", ".join(f"{name} {size} MiB" for name, size in peaks.items())
