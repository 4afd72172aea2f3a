"""`landscaper plan` shows what applying files would change, and changes nothing."""

from typing import Any

import click

from landscaper.base.errors import BadInput
from landscaper.cli import options, terminal
from landscaper.cli.session import connected
from landscaper.describe.plan_markdown import plan_markdown
from landscaper.describe.plan_text import plan_lines
from landscaper.driver.previewer import Previewer
from landscaper.formats.trees import Tree
from landscaper.kube.client import Client
from landscaper.operations.files.objects import load_objects
from landscaper.operations.plans.simulation import make_plan
from landscaper.sources.access import AccessPolicy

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
@options.files
@options.kustomizations
@options.sources
@click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "yaml", "markdown"]),
    help="Print data, or a comment for a pull request.",
)
@click.option("--all-fields", is_flag=True, help="Also list the fields of what would be created.")
@options.allow_local_sources
@options.duration(
    "--pickup-timeout", "10s", "Go on without an item's preview if no deployer takes it up in this time."
)
@options.timeout
@connected
async def plan_command(
    client: Client,
    paths: tuple[str, ...],
    recursive: bool,
    kustomizations: tuple[str, ...],
    sources: dict[str, Tree],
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
    plan = await make_plan(
        client, loaded, previewer, AccessPolicy(local_paths=allow_local_sources), sources, timeout
    )
    changes = plan.has_changes
    if output == "markdown":
        click.echo(plan_markdown(plan, all_fields))
    elif output:
        terminal.print_data({"changes": changes} | plan.model_dump(mode="json", by_alias=True), output)
    else:
        for line, colour in plan_lines(plan, all_fields):
            terminal.say(line, colour)
        for label, messages in (("warning", plan.warnings), ("error", plan.errors)):
            for message in messages:
                terminal.note(f"{label}: {message}")
    if plan.errors:
        return 1
    return _HAS_CHANGES if changes else 0
