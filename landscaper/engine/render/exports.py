"""Renders an Installation's exports. It runs tenants' templates, so controllers call it in a worker."""

import base64
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.files.blueprint import ExportDefinition, TargetTemplate
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.parsing import dotted, parse
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.engine.blueprint.executions import (
    Executions,
    blueprint_bindings,
    computed_names,
    map_result,
    mapping_results,
    masking,
)
from landscaper.engine.blueprint.functions import Functions
from landscaper.engine.blueprint.loader import LoadedBlueprint, blueprint_of
from landscaper.engine.blueprint.template_requests import TemplateRequest, TemplateResponses
from landscaper.engine.inputs.snapshots import Snapshot
from landscaper.engine.inputs.stored_values import Value
from landscaper.engine.inputs.template_state import secrets_in
from landscaper.engine.parts.references import ALL_OUTPUTS
from landscaper.engine.render.imports import check_target_type
from landscaper.engine.render.parts import ResolvedParts, all_outputs, as_values, item_outputs
from landscaper.engine.render.previews import Access
from landscaper.templating.generated import recording
from landscaper.templating.template import AnyKeys

# Templates often decode what an item has read from a Secret.
_PLACEHOLDER = base64.b64encode(b"a sensitive value that is left out here").decode()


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
    sensitive: dict[str, list[str]] = field(default_factory=dict)
    """The names of each item's sensitive exports."""


class Exported(NamedTuple):
    values: dict[str, Value]
    """The value of each export, by name. The value of a target export is a TargetTemplate."""
    state: Json


class _Results(NamedTuple):
    exports: Json
    mapped: Json
    """The results of `exportDataMappings`."""
    state: Json
    published: dict[str, Value]
    """The results of `publish`, for which the references tell exactly what is sensitive."""


def render_exports(arguments: ExportArguments, responses: TemplateResponses) -> Exported:
    snapshot = arguments.snapshot
    sensitive_values = [
        value.content for value in (*arguments.data.values(), *arguments.targets.values()) if value.sensitive
    ]
    pins = (item.spec.source.pin for item in snapshot.items if item.spec.source)
    decrypts = any(pin and pin.decrypts for pin in pins)
    sealed = snapshot.sealed or decrypts or bool(sensitive_values or responses.credentials)
    if snapshot.wiring.is_part:
        exports, marked = arguments.items.get(names.PART_ITEM), arguments.sensitive.get(names.PART_ITEM, [])
        return Exported(item_outputs(snapshot.wiring, exports, marked, sealed), arguments.state)
    blueprint = blueprint_of(snapshot.folder, snapshot.folder_name, snapshot.wiring)
    ports, mappings = blueprint.definition.exports, snapshot.wiring.export_data_mappings
    has_secrets = sealed or any(port.sensitive for port in ports)
    of_items = [
        arguments.items[item][name] for item, marked in arguments.sensitive.items() for name in marked
    ]
    access = Access(
        snapshot.preview,
        [*snapshot.targets.values(), *(value.content for value in arguments.targets.values())],
    )
    functions = Functions(
        snapshot.components, responses, blueprint.definition.annotations, access.check_target
    )
    secrets = [
        snapshot.mask,
        responses.secrets,
        sensitive_values,
        arguments.items if has_secrets else of_items,
    ]
    with recording() as generated, masking([secrets, generated]):
        generated += secrets_in(arguments.state, partial(snapshot.public_words, arguments.key))
        results = _results(blueprint, arguments, functions, has_secrets or bool(of_items))
        sealed, has_secrets = sealed or bool(generated), has_secrets or bool(generated)
        public = _without_secrets(blueprint, arguments, functions) if of_items and not sealed else results
        values = {}
        for port in ports:
            if port.name in results.exports:
                content = results.exports[port.name]
                inferred = sealed or public.exports.get(port.name, ...) != content
                if port.name in results.published and not generated:
                    inferred = results.published[port.name].sensitive
                sensitive = inferred if port.sensitive is None else port.sensitive
                values[port.name] = _checked(blueprint, port, Value(content, sensitive), functions)
                if port.port_type != "data":
                    with located(f'export "{port.name}"'):
                        access.check_export(values[port.name].content)
        for export in snapshot.wiring.exports.targets:
            if export.target and export.name in results.mapped:
                raise BadInput(f'exportDataMappings can give only data, but "{export.name}" is a Target')
        # A mapping may read any export, declared or not.
        computed = computed_names(mappings) if has_secrets else set()
        values |= {
            name: Value(value, snapshot.sealed or name in computed or public.mapped.get(name, ...) != value)
            for name, value in results.mapped.items()
        }
        if snapshot.wiring.part:
            values[ALL_OUTPUTS] = all_outputs(blueprint, values)
        published = {export.name for export in snapshot.wiring.exports.data}
        published |= {export.name for export in snapshot.wiring.exports.targets}
        for name in sorted(published - values.keys()):
            hint = suggestion(name, results.exports, "is it")
            raise BadInput(f'no export execution returns the export "{name}"{hint}')
    return Exported(values, results.state)


def _results(
    blueprint: LoadedBlueprint, arguments: ExportArguments, functions: Functions, has_secrets: bool
) -> _Results:
    snapshot = arguments.snapshot
    scope = {
        "deployitems": arguments.items,
        "dataobjects": snapshot.data | {key: value.content for key, value in arguments.data.items()},
        "targets": snapshot.targets | {key: value.content for key, value in arguments.targets.items()},
    }
    imports = snapshot.data | snapshot.targets
    bindings = blueprint_bindings(blueprint, functions, snapshot.definitions, snapshot.previous_version)
    executions = Executions(
        blueprint, arguments.key, imports, arguments.state, has_secrets, functions.by_name(), bindings
    )
    below = arguments.data | arguments.targets
    forwarded = (name for child in snapshot.children for name in child.forwards if name in below)
    results: Json = {name: below[name].content for name in forwarded}
    for execution, result in executions.run("export", values=scope, **scope):
        results |= map_result(execution, result, "exports")
    published = {}
    if blueprint.parts:
        own = as_values(snapshot.data, snapshot.sensitive)
        published = ResolvedParts(blueprint, snapshot.wiring, own).published(arguments.data)
        results |= {name: value.content for name, value in published.items()}
    mappings, known = snapshot.wiring.export_data_mappings, results | {"exports": results}
    mapped = mapping_results("exportDataMappings", mappings, known, functions.by_name())
    return _Results(results, mapped, executions.state, published)


def _without_secrets(
    blueprint: LoadedBlueprint, arguments: ExportArguments, functions: Functions
) -> _Results:
    """Renders with placeholders for the items' sensitive exports. What comes out the same is public."""
    items = dict(arguments.items)
    for item, marked in arguments.sensitive.items():
        for name in marked:
            placeholder = AnyKeys() if isinstance(items[item][name], dict) else _PLACEHOLDER
            items[item] = items[item] | {name: placeholder}
    try:
        return _results(blueprint, replace(arguments, items=items), functions, True)
    except (BadInput, TemplateRequest):
        return _Results({}, {}, {}, {})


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
    with masking(raw if value.sensitive else ()):
        target = parse(TargetTemplate, raw, [], lambda path: f"{what} {dotted(path)}".strip())
    check_target_type(what, port.target_type, target.type)
    if target.identity and not target.identity.has_one_cloud:
        raise BadInput(f"{what} identity needs exactly one of aws, gcp and azure")
    return Value(target.replace(type=names.qualified_type(target.type)), value.sensitive)
