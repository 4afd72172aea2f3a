"""Models for the component versions of the Open Component Model (OCM), and for how they are found."""

import base64
from functools import cached_property
from typing import Any, Self

import orjson
from pydantic import Field

from landscaper.api.kinds.data import Overwrite
from landscaper.api.meta.base import Json, Model
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, suggestion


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


class Blob(Model):
    """Everything that is needed to fetch one resource of a component."""

    name: str
    access: Json
    repository: str = ""
    """The OCI repository of the resource's component, which is where a local blob is stored."""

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

    @property
    def id(self) -> str:
        return component_id(self.descriptor)

    def blob(self, name: str) -> Blob:
        resources = {each.get("name"): each for each in reversed(self.descriptor["component"]["resources"])}
        if name not in resources:
            raise BadInput(f'{self.id} has no resource "{name}"{suggestion(name, map(str, resources))}')
        return Blob(name=name, access=resources[name].get("access") or {}, repository=self.repository)


class Components(Model):
    """A root component together with all components that it refers to, directly or indirectly."""

    root: str
    by_id: dict[str, Component]
    pull_secrets: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        return digest([self.root, {name: each.to_json() for name, each in self.by_id.items()}])

    def resolve(self, address: str) -> tuple[Component, str]:
        """Returns the component and the resource name for cd://[componentReferences/NAME/]resources/NAME."""
        segments, component = address.removeprefix("cd://").strip("/").split("/"), self.by_id[self.root]
        while segments[0] == "componentReferences" and len(segments) > 2:
            if segments[1] not in component.references:
                hint = suggestion(segments[1], component.references)
                raise BadInput(f'{component.id} has no component reference "{segments[1]}"{hint}')
            component, segments = self.by_id[component.references[segments[1]]], segments[2:]
        if not address.startswith("cd://") or len(segments) != 2 or segments[0] != "resources":
            raise BadInput(
                f'"{address}" must look like cd://resources/NAME or cd://componentReferences/NAME/resources/NAME'
            )
        return component, segments[1]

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
