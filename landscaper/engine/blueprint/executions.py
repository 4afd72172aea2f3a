"""Runs the executions of one blueprint call, and keeps their state."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from landscaper.api.files.components import Components
from landscaper.api.meta.base import Json, Key
from landscaper.engine.blueprint.loader import LoadedBlueprint, LoadedExecution
from landscaper.formats.errors import BadInput, suggestion
from landscaper.formats.masking import masked
from landscaper.templating.template import TemplateContext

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
    functions: Json
    about: Json
    """The bindings that describe the blueprint and its component."""
    warnings: list[str] = field(default_factory=list)

    def run(self, stage: str, **bindings: object) -> Iterator[tuple[LoadedExecution, Json]]:
        for step in self.blueprint.steps[stage]:
            slot = f"{stage}/{step.name}"
            common = self.about | {
                "previous": self.about["previous"] | {"exportState": self._export_state()},
                "imports": self.imports,
                "installation": self.installation._asdict(),
                "state": self.state.get(slot, {}),
            }
            files = self.blueprint.folder, self.blueprint.folder_name
            result = step.run(
                TemplateContext(common | bindings, *files, self.functions, self.sealed, stage == "import")
            )
            expected = _RESULTS[stage]
            if step.engine != "Jinja":
                # Go reads field names in any case, and Landscaper's own manual writes "deployitems".
                spelt = {name.lower(): name for name in expected}
                result = {spelt.get(key.lower(), key): value for key, value in result.items()}
            for key in result.keys() - set(expected):
                problem = (
                    f'{step.place}: "{key}" is no result of {stage} executions{suggestion(key, expected)}'
                )
                # A misspelt result would otherwise read as "nothing", and have everything pruned.
                if expected[0] not in result and suggestion(key, expected):
                    raise BadInput(problem)
                self.warnings += [problem] * (step.engine != "Spiff")
            if result.get("state") is not None:
                self.state = self.state | {slot: result["state"]}
            yield step, result

    def _export_state(self) -> Json:
        slots = (slot.partition("/") for slot in self.state)
        return {name: self.state[f"{stage}/{name}"] for stage, _, name in slots if stage == "export"}


def blueprint_bindings(
    blueprint: LoadedBlueprint, components: Components | None, definitions: Json, previous_version: str
) -> Json:
    descriptors = [each.descriptor for each in components.by_id.values()] if components else []
    return {
        "cd": components and components.by_id[components.root].descriptor,
        "components": {"meta": {"schemaVersion": "v2"}, "components": descriptors},
        "previous": {"version": previous_version},
        "blueprint": blueprint.raw,
        "blueprintDef": None,
        "componentDescriptorDef": None,
    } | definitions


def list_result(step: LoadedExecution, result: Json, key: str) -> list[object]:
    entries = result.get(key) or []
    if not isinstance(entries, list):
        raise BadInput(f"{step.place}: {key} must be a list")
    return entries


def map_result(step: LoadedExecution, result: Json, key: str) -> Json:
    entries = result.get(key) or {}
    if not isinstance(entries, dict):
        raise BadInput(f"{step.place}: {key} must be a map")
    return entries


@contextmanager
def masking(secrets: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise error.reworded(masked(str(error), secrets)) from None
