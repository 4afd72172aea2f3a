"""Turns the results of a blueprint's deploy executions into the specs of DeployItems."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.files.blueprint import ItemTemplate, TargetChoice
from landscaper.api.files.components import NO_DIGEST, Blob, Components, image_reference
from landscaper.api.kinds.deployitem import ContinuousReconcile, DeployItemSpec
from landscaper.api.meta.base import Json, ObjectReference
from landscaper.api.meta.parsing import parse
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.engine.blueprint.executions import Executions, list_result
from landscaper.engine.blueprint.loader import parse_part, reject_duplicates
from landscaper.engine.core.graph import topological_order
from landscaper.engine.inputs.gather import Inputs
from landscaper.engine.inputs.scope import member_of
from landscaper.engine.inputs.snapshots import PlannedItem
from landscaper.engine.inputs.stored_values import target_identity
from landscaper.engine.inputs.template_state import RELEASE
from landscaper.engine.inputs.upgrades import Transition
from landscaper.engine.render.files import RunFiles
from landscaper.engine.render.imports import BoundImports
from landscaper.engine.render.parts import part_item
from landscaper.engine.render.previews import Access
from landscaper.formats.durations import next_occurrence, parse_duration
from landscaper.formats.encrypted import refuse_ciphertext

_STAGES = {
    "preInstall": 0,
    "preUpgrade": 0,
    None: 1,
    "postInstall": 2,
    "postUpgrade": 2,
    "verify": 3,
    "preDelete": 4,
}
_HELM, _CONTAINER = names.qualified_type("helm"), names.qualified_type("container")


def plan_items(
    executions: Executions,
    bound: BoundImports,
    inputs: Inputs,
    files: RunFiles,
    transition: Transition,
    access: Access,
) -> list[PlannedItem]:
    """Runs the deploy executions and returns their items, each after those that it depends on.

    Hooks that are not due in this run are left out.
    """
    items = []
    if (part := inputs.spec.part) and inputs.spec.is_part:
        if part.names_release and RELEASE in executions.state:
            part = part.replace(definition=part.definition | {"name": executions.state[RELEASE]})
        template = part_item(part, bound.data, bool(bound.targets), executions.warnings)
        access.check_item(template)
        record = template.hook and transition.record_for(template.name, template.hook)
        items.append(_planned(template, bound, inputs, executions.sealed, files, record or ""))
    for execution, result in executions.run("deploy"):
        for index, raw in enumerate(list_result(execution, result, "deployItems")):
            template = parse_part(
                ItemTemplate, raw, executions.warnings, execution.locator("deployItems", index)
            )
            with located(f'{execution.place}: item "{template.name}"'):
                if template.target and template.target.namespace not in ("", inputs.key.namespace):
                    executions.warnings.append(
                        f'item "{template.name}": the namespace of its target is ignored'
                    )
                access.check_item(template)
                record = template.hook and transition.record_for(template.name, template.hook)
                items.append(_planned(template, bound, inputs, executions.sealed, files, record or ""))
    reject_duplicates("item name", (item.name for item in items))
    by_name = {item.name: item for item in items}
    for item in items:
        _check_dependencies(item, by_name)
    ordered = (
        by_name[name] for name in topological_order({item.name: item.depends_on for item in items}, "items")
    )
    return [item for item in ordered if item.record or not item.hook]


def _check_dependencies(item: PlannedItem, by_name: Mapping[str, PlannedItem]) -> None:
    for name in item.depends_on:
        if name not in by_name:
            raise BadInput(
                f'item "{item.name}" depends on "{name}", which is no item{suggestion(name, by_name)}'
            )
        if _STAGES[by_name[name].hook] > _STAGES[item.hook]:
            raise BadInput(f'item "{item.name}" depends on "{name}", but their hooks make it run before that')


def _planned(
    template: ItemTemplate,
    bound: BoundImports,
    inputs: Inputs,
    sealed: bool,
    files: RunFiles,
    record: str,
) -> PlannedItem:
    if len(orjson.dumps(template.config)) > SECRET_SIZE_LIMIT:
        raise BadInput("its config is larger than 1 MiB; split it into several items")
    refuse_ciphertext(template.config, "its config")
    target = _chosen_target(template.target, bound) if template.target else None
    name = (
        target["metadata"]["name"] if target else template.target and _named_target(template.target, inputs)
    )
    source, own_folder, own_paths = files.of_item(template, is_due=bool(record or not template.hook))
    spec = DeployItemSpec(
        type=template.type,
        target=ObjectReference(name=name, namespace=inputs.key.namespace) if name else None,
        context=inputs.spec.context or "default",
        config=template.config,
        source=source,
        charts=() if template.hook else inputs.charts.get(template.name, ()),
        timeout=template.timeout,
        update_on_change_only=template.update_on_change_only,
        on_delete=template.on_delete,
    )
    spec = _pinned(spec, inputs.components)
    force = None if template.update_on_change_only else [inputs.tree_force, inputs.own_force]
    trigger = record if template.hook else force
    content = [spec.content, template.labels, target and target_identity(target), sealed, trigger]
    return PlannedItem(
        name=template.name,
        digest=digest(content, 16),
        spec=spec,
        labels=template.labels,
        depends_on=template.depends_on,
        source_name=template.source.name if template.source else "",
        own_folder=own_folder,
        own_paths=own_paths,
        hook=template.hook.when if template.hook else None,
        record=record,
        schedule="" if template.hook else _schedule(template.config or {}),
        moved_from=template.moved_from,
    )


def _schedule(config: Json) -> str:
    if not isinstance(given := config.get("continuousReconcile"), dict):
        return ""
    with located("continuousReconcile"):
        wanted = parse(ContinuousReconcile, given, [])
        interval = wanted.every if parse_duration(wanted.every or "0") else None
        if interval and wanted.cron:
            raise BadInput("give only one of every and cron")
        if wanted.cron:
            next_occurrence(wanted.cron, datetime.fromtimestamp(0, UTC))
        return f"@every {interval}" if interval else wanted.cron


def _named_target(choice: TargetChoice, inputs: Inputs) -> str:
    """Returns the name of a Target that an item gives by name, or as an export of its own Installation."""
    if not choice.export:
        if not choice.name:
            raise BadInput("its target needs `import`, `name` or `export`")
        return choice.name
    keys = {each.name: each.target for each in inputs.spec.exports.targets}
    if not keys.get(choice.export):
        raise BadInput(f'the Installation publishes no Target for the export "{choice.export}"')
    return names.data_object_name(names.scope_of(inputs.parent), keys[choice.export])


def _chosen_target(choice: TargetChoice, bound: BoundImports) -> Json | None:
    """Returns the imported Target that an item chooses, or None if it names no import."""
    name = choice.import_name
    if not name:
        return None
    if name not in bound.targets:
        raise BadInput(f'"{name}" is no target import that was given{suggestion(name, bound.targets)}')
    imported = bound.targets[name]
    if (member := choice.key if choice.index is None else choice.index) is not None:
        return member_of(imported, member, name)
    if isinstance(imported, list) or imported.get("kind") != "Target":
        raise BadInput(f'the import "{name}" holds several Targets; choose one with `index` or `key`')
    return dict(imported)


def _pinned(spec: DeployItemSpec, components: Components | None) -> DeployItemSpec:
    """Ties what the item's deployer will fetch to the digests that the component's signature covers.

    The addresses in a descriptor are not signed, and a tag can be moved after the verification.
    """
    if not components or not components.is_signed or not spec.config:
        return spec
    config, chart = dict(spec.config), spec.config.get("chart")
    looks_up = "componentDescriptor" in config
    if spec.type == _CONTAINER and "image" in config:
        config["image"] = _with_digest(config["image"], components)
    if spec.type == _HELM and isinstance(chart, dict):
        config["chart"], looks_up = _chart(dict(chart), components), "fromResource" in chart
    return spec.replace(config=config, signed_components=components.fingerprints if looks_up else None)


def _chart(chart: Json, components: Components) -> Json:
    if "ref" in chart:
        chart["ref"] = _with_digest(chart["ref"], components)
    if isinstance(listed := chart.get("helmChartRepo"), dict):
        wanted = tuple(str(listed.get(f"helmChart{field}", "")) for field in ("RepoUrl", "Name", "Version"))
        if blob := next((each for each in _blobs(components) if each.chart_address == wanted), None):
            del chart["helmChartRepo"]
            chart["resourceRef"] = blob.key
    return chart


def _with_digest(address: object, components: Components) -> object:
    if isinstance(address, str) and "@" not in address:
        for blob in _blobs(components):
            if image_reference({"access": blob.access}) == address.removeprefix("oci://") and blob.digest:
                return address if blob.digest.value == NO_DIGEST else f"{address}@{blob.digest.manifest}"
    return address


def _blobs(components: Components) -> Iterator[Blob]:
    for component in components.by_id.values():
        yield from map(component.blob_of, component.descriptor["component"]["resources"])
