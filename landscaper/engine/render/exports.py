"""Renders an Installation's exports. It runs tenants' templates, so controllers call it in a worker."""

from dataclasses import dataclass
from typing import NamedTuple

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.files.blueprint import ExportDefinition, TargetTemplate
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.parsing import dotted, parse
from landscaper.engine.blueprint.executions import Executions, blueprint_bindings, map_result, masking
from landscaper.engine.blueprint.functions import Functions
from landscaper.engine.blueprint.loader import LoadedBlueprint, load_blueprint
from landscaper.engine.blueprint.mappings import computed_names, mapping_results
from landscaper.engine.blueprint.template_requests import TemplateResponses
from landscaper.engine.inputs.snapshots import Snapshot
from landscaper.engine.inputs.stored_values import Value
from landscaper.engine.render.imports import check_target_type
from landscaper.formats.errors import BadInput, suggestion
from landscaper.formats.masking import secret_strings


@dataclass(frozen=True)
class ExportArguments:
    key: Key
    snapshot: Snapshot
    state: Json
    items: Json
    """The exports of each DeployItem, by the item's name."""
    data: dict[str, Value]
    """The data that the children export, by key. `targets` holds their Targets in the same way."""
    targets: dict[str, Value]


class Exported(NamedTuple):
    values: dict[str, Value]
    """The value of each export, by name. The value of a target export is a TargetTemplate."""
    state: Json


def render_exports(arguments: ExportArguments, responses: TemplateResponses) -> Exported:
    snapshot = arguments.snapshot
    sensitive_values = [
        value.content for value in (*arguments.data.values(), *arguments.targets.values()) if value.sensitive
    ]
    pins = (item.spec.source.pin for item in snapshot.items if item.spec.source)
    decrypts = any(pin and pin.decryption for pin in pins)
    sealed = snapshot.sealed or decrypts or bool(sensitive_values or responses.credentials)
    blueprint = load_blueprint(snapshot.folder, snapshot.folder_name)
    ports = blueprint.definition.exports
    has_secrets = sealed or any(port.sensitive for port in ports)
    scope = {
        "deployitems": arguments.items,
        "dataobjects": snapshot.data | {key: value.content for key, value in arguments.data.items()},
        "targets": snapshot.targets | {key: value.content for key, value in arguments.targets.items()},
    }
    functions = Functions(snapshot.components, responses, blueprint.definition.annotations)
    imports, bindings = (
        snapshot.data | snapshot.targets,
        blueprint_bindings(blueprint, functions, snapshot.definitions, snapshot.previous_version),
    )
    executions = Executions(
        blueprint, arguments.key, imports, arguments.state, has_secrets, functions.by_name(), bindings
    )
    with masking(
        [
            *snapshot.mask,
            *responses.secrets,
            *secret_strings([sensitive_values, arguments.items] if has_secrets else []),
        ]
    ):
        below = arguments.data | arguments.targets
        forwarded = (name for child in snapshot.children for name in child.forwards if name in below)
        results: Json = {name: below[name].content for name in forwarded}
        for execution, result in executions.run("export", values=scope, **scope):
            results |= map_result(execution, result, "exports")
        published = {export.name for export in snapshot.wiring.exports.data}
        published |= {export.name for export in snapshot.wiring.exports.targets}
        mappings, values = snapshot.wiring.export_data_mappings, {}
        for port in ports:
            if port.name in results:
                sensitive = sealed if port.sensitive is None else port.sensitive
                values[port.name] = _checked(blueprint, port, Value(results[port.name], sensitive), functions)
        mapped = mapping_results(
            "exportDataMappings", mappings, results | {"exports": results}, functions.by_name()
        )
        # A mapping may read any export, declared or not.
        sensitive_mappings = computed_names(mappings) if has_secrets else set()
        values |= {
            name: Value(value, snapshot.sealed or name in sensitive_mappings)
            for name, value in mapped.items()
        }
        for name in sorted(published - values.keys()):
            hint = suggestion(name, results, "is it")
            raise BadInput(f'no export execution returns the export "{name}"{hint}')
    return Exported(values, executions.state)


def _checked(blueprint: LoadedBlueprint, port: ExportDefinition, value: Value, functions: Functions) -> Value:
    what = f'export "{port.name}"'
    if len(orjson.dumps(value.content)) > SECRET_SIZE_LIMIT:
        raise BadInput(f"{what} is larger than 1 MiB")
    if port.port_type == "data":
        blueprint.schemas.check(port, value.content, "export", value.sensitive, functions)
        return value
    raw = value.content
    if isinstance(raw, dict) and raw.get("kind") == "Target":
        raw = raw.get("spec")
    with masking(secret_strings(raw) if value.sensitive else ()):
        target = parse(TargetTemplate, raw, [], lambda path: f"{what} {dotted(path)}".strip())
    check_target_type(what, port.target_type, target.type)
    return Value(target.replace(type=names.qualified_type(target.type)), value.sensitive)
