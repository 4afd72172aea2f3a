"""`landscaper explain` traces an object's state to its cause, and prints the next step."""

from textwrap import indent

import click

from landscaper.api.meta.causes import Reason
from landscaper.cli import options
from landscaper.cli.cluster.cache import cached_landscape
from landscaper.cli.cluster.session import (
    completed_name,
    connected,
    item_at,
    named_objects,
    namespace_to_load,
    typed_keys,
)
from landscaper.cli.output.printing import print_data, printable
from landscaper.engine.core.landscape import View
from landscaper.engine.describe.explain import explain_any
from landscaper.kube.client import Client


@click.command()
@click.argument("name", shell_complete=completed_name)
@options.output
@connected
async def command(client: Client, name: str, output: str | None) -> None:
    """Follows a state to its cause, and says what to do. NAME can be a path like shop/database."""
    if await item_at(client, name):
        name = name.strip("/").rpartition("/")[0]
    (named,) = await named_objects(client, [name])
    loaded = await namespace_to_load(client, named.key.namespace, typed_keys([named]))
    async with cached_landscape(client, loaded, live=False) as cache:
        view, named = View(cache.landscape, {}), cache.get((type(named), named.key)) or named
        found = explain_any(view, named)
    if output:
        chain = [
            {name: getattr(link, name) for name in ("kind", "path", "phase", "relation")}
            for link in found.chain
        ]
        print_data(
            {"chain": chain, "reason": found.reason, "cause": found.cause, "nextSteps": found.next_steps},
            output,
        )
        return
    first, *further = found.chain
    lines = [f"{first.path} is {first.phase}"]
    for depth, link in enumerate(further):
        joint = ", which" * link.relation.startswith("it ")
        lines.append(f"{'  ' * depth}└ {link.relation} {link.path}{joint} is {link.phase}")
    if found.cause:
        lines += ["", "Cause:", indent(found.cause, "  ")]
    if found.reason != Reason.SUCCEEDED:
        lines += ["", "Next step:", *(f"  {step}" for step in found.next_steps)]
    click.echo(printable("\n".join(lines)))
