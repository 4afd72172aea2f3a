"""`landscaper search` lists the modules in the catalogs of a namespace."""

import click

from landscaper.cli import options
from landscaper.cli.cluster.modules import catalogs_in
from landscaper.cli.cluster.session import connected
from landscaper.cli.output.printing import print_data, print_table
from landscaper.formats.errors import listed_briefly
from landscaper.kube.client import Client


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
@options.output
@connected
async def command(client: Client, words: tuple[str, ...], output: str | None) -> None:
    """Lists the modules of the namespace's catalogs whose name or description has all the words."""
    found = [
        (catalog.name, entry)
        for catalog in await catalogs_in(client)
        for entry in catalog.status.modules
        if all(word.casefold() in f"{entry.name} {entry.description}".casefold() for word in words)
    ]
    if output:
        print_data(
            {"modules": [{"catalog": name} | entry.model_dump(mode="json") for name, entry in found]}, output
        )
    elif not found:
        click.echo("No module matches.", err=True)
    else:
        rows = [(each.name, listed_briefly(each.versions, 4), name, each.description) for name, each in found]
        print_table(("MODULE", "VERSIONS", "CATALOG", "DESCRIPTION"), rows)
