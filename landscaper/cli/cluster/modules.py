"""Shared code of `search`, `install`, `upgrade` and `uninstall`.

A catalog is a Source with versioned blueprints, called modules. A Module object requests one of them for a
Target. The commands only write and read Modules, and the controller resolves versions and dependencies.
"""

import secrets
import sys
from collections.abc import Iterable, Mapping, Sequence

import click

from landscaper.api import names
from landscaper.api.kinds.module import Module, ModuleSpec, Release
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.cli import options
from landscaper.cli.cluster.observed import wait_until_observed
from landscaper.cli.cluster.session import listed
from landscaper.cli.cluster.wait import follow
from landscaper.cli.output.printing import printable
from landscaper.engine.core.landscape import TypedKey
from landscaper.engine.module.parts import parts_of
from landscaper.formats.errors import BadInput, listed_briefly, suggestion
from landscaper.formats.versions import parse_version
from landscaper.kube.client import Client
from landscaper.runtime.tasks import each

target_option = click.option("--target", metavar="NAME", help="The Target, if there are several.")
change_options = options.combined(
    click.option("--dry-run", is_flag=True, help="Only show what would change."),
    click.option("-y", "--yes", is_flag=True, help="Do not ask."),
    options.waiting(default=True),
)


async def catalogs_in(client: Client) -> list[Source]:
    namespace = client.connection.namespace
    keys = [source.key for source in await listed(client, Source, namespace)]
    sources = [Source.model_validate(obj) for obj in await wait_until_observed(client, Source, keys)]
    if catalogs := [source for source in sources if source.status.modules]:
        return catalogs
    problems = "".join(
        f'\nSource "{each.name}": {each.status.message}' for each in sources if each.status.message
    )
    raise BadInput(
        f"the namespace {namespace} has no catalog: a Source that holds "
        f"<module>/<version>/blueprint.yaml{problems}"
    )


async def live_modules(client: Client) -> list[Module]:
    found = await listed(client, Module, client.connection.namespace)
    return [module for module in found if not module.spec.dry_run]


def named_modules(modules: list[Module], named: Iterable[str], target: str | None) -> list[Module]:
    """Finds a Module for each name, which may be the object's name or that of the module in the catalog."""
    there, found = [module for module in modules if target in (None, module.spec.target)], dict[str, Module]()
    for name in named:
        matches = [module for module in there if name in (module.name, module.spec.name)]
        if len({module.spec.target for module in matches}) > 1:
            targets = listed_briefly(sorted(module.spec.target for module in matches))
            raise BadInput(f"{name} is on several Targets; choose one with --target: {targets}")
        if not matches:
            users = [
                module.name for module in there if any(each.name == name for each in module.status.modules)
            ]
            if users:
                raise BadInput(f"no Module asks for {name}; it is a dependency of {listed_briefly(users)}")
            raise BadInput(
                f'there is no Module "{name}"{suggestion(name, (module.name for module in there))}'
            )
        found |= {module.name: module for module in matches}
    return list(found.values())


def releases_of(modules: Iterable[Module], target: str) -> list[Release]:
    there = (module for module in modules if module.spec.target == target and not module.deleting)
    return list({release.name: release for module in there for release in module.status.modules}.values())


async def dry_run_modules(client: Client, specs: Sequence[ModuleSpec]) -> list[Release]:
    """Returns all releases that a Target would have with these specs, by creating dry-run Modules.

    It raises BadInput if the controller refuses one of them.
    """
    namespace = client.connection.namespace
    keys = [Key(namespace, f"{spec.name}-dry-run-{secrets.token_hex(3)}") for spec in specs]
    together = {names.DRY_RUN_GROUP: ",".join(key.name for key in keys)}
    try:
        for key, spec in zip(keys, specs, strict=True):
            await client.create(Module.kind, body_of(key, spec.replace(dry_run=True), together))
        dry_runs = [Module.model_validate(obj) for obj in await wait_until_observed(client, Module, keys)]
    finally:
        await each(lambda key: client.delete(Module.kind, key), keys)
    refusals = [
        (dry_run_module, dry_run_module.status.refusal.message)
        for dry_run_module in dry_runs
        if dry_run_module.status.refusal
    ]
    if refusals:
        raise BadInput(
            printable(
                "\n".join(
                    message.replace(dry_run_module.name, dry_run_module.spec.name)
                    for dry_run_module, message in refusals
                )
            )
        )
    for warning in dict.fromkeys(
        warning for dry_run_module in dry_runs for warning in dry_run_module.status.warnings
    ):
        click.echo(printable(f"warning: passed over {warning}"), err=True)
    return list(dry_runs[0].status.modules)


def body_of(key: Key, spec: ModuleSpec, annotations: Mapping[str, str] = {}) -> Json:
    metadata = key._asdict() | {"annotations": dict(annotations)}
    return {
        "apiVersion": names.API_VERSION,
        "kind": Module.kind.name,
        "metadata": metadata,
        "spec": spec.to_json(),
    }


def print_changes(target: str, before: list[Release], after: list[Release], about: Iterable[str]) -> bool:
    """Prints how the releases on a Target would change, and returns whether any does.

    The modules in `about` and their dependencies are listed even if they stay as they are.
    """
    old, new = ({part.id: part for part in parts_of(releases)} for releases in (before, after))
    relevant = list(about)
    for name in relevant:
        if part := new.get(name) or old.get(name):
            relevant += [dependency for dependency in part.needs if dependency not in relevant]
    lines = []
    for name, part in (new | {name: part for name, part in reversed(old.items()) if name not in new}).items():
        subject = (
            f"{part.release.name}: {part.binding.name} for {part.consumer}"
            if part.binding
            else str(part.release)
        )
        users = sorted(each.id for each in new.values() if name in each.needs and not each.binding)
        why = f" (needed by {listed_briefly(users)})" * bool(users and not part.binding)
        if name not in new:
            lines.append(("-", f"remove {subject}", "red"))
        elif name not in old:
            lines.append(("+", f"install {subject}{why}", "green"))
        elif part.binding:
            continue
        elif (previous := old[name].release.version) != part.release.version:
            verb = "upgrade" if parse_version(previous) < parse_version(part.release.version) else "downgrade"
            lines.append(("~", f"{verb} {name} {previous} -> {part.release.version}{why}", "yellow"))
        elif name in relevant:
            lines.append(("=", f"keep {subject}{why}", ""))
    click.echo(f"On {target}:")
    for sign, text, colour in lines:
        click.secho(printable(f"  {sign} {text}"), fg=colour or None)
    return any(sign != "=" for sign, _, _ in lines)


async def confirm(
    client: Client, yes: bool, shown: Iterable[tuple[Sequence[ModuleSpec], list[Release]]] = ()
) -> None:
    """Asks for confirmation on a terminal. In a script, running the command counts as consent.

    `shown` has the specs and the result of each dry run. A catalog may change while the question is open.
    """
    if yes or not sys.stdin.isatty():
        return
    click.confirm("Go on?", default=True, abort=True)
    for specs, releases in shown:
        now = await dry_run_modules(client, specs)
        if {own.name: own.version for own in now} != {own.name: own.version for own in releases}:
            raise BadInput("other versions would be chosen by now, so nothing was done; run it again")


async def follow_modules(client: Client, keys: Iterable[Key], timeout: float) -> None:
    subjects: list[TypedKey] = [(Module, key) for key in keys]
    await follow(client, client.connection.namespace, subjects, timeout)
