"""The wiring that a blueprint asks for, with a stub for each import."""

from dataclasses import dataclass, field

from landscaper.api.meta.base import Json
from landscaper.engine.blueprint.loader import load_blueprint
from landscaper.engine.simulation.placeholders import stand_in
from landscaper.formats.folders import Folder


@dataclass
class Stubs:
    required: Json = field(default_factory=dict)
    optional: Json = field(default_factory=dict)
    targets: list[Json] = field(default_factory=list)
    exports: Json = field(default_factory=dict)


def stubs_for(order: tuple[Folder, str, str]) -> Stubs:
    """Gets the blueprint, the Installation's name and that of a Target."""
    folder, name, target = order
    blueprint, stubs = load_blueprint(folder, ""), Stubs()
    for port in blueprint.definition.imports:
        if port.port_type == "data":
            has_default = port.default and port.default.value is not None
            value = (
                port.default.value if port.default and has_default else stand_in(blueprint, port, port.name)
            )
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
