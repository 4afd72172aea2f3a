"""The commands for modules: `search`, `install`, `upgrade`, `uninstall` and `list`."""

from typing import Any

import click

from landscaper.base.errors import listed_briefly
from landscaper.cli import options, terminal
from landscaper.cli.session import connected
from landscaper.describe.modules import installed_modules
from landscaper.driver.cache import read_landscape
from landscaper.kube.client import Client
from landscaper.operations.modules import Change, catalogs_in


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
@options.output
@connected
async def search_command(client: Client, words: tuple[str, ...], output: str | None) -> None:
    """Lists the modules of the namespace's catalogs whose name or description has all the words."""
    found = [
        (catalog.name, entry)
        for catalog in await catalogs_in(client)
        for entry in catalog.status.modules
        if all(word.casefold() in f"{entry.name} {entry.description}".casefold() for word in words)
    ]
    if output:
        terminal.print_data(
            {"modules": [{"catalog": name} | entry.model_dump(mode="json") for name, entry in found]}, output
        )
    elif not found:
        click.echo("No module matches.", err=True)
    else:
        rows = [
            (entry.name, listed_briefly(entry.versions, 4), name, entry.description) for name, entry in found
        ]
        terminal.print_table(("MODULE", "VERSIONS", "CATALOG", "DESCRIPTION"), rows)


@click.command()
@click.argument("wanted", metavar="NAME[@RANGE]")
@options.module_target
@click.option("--catalog", metavar="NAME", help="The Source, if several offer the module.")
@options.values("imports")
@options.module_changes
@connected
async def install_command(
    client: Client,
    wanted: str,
    target: str | None,
    catalog: str | None,
    value_files: tuple[str, ...],
    assignments: tuple[str, ...],
    **change: Any,
) -> None:
    """Creates a Module, or changes the range and the values of the one that there is."""
    await Change(client, terminal, **change).install(wanted, target, catalog, value_files, assignments)


@click.command()
@click.argument("wanted", metavar="[NAME[@RANGE]]...", nargs=-1)
@options.module_target
@options.module_changes
@connected
async def upgrade_command(client: Client, wanted: tuple[str, ...], target: str | None, **change: Any) -> None:
    """Moves Modules and their dependencies to the newest versions that fit; all, if none is named."""
    await Change(client, terminal, **change).upgrade(wanted, target)


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True)
@options.module_target
@options.module_changes
@options.approve
@connected
async def uninstall_command(
    client: Client, named: tuple[str, ...], target: str | None, approve: bool, **change: Any
) -> None:
    """Deletes Modules. Their dependencies go too, with their data, unless something else needs them."""
    options.require_wait(approve and not change["dry_run"], change["wait"])
    await Change(client, terminal, **change).uninstall(named, target, approve)


@click.command()
@click.option("--target", metavar="NAME", help="Only those of this Target.")
@options.all_namespaces
@options.output
@connected
async def list_command(client: Client, target: str | None, all_namespaces: bool, output: str | None) -> None:
    """Lists the modules that are installed, each with the Modules that ask for it and those that need it."""
    namespace = "" if all_namespaces else client.connection.namespace
    landscape = await read_landscape(client, namespace, statuses_only=True)
    entries = [entry for entry in installed_modules(landscape) if target in (None, entry["target"])]
    if output:
        terminal.print_data({"modules": entries}, output)
    elif not entries:
        click.echo("No modules are installed.", err=True)
    else:
        rows = [
            (
                *(
                    entry[column] or "-"
                    for column in ("namespace", "target", "name", "version", "phase", "health")
                ),
                ", ".join(entry["modules"]) or "-",
                ", ".join(f"{user['name']} ({user['version']})" for user in entry["neededBy"]) or "-",
            )
            for entry in entries
        ]
        titles = "NAMESPACE", "TARGET", "MODULE", "VERSION", "PHASE", "HEALTH", "ASKED FOR BY", "NEEDED BY"
        first = 0 if all_namespaces else 1
        terminal.print_table(titles[first:], [row[first:] for row in rows])
