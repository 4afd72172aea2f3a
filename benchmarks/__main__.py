import click

from benchmarks.argo import argo
from benchmarks.drift import drift
from benchmarks.generators import generators
from benchmarks.growth import growth
from benchmarks.health import health
from benchmarks.helm import helm
from benchmarks.memory import memory
from benchmarks.modules import modules
from benchmarks.monorepo import monorepo
from benchmarks.parts import parts
from benchmarks.scale import scale
from benchmarks.team import team
from benchmarks.throughput import throughput
from benchmarks.ui import ui


@click.group(
    invoke_without_command=True,
    commands=[
        throughput,
        memory,
        scale,
        growth,
        generators,
        helm,
        drift,
        health,
        modules,
        monorepo,
        parts,
        ui,
        team,
        argo,
    ],
)
@click.pass_context
def main(ctx: click.Context) -> None:
    """Runs one benchmark, or all."""
    for command in () if ctx.invoked_subcommand else main.commands.values():
        ctx.invoke(command)


if __name__ == "__main__":
    main()
