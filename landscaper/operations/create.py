"""Writes an Installation for a blueprint, with placeholders for its imports."""

import re
from collections.abc import Iterable
from textwrap import indent

from landscaper.api import names
from landscaper.api.files.components import Lookup
from landscaper.api.kinds.installation import ComponentLocation, ComponentReference
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput, suggestion
from landscaper.driver.cache import cached_landscape
from landscaper.driver.responder import ExternalResponder
from landscaper.engine.blueprint.placeholders import Stubs, stubs_for
from landscaper.engine.core.requests import ReadBlob, ReadComponents, ReadSource
from landscaper.engine.inputs.components import lookup_for
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.kube.client import Client
from landscaper.operations.files.offline import worker_calls
from landscaper.operations.files.values import given_values
from landscaper.operations.wait import wait_until_observed
from landscaper.sources.access import AccessPolicy
from landscaper.sources.fetcher import Fetcher


def installation_text(
    key: Key, folder: Folder, spec: Json, target: str, value_files: Iterable[str], assignments: Iterable[str]
) -> str:
    """Returns YAML, with the optional imports as comments. `spec` says where the blueprint is."""
    name = key.name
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
    metadata = {"name": name} | ({"namespace": key.namespace} if key.namespace else {})
    spec = spec | {field: content for field, content in wiring.items() if content}
    obj = {"apiVersion": names.API_VERSION, "kind": "Installation", "metadata": metadata, "spec": spec}
    text = yaml.dump(obj)
    if optional := {field: value for field, value in stubs.optional.items() if field not in values}:
        text += ("" if values else "  values:\n") + indent(yaml.dump(optional), "    # ")
    return text


def name_for(path: str) -> str:
    meaningful = [
        word for word in path.lower().split("/") if word != "blueprint" and not re.match(r"v?\d|$", word)
    ]
    return re.sub("[^a-z0-9]+", "-", "".join(meaningful[-1:])).strip("-")[:63] or "app"


async def fetch_blueprint(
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
