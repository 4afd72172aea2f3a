"""Measures how long a large catalog of modules takes to resolve, starting from its files."""

import itertools
import random
import time

import click

from landscaper.engine.module.resolver import ModuleRequest, ResolverInput, resolve
from landscaper.formats import yaml
from landscaper.formats.folders import Folder


@click.command()
@click.option("--size", default=200, show_default=True, help="How many modules.")
@click.option("--versions", default=20, show_default=True, help="How many each of them has.")
def modules(size: int, versions: int) -> None:
    """Resolves a catalog in which each module needs up to three later ones, in versions near its own."""
    click.echo("lagging  seed  asked for  chosen  not the newest  seconds  parsing every entry")
    for lagging, seed in itertools.product((0.02, 0.2), range(3)):
        catalog = _catalog(random.Random(seed), size, versions, lagging)
        wishes = [ModuleRequest(f"m{n}", f"m{n}", "main") for n in range(0, size, 10)]
        started = time.perf_counter()
        resolution = resolve(ResolverInput(wishes, {"main": catalog}))
        resolved = time.perf_counter()
        for path in catalog.files:
            yaml.load(catalog.text(path))
        assert not resolution.refusals
        older = sum(each.version != f"{versions}.0.0" for each in resolution.releases.values())
        click.echo(
            f"{lagging:7.0%} {seed:5} {len(wishes):10} {len(resolution.releases):7} {older:15}"
            f" {resolved - started:8.2f}"
            f" {time.perf_counter() - resolved:20.2f}"
        )


def _catalog(rng: random.Random, size: int, versions: int, lagging: float) -> Folder:
    files = {}
    for number in range(size):
        later = range(number + 1, size)
        needs = [*later[:1], *rng.sample(later[1:], min(2, len(later[1:])))]
        for version in range(1, versions + 1):
            # Some ranges lag behind, so that the newest versions do not fit together.
            tops = [max(version - 2, 1) if rng.random() < lagging else version + 2 for _ in needs]
            requires = [
                {"module": f"m{need}", "version": f">={max(version - 8, 1)} <={top}"}
                for need, top in zip(needs, tops, strict=True)
            ]
            files[f"m{number}/{version}.0.0/blueprint.yaml"] = yaml.dump({"requires": requires}).encode()
    return Folder(files)
