"""Models for the component versions of the Open Component Model (OCM), and for how they are found."""

import base64
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import orjson
from pydantic import Field

from landscaper.api.kinds.data import Overwrite
from landscaper.api.meta.base import Json, Model
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, suggestion

V3 = "ocm.software/v3alpha1"
OCI_DIGEST = "ociArtifactDigest/v1"
# OCM writes this in place of the digest of a resource that the signer has excluded.
NO_DIGEST = "NO-DIGEST"


class Digest(Model):
    hash_algorithm: str = NO_DIGEST
    normalisation_algorithm: str = ""
    value: str = NO_DIGEST

    @property
    def manifest(self) -> str:
        """The digest of an OCI artifact, as registries write it."""
        return f"sha256:{self.value}"


class TrustedSigner(Model):
    """The name of a signature, with one of the key and the CA certificates that verify it, in PEM."""

    name: str
    public_key: str = ""
    ca_certificate: str = ""


class Resolver(Model):
    repository: Json
    prefix: str = ""
    priority: int = 10


class Lookup(Model):
    """The settings for finding component versions, taken from an Installation and its Context."""

    repository: Json | None = None
    resolvers: tuple[Resolver, ...] = ()
    overwrites: tuple[Overwrite, ...] = ()
    pull_secrets: tuple[str, ...] = ()
    signer: TrustedSigner | None = None


class Blob(Model):
    """Everything that is needed to fetch one resource of a component."""

    name: str
    access: Json
    repository: str = ""
    """The OCI repository of the resource's component, which is where a local blob is stored."""
    digest: Digest | None = None
    """What the content must match. It is set if the component's signature was verified."""

    @property
    def chart_address(self) -> tuple[str, str, str] | None:
        """The repository, name and version of a chart that is in a chart repository."""
        given = {name: str(value) for name, value in self.access.items()}
        if url := given.get("helmChartRepoUrl"):
            return url, given.get("helmChartName", ""), given.get("helmChartVersion", "")
        name, _, version = given.get("helmChart", "").partition(":")
        return (given.get("helmRepository", ""), name, version or given.get("version", "")) if name else None

    @property
    def key(self) -> str:
        """The blob as a string. The template function getResourceKey returns it for `chart.resourceRef`."""
        return base64.b64encode(orjson.dumps(self.to_json(), option=orjson.OPT_SORT_KEYS)).decode()

    @classmethod
    def from_key(cls, key: str) -> Self:
        try:
            return cls.model_validate_json(base64.b64decode(key))
        except ValueError:
            raise BadInput("a resourceRef must be what getResourceKey returns") from None


class Component(Model):
    descriptor: Json
    """The component descriptor, in the form of schema version v2."""
    repository: str = ""
    references: dict[str, str] = Field(default_factory=dict)
    """The ID of the component that each reference resolved to, after overwrites."""
    schema_version: str = "v2"
    """The schema version in which the descriptor was published."""
    signed: bool = False
    """Whether a verified signature covers the descriptor."""
    signatures: Any = Field(None, exclude=True)
    nested_digests: Any = Field(None, exclude=True)
    """Only the verification needs these two fields of the published descriptor, so they are not stored."""

    @classmethod
    def parse(cls, raw: Any, repository: str = "") -> Self:
        return cls(
            descriptor=normalize_descriptor(raw),
            repository=repository,
            schema_version="v2" if "component" in raw else V3,
            signatures=raw.get("signatures"),
            nested_digests=raw.get("nestedDigests"),
        )

    @property
    def id(self) -> str:
        return component_id(self.descriptor)

    def in_schema(self, version: str) -> Json:
        """Returns the descriptor for templates. In v3alpha1, it also keeps the fields of v2."""
        if version != V3:
            return self.descriptor
        metadata = dict(self.descriptor["component"])
        contexts = metadata.pop("repositoryContexts")
        spec = {field: metadata.pop(field) for field in ("resources", "sources")}
        spec["references"] = metadata.pop("componentReferences")
        if isinstance(provider := metadata.get("provider"), str):
            metadata["provider"] = {"name": provider}
        kind = {"apiVersion": V3, "kind": "ComponentVersion"}
        return self.descriptor | kind | {"metadata": metadata, "repositoryContexts": contexts, "spec": spec}

    def resource(self, name: str, identity: Json | None = None) -> Json:
        """Returns the first resource with the name whose version and extraIdentity match `identity`."""
        resources = self.descriptor["component"]["resources"]
        for each in resources:
            if each.get("name") == name and matches(each, identity or {}):
                return dict(each)
        hint = suggestion(name, (str(each.get("name")) for each in resources))
        raise BadInput(f'{self.id} has no resource "{name}"{f" with {identity}" if identity else hint}')

    def blob(self, name: str, identity: Json | None = None) -> Blob:
        return self.blob_of(self.resource(name, identity))

    def blob_of(self, resource: Json) -> Blob:
        return Blob(
            name=str(resource.get("name")),
            access=resource.get("access") or {},
            repository=self.repository,
            digest=Digest.model_validate(resource.get("digest") or {}) if self.signed else None,
        )


