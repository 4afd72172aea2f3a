"""The template functions of Gardener Landscaper. Jinja, Go and Spiff templates can all call them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from landscaper.api.files.components import (
    Blob,
    Component,
    Components,
    component_id,
    image_reference,
    matches,
)
from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.engine.blueprint.template_requests import TemplateResponses
from landscaper.formats import yaml
from landscaper.formats.folders import decoded

_KUBECONFIG_FIELDS = ("kubeconfig", "expirationTimestamp", "expirationTimestampReadable")


@dataclass(frozen=True)
class Functions:
    components: Components | None
    responses: TemplateResponses
    annotations: Mapping[str, str] = field(default_factory=dict)
    """The blueprint's annotations, which can choose the schema version of descriptors."""
    check_target: Callable[[str], None] | None = None
    """Raises BadInput for the name of a Target that the blueprint may not use."""

    def descriptor(self, component: Component) -> Json:
        published = self._all.by_id[self._all.root].schema_version
        return component.in_schema(self.annotations.get("ocmSchemaVersion") or published)

    def by_name(self) -> dict[str, Callable[..., Any]]:
        functions: dict[str, Callable[..., Any]] = {
            "getResource": lambda *given: self._resources(*given)[0],
            "getResources": self._resources,
            "getResourceKey": lambda address: self.blob_at(address).key,
            "getResourceContent": lambda address: decoded(self.content_at(address), str(address)),
            "getImageReference": self._image_reference,
            "getComponent": self._component,
            "getRepositoryContext": self._repository_context,
            "parseOCIRef": _split_reference,
            "ociRefRepo": lambda reference: _split_reference(reference)[0],
            "ociRefVersion": lambda reference: _split_reference(reference)[1],
            "getOidcKubeconfig": self._oidc_kubeconfig,
        }
        for name in ("getServiceAccountKubeconfig", "getShootAdminKubeconfig"):
            functions[name] = partial(self._kubeconfig, name, False)
            functions[f"{name}WithExpirationTimestamp"] = partial(self._kubeconfig, name, True)
        return functions

    def blob_at(self, address: Any) -> Blob:
        component, name, identity = self._resolve(address)
        return component.blob(name, identity)

    def content_at(self, address: Any) -> bytes:
        return self.responses.blob(self.blob_at(address))

    def _resolve(self, address: Any) -> tuple[Component, str, Json]:
        """Takes a cd:// URL, or OCM's relative artifact reference as a map or as YAML."""
        if isinstance(address, str) and "resource" in address and "://" not in address:
            address = yaml.load_small(address) if ":" in address else address
        if not isinstance(address, Mapping):
            return *self._all.resolve(str(address)), {}
        try:
            identity, path = dict(address["resource"]), address.get("referencePath") or ()
            return self._all.referred(str(each["name"]) for each in path), str(identity.pop("name")), identity
        except (KeyError, TypeError, ValueError):
            example = "{resource: {name: chart}, referencePath: [{name: db}]}"
            raise BadInput(f"a reference to a resource looks like {example}") from None

    def _image_reference(self, *given: Any) -> str:
        """Takes the arguments of getResource, or the one of getResourceKey."""
        if len(given) == 1:
            component, name, identity = self._resolve(given[0])
            resource = component.resource(name, identity)
        else:
            resource = self._resources(*given)[0]
        if not (found := image_reference(resource)):
            raise BadInput(f'the resource "{resource.get("name")}" has no imageReference in its access')
        return found

    @property
    def _all(self) -> Components:
        if not self.components:
            raise BadInput("the Installation has no componentDescriptor")
        return self.components

    def _owner_and_selector(self, given: tuple[Any, ...]) -> tuple[Component, dict[str, Any]]:
        """Splits a function's arguments into a component and a selector.

        If the first argument is not a descriptor, the component is the Installation's own.
        """
        named = bool(given) and isinstance(given[0], dict) and "component" in given[0]
        owner = self._all.by_id.get(component_id(given[0])) if named else self._all.by_id[self._all.root]
        pairs = given[named:]
        if not owner or not pairs or len(pairs) % 2 or not all(isinstance(each, str) for each in pairs):
            raise BadInput('give a component descriptor and pairs of strings, as in .cd "name" "image"')
        return owner, dict(zip(pairs[::2], pairs[1::2], strict=True))

    def _resources(self, *given: Any) -> list[Json]:
        return _matching(*self._owner_and_selector(given), "resources")

    def _component(self, *given: Any) -> Json:
        owner, selector = self._owner_and_selector(given)
        name = _matching(owner, selector, "componentReferences")[0]["name"]
        return self.descriptor(self._all.by_id[owner.references[name]])

    def _repository_context(self, descriptor: Any = None) -> Json | None:
        contexts = (descriptor or self._all.by_id[self._all.root].descriptor)["component"][
            "repositoryContexts"
        ]
        return dict(contexts[-1]) if contexts else None

    def _kubeconfig(
        self, function: str, detailed: bool, name: str, namespace: str, seconds: Any, target: Any
    ) -> Any:
        if not isinstance(name, str) or not isinstance(namespace, str) or not str(seconds).isdigit():
            raise BadInput(f"{function} takes a name, a namespace, seconds and a Target")
        parameters = {
            "name": name,
            "namespace": namespace,
            "seconds": int(seconds),
            "target": self._name_of(target),
        }
        credential = self.responses.credential(function=function, **parameters)
        return (
            {each: credential[each] for each in _KUBECONFIG_FIELDS} if detailed else credential["kubeconfig"]
        )

    def _oidc_kubeconfig(self, issuer: str, client: str, target: Any) -> Any:
        parameters = {"issuer": str(issuer), "client": str(client), "target": self._name_of(target)}
        return self.responses.credential(function="getOidcKubeconfig", **parameters)["kubeconfig"]

    def _name_of(self, target: Any) -> str:
        """Returns the name of a Target argument. Only that is used, so a template cannot forge a Target."""
        try:
            name = str(target["metadata"]["name"])
        except (KeyError, TypeError):
            raise BadInput("its last argument must be an imported Target") from None
        if self.check_target:
            self.check_target(name)
        return name


def _matching(owner: Component, selector: dict[str, Any], section: str) -> list[Json]:
    entries = owner.descriptor["component"][section]
    found = [each for each in entries if matches(each, selector)]
    if not found:
        wanted = ", ".join(f'{key} "{value}"' for key, value in selector.items())
        raise BadInput(f"{owner.id} has no {section} with {wanted}")
    return found


def _split_reference(reference: str) -> list[str]:
    if "@" in reference:
        repository, _, version = reference.partition("@")
        return [repository, version]
    repository, colon, version = reference.rpartition(":")
    if not colon or "/" in version:
        raise BadInput(f'the OCI reference "{reference}" has no tag or digest')
    return [repository, version]


NAMES = tuple(Functions(None, TemplateResponses()).by_name())
