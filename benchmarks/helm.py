"""Compares the time for Helm items with that of their `helm template` runs and of the floor."""

import asyncio
import os
import statistics
import tempfile
from pathlib import Path

import click

from benchmarks.floor import Floor
from benchmarks.objects import chart_files, helm_installation
from benchmarks.runs import Driver, measure, prepare
from landscaper.base.tasks import concurrently
from landscaper.formats.folders import Folder
from landscaper.runtime.programs import run_program
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from landscaper.sources.build.checkouts import write_folder


@click.command()
@click.option("--items", default=200, show_default=True, help="Each has a chart with one ConfigMap.")
@click.option("--rounds", default=3, show_default=True, help="Each has a control plane of its own.")
def helm(items: int, rounds: int) -> None:
    ratios = [asyncio.run(_measure(items)) for _ in range(rounds)]
    for how in ratios[0]:
        click.echo(f"median ratio, {how}: {statistics.median(each[how] for each in ratios):.2f}")


async def _measure(size: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        async with control_plane(Path(folder, "cluster")) as plane:
            client, home = plane.client, Path(folder, "home")
            for namespace in ("warm-up", "ours", "floor"):
                await prepare(plane, namespace)
            async with components(plane, ["helm"]):
                await Driver(client).create([helm_installation("warm-up", 0)])
                ours = await measure(
                    plane, Driver(client).create([helm_installation("ours", n) for n in range(size)])
                )
            floor = await measure(
                plane, Floor(client).create([helm_installation("floor", n) for n in range(size)])
            )
            write_folder(Folder.from_inline(chart_files()), home / "chart")

            async def templates(*flags: str) -> None:
                async def one(number: int) -> None:
                    command = [str(plane.tools / "helm"), "template", f"app-{number}", str(home / "chart")]
                    with tempfile.TemporaryDirectory() as scratch:
                        ran = await run_program([*command, "--set=value=x", *flags], Path(scratch))
                    assert not ran.status, ran.errors

                await concurrently(one, range(size), at_once=os.cpu_count() or 1)

            asking = "--dry-run=server", "--take-ownership", "--disable-openapi-validation"
            baselines = {
                "against the cluster": await measure(
                    plane, templates(*asking, f"--kubeconfig={plane.kubeconfig}")
                ),
                "offline": await measure(plane, templates()),
            }
    click.echo(
        f"{size} Helm items: {ours.seconds:.1f} s; floor {floor.seconds:.1f} s; CPU seconds: {ours.profile}"
    )
    ratios = {how: ours.seconds / (alone.seconds + floor.seconds) for how, alone in baselines.items()}
    for how, alone in baselines.items():
        click.echo(f"helm template {how}: {alone.seconds:.1f} s; ratio {ratios[how]:.2f}")
    return ratios
