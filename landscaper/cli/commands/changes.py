"""The commands that change what is installed: `apply`, `delete` and `bootstrap`."""

import click

from landscaper.api.meta.base import Json
from landscaper.cli import options, terminal
from landscaper.cli.session import completed_name, connected
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, TopLevel
from landscaper.kube.client import Client
from landscaper.operations.apply import apply_files
from landscaper.operations.bootstrap import bootstrap
from landscaper.operations.delete import delete_all, live_among
from landscaper.operations.files.objects import load_objects
from landscaper.operations.lookup import objects_to_change
from landscaper.operations.wait import wait_for_applied, wait_for_bootstrap


@click.command()
@options.files
@options.kustomizations
@options.waiting(default=False)
@connected
async def apply_command(
    client: Client,
    paths: tuple[str, ...],
    recursive: bool,
    kustomizations: tuple[str, ...],
    wait: bool,
    timeout: float,
) -> None:
    """Creates or updates the objects in files. A root's blueprint.path is packed into its Installation.

    --wait waits for the Installations in the files, or without any, for all of the namespace.
    """
    options.require_input(paths, kustomizations)
    loaded = load_objects(paths, recursive, kustomizations)
    applied = await apply_files(client, terminal, loaded)
    if wait:
        await wait_for_applied(client, terminal, [given.obj for given in loaded], applied, timeout)


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@options.files
@options.waiting(default=True)
@click.option("--without-uninstall", is_flag=True, help="Leave what they deployed in place.")
@click.option("--cascade", is_flag=True, help="Also delete all that imports from them or depends on them.")
@options.approve
@connected
async def delete_command(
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
    options.require_wait(approve, wait)
    to_delete: list[TopLevel] = await objects_to_change(client, named, TOP_LEVEL_KINDS)
    if paths:
        loaded = load_objects(paths, recursive, decrypts=False)
        to_delete += await live_among(client, terminal, (given.obj for given in loaded))
    await delete_all(
        client, terminal, to_delete, cascade, without_uninstall, timeout if wait else None, approve
    )


@click.command()
@click.option("--url", required=True, metavar="URL", help="The git repository.")
@click.option("--path", required=True, metavar="DIR", help="Its folder with the objects, or a kustomization.")
@click.option("--ref", metavar="REF", help="A branch, tag or commit; by default the repository's HEAD.")
@click.option("--interval", default="1m", show_default=True, metavar="DURATION", help="How often to poll.")
@click.option("--secret", metavar="NAME", help="A Secret with the credentials for the repository.")
@click.option("--decryption-secret", "decryption", metavar="NAME", help="A Secret with the keys for SOPS.")
@click.option("--verify-secret", "verify", metavar="NAME", help="A Secret with the keys that sign commits.")
@click.option("--webhook-secret", "webhook", metavar="NAME", help="A Secret with the token of the webhook.")
@click.option(
    "--target",
    metavar="NAME",
    help="Apply the folder with this Target, in place of a new service account that is cluster-admin.",
)
@options.waiting(default=True)
@connected
async def bootstrap_command(
    client: Client,
    url: str,
    path: str,
    ref: str | None,
    interval: str,
    secret: str | None,
    target: str | None,
    wait: bool,
    timeout: float,
    **secrets: str | None,
) -> None:
    """Keeps the cluster's Installations equal to a folder in git. From then on, a commit is the only step.

    It waits until the folder is applied, not until its roots succeed. Run it again with all of its options to
    change any of them.
    """
    spec: Json = {"git": {"url": url} | ({"ref": ref} if ref else {}), "interval": interval}
    spec |= {"secretRef": {"name": secret}} if secret else {}
    spec |= {field: {"secretRef": {"name": name}} for field, name in secrets.items() if name}
    await bootstrap(client, terminal, spec, path, target)
    if wait:
        await wait_for_bootstrap(client, terminal, timeout)
