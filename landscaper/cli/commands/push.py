"""`landscaper push` builds OCM component versions and publishes them to an OCI registry."""

import asyncio
from contextlib import suppress
from pathlib import Path

import click
import orjson

from landscaper.api.files.components import component_id
from landscaper.api.meta.base import Json
from landscaper.cli import options
from landscaper.cli.files.docker_login import docker_login
from landscaper.cli.files.objects import text_of
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from landscaper.sources.access import AccessPolicy
from landscaper.sources.components import DESCRIPTOR_FILE, repository_of, tag_of
from landscaper.sources.constructor import Built, build, tar_of
from landscaper.sources.errors import Missing
from landscaper.sources.oci import IMAGE_MANIFEST, Reference, Repository, described

_CONFIG = "application/vnd.ocm.software.component.config.v1+json"
_DESCRIPTOR = "application/vnd.ocm.software.component-descriptor.v2+yaml+tar"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--to", "destination", required=True, metavar="REPO", help="Such as registry.example.com/platform."
)
@click.option(
    "--plain-http", is_flag=True, help="Use HTTP without TLS. A registry on loopback needs no flag."
)
@click.option("--overwrite", is_flag=True, help="Replace a version that exists with other content.")
@options.variables
def command(
    file: Path, destination: str, plain_http: bool, overwrite: bool, variables: dict[str, str]
) -> None:
    """Builds the component versions in an OCM constructor file, and publishes them.

    It uses the credentials of `docker login`.
    """
    host, _, path = destination.rpartition("://")[2].strip("/").partition("/")
    context = {"type": "OCIRegistry", "baseUrl": host, "subPath": path, "componentNameMapping": "urlPath"}
    asyncio.run(_publish(build(file, text_of(file)[1], variables, context), context, plain_http, overwrite))


async def _publish(components: list[Built], context: Json, plain_http: bool, overwrite: bool) -> None:
    due = []
    # Every component is checked before the first one is pushed.
    for built in components:
        component, name = built.descriptor["component"], component_id(built.descriptor)
        reference = Reference.parse(repository_of(context, component["name"]))
        repository = Repository(reference, docker_login(reference.repository), AccessPolicy(), plain_http)
        manifest, blobs = _artifact(built)
        existing = None
        with suppress(Missing):
            existing = await repository.manifest(tag_of(component["version"]))
        if existing == manifest:
            click.echo(f"{name} is unchanged")
        elif existing and not overwrite:
            raise BadInput(f"{name} exists with other content; raise its version, or give --overwrite")
        else:
            due.append((name, repository, tag_of(component["version"]), manifest, blobs))
    for name, repository, tag, manifest, blobs in due:
        await repository.push(tag, manifest, blobs)
        click.echo(f"{name} is pushed")


def _artifact(built: Built) -> tuple[bytes, list[bytes]]:
    descriptor = tar_of({DESCRIPTOR_FILE: yaml.dump(built.descriptor, sort_keys=True).encode()})
    layers = [(_DESCRIPTOR, descriptor), *built.blobs]
    config = orjson.dumps({"componentDescriptorLayer": described(*layers[0])})
    manifest = {
        "schemaVersion": 2,
        "mediaType": IMAGE_MANIFEST,
        "config": described(_CONFIG, config),
        "layers": [described(*layer) for layer in layers],
        "annotations": {"software.ocm.componentversion": component_id(built.descriptor)},
    }
    return orjson.dumps(manifest), [config, *(content for _, content in layers)]
