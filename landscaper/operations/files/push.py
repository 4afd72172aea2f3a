"""Builds OCM component versions from a constructor file, and publishes them to an OCI registry."""

import os
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import orjson

from landscaper.api.files.components import component_id
from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import decoded
from landscaper.operations.console import Console
from landscaper.operations.files.objects import text_of
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.errors import Missing
from landscaper.sources.oci.keyring import DOCKER_HUB, Login, basic
from landscaper.sources.oci.registry import IMAGE_MANIFEST, Reference, Repository, described
from landscaper.sources.ocm.components import DESCRIPTOR_FILE, repository_of, tag_of
from landscaper.sources.ocm.constructor import Built, build, tar_of

_HUB_ADDRESS = "https://index.docker.io/v1/"
_TOKEN_USER = "<token>"
_NONE_STORED = "credentials not found"
_CONFIG = "application/vnd.ocm.software.component.config.v1+json"
_DESCRIPTOR = "application/vnd.ocm.software.component-descriptor.v2+yaml+tar"


async def push(
    console: Console,
    file: Path,
    destination: str,
    plain_http: bool,
    overwrite: bool,
    variables: dict[str, str],
) -> None:
    host, _, path = destination.rpartition("://")[2].strip("/").partition("/")
    context = {"type": "OCIRegistry", "baseUrl": host, "subPath": path, "componentNameMapping": "urlPath"}
    due = []
    # Every component is checked before the first one is pushed.
    for built in build(file, text_of(file)[1], variables, context):
        component, name = built.descriptor["component"], component_id(built.descriptor)
        reference = Reference.parse(repository_of(context, component["name"]))
        repository = Repository(reference, docker_login(reference.repository), AccessPolicy(), plain_http)
        manifest, blobs = _artifact(built)
        existing = None
        with suppress(Missing):
            existing = await repository.manifest(tag_of(component["version"]))
        if existing == manifest:
            console.say(f"{name} is unchanged")
        elif existing and not overwrite:
            raise BadInput(f"{name} exists with other content; raise its version, or give --overwrite")
        else:
            due.append((name, repository, tag_of(component["version"]), manifest, blobs))
    for name, repository, tag, manifest, blobs in due:
        await repository.push(tag, manifest, blobs)
        console.say(f"{name} is pushed")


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


def docker_login(repository: str) -> Credentials:
    """Reads Docker's config.json or its credential helper, for a name like registry.example.com/platform."""
    file = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    if not file.exists():
        return Credentials()
    text, host = decoded(file.read_bytes(), str(file)).strip() or "{}", repository.partition("/")[0]
    addresses = (_HUB_ADDRESS, *DOCKER_HUB) if host in DOCKER_HUB else (host,)
    try:
        config = orjson.loads(text)
        helpers = config.get("credHelpers") or {}
        helper = next(
            (helpers[address] for address in addresses if address in helpers), config.get("credsStore")
        )
    except (AttributeError, TypeError, ValueError):
        raise BadInput(f"{file} is no Docker configuration") from None
    if helper and (login := _run_helper(f"docker-credential-{helper}", addresses[0])):
        return Credentials(keyring=(login,))
    return Credentials.from_secret({".dockerconfigjson": text.encode()}, repository)


@cache
def _run_helper(helper: str, address: str) -> Login | None:
    if not shutil.which(helper):
        raise BadInput(f"Docker's config.json names the program {helper}, which is not installed")
    # The helper inherits the user's environment and terminal, as it may use a keychain or a cloud login.
    ran = subprocess.run([helper, "get"], input=address, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode:
        if _NONE_STORED in ran.stdout:
            return None
        raise BadInput(f"{helper} has failed: {ran.stdout.strip() or f'status {ran.returncode}'}")
    try:
        response = orjson.loads(ran.stdout)
        user, secret = response["Username"].strip(), response["Secret"].strip()
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{helper} did not answer with a Username and a Secret") from None
    if not secret:
        return None
    return Login(identity_token=secret) if user == _TOKEN_USER else Login(basic(user, secret))
