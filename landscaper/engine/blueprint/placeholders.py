"""Makes placeholder values for a blueprint's imports and exports, where no real values are at hand."""

from dataclasses import dataclass, field
from typing import Any

from landscaper.api.files.blueprint import Port
from landscaper.api.meta.base import Json
from landscaper.engine.blueprint.loader import LoadedBlueprint, load_blueprint
from landscaper.formats.folders import Folder

_MAX_DEPTH = 8


@dataclass
class Stubs:
    """The values, target imports and exports with which `landscaper create` fills a new Installation."""

    required: Json = field(default_factory=dict)
    optional: Json = field(default_factory=dict)
    targets: list[Json] = field(default_factory=list)
    exports: Json = field(default_factory=dict)


def stubs_for(arguments: tuple[Folder, str, str]) -> Stubs:
    """Returns placeholders for all that a blueprint imports and exports.

    The arguments are the blueprint's folder, the Installation's name and a Target's name, which may be empty.
    """
    folder, name, target = arguments
    blueprint, stubs = load_blueprint(folder, ""), Stubs()
    for port in blueprint.definition.imports:
        if port.port_type == "data":
            default = port.default.value if port.default else None
            value = placeholder_for(blueprint, port, port.name) if default is None else default
            (stubs.required if port.required else stubs.optional)[port.name] = value
        elif port.required or target:
            key = target or port.name
            shapes: Json = {
                "target": {"target": key},
                "targetList": {"targets": [key]},
                "targetMap": {"targetMap": {key: key}},
            }
            stubs.targets.append({"name": port.name, **shapes[port.port_type]})
    for export in blueprint.definition.exports:
        section, reference = ("data", "dataRef") if export.port_type == "data" else ("targets", "target")
        stubs.exports.setdefault(section, []).append(
            {"name": export.name, reference: f"{name}-{export.name.lower()}"}
        )
    return stubs


def placeholder_for(blueprint: LoadedBlueprint, port: Port, label: str) -> Any:
    """Returns a value in the shape of the port's schema. Its strings name their path, as in `<db.host>`."""
    if port.json_schema is None:
        return f"<{label}>"
    bundle = blueprint.schemas.bundled(port)
    return _example(bundle, bundle, label, _MAX_DEPTH)


def _example(schema: Any, bundle: Json, label: str, depth: int) -> Any:
    if not isinstance(schema, dict) or not depth:
        return f"<{label}>"
    if isinstance(reference := schema.get("$ref"), str):
        referred: Any = bundle
        for segment in reference.split("/")[1:]:
            referred = referred.get(segment) if isinstance(referred, dict) else None
        return _example(referred, bundle, label, depth - 1)
    candidates = [schema[word] for word in ("const", "default") if word in schema]
    if candidates := candidates + schema.get("enum", []) + schema.get("examples", []):
        return candidates[0]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = schema.get("properties", {}).items()
            return {name: _example(field, bundle, f"{label}.{name}", depth - 1) for name, field in fields}
        case "array":
            return [_example(schema.get("items"), bundle, f"{label}[0]", depth - 1)]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return False
    return f"<{label}>"
