"""`landscaper uninstall` deletes Modules, after showing what would be removed."""

import click

from landscaper.cli.cluster import modules
from landscaper.cli.cluster.delete import approve_option, delete_all
from landscaper.cli.cluster.session import connected
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="NAME...", nargs=-1, required=True)
@modules.target_option
@modules.change_options
@approve_option
@connected
async def command(
    client: Client,
    named: tuple[str, ...],
    target: str | None,
    dry_run: bool,
    yes: bool,
    approve: bool,
    wait: bool,
    timeout: float,
) -> None:
    """Deletes Modules. Their dependencies go too, with their data, unless something else needs them."""
    live = await modules.live_modules(client)
    to_delete = modules.named_modules(live, named, target)
    staying = [each for each in live if each not in to_delete]
    for target_name in sorted({each.spec.target for each in to_delete}):
        about = [each.spec.name for each in to_delete if each.spec.target == target_name]
        modules.print_changes(
            target_name,
            modules.releases_of(live, target_name),
            modules.releases_of(staying, target_name),
            about,
        )
    if not dry_run:
        await modules.confirm(client, yes)
        await delete_all(client, to_delete, False, False, timeout if wait else None, approve)
