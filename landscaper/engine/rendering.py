"""Renders inputs into a snapshot. It runs tenants' templates, so controllers call it in a worker."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from landscaper.api import names
from landscaper.api.base import Json, ObjectReference
from landscaper.api.blueprint import InstallationTemplate, ItemTemplate, TargetChoice
from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.deployitem import DeployItemSpec
from landscaper.api.parsing import Locate, dotted, parse
from landscaper.api.wiring import Wiring
from landscaper.engine.binding import Bound, bind
from landscaper.engine.blueprints import LoadedBlueprint, Step, load_blueprint, refuse_repeats
from landscaper.engine.child_plans import plan_children
from landscaper.engine.executions import Executions, listed, mapped, masking
from landscaper.engine.graph import in_order
from landscaper.engine.inputs import Inputs, member_of, target_identity
from landscaper.engine.snapshots import VERSION, PlannedItem, Snapshot
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, located, suggestion
from landscaper.formats.masking import masked, secret_strings
from landscaper.formats.yaml import as_text

MAX_PARTS = 2000
_MAX_WARNINGS = 10


@dataclass(frozen=True)
class RenderOrder:
    inputs: Inputs
    state: Json
    run: int
    sealed_types: tuple[str, ...]
    functions: Json = field(default_factory=dict)
    """In place of the template functions of the same names."""


class Rendered(NamedTuple):
    snapshot: bytes
    state: Json
    items: dict[str, str]
    warnings: tuple[str, ...]


def render(order: RenderOrder) -> Rendered:
    inputs = order.inputs
    sealed = bool(inputs.sensitive) or inputs.sealed_literals
    secrets = [inputs.data.get(name) for name in inputs.sensitive]
    secrets += [_configs(inputs.targets[name]) for name in inputs.sensitive if name in inputs.targets]
    mask = sorted({*secret_strings(secrets), *inputs.inherited_mask})
    with masking(mask):
        blueprint = load_blueprint(inputs.folder, inputs.folder_name)
        check_exports(blueprint, inputs.wiring)
        bound = bind(blueprint, inputs)
        executions = Executions(
            blueprint, inputs.key, bound.data | bound.targets, order.state, sealed, order.functions
        )
        _run_import_executions(executions, bound)
        items = _plan_items(executions, bound, inputs)
        templated = [
            parse(InstallationTemplate, raw, executions.warnings, _locator(step, "subinstallations", index))
            for step, result in executions.run("subinstallation")
            for index, raw in enumerate(listed(step, result, "subinstallations"))
        ]
        if len(items) + len(templated) + len(blueprint.subinstallations) > MAX_PARTS:
            raise BadInput(f"an Installation can have at most {MAX_PARTS} items and sub-Installations")
        children = plan_children(blueprint, templated, bound, inputs, sealed)
    plain = sorted({item.spec.type for item in items} - set(order.sealed_types)) if sealed else []
    exposed = [f"items of type {kind} hold sensitive values in plain spec.config" for kind in plain]
    warnings = [*exposed, *bound.warnings, *executions.warnings, *blueprint.warnings]
    snapshot = Snapshot(
        version=VERSION,
        run=order.run,
        tree_force=inputs.tree_force,
        files=inputs.folder.to_inline(),
        folder_name=inputs.folder_name,
        wiring=inputs.wiring,
        data=bound.data,
        targets=bound.targets,
        sensitive=tuple(sorted(bound.sensitive)),
        mask=tuple(mask),
        sealed=sealed,
        items=tuple(item.but(sealed=sealed and item.spec.type in order.sealed_types) for item in items),
        children=children,
    )
    digests = {names.part_name(inputs.key.name, item.name): item.digest for item in items}
    shown = tuple(masked(warning, mask)[:500] for warning in dict.fromkeys(warnings))
    return Rendered(snapshot.encoded(), executions.state, digests, shown[:_MAX_WARNINGS])


def _configs(imported: object) -> list[object]:
    if isinstance(imported, dict) and imported.get("kind") == "Target":
        return [imported["spec"].get("config")]
    members = imported.values() if isinstance(imported, dict) else imported
    return [_configs(each) for each in members]  # type: ignore[attr-defined]


def check_exports(blueprint: LoadedBlueprint, wiring: Wiring) -> None:
    """Before anything is deployed, rather than when all of it is up."""
    exports, declared = wiring.exports, blueprint.definition.exports
    data = [
        *(port.name for port in declared if port.port_type == "data"),
        *wiring.export_data_mappings,
    ]
    targets = [port.name for port in declared if port.port_type == "target"]
    for kind, published, known in (("data", exports.data, data), ("target", exports.targets, targets)):
        for export in published:
            if export.name not in known:
                hint = suggestion(export.name, known)
                raise BadInput(f'the blueprint has no {kind} export "{export.name}"{hint}')
    refuse_repeats("export key", (export.data_ref for export in exports.data))
    refuse_repeats("export key", (export.target for export in exports.targets if export.target))


def _run_import_executions(executions: Executions, bound: Bound) -> None:
    for step, result in executions.run("import"):
        if errors := listed(step, result, "errors"):
            raise BadInput(f"{step.place}: {'; '.join(map(as_text, errors))}")
        bindings = mapped(step, result, "bindings")
        executions.imports = executions.imports | bindings
        bound.data |= bindings
        if executions.sealed:
            bound.sensitive.update(bindings)


def _locator(step: Step, *prefix: str | int) -> Locate:
    return lambda path: f"{step.place}: {dotted([*prefix, *path])}"


def _plan_items(executions: Executions, bound: Bound, inputs: Inputs) -> list[PlannedItem]:
    items = []
    for step, result in executions.run("deploy"):
        for index, raw in enumerate(listed(step, result, "deployItems")):
            template = parse(ItemTemplate, raw, executions.warnings, _locator(step, "deployItems", index))
            with located(f'{step.place}: item "{template.name}"'):
                # Ignoring one of these would deploy something other than what the author meant.
                if isinstance(raw, dict) and (unsupported := raw.keys() & {"hook", "source"}):
                    raise BadInput(f"`{min(unsupported)}` is not supported")
                items.append(_planned(template, bound, inputs, executions.sealed))
    refuse_repeats("item name", (item.name for item in items))
    by_name = {item.name: item for item in items}
    for item in items:
        for name in set(item.depends_on) - by_name.keys():
            raise BadInput(
                f'item "{item.name}" depends on "{name}", which is no item{suggestion(name, by_name)}'
            )
    return [by_name[name] for name in in_order({item.name: item.depends_on for item in items}, "items")]


def _planned(template: ItemTemplate, bound: Bound, inputs: Inputs, sealed: bool) -> PlannedItem:
    if len(orjson.dumps(template.config)) > SECRET_SIZE_LIMIT:
        raise BadInput("its config is larger than 1 MiB; split it into several items")
    target = _chosen_target(template.target, bound) if template.target else None
    name = target["metadata"]["name"] if target else template.target and template.target.name
    spec = DeployItemSpec(
        type=template.type,
        target=ObjectReference(name=name, namespace=inputs.key.namespace) if name else None,
        context=inputs.context or "default",
        config=template.config,
        timeout=template.timeout,
        update_on_change_only=template.update_on_change_only,
        on_delete=template.on_delete,
    )
    force = None if template.update_on_change_only else [inputs.tree_force, inputs.own_force]
    content = [spec.to_json(), template.labels, target and target_identity(target), sealed, force]
    return PlannedItem(
        name=template.name,
        digest=digest(content, 16),
        spec=spec,
        labels=template.labels,
        depends_on=template.depends_on,
    )


def _chosen_target(choice: TargetChoice, bound: Bound) -> Json | None:
    name = choice.import_name
    if not name:
        if not choice.name:
            raise BadInput("its target needs `import` or `name`")
        return None
    if name not in bound.targets:
        raise BadInput(f'"{name}" is no target import that was given{suggestion(name, bound.targets)}')
    imported = bound.targets[name]
    if (member := choice.key if choice.index is None else choice.index) is not None:
        return member_of(imported, member, name)
    if isinstance(imported, list) or imported.get("kind") != "Target":
        raise BadInput(f'the import "{name}" holds several Targets; choose one with `index` or `key`')
    return dict(imported)
