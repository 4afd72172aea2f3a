"""Component versions of the Open Component Model, once they have been fetched."""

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
    """How to find component versions: what an Installation and its Context say."""

    repository: Json | None = None
    resolvers: tuple[Resolver, ...] = ()
    overwrites: tuple[Overwrite, ...] = ()
    pull_secrets: tuple[str, ...] = ()


class Blob(Model):
    """All that is needed to fetch one resource."""

    name: str
    access: Json
    repository: str = ""
    """The OCI repository of its component, for a local blob."""

    @property
    def key(self) -> str:
        """What getResourceKey gives, and chart.resourceRef takes."""
        return base64.b64encode(orjson.dumps(self.to_json(), option=orjson.OPT_SORT_KEYS)).decode()

    @classmethod
    def from_key(cls, key: str) -> Self:
        try:
            return cls.model_validate_json(base64.b64decode(key))
        except ValueError:
            raise BadInput("a resourceRef must be what getResourceKey returns") from None


class Component(Model):
    descriptor: Json
    """In the form of schema version v2."""
    repository: str = ""
    references: dict[str, str] = Field(default_factory=dict)
    """The ID of the component that each reference led to, after overwrites."""

    @property
    def id(self) -> str:
        return component_id(self.descriptor)

    def blob(self, name: str) -> Blob:
        resources = {each.get("name"): each for each in reversed(self.descriptor["component"]["resources"])}
        if name not in resources:
            raise BadInput(f'{self.id} has no resource "{name}"{suggestion(name, map(str, resources))}')
        return Blob(name=name, access=resources[name].get("access") or {}, repository=self.repository)


class Components(Model):
    """One component with all that it refers to, however far."""

    root: str
    by_id: dict[str, Component]
    pull_secrets: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        return digest([self.root, {name: each.to_json() for name, each in self.by_id.items()}])

    def resolve(self, address: str) -> tuple[Component, str]:
        """The component and the resource's name in cd://[componentReferences/NAME/]resources/NAME."""
        steps, component = address.removeprefix("cd://").strip("/").split("/"), self.by_id[self.root]
        while steps[0] == "componentReferences" and len(steps) > 2:
            if steps[1] not in component.references:
                hint = suggestion(steps[1], component.references)
                raise BadInput(f'{component.id} has no component reference "{steps[1]}"{hint}')
            component, steps = self.by_id[component.references[steps[1]]], steps[2:]
        if not address.startswith("cd://") or len(steps) != 2 or steps[0] != "resources":
            raise BadInput(
                f'"{address}" must look like cd://resources/NAME or cd://componentReferences/NAME/resources/NAME'
            )
        return component, steps[1]

    def seen_from(self, root: str) -> "Components":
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


def normal_descriptor(raw: Any) -> Json:
    """From schema version v2 or v3alpha1, with every list present."""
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
