"""Runs a blueprint's executions for one Installation, and collects the state that they return.

An execution is a template in the blueprint. It belongs to one of four stages: import, deploy, subinstallation
or export. Its bindings are the variables that it can read. An Installation's `importDataMappings` and
`exportDataMappings` are templates too, and are always written in Spiff.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from landscaper.api import names
from landscaper.api.kinds.wiring import Wiring
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.parsing import dotted
from landscaper.base.errors import BadInput, suggestion
from landscaper.base.imports import lazy_module
from landscaper.base.masking import masked, secret_strings
from landscaper.engine.blueprint.functions import NAMES, Functions
from landscaper.engine.blueprint.loader import LoadedBlueprint, LoadedExecution
from landscaper.templating.spiff.values import UNDEFINED
from landscaper.templating.template import MARKED_STATE, TemplateContext

if TYPE_CHECKING:
    from landscaper.templating.spiff import rendering as spiff
    from landscaper.templating.spiff import syntax as spiff_syntax
else:
    spiff = lazy_module("landscaper.templating.spiff.rendering")
    spiff_syntax = lazy_module("landscaper.templating.spiff.syntax")

# The state that `init --take-over` has found is kept under this stage, by the name of its Secret.
TAKEN_OVER = "gardener"
_RESULTS = {
    "import": ("bindings", "errors"),
    "deploy": ("deployItems", "state"),
    "subinstallation": ("subinstallations", "state"),
    "export": ("exports", "state"),
}


@dataclass
class Executions:
    blueprint: LoadedBlueprint
    installation: Key
    imports: Json
    state: Json
    sealed: bool
    """Whether the templates' imports are sensitive."""
    functions: Json
    blueprint_bindings: Json
    """The bindings that describe the blueprint and its component."""
    warnings: list[str] = field(default_factory=list)

    def run(self, stage: str, **bindings: object) -> Iterator[tuple[LoadedExecution, Json]]:
        """Runs the executions of a stage in order, and yields each with its result."""
        for execution in self.blueprint.executions[stage]:
            state_key, is_spiff = f"{stage}/{execution.name}", execution.engine == "Spiff"
            common = self.blueprint_bindings | {
                "previous": self.blueprint_bindings["previous"] | {"exportState": self._export_state()},
                "imports": self.imports,
                "installation": self.installation._asdict(),
                "state": self.state.get(state_key, self._taken_over(stage, execution)),
            }
            files = self.blueprint.folder, self.blueprint.folder_name
            context = TemplateContext(
                common | bindings, *files, self.functions, self.sealed, stage == "import"
            )
            result = self._run_spiff(stage, execution, context) if is_spiff else execution.run(context)
            expected = _RESULTS[stage]
            if execution.engine != "Jinja":
                # Go reads field names in any case, and Landscaper's own manual writes "deployitems".
                spelt = {name.lower(): name for name in expected}
                result = {spelt.get(key.lower(), key): value for key, value in result.items()}
            for key in result.keys() - set(expected):
                hint = suggestion(key, expected)
                problem = f'{execution.place}: "{key}" is no result of {stage} executions{hint}'
                # A misspelt key would otherwise count as an empty result, and everything would be pruned.
                if expected[0] not in result and hint:
                    raise BadInput(problem)
                if not is_spiff:
                    self.warnings.append(problem)
            if result.get("state") is not None:
                self.state = self.state | {state_key: result["state"]}
            yield execution, result

    def _run_spiff(self, stage: str, execution: LoadedExecution, context: TemplateContext) -> Json:
        state_key = f"{MARKED_STATE} {stage}/{execution.name}"
        before = self.state.get(state_key, self._taken_over(stage, execution))
        result = execution.run(replace(context, marked_state=before))
        if (after := result.pop(MARKED_STATE, {})) != before:
            self.state = self.state | {state_key: after}
        return result

    def _taken_over(self, stage: str, execution: LoadedExecution) -> Any:
        # Gardener Landscaper has one prefix for two stages, and no name for an execution that has a number.
        prefix = {"deploy": "deploy", "subinstallation": "deploy", "export": "export"}.get(stage)
        if not prefix or not self.state:
            return {}
        suffixes = (execution.name, "") if execution.name.isdigit() else (execution.name,)
        secrets = (names.data_object_name(self.installation.name, prefix + suffix) for suffix in suffixes)
        keys = (f"{TAKEN_OVER}/{secret}" for secret in secrets)
        return next((self.state[key] for key in keys if self.state.get(key) is not None), {})

    def _export_state(self) -> Json:
        state_keys = (state_key.partition("/") for state_key in self.state)
        return {name: self.state[f"{stage}/{name}"] for stage, _, name in state_keys if stage == "export"}


def blueprint_bindings(
    blueprint: LoadedBlueprint, functions: Functions, definitions: Json, previous_version: str
) -> Json:
    components = functions.components
    descriptors = (
        {name: functions.descriptor(each) for name, each in components.by_id.items()} if components else {}
    )
    # An inline blueprint's files are not stored a second time among the definitions.
    location = definitions.get("blueprintDef") or {"inline": {"filesystem": blueprint.inline}}
    return {
        "cd": components and descriptors[components.root],
        "components": {"meta": {"schemaVersion": "v2"}, "components": list(descriptors.values())},
        "previous": {"version": previous_version},
        # In Gardener Landscaper, `blueprint` is another name for `blueprintDef`.
        "blueprint": blueprint.raw | location,
        "blueprintDef": location,
        "componentDescriptorDef": definitions.get("componentDescriptorDef"),
    }


def list_result(execution: LoadedExecution, result: Json, key: str) -> list[object]:
    entries = result.get(key) or []
    if not isinstance(entries, list):
        raise BadInput(f"{execution.place}: {key} must be a list")
    return entries


def map_result(execution: LoadedExecution, result: Json, key: str) -> Json:
    entries = result.get(key) or {}
    if not isinstance(entries, dict):
        raise BadInput(f"{execution.place}: {key} must be a map")
    return entries


@contextmanager
def masking(secrets: object) -> Iterator[None]:
    """Masks the strings in `secrets` in any BadInput that the block raises. The block may add to them."""
    try:
        yield
    except BadInput as error:
        raise error.reworded(masked(str(error), secret_strings(secrets))) from None


def check_mappings(wiring: Wiring) -> None:
    both = {
        "importDataMappings": wiring.import_data_mappings,
        "exportDataMappings": wiring.export_data_mappings,
    }
    if any(both.values()):
        spiff.check(both, NAMES, dotted)


def mapping_results(field: str, mappings: Json, bindings: Json, functions: Mapping[str, Any]) -> Json:
    """Returns the value of each mapping by its name.

    Each mapping is evaluated as a separate document, so it can read a binding that has its own name.
    """
    results = {
        name: spiff.evaluated(raw, bindings, functions, lambda path, name=name: dotted([field, name, *path]))  # type: ignore[misc]
        for name, raw in mappings.items()
    }
    return {name: value for name, value in results.items() if value is not UNDEFINED}


def computed_names(mappings: Json) -> set[str]:
    """Returns the names of the mappings that contain expressions, and so could copy a sensitive value."""
    return {name for name, raw in mappings.items() if spiff_syntax.has_expressions(raw)}
