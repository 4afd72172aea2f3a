"""Reads component versions from OCI registries, in the layout of the Open Component Model."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import orjson

from landscaper.api.files.components import (
    NO_DIGEST,
    OCI_DIGEST,
    Blob,
    Component,
    Components,
    Digest,
    Lookup,
    image_reference,
)
from landscaper.api.kinds.data import ComponentPattern
from landscaper.api.kinds.installation import ComponentLocation
from landscaper.api.meta.base import Json
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, NotYet, located
from landscaper.base.imports import lazy_module
from landscaper.base.limits import Budget
from landscaper.base.tasks import concurrently
from landscaper.formats import yaml
from landscaper.formats.archives import unpack
from landscaper.formats.folders import decoded
from landscaper.sources.errors import Missing
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.oci.registry import Reference, Repository
from landscaper.sources.signatures.blobs import checked

if TYPE_CHECKING:
    from landscaper.sources.signatures import descriptors as signed_descriptors
else:
    signed_descriptors = lazy_module("landscaper.sources.signatures.descriptors")

DESCRIPTOR_FILE = "component-descriptor.yaml"
_MAX_COMPONENTS = 500
_MAX_SIZE = 16 * 2**20
_INLINE_LABEL = "landscaper.gardener.cloud/component-descriptor"


def repository_of(context: Any, component: str) -> str:
    """Returns the component's OCI repository. It starts with http:// if the context's baseUrl does."""
    kind = str(context.get("type", "")) if isinstance(context, dict) else ""
    if kind.partition("/")[0].lower() != "ociregistry" or not isinstance(context.get("baseUrl"), str):
        raise BadInput("a repositoryContext must have the type ociRegistry and a baseUrl")
    match context.get("componentNameMapping"):
        case None | "" | "urlPath":
            name = f"component-descriptors/{component}"
        case "sha256-digest":
            name = hashlib.sha256(component.encode()).hexdigest()
        case _:
            raise BadInput("componentNameMapping must be urlPath or sha256-digest")
    base = context["baseUrl"].removeprefix("https://").removeprefix("oci://")
    return "/".join(part.strip("/") for part in (base, str(context.get("subPath") or ""), name) if part)


def tag_of(version: str) -> str:
    return version.replace("+", ".build-")


@dataclass(frozen=True)
class ComponentReader:
    fetcher: Fetcher
    namespace: str
    pull_secrets: tuple[str, ...]

    async def closure(self, wanted: ComponentLocation, lookup: Lookup, occasion: str) -> Components:
        """Returns the component with all that it references, directly or not.

        A version is cached and assumed not to change. A new value of `occasion` reads the registry again.
        """
        room = Budget(_MAX_SIZE, f"the component descriptors take more than {_MAX_SIZE // 2**20} MiB")
        sizes: set[tuple[str, int]] = set()

        def count(identity: str, text: bytes) -> None:
            """Charges each descriptor once, however many components refer to it."""
            if (identity, len(text)) not in sizes:
                sizes.add((identity, len(text)))
                room.spend(len(text))

        fetch = partial(self._component, lookup, occasion, count)
        if wanted.inline or not wanted.ref:
            root = Component.parse(wanted.inline)
            context = (root.descriptor["component"]["repositoryContexts"] or [lookup.repository])[-1]
        else:
            context = wanted.ref.repository_context or lookup.repository
            root = await fetch(ComponentPattern(**wanted.ref.model_dump() | {"repository_context": context}))
        found, level = {root.id: root}, [root]

        async def referred(reference: Json) -> Component:
            for label in reference.get("labels") or []:
                if isinstance(label, dict) and label.get("name") == _INLINE_LABEL:
                    value = label.get("value")
                    if isinstance(value, str):
                        count(value, text := await asyncio.to_thread(_as_json, value))
                        return await asyncio.to_thread(_from_json, text, "")
                    return Component.parse(value)
            pattern = ComponentPattern(
                component_name=reference["componentName"], version=reference["version"]
            )
            return await fetch(pattern.replace(repository_context=context))

        for component in level:
            references = component.descriptor["component"]["componentReferences"]
            if len(references) > _MAX_COMPONENTS:
                raise BadInput(f"{component.id} refers to more than {_MAX_COMPONENTS} components")
            others = await concurrently(referred, references, at_once=8)
            ids = {reference["name"]: other.id for reference, other in zip(references, others, strict=True)}
            found[component.id] = component.replace(references=ids)
            level += [found.setdefault(other.id, other) for other in others if other.id not in found]
            if len(found) > _MAX_COMPONENTS:
                raise BadInput(f"{root.id} refers to more than {_MAX_COMPONENTS} components")
        if lookup.signer:
            found = await asyncio.to_thread(signed_descriptors.verified, found, root.id, lookup.signer)
            await self._check_images(found.values())
        return Components(root=root.id, by_id=found, pull_secrets=self.pull_secrets)

    async def _check_images(self, components: Iterable[Component]) -> None:
        """Checks that each image's address leads to what was signed, since templates pass it on to pods."""

        async def check(image: tuple[str, Digest]) -> None:
            address, signed = image
            with located(f"the image {address}"):
                found = address.partition("@")[2] or await self._manifest_at(_with_registry(address))
                if found != signed.manifest:
                    raise BadInput(f"it has the digest {found}, but {signed.manifest} was signed")

        images = {
            (address, signed)
            for component in components
            for resource in component.descriptor["component"]["resources"]
            if (address := image_reference(resource))
            and (signed := component.blob_of(resource).digest)
            and signed.value != NO_DIGEST
        }
        await concurrently(check, sorted(images, key=str), at_once=8)

    async def _manifest_at(self, address: str) -> str:
        repository, _ = await self._repository(address)
        return await repository.digest_of(
            Reference.parse(address.removeprefix("http://")).version or "latest"
        )

    async def content(self, blob: Blob) -> bytes:
        """Returns the content of a resource. That of a signed component must match its signed digest."""
        access, kind, signed = blob.access, str(blob.access.get("type", "")).partition("/")[0], blob.digest
        if kind in ("localBlob", "localOciBlob") and blob.repository:
            wanted = str(access.get("localReference") or access.get("digest")).replace("sha256.", "sha256:")
            repository, credentials = await self._repository(blob.repository)
            content = await self._cached(
                blob.repository, credentials + wanted, partial(repository.blob, wanted)
            )
        elif kind in ("ociRegistry", "ociArtifact", "ociImage", "OCIImage"):
            address = str(access.get("imageReference"))
            repository, credentials = await self._repository(address)
            if signed and signed.normalisation_algorithm == OCI_DIGEST:
                # What is fetched by its digest is checked against it.
                manifest, signed = signed.manifest, None
            else:
                manifest = await self._manifest_at(address)
            content = await self._cached(address, credentials + manifest, partial(repository.layer, manifest))
        else:
            raise BadInput(f'content cannot be read through the access type "{kind}" here')
        return await asyncio.to_thread(checked, content, signed) if signed else content

    async def _component(
        self, lookup: Lookup, occasion: str, count: Callable[[str, bytes], None], original: ComponentPattern
    ) -> Component:
        wanted = overwritten(original, lookup)
        name, version = wanted.component_name, wanted.version
        matching = [
            one
            for one in lookup.resolvers
            if f"{name}/".startswith(one.prefix.rstrip("/") + "/") or not one.prefix
        ]
        ranked = sorted(matching, key=lambda one: (-one.priority, -len(one.prefix)))
        contexts = list(filter(None, [wanted.repository_context, *(one.repository for one in ranked)]))
        misses = []
        with located(f"component {name}:{version}"):
            for address in (repository_of(context, name) for context in contexts):
                repository, credentials = await self._repository(address)
                fetch = partial(_descriptor, repository, version)
                try:
                    text = await self._cached(address, f"{credentials}{version} {occasion}", fetch)
                except Missing as error:
                    misses.append(str(error))
                else:
                    count(f"{address}:{version}", text)
                    component = await asyncio.to_thread(_from_json, text, address)
                    # Otherwise, an older release with a valid signature could stand in for this one.
                    if lookup.signer and component.id != f"{name}:{version}":
                        raise BadInput(f"the registry has the descriptor of {component.id} under that name")
                    return component
            if misses:
                raise NotYet("; ".join(misses))
            raise BadInput("neither it nor its Context has a repositoryContext or a resolver")

    async def _repository(self, address: str) -> tuple[Repository, str]:
        """Returns the repository, and a digest of its credentials for use in cache keys."""
        reference = Reference.parse(address.removeprefix("http://"))
        credentials = await self.fetcher.pull_credentials(self.namespace, self.pull_secrets, reference)
        repository = self.fetcher.registry(reference, credentials, address.startswith("http://"))
        return repository, digest([(each.authorization, each.identity_token) for each in credentials.logins])

    async def _cached(self, address: str, version: str, fetch: Callable[[], Awaitable[bytes]]) -> bytes:
        return await self.fetcher.cache.fetched(("component", self.namespace, address, version), fetch, len)


