"""`landscaper install` creates or updates a Module, after showing what would change."""

import click

from landscaper.api import names
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.module import Module, ModuleSpec
from landscaper.api.meta.base import Key
from landscaper.cli.cluster import modules
from landscaper.cli.cluster.session import connected, listed
from landscaper.cli.files.values import given_values, value_options
from landscaper.formats.errors import BadInput, listed_briefly, suggestion
from landscaper.formats.versions import parse_range
from landscaper.kube.client import Client


@click.command()
@click.argument("wanted", metavar="NAME[@RANGE]")
@modules.target_option
@click.option("--catalog", metavar="NAME", help="The Source, if several offer the module.")
@value_options("imports")
@modules.change_options
@connected
async def command(
    client: Client,
    wanted: str,
    target: str | None,
    catalog: str | None,
    value_files: tuple[str, ...],
    assignments: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    wait: bool,
    timeout: float,
) -> None:
    """Creates a Module, or changes the range and the values of the one that there is."""
    name, _, version = (word.strip() for word in wanted.partition("@"))
    parse_range(version or "*")
    target, live = await _target(client, target), await modules.live_modules(client)
    old = next((each for each in live if (each.spec.name, each.spec.target) == (name, target)), None)
    if old and old.deleting:
        raise BadInput(f"the Module {old.name} is being deleted; install it again once it is gone")
    catalog = await _catalog(client, name, catalog) if catalog or not old else old.spec.catalog
    spec = old.spec if old else ModuleSpec(catalog=catalog, name=name, target=target)
    spec = spec.replace(
        catalog=catalog,
        version=version or spec.version,
        values=given_values(spec.values, value_files, assignments),
    )
    after = await modules.dry_run_modules(client, [spec])
    imports = next(each.imports for each in after if each.name == name)
    for unknown in sorted(spec.values.keys() - set(imports) - set(old.spec.values if old else ())):
        raise BadInput(f'{name} has no import "{unknown}"{suggestion(unknown, imports)}')
    modules.print_changes(target, modules.releases_of(live, target), after, [name])
    if old and old.spec.values != spec.values:
        changed = [
            key for key in old.spec.values | spec.values if old.spec.values.get(key) != spec.values.get(key)
        ]
        click.secho(f"  ~ set {', '.join(changed)} of {name}", fg="yellow")
    if dry_run:
        return
    await modules.confirm(client, yes, [([spec], after)])
    if old:
        key = old.key
        unchanged = {"op": "test", "path": "/metadata/generation", "value": old.metadata.generation}
        await client.patch(
            Module.kind, key, [unchanged, {"op": "replace", "path": "/spec", "value": spec.to_json()}]
        )
    else:
        taken = any(each.name == name for each in live)
        key = Key(client.connection.namespace, f"{name}-{target}" if taken else name)
        await client.create(Module.kind, modules.body_of(key, spec))
    if wait:
        await modules.follow_modules(client, [key], timeout)


async def _target(client: Client, chosen: str | None) -> str:
    namespace = client.connection.namespace
    targets = await listed(client, Target, namespace)
    if chosen:
        if chosen not in (known := [each.name for each in targets]):
            raise BadInput(f'there is no Target "{chosen}"{suggestion(chosen, known)}')
        return chosen
    known = [each.name for each in targets if not each.metadata.labels.get(names.DATA_CONTEXT)]
    if not known:
        raise BadInput(f"the namespace {namespace} has no Target to install on")
    if len(known) > 1:
        raise BadInput(f"there are several Targets; choose one with --target: {listed_briefly(known)}")
    return known[0]


async def _catalog(client: Client, name: str, chosen: str | None) -> str:
    catalogs = {
        each.name: [entry.name for entry in each.status.modules] for each in await modules.catalogs_in(client)
    }
    if chosen and chosen not in catalogs:
        raise BadInput(f'there is no catalog "{chosen}"{suggestion(chosen, catalogs)}')
    if not names.is_short_name(name):
        raise BadInput(f'"{name}" cannot be the name of a module; write NAME or NAME@RANGE')
    if chosen or len(catalogs) == 1:
        return chosen or next(iter(catalogs))
    matching = [catalog for catalog, module_names in catalogs.items() if name in module_names]
    if not matching:
        hint = suggestion(name, (each for module_names in catalogs.values() for each in module_names))
        raise BadInput(f'no catalog has a module "{name}"{hint}')
    if len(matching) > 1:
        raise BadInput(f"several catalogs have {name}; choose one with --catalog: {listed_briefly(matching)}")
    return matching[0]
