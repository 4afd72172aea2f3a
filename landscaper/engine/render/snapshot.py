"""Renders inputs into a snapshot. It runs tenants' templates, so controllers call it in a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

from landscaper.api import names
from landscaper.api.files.blueprint import InstallationTemplate
from landscaper.api.kinds.source import Pin, SourceFiles
from landscaper.api.kinds.wiring import Wiring
from landscaper.api.meta.base import Json, LocalReference
from landscaper.api.meta.causes import Reason
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.base.masking import masked, secret_strings
from landscaper.base.values import as_text
from landscaper.engine.blueprint.executions import (
    Executions,
    blueprint_bindings,
    check_mappings,
    list_result,
    map_result,
    masking,
)
from landscaper.engine.blueprint.functions import Functions
from landscaper.engine.blueprint.loader import LoadedBlueprint, blueprint_of, parse_part, reject_duplicates
from landscaper.engine.blueprint.template_requests import TemplateResponses
from landscaper.engine.inputs.gather import Inputs
from landscaper.engine.inputs.part_names import WantedPart, wanted_child
from landscaper.engine.inputs.salt import Salt
from landscaper.engine.inputs.snapshots import (
    GivenImports,
    PlannedChild,
    PlannedItem,
    public_words,
    written_parts,
)
from landscaper.engine.inputs.stored_values import imports_of, targets_in
from landscaper.engine.inputs.template_state import SALT, secrets_in
from landscaper.engine.inputs.upgrades import (
    Previous,
    Transition,
    deployed_digest,
    require_upgrade_path,
    version_of,
)
from landscaper.engine.parts.references import ALL_OUTPUTS
from landscaper.engine.render.children import plan_children
from landscaper.engine.render.files import MissingSource, RunFiles, UnknownFiles
from landscaper.engine.render.imports import BoundImports, bind_imports
from landscaper.engine.render.items import plan_items
from landscaper.engine.render.previews import Access
from landscaper.templating.generated import has_generated, recording

_MAX_PARTS = 2000
_MAX_WARNINGS = 10


@dataclass(frozen=True)
class RenderArguments:
    inputs: Inputs
    state: Json
    run: int
    plain_types: tuple[str, ...]
    """The item types whose config is never put into a Secret."""
    sources: dict[str, Pin]
    previous: Previous | None = None
    salt: Salt = field(default_factory=Salt)
    functions: Json = field(default_factory=dict)
    """Functions that replace the template functions of the same names."""
    files: dict[str, SourceFiles] = field(default_factory=dict)
    """The results of queries for files that are known so far."""


class Rendered(NamedTuple):
    """The encoded snapshot, with what the caller stores in the status and in the state Secret."""

    snapshot: bytes
    state: Json
    items: dict[str, str]
    """The digest of each item and hook, by the name of its DeployItem."""
    warnings: tuple[str, ...]
    sources: set[str]
    files: tuple[SourceFiles, ...]
    has_hooks: bool
    wanted_items: list[WantedPart]
    wanted_children: list[WantedPart]
    sealed_types: set[str]
    """The types of the sealed items."""
    salt: Salt


def render(
    arguments: RenderArguments, responses: TemplateResponses
) -> Rendered | MissingSource | UnknownFiles:
    """Returns the rendered snapshot. A MissingSource is returned, not raised, to get it out of the worker."""
    try:
        with recording() as generated:
            return _render(arguments, responses, generated)
    except MissingSource as missing:
        return missing


def _render(
    arguments: RenderArguments, responses: TemplateResponses, generated: list[Any]
) -> Rendered | UnknownFiles:
    inputs = arguments.inputs
    # The copy in the state outlives a lost snapshot, and a process that dies before it has stored the run.
    salt = arguments.salt._replace(value=arguments.salt.value or arguments.state.get(SALT, ""))
    salt = salt.or_new() if inputs.holds_secrets else salt
    sealed = bool(inputs.sensitive or responses.credentials) or inputs.sealed_literals
    secrets = [given.get(name) for name in inputs.sensitive for given in (inputs.data, inputs.texts)]
    targets = (each for name in inputs.sensitive for each in targets_in(inputs.targets.get(name, [])))
    secrets += [target["spec"].get("config") for target in targets]
    secrets += [inputs.inherited_mask, responses.secrets, generated]
    with masking(secrets):
        blueprint = blueprint_of(inputs.folder, inputs.folder_name, inputs.spec)
        check_exports(blueprint, inputs.spec)
        check_mappings(inputs.spec)
        if arguments.previous and arguments.previous.is_inherited:
            arguments = replace(arguments, previous=Previous(version_of(blueprint, inputs), None))
        require_upgrade_path(blueprint, inputs, arguments.previous)
        access = Access(inputs.preview, [*inputs.targets.values()])
        functions = Functions(
            inputs.components, responses, blueprint.definition.annotations, access.check_target
        )
        bound = bind_imports(blueprint, inputs, functions)
        public = [value for name, value in bound.data.items() if name not in bound.sensitive]
        public += written_parts(inputs.spec)
        words = cache(partial(public_words, inputs.folder, public, inputs.key))
        generated += secrets_in(arguments.state, words)
        previous_version = arguments.previous.version if arguments.previous else ""
        blueprint_info = blueprint_bindings(blueprint, functions, inputs.definitions, previous_version)
        imports, template_functions = bound.data | bound.targets, functions.by_name() | arguments.functions
        executions = Executions(
            blueprint, inputs.key, imports, arguments.state, sealed, template_functions, blueprint_info
        )
        if not inputs.bound:
            _run_import_executions(executions, bound)
        transition = Transition(
            arguments.previous,
            version_of(blueprint, inputs),
            imports_of(bound.data, bound.targets),
            tuple(bound.data if blueprint.is_implied else (port.name for port in blueprint.all_imports)),
            inputs.restoring,
            _rotated(inputs, bound),
            salt,
            cache(partial(deployed_digest, inputs, salt, arguments.sources)),
        )
        files = RunFiles(inputs, arguments.sources, arguments.files, secrets)
        items = plan_items(executions, bound, inputs, files, transition, access)
        templated = [
            parse_part(
                InstallationTemplate, raw, executions.warnings, execution.locator("subinstallations", index)
            )
            for execution, result in executions.run("subinstallation")
            for index, raw in enumerate(list_result(execution, result, "subinstallations"))
        ]
        if len(items) + len(templated) + len(blueprint.subinstallations) > _MAX_PARTS:
            raise BadInput(f"an Installation can have at most {_MAX_PARTS} items and sub-Installations")
        _check_renames("item", items)
        generated += secrets_in(executions.state, words)
        sealed = sealed or bool(generated)
        children = plan_children(blueprint, templated, bound, inputs, sealed, transition.deployed)
        _check_renames("sub-Installation", children)
        for child in children:
            if folder := child.spec.blueprint.source:
                with located(f'the blueprint of "{child.name}"'):
                    access.check_source(folder.name)
            files.add_blueprint(folder)
    mask, salt = secret_strings(secrets), salt.or_new() if sealed else salt
    plain = sorted({item.spec.type for item in items} & set(arguments.plain_types)) if sealed else []
    exposed = [f"items of type {kind} hold sensitive values in plain spec.config" for kind in plain]
    warnings = [*exposed, *bound.warnings, *executions.warnings, *blueprint.warnings]
    items = [
        _salted(item, inputs, salt).replace(sealed=sealed and item.spec.type not in plain) for item in items
    ]
    as_bound = replace(
        inputs,
        data=bound.data,
        targets=bound.targets,
        texts={},
        sensitive=tuple(sorted(bound.sensitive)),
        salt=salt,
    )
    snapshot = as_bound.to_snapshot(
        run=arguments.run,
        blueprint_version=transition.version,
        previous_version=previous_version,
        sources=arguments.sources,
        source_files=files.used,
        given=_given(inputs, bound),
        rotated=transition.rotated,
        mask=tuple(mask),
        sealed=sealed,
        items=tuple(item for item in items if not item.hook),
        hooks=tuple(item for item in items if item.hook),
        children=children,
    )
    # Every error comes before this, so that a command which fetches nothing can tell that the run fails.
    encoded = snapshot.encoded()
    if files.unknown:
        return UnknownFiles(files.unknown, arguments.sources)
    digests = {item.name: item.digest for item in items}
    shown = tuple(masked(warning, mask)[:500] for warning in dict.fromkeys(warnings))
    return Rendered(
        encoded,
        executions.state | ({SALT: salt.value} if salt.value else {}),
        digests,
        shown[:_MAX_WARNINGS],
        snapshot.source_names,
        tuple(files.used.values()),
        bool(snapshot.hooks),
        [WantedPart(each.name, each.moved_from, each.spec.type, bool(each.hook)) for each in items],
        [wanted_child(child.name, child.moved_from, child.spec) for child in children],
        {item.spec.type for item in items if item.sealed},
        salt,
    )


def _salted(item: PlannedItem, inputs: Inputs, salt: Salt) -> PlannedItem:
    salted, spec = salt.applied(item.digest), item.spec
    if salted != item.digest and inputs.sealed_literals and spec.source and spec.source.secret_ref:
        # The name is a digest of files that the parent may have rendered from a secret.
        name = names.part_name(inputs.key.name, f"files-{salt.applied(digest(spec.source.secret_ref.name))}")
        spec = spec.replace(source=spec.source.replace(secret_ref=LocalReference(name=name)))
    return item.replace(digest=salted, spec=spec)


def _given(inputs: Inputs, bound: BoundImports) -> GivenImports | None:
    """Returns the imports as they were given, for a run that may become a revision."""
    if inputs.restores or "/" in inputs.path:
        return None
    return GivenImports(
        data={name: value for name, value in inputs.data.items() if bound.data.get(name, ...) is not value},
        targets={name: value for name, value in inputs.targets.items() if name not in bound.targets},
        texts=inputs.texts,
        sensitive=inputs.sensitive,
    )


def _rotated(inputs: Inputs, bound: BoundImports) -> tuple[str, ...]:
    if inputs.recorded is None:
        return inputs.rotated
    imports = imports_of(bound.data, bound.targets)
    return tuple(name for name, value in imports.items() if inputs.recorded.get(name) != value)


def _check_renames(what: str, parts: Sequence[PlannedItem | PlannedChild]) -> None:
    reject_duplicates(f"movedFrom {what}", (part.moved_from for part in parts if part.moved_from))
    former = {part.name: part.moved_from for part in parts}
    for name, old in former.items():
        if old and former.get(old):
            problem = "its own name" if old == name else "which is renamed too; rename one at a time"
            raise BadInput(f'the {what} "{name}" is movedFrom "{old}", {problem}')


def check_exports(blueprint: LoadedBlueprint, wiring: Wiring) -> None:
    """Raises BadInput if the Installation publishes an export that the blueprint cannot provide.

    The check runs during rendering, so that the error shows before anything is deployed.
    """
    exports, declared = wiring.exports, blueprint.definition.exports
    data = [
        *(port.name for port in declared if port.port_type == "data"),
        *wiring.export_data_mappings,
    ]
    targets = [port.name for port in declared if port.port_type == "target"]
    forwarded = [name for child in blueprint.subinstallations for name in child.forward.exports]
    forwarded += [*blueprint.definition.publish, *(data if blueprint.is_implied else ())]
    may_return = blueprint.executions["export"] or blueprint.executions["subinstallation"]
    for kind, published, known in (("data", exports.data, data), ("target", exports.targets, targets)):
        for export in (export for export in published if export.name != ALL_OUTPUTS):
            if export.name not in known:
                hint = suggestion(export.name, known)
                problem = f'the blueprint has no {kind} export "{export.name}"{hint}'
                raise BadInput(problem, code=Reason.UNKNOWN_EXPORT, subject=export.name)
            if not may_return and export.name not in (*wiring.export_data_mappings, *forwarded):
                raise BadInput(
                    f'no export execution returns the export "{export.name}": the blueprint needs '
                    "exportExecutions, or a sub-Installation that lists it in forward.exports"
                )
    reject_duplicates("export key", (export.data_ref for export in exports.data))
    reject_duplicates("export key", (export.target for export in exports.targets if export.target))


def _run_import_executions(executions: Executions, bound: BoundImports) -> None:
    for execution, result in executions.run("import"):
        if errors := list_result(execution, result, "errors"):
            raise BadInput(f"{execution.place}: {'; '.join(map(as_text, errors))}")
        bindings = map_result(execution, result, "bindings")
        executions.imports = executions.imports | bindings
        bound.data |= bindings
        if executions.sealed or has_generated():
            bound.sensitive.update(bindings)
