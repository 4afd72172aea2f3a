"""`landscaper delete` deletes Installations, Fleets and Modules, which uninstalls what they deployed."""

import click

from landscaper.api.meta.base import Key
from landscaper.cli import options
from landscaper.cli.cluster.delete import approve_option, delete_all
from landscaper.cli.cluster.session import completed_name, connected, named_objects
from landscaper.cli.files.objects import load_objects
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@options.files(required=False)
@options.waiting(default=True)
@click.option("--without-uninstall", is_flag=True, help="Leave what they deployed in place.")
@click.option("--cascade", is_flag=True, help="Also delete all that imports from them or depends on them.")
@approve_option
@connected
async def command(
    client: Client,
    named: tuple[str, ...],
    paths: tuple[str, ...],
    recursive: bool,
    wait: bool,
    without_uninstall: bool,
    cascade: bool,
    approve: bool,
    timeout: float,
) -> None:
    """Deletes Installations, Fleets and Modules, by name or in files, with all that they deployed.

    A deletion that would destroy data lists it and asks. Other objects in the files stay, because an
    uninstall needs its Targets and their credentials.
    """
    if not named and not paths:
        raise click.UsageError("name an Installation, or give files with -f")
    to_delete = await named_objects(client, named)
    models = {(model.kind.api_version, model.kind.name): model for model in TOP_LEVEL_KINDS}
    for given in load_objects(paths, recursive, decrypts=False) if paths else ():
        metadata = given.obj["metadata"]
        if model := models.get((given.obj["apiVersion"], given.obj["kind"])):
            key = Key(metadata.get("namespace") or client.connection.namespace, metadata["name"])
            if live := await client.get(model.kind, key):
                to_delete.append(model.model_validate(live))
            else:
                click.echo(f"{model.kind.name.lower()}/{key.name} does not exist")
    await delete_all(client, to_delete, cascade, without_uninstall, timeout if wait else None, approve)
