"""`landscaper list` shows the installed modules and what needs each of them."""

import click

from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import Json
from landscaper.cli import options
from landscaper.cli.cluster.cache import cached_landscape
from landscaper.cli.cluster.session import connected
from landscaper.cli.output.printing import print_data, print_table
from landscaper.engine.core.landscape import Landscape, View
from landscaper.engine.describe.hierarchy import installations_of
from landscaper.kube.client import Client


@click.command()
@click.option("--target", metavar="NAME", help="Only those of this Target.")
@options.all_namespaces
@options.output
@connected
async def command(client: Client, target: str | None, all_namespaces: bool, output: str | None) -> None:
    """Lists the modules that are installed, each with the Modules that ask for it and those that need it."""
    async with cached_landscape(
        client, "" if all_namespaces else client.connection.namespace, statuses_only=True, live=False
    ) as cache:
        entries = [each for each in _entries(cache.landscape) if target in (None, each["target"])]
    if output:
        print_data({"modules": entries}, output)
    elif not entries:
        click.echo("No modules are installed.", err=True)
    else:
        rows = [
            (
                *[each["namespace"]] * all_namespaces,
                *(each[column] or "-" for column in ("target", "name", "version", "phase")),
                ", ".join(each["modules"]) or "-",
                ", ".join(f"{user['name']} ({user['version']})" for user in each["neededBy"]) or "-",
            )
            for each in entries
        ]
        titles = "TARGET", "MODULE", "VERSION", "PHASE", "ASKED FOR BY", "NEEDED BY"
        print_table((*["NAMESPACE"] * all_namespaces, *titles), rows)


def _entries(landscape: Landscape) -> list[Json]:
    entries: dict[tuple[str, str, str], Json] = {}

    def entry(module: Module, name: str) -> Json:
        place = {"namespace": module.key.namespace, "target": module.spec.target, "name": name}
        fresh = place | {"version": "", "phase": "Pending", "modules": [], "neededBy": []}
        return entries.setdefault((module.key.namespace, module.spec.target, name), fresh)

    modules: list[Module] = [
        each for each in landscape.stores[Module].objects.values() if not each.spec.dry_run
    ]
    for module in modules:
        installations = installations_of(View(landscape, {}), module)
        for release in module.status.modules:
            installation = installations.get(release.name)
            entry(module, release.name).update(
                version=release.version, phase=(installation and installation.status.phase) or "Pending"
            )
            for wanted in release.requires:
                users, user = (
                    entry(module, wanted.module)["neededBy"],
                    {"name": release.name, "version": wanted.version},
                )
                users += [user] * (user not in users)
    for module in modules:
        own = entry(module, module.spec.name)
        own["modules"].append(module.name)
        own["phase"] = module.status.phase or own["phase"]
    return [entries[key] for key in sorted(entries)]
