"""`landscaper upgrade` moves Modules to the newest versions that their ranges allow."""

import secrets

import click

from landscaper.api.kinds.module import Module
from landscaper.cli.cluster import modules
from landscaper.cli.cluster.session import connected
from landscaper.formats.errors import BadInput
from landscaper.formats.versions import parse_range
from landscaper.kube.client import Client


@click.command()
@click.argument("wanted", metavar="[NAME[@RANGE]]...", nargs=-1)
@modules.target_option
@modules.change_options
@connected
async def command(
    client: Client,
    wanted: tuple[str, ...],
    target: str | None,
    dry_run: bool,
    yes: bool,
    wait: bool,
    timeout: float,
) -> None:
    """Moves Modules and their dependencies to the newest versions that fit; all, if none is named."""
    live = [each for each in await modules.live_modules(client) if not each.deleting]
    chosen = {} if wanted else {each.name: each for each in live if target in (None, each.spec.target)}
    for name, _, version in (each.partition("@") for each in wanted):
        parse_range(version or "*")
        for module in modules.named_modules(live, [name], target):
            chosen[module.name] = module.replace(
                spec=module.spec.replace(version=version or module.spec.version)
            )
    if not chosen:
        raise BadInput("there are no Modules to upgrade")
    token, to_upgrade, shown = secrets.token_hex(4), [], []
    ranges = {each.name: each.spec.version for each in live}
    for target_name in sorted({each.spec.target for each in chosen.values()}):
        there = [each for each in chosen.values() if each.spec.target == target_name]
        specs = [module.spec.replace(upgrade_token=token) for module in there]
        after = await modules.dry_run_modules(client, specs)
        shown.append((specs, after))
        changes = modules.print_changes(
            target_name, modules.releases_of(live, target_name), after, [each.spec.name for each in there]
        )
        to_upgrade += [each for each in there if changes or each.spec.version != ranges[each.name]]
    if not to_upgrade:
        click.echo("Nothing newer fits.")
    if dry_run or not to_upgrade:
        return
    await modules.confirm(client, yes, shown)
    for module in to_upgrade:
        await client.patch(
            Module.kind, module.key, {"spec": {"version": module.spec.version, "upgradeToken": token}}
        )
    if wait:
        await modules.follow_modules(client, [each.key for each in to_upgrade], timeout)
