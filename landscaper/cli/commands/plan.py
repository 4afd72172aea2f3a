"""`landscaper plan` shows what applying files would change, and changes nothing."""

import asyncio
from typing import Any

import click

from landscaper.cli import options
from landscaper.cli.cluster.plan import make_plan
from landscaper.cli.cluster.session import connected
from landscaper.cli.files import local_sources
from landscaper.cli.files.objects import load_objects
from landscaper.cli.output.plan_markdown import plan_markdown
from landscaper.cli.output.plan_text import plan_lines
from landscaper.cli.output.printing import print_data, printable
from landscaper.controllers.previewer import Previewer
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.kube.client import Client
from landscaper.sources.access import AccessPolicy
from landscaper.sources.errors import Unavailable

_HAS_CHANGES = 2


class _PlanCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> Any:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            # click exits with 2 on a usage error, which CI would read as "there are changes".
            ctx.exit(1)


@click.command(cls=_PlanCommand)
@options.files(required=False)
@options.kustomizations
@local_sources.option
@click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "yaml", "markdown"]),
    help="Print data, or a comment for a pull request.",
)
@click.option("--all-fields", is_flag=True, help="Also list the fields of what would be created.")
@options.allow_local_sources
@click.option(
    "--pickup-timeout",
    type=options.seconds,
    default="10s",
    show_default=True,
    metavar="DURATION",
    help="Go on without an item's preview if no deployer takes it up in this time.",
)
@options.timeout
@connected
async def command(
    client: Client,
    paths: tuple[str, ...],
    recursive: bool,
    kustomizations: tuple[str, ...],
    sources: dict[str, Folder],
    output: str | None,
    all_fields: bool,
    allow_local_sources: bool,
    pickup_timeout: float,
    timeout: float,
) -> int:
    """Shows what applying the files would do to the whole landscape, and changes nothing.

    Exits with 0 if nothing would change, with 2 if something would, and with 1 on an error.
    """
    if not (paths or kustomizations or sources):
        raise BadInput("give what to plan with -f, -k or --source")
    loaded = load_objects(paths, recursive, kustomizations) if paths or kustomizations else []
    previewer = Previewer(client, pickup_timeout, timeout)
    try:
        async with asyncio.timeout(timeout or None):
            plan = await make_plan(
                client, loaded, previewer, AccessPolicy(local_paths=allow_local_sources), sources
            )
    except TimeoutError:
        raise BadInput("timed out; give it longer with --timeout") from None
    except Unavailable as error:
        raise BadInput(str(error)) from None
    changes = plan.has_changes
    if output == "markdown":
        click.echo(plan_markdown(plan, all_fields))
    elif output:
        print_data({"changes": changes} | plan.model_dump(mode="json", by_alias=True), output)
    else:
        for line, colour in plan_lines(plan, all_fields):
            click.secho(printable(line), fg=colour)
        for label, messages in (("warning", plan.warnings), ("error", plan.errors)):
            for message in messages:
                click.echo(printable(f"{label}: {message}"), err=True)
    return 1 if plan.errors else _HAS_CHANGES * changes
