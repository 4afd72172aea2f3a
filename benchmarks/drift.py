"""Measures how long drift lasts among many managed objects, and what is written at rest."""

import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path

import click

from benchmarks.objects import installation
from benchmarks.runs import Driver, counted_writes, prepare
from landscaper.api.builtin import ConfigMap
from landscaper.api.meta.base import Json, Key
from landscaper.kube.client import Client
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane

_NAMESPACE = "drift"


@click.command()
@click.option(
    "--objects", default=1000, show_default=True, help="Each belongs to an Installation of its own."
)
@click.option("--samples", default=50, show_default=True, help="How many to edit, and how many to delete.")
@click.option("--rest", default=60, show_default=True, help="For how many seconds to count writes at rest.")
def drift(objects: int, samples: int, rest: int) -> None:
    asyncio.run(_measure(objects, min(samples, objects // 2), rest))


async def _measure(size: int, samples: int, rest: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with control_plane(Path(folder)) as plane, components(plane, ["manifest"]):
            client = plane.client
            await prepare(plane, _NAMESPACE)
            await Driver(client).create([installation(_NAMESPACE, n, False) for n in range(size)])
            keys = [Key(_NAMESPACE, f"app-{n}") for n in random.Random(0).sample(range(size), 2 * samples)]
            edit = partial(client.patch, ConfigMap.kind, patch={"data": {"value": "edited"}})
            click.echo(
                f"{size} objects; milliseconds from the change to its repair\nchange  median  "
                f"longest  one write"
            )
            for name, change, chosen in (
                ("edit", edit, keys[:samples]),
                ("delete", partial(client.delete, ConfigMap.kind), keys[samples:]),
            ):
                repairs, writes = zip(
                    *[await _one_repair(client, key, change) for key in chosen], strict=True
                )
                click.echo(
                    f"{name:6} {statistics.median(repairs):7.0f} {max(repairs):8.0f} "
                    f"{statistics.median(writes):10.1f}"
                )
            before = await counted_writes(client, ())
            await asyncio.sleep(rest)
            click.echo(f"writes in {rest} seconds at rest: {dict(await counted_writes(client, ()) - before)}")


async def _one_repair(
    client: Client, key: Key, change: Callable[[Key], Awaitable[object]]
) -> tuple[float, float]:
    """Returns the milliseconds until a changed object is repaired, and those that the change itself took."""
    place, watching, first = (ConfigMap.kind, key), asyncio.Event(), list[Json]()
    times: list[float] = []

    def check(seen: Mapping[Located, Json]) -> str | None:
        if not first:
            first.append(seen[place])
            watching.set()
        restored = place in seen and seen[place] != first[0] and seen[place]["data"] == first[0]["data"]
        return None if restored else "not yet"

    async def disturb() -> None:
        await watching.wait()
        times.append(time.perf_counter())
        await change(key)
        times.append(time.perf_counter())

    await asyncio.gather(disturb(), wait_until(client, selections_for([place]), check, lambda _: None))
    return 1000 * (time.perf_counter() - times[0]), 1000 * (times[1] - times[0])
