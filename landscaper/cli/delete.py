import click

from landscaper.api import names
from landscaper.api.base import Key
from landscaper.api.data import DataObject, Target
from landscaper.api.installation import Installation
from landscaper.cli import options
from landscaper.cli.files import load_objects
from landscaper.cli.following import follow
from landscaper.cli.session import annotate, connected, named_installations
from landscaper.engine.controls import controls_of
from landscaper.engine.graph import successors
from landscaper.engine.landscape import Landscape, View
from landscaper.formats.errors import BadInput, listed_briefly
from landscaper.kube.client import Client, key_of


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1)
@options.files(required=False)
@click.option("--wait/--no-wait", default=True, help="Wait until they are gone, which is the default.")
@click.option("--without-uninstall", is_flag=True, help="Leave what they deployed in place.")
@click.option("--cascade", is_flag=True, help="Also delete all that imports from them or depends on them.")
@options.timeout
@connected
async def command(
    client: Client,
    named: tuple[str, ...],
    paths: tuple[str, ...],
    recursive: bool,
    wait: bool,
    without_uninstall: bool,
    cascade: bool,
    timeout: float,
) -> None:
    """Deletes Installations, by name or those in files, and with them all that they deployed.

    Other objects in the files stay, because an uninstall needs its Targets and their credentials.
    """
    if not named and not paths:
        raise click.UsageError("name an Installation, or give files with -f")
    doomed = await named_installations(client, named)
    for given in load_objects(paths, recursive) if paths else ():
        metadata = given.obj["metadata"]
        if (given.obj["apiVersion"], given.obj["kind"]) == (names.API_VERSION, Installation.kind.name):
            key = Key(metadata.get("namespace") or client.connection.namespace, metadata["name"])
            if live := await client.get(Installation.kind, key):
                doomed.append(Installation.model_validate(live))
            else:
                click.echo(f"installation/{key.name} does not exist")
    for installation in doomed:
        if installation.parent:
            raise BadInput(
                f"{installation.path} would be made again by its parent; remove it from that blueprint"
            )
    doomed = await _with_importers(client, doomed, cascade)
    for installation in doomed:
        if without_uninstall:
            await annotate(client, installation, names.DELETE_WITHOUT_UNINSTALL, "true")
        await client.delete(Installation.kind, installation.key, installation.metadata.uid)
        click.echo(f"installation/{installation.name} is being deleted")
    for namespace in sorted({each.key.namespace for each in doomed}) if wait else ():
        keys = [each.key for each in doomed if each.key.namespace == namespace]
        await follow(client, namespace, keys, timeout, until_gone=True)


async def _with_importers(client: Client, named: list[Installation], cascade: bool) -> list[Installation]:
    """Importers come first, so that an interrupted command leaves nobody without an exporter."""
    landscape = Landscape()
    for namespace in {each.key.namespace for each in named}:
        for model in (Installation, DataObject, Target):
            for obj in await client.list_all(model.kind, namespace):
                landscape.observe(model, key_of(obj), model.model_validate(obj))
    view, doomed = View(landscape, {}), {each.key: each for each in named}
    frontier = list(doomed.values())
    for installation in frontier:
        roots = (controls_of(view, each).lineage[-1] for each in successors(view, installation))
        holders = {root.key: root for root in roots if not root.deleting and root.key not in doomed}
        if cascade:
            doomed |= holders
            frontier += holders.values()
        elif holders and not installation.flag(names.DELETE_IGNORE_SUCCESSORS):
            raise BadInput(
                f"{installation.path} is still needed by "
                f"{listed_briefly(sorted(key.name for key in holders))}; "
                "change them first, or delete them too with --cascade"
            )
    return frontier[::-1] if cascade else frontier
