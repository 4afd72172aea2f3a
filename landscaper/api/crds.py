"""Derives the CustomResourceDefinitions from the models.

It also evaluates their CEL rules without a cluster, so that the command line can name the line at fault.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from landscaper.api import names
from landscaper.api.kinds.controller_settings import ControllerSettings
from landscaper.api.kinds.data import ComponentVersionOverwrites, Context, DataObject, ExportGrant, Target
from landscaper.api.kinds.deployer_kinds import CriticalProblems, SyncObject
from landscaper.api.kinds.deployer_schema import SCHEMA_KINDS
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.notification import Notification
from landscaper.api.kinds.preview import DeployItemPreview
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Resource
from landscaper.formats import cel
from landscaper.formats.yaml import KeyPath

KINDS: tuple[type[Resource], ...] = (
    Installation,
    DeployItem,
    DeployItemPreview,
    DataObject,
    Target,
    Context,
    Source,
    Module,
    Fleet,
    TargetSync,
    ExportGrant,
    Notification,
    ComponentVersionOverwrites,
    *SCHEMA_KINDS,
    ControllerSettings,
    SyncObject,
    CriticalProblems,
)

# These fields are selectable, so that each deployer can watch only the objects of its own type.
_TYPE_FIELDS = {DeployItem: ".spec.type", DeployItemPreview: ".spec.item.type"}
_PRESERVE = "x-kubernetes-preserve-unknown-fields"


def definitions() -> list[Json]:
    return [definition(model) for model in KINDS]


def definition(model: type[Resource]) -> Json:
    kind = model.kind
    columns = [{"name": name, "type": "string", "jsonPath": path} for name, path in model.columns.items()]
    age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
    columns.insert(len(columns) - ("Message" in model.columns), age)
    version: Json = {"name": names.VERSION, "served": True, "storage": True}
    version["additionalPrinterColumns"] = columns
    if "status" in model.model_fields:
        version["subresources"] = {"status": {}}
    if model in _TYPE_FIELDS:
        version["selectableFields"] = [{"jsonPath": _TYPE_FIELDS[model]}]
    version["schema"] = {"openAPIV3Schema": schema_of(model)}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "shortNames": list(model.short_names),
                # `kubectl delete landscaper --all` must not reach beyond its namespace.
                "categories": ["landscaper"] if kind.namespaced else [],
            },
            "versions": [version],
        },
    }


def schema_of(model: type[Resource]) -> Json:
    source = model.model_json_schema()
    schema = _structural(source, source.get("$defs", {}))
    fields = schema["properties"]
    fields.update(apiVersion={"type": "string"}, kind={"type": "string"}, metadata={"type": "object"})
    if required := [name for name in schema.pop("required") if name != "metadata"]:
        schema["required"] = required
    if model in (Installation, Fleet, TargetSync):
        # The name is used as a label value, which has at most 63 characters.
        fields["metadata"]["properties"] = {"name": {"type": "string", "maxLength": 63}}
    if model in (Installation, Source, Module, Fleet, TargetSync, Notification):
        # Without this default, kstatus reports an object as ready before any controller has seen it.
        fields["status"]["default"] = {"observedGeneration": -1}
    return schema


def _structural(node: Json, definitions: Json) -> Json:
    """Converts a pydantic schema into a structural schema, which is what a CRD needs.

    Kubernetes allows no references or unions, and it prunes the fields that a schema does not name.
    """
    node = dict(node)
    if "anyOf" in node:
        (only,) = (option for option in node.pop("anyOf") if option.get("type") != "null")
        node = only | node
    if "$ref" in node:
        node = definitions[node.pop("$ref").rpartition("/")[2]] | node
    schema: dict[str, Any] = {}
    for keyword, value in node.items():
        match keyword:
            case "title" | "default" | "$defs":
                pass
            case "description":
                schema[keyword] = " ".join(value.split())
            case "properties":
                schema[keyword] = {name: _structural(field, definitions) for name, field in value.items()}
            case "additionalProperties" if value is True:
                schema[_PRESERVE] = True
            case "items" | "additionalProperties":
                schema[keyword] = _structural(value, definitions)
            case "const":
                schema["enum"] = [value]
            case _:
                schema[keyword] = value
    if "type" not in schema and "x-kubernetes-int-or-string" not in schema:
        schema[_PRESERVE] = True
    return dict(sorted(schema.items(), key=lambda entry: entry[0] in ("properties", "items")))


_cached_schema = cache(schema_of)


def violations(model: type[Resource], obj: Json) -> Iterator[tuple[KeyPath, str]]:
    """Yields the place and the message of each rule that the object breaks, innermost first.

    The object must fit its model. Rules that compare it with a stored version are skipped, as on a create.
    """
    return _violations(_cached_schema(model), obj, ())


def _violations(schema: Json, value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, dict):
        for name, member in value.items():
            if member_schema := schema.get("properties", {}).get(name, schema.get("additionalProperties")):
                yield from _violations(member_schema, member, (*path, name))
    elif isinstance(value, list) and "items" in schema:
        for index, member in enumerate(value):
            yield from _violations(schema["items"], member, (*path, index))
    for rule in schema.get("x-kubernetes-validations", ()):
        # `namespace` is a reserved word in CEL, so Kubernetes gives the field another name there.
        if "__namespace__" in rule["rule"] and "namespace" in value:
            value = value | {"__namespace__": value["namespace"]}
        if "oldSelf" not in rule["rule"] and cel.evaluate(rule["rule"], {"self": value}) is False:
            yield (*path, *rule.get("fieldPath", "").split(".")[1:]), rule["message"]
