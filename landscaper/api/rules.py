"""Evaluates the CRDs' CEL rules without a cluster, so that the command line can name the line at fault."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from landscaper.api import crds
from landscaper.api.meta.base import Json, Resource
from landscaper.formats import cel
from landscaper.formats.yaml import KeyPath

_schema_of = cache(crds.schema_of)


def violations(model: type[Resource], obj: Json) -> Iterator[tuple[KeyPath, str]]:
    """Yields the place and the message of each rule that the object breaks, innermost first.

    The object must fit its model. Rules that compare it with a stored version are skipped, as on a create.
    """
    return _violations(_schema_of(model), obj, ())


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