def _with_registry(image: str) -> str:
    host, slash, _ = image.partition("/")
    return image if slash and (host == "localhost" or {".", ":"} & set(host)) else f"docker.io/{image}"


def overwritten(original: ComponentPattern, lookup: Lookup) -> ComponentPattern:
    """Applies the ComponentVersionOverwrites.

    Each is matched against the original reference, and each field is replaced at most once.
    """
    given, changes = dict(original), dict[str, Any]()
    for overwrite in lookup.overwrites:
        wanted, new = (
            {name: value for name, value in each if value}
            for each in (overwrite.source, overwrite.substitution)
        )
        if wanted.items() <= given.items() and not new.keys() & changes.keys():
            changes |= new
    return original.replace(**changes)


async def _descriptor(repository: Repository, version: str) -> bytes:
    """Fetches a component descriptor. It is returned as JSON, which is quicker than YAML to parse again."""
    try:
        manifest = orjson.loads(await repository.manifest(tag_of(version)))
        config = orjson.loads(await repository.blob(manifest["config"]["digest"]))
        layer = config["componentDescriptorLayer"]
        content = await repository.blob(layer["digest"])
        packed = "tar" in layer["mediaType"]
    except (KeyError, TypeError, ValueError):
        raise BadInput("what the registry has under that name is no component version") from None
    if packed:
        content = (await asyncio.to_thread(unpack, content)).read(DESCRIPTOR_FILE)
    return await asyncio.to_thread(_as_json, decoded(content, "the descriptor"))


def _as_json(text: str) -> bytes:
    return orjson.dumps(yaml.load(text))


def _from_json(text: bytes, repository: str) -> Component:
    return Component.parse(orjson.loads(text), repository)