class Components(Model):
    """A root component together with all components that it refers to, directly or indirectly."""

    root: str
    by_id: dict[str, Component]
    pull_secrets: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        return digest([self.root, {name: each.to_json() for name, each in self.by_id.items()}])

    @property
    def is_signed(self) -> bool:
        return self.by_id[self.root].signed

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """The digest of each descriptor, by which a deployer recognizes those that the core has verified."""
        return {name: digest(each.descriptor, 64) for name, each in self.by_id.items()}

    def resolve(self, address: str) -> tuple[Component, str]:
        """Returns the component and the resource name for cd://[componentReferences/NAME/]resources/NAME."""
        *path, name = address.removeprefix("cd://").strip("/").split("/")
        kinds = ["componentReferences"] * (len(path) // 2) + ["resources"]
        if not address.startswith("cd://") or path[::2] != kinds:
            raise BadInput(
                f'"{address}" must look like cd://resources/NAME or cd://componentReferences/NAME/resources/NAME'
            )
        return self.referred(path[1::2]), name

    def referred(self, path: Iterable[str]) -> Component:
        """Follows the references with these names, starting at the root."""
        component = self.by_id[self.root]
        for name in path:
            if name not in component.references:
                hint = suggestion(name, component.references)
                raise BadInput(f'{component.id} has no component reference "{name}"{hint}')
            component = self.by_id[component.references[name]]
        return component

    def reachable_from(self, root: str) -> "Components":
        """Returns the components that are reachable from `root`, with that one as their root."""
        reached, frontier = {root}, [root]
        for each in frontier:
            fresh = [
                other for other in dict.fromkeys(self.by_id[each].references.values()) if other not in reached
            ]
            reached.update(fresh)
            frontier += fresh
        by_id = {each: self.by_id[each] for each in frontier}
        return Components(root=root, by_id=by_id, pull_secrets=self.pull_secrets)


def matches(entry: Json, selector: Json) -> bool:
    """Whether a resource or reference has all of the selector's values, as fields or in its extraIdentity."""
    return selector.items() <= ((entry.get("extraIdentity") or {}) | entry).items()


def image_reference(resource: Json) -> str:
    access = resource.get("access") or {}
    return str(access.get("imageReference") or (access.get("globalAccess") or {}).get("imageReference") or "")


def has_no_access(resource: Json) -> bool:
    return (resource.get("access") or {}).get("type") in ("none", "None")


def component_id(descriptor: Json) -> str:
    return f"{descriptor['component']['name']}:{descriptor['component']['version']}"


def normalize_descriptor(raw: Any) -> Json:
    """Converts a descriptor of schema version v2 or v3alpha1 to v2, with every list present."""
    try:
        if "component" in raw:
            component = dict(raw["component"])
        else:
            spec = dict(raw.get("spec") or {})
            component = raw["metadata"] | {"componentReferences": spec.pop("references", None)} | spec
            component["repositoryContexts"] = raw.get("repositoryContexts")
        for field in ("resources", "sources", "componentReferences", "repositoryContexts"):
            component[field] = [dict(each) for each in component.get(field) or []]
        texts = [component["name"], component["version"]]
        texts += [
            each[field]
            for each in component["componentReferences"]
            for field in ("name", "componentName", "version")
        ]
        if not all(isinstance(text, str) for text in texts):
            raise TypeError
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(
            "a component descriptor needs a name and a version as text, and so does each reference"
        ) from None
    return {"meta": {"schemaVersion": "v2"}, "component": component}
