"""`landscaper create` prints an Installation for a blueprint, with placeholders for its imports."""

import re
from textwrap import indent

import click

from landscaper.api import names
from landscaper.api.files.components import Lookup
from landscaper.api.kinds.installation import ComponentLocation, ComponentReference
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.cli import options
from landscaper.cli.cluster.cache import cached_landscape
from landscaper.cli.cluster.observed import wait_until_observed
from landscaper.cli.cluster.session import connected
from landscaper.cli.files.offline import worker_calls
from landscaper.cli.files.values import given_values, value_options
from landscaper.controllers.external import ExternalResponder
from landscaper.engine.blueprint.placeholders import Stubs, stubs_for
from landscaper.engine.core.requests import ReadBlob, ReadComponents, ReadSource
from landscaper.engine.inputs.components import lookup_for
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, suggestion
from landscaper.formats.folders import Folder
from landscaper.kube.client import Client
from landscaper.sources.access import AccessPolicy
from landscaper.sources.blueprint_folders import BLUEPRINT_FILE, folder_at, packed_folder
from landscaper.sources.fetcher import Fetcher


@click.command()
@click.argument("blueprint", type=options.PATH)
@click.option("--name", metavar="NAME", help="Of the Installation; by default that of the blueprint.")
@click.option("--source", metavar="NAME", help="BLUEPRINT is a folder of this Source.")
@click.option(
    "--component", metavar="NAME:VERSION", help="BLUEPRINT is a resource of this component version."
)
@click.option("--target", metavar="NAME", default="", help="The Target for its target imports.")
@options.allow_local_sources
@value_options("imports")
@options.cluster
def command(
    blueprint: str,
    name: str | None,
    source: str | None,
    component: str | None,
    target: str,
    allow_local_sources: bool,
    value_files: tuple[str, ...],
    assignments: tuple[str, ...],
    **cluster: str | None,
) -> None:
    """Prints an Installation for a blueprint, with its imports stubbed from their schemas.

    BLUEPRINT is a folder, or builtin:NAME. Save the output here, fill in the stubs, and apply it.
    """
    if source and component:
        raise click.UsageError("--source and --component do not go together")
    path = blueprint.removesuffix(BLUEPRINT_FILE).rstrip("/") or "."
    if source or component:
        access_policy = AccessPolicy(local_paths=allow_local_sources)
        folder, spec = _fetch_blueprint(
            path=path, source=source, component=component, access_policy=access_policy, **cluster
        )
    else:
        folder, spec = packed_folder(folder_at(path)), {"blueprint": {"path": path}}
    name = name or _name_for((component or "").partition(":")[0] or str(folder_at(path).resolve()))
    if not names.is_short_name(name):
        raise BadInput(f'"{name}" is no valid name: use up to 63 of a-z, 0-9 and "-"')
    with worker_calls() as call:
        stubs: Stubs | BadInput = call(stubs_for, (folder, name, target))
    if isinstance(stubs, BadInput):
        raise stubs
    values = given_values(stubs.required, value_files, assignments)
    for unknown in values.keys() - (known := stubs.required | stubs.optional).keys():
        raise BadInput(f'the blueprint has no data import "{unknown}"{suggestion(unknown, known)}')
    wiring = {
        "imports": stubs.targets and {"targets": stubs.targets},
        "exports": stubs.exports,
        "values": values,
    }
    metadata = {"name": name} | ({"namespace": cluster["namespace"]} if cluster["namespace"] else {})
    spec |= {field: content for field, content in wiring.items() if content}
    click.echo(
        yaml.dump(
            {"apiVersion": names.API_VERSION, "kind": "Installation", "metadata": metadata, "spec": spec}
        ),
        nl=False,
    )
    if optional := {key: value for key, value in stubs.optional.items() if key not in values}:
        click.echo("  values:\n" * (not values) + indent(yaml.dump(optional), "    # "), nl=False)


def _name_for(path: str) -> str:
    meaningful = [
        word for word in path.lower().split("/") if word != "blueprint" and not re.match(r"v?\d|$", word)
    ]
    return re.sub("[^a-z0-9]+", "-", "".join(meaningful[-1:])).strip("-")[:63] or "app"


@connected
async def _fetch_blueprint(
    client: Client, path: str, source: str | None, component: str | None, access_policy: AccessPolicy
) -> tuple[Folder, Json]:
    """Fetches a blueprint from a Source or component. It returns the files and a spec that names them."""
    namespace, external = client.connection.namespace, ExternalResponder(Fetcher(client, access_policy))
    reader = Key(namespace, "")
    if source:
        if not (stored := await wait_until_observed(client, Source, [Key(namespace, source)])):
            raise BadInput(f'the Source "{source}" does not exist')
        status = Source.model_validate(stored[0]).status
        if not (pin := status.pin):
            raise BadInput(f'the Source "{source}" has no revision: {status.message}')
        folder = await external.respond(ReadSource(namespace, pin, path, reader))
        return folder, {"blueprint": {"source": {"name": source, "path": path}}}
    component_name, _, version = (component or "").partition(":")
    if not component_name or not version:
        raise BadInput("--component takes NAME:VERSION")
    wanted = ComponentLocation(ref=ComponentReference(component_name=component_name, version=version))
    async with cached_landscape(client, namespace, live=False) as cache:
        lookup: Lookup = await cache.query(lambda view: lookup_for(view, namespace, ""))
    found = await external.respond(ReadComponents("", reader, wanted, lookup, ""))
    folder = await external.respond(
        ReadBlob("", reader, found.by_id[found.root].blob(path), found.pull_secrets, True)
    )
    return folder, {"componentDescriptor": wanted.to_json(), "blueprint": {"ref": {"resourceName": path}}}
