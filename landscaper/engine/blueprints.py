"""Reads a blueprint from its folder, and runs its executions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachetools import LRUCache, cached

from landscaper.api.base import Json
from landscaper.api.blueprint import Blueprint, Execution, ImportDefinition, InstallationTemplate
from landscaper.api.parsing import Locate, dotted, parse
from landscaper.engine.schemas import Schemas
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import Folder, decoded, inner_path
from landscaper.templating import jinja
from landscaper.templating.template import Surroundings, Template

BLUEPRINT_FILE = "blueprint.yaml"
STAGES = {
    "import": "importExecutions",
    "deploy": "deployExecutions",
    "subinstallation": "subinstallationExecutions",
    "export": "exportExecutions",
}


@dataclass(frozen=True)
class Step:
    """An execution that is ready to run."""

    name: str
    template: Template

    @property
    def place(self) -> str:
        return self.template.place(1) if self.template.first_line > 1 else self.template.file

    def locator(self, *prefix: str | int) -> Locate:
        """For a place in what it returns."""
        return lambda path: f"{self.place}: {dotted([*prefix, *path])}"

    def run(self, surroundings: Surroundings) -> Json:
        result = jinja.render(self.template, surroundings)
        if not isinstance(result, dict | None):
            raise BadInput(f"{self.place}: the template must render to a map")
        return result or {}


class LoadedBlueprint:
    """Everything that can be checked without imports is checked on construction."""

    def __init__(self, folder: Folder, folder_name: str) -> None:
        self.folder = folder
        self.folder_name = folder_name
        self.warnings: list[str] = []
        self._text, raw = self._yaml_file(BLUEPRINT_FILE)
        self.definition = parse(Blueprint, raw, self.warnings, self._locator(BLUEPRINT_FILE, self._text))
        with located(self.file_name(BLUEPRINT_FILE)):
            refuse_repeats("import", (port.name for port in self.all_imports))
            refuse_repeats("export", (port.name for port in self.definition.exports))
            self.schemas = Schemas(self.definition, folder, [*self.all_imports, *self.definition.exports])
        self.steps = {stage: list(self._steps(stage)) for stage in STAGES}
        self.subinstallations = list(self._subinstallations())

    @cached_property
    def all_imports(self) -> list[ImportDefinition]:
        found = list(self.definition.imports)
        for port in found:
            found += port.imports
        return found

    def file_name(self, path: str) -> str:
        return inner_path(f"{self.folder_name}/{inner_path(path)}")

    def _file_text(self, path: str) -> str:
        with located(self.folder_name or "blueprint"):
            content = self.folder.read(path)
        return decoded(content, self.file_name(path))

    def _yaml_file(self, path: str) -> tuple[str, Any]:
        text = self._file_text(path)
        try:
            return text, yaml.load(text)
        except yaml.YamlError as error:
            raise BadInput(f"{self.file_name(path)}:{error.line}: {error.problem}") from None

    def _locator(self, file: str, text: str, *prefix: str | int) -> Locate:
        def locate(path: yaml.KeyPath) -> str:
            line = yaml.line_of(text, [*prefix, *path])
            return f"{self.file_name(file)}:{line}: {dotted([*prefix, *path]) or 'the file'}"

        return locate

    def _steps(self, stage: str) -> Iterator[Step]:
        executions: tuple[Execution, ...] = getattr(self.definition, f"{stage}_executions")
        for index, execution in enumerate(executions):
            line = yaml.line_of(self._text, [STAGES[stage], index, "template"])
            place = f"{self.file_name(BLUEPRINT_FILE)}:{line}"
            if execution.type != "Jinja":
                raise BadInput(f"{place}: executions of type {execution.type} are not supported; use Jinja")
            if bool(execution.file) == (execution.template is not None):
                raise BadInput(f"{place}: an execution needs exactly one of template and file")
            if execution.file:
                template = Template(self._file_text(execution.file), self.file_name(execution.file))
            elif isinstance(execution.template, str):
                starts_below = "\n" in execution.template
                template = Template(execution.template, self.file_name(BLUEPRINT_FILE), line + starts_below)
            else:
                raise BadInput(f'{place}: a template is text; write "template: |"')
            jinja.check_syntax(template)
            yield Step(execution.name or str(index), template)

    def _subinstallations(self) -> Iterator[InstallationTemplate]:
        for index, entry in enumerate(self.definition.subinstallations):
            raw, locate = entry, self._locator(BLUEPRINT_FILE, self._text, "subinstallations", index)
            if file := entry.get("file"):
                text, raw = self._yaml_file(str(file))
                locate = self._locator(str(file), text)
            yield parse(InstallationTemplate, raw, self.warnings, locate)


@cached(LRUCache(maxsize=64), key=lambda folder, folder_name: (folder.digest, folder_name))
def load_blueprint(folder: Folder, folder_name: str) -> LoadedBlueprint:
    return LoadedBlueprint(folder, folder_name)


def refuse_repeats(what: str, given: Iterable[str]) -> None:
    for name, count in Counter(given).items():
        if count > 1:
            raise BadInput(f'the {what} "{name}" is given {count} times')
