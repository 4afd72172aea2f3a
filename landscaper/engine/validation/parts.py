"""Checks parts as they are written, against the deployers' schemas and the files that they name.

No expression is evaluated, so a part is checked even if it cannot be rendered yet. A text with an expression
counts as unknown, and fits anywhere. `configs` checks the values that the expressions turn out to have.
"""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from landscaper.api import names
from landscaper.api.files.blueprint import ItemTemplate
from landscaper.api.files.parts import Part
from landscaper.api.kinds.deployitem import DeployItemSpec
from landscaper.api.kinds.wiring import PartsSource
from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput, listed_briefly, suggestion
from landscaper.base.values import map_at
from landscaper.engine.blueprint.functions import Functions
from landscaper.engine.blueprint.loader import LoadedBlueprint, load_blueprint, parse_part
from landscaper.engine.blueprint.template_requests import TemplateResponses
from landscaper.engine.core.graph import topological_order
from landscaper.engine.inputs.scope import import_name
from landscaper.engine.parts.definition import Parts, name_hint
from landscaper.engine.parts.items import is_folder, item_of
from landscaper.engine.parts.references import Path, name_of
from landscaper.engine.reads.terraform_interface import interface_of
from landscaper.engine.render.imports import missing_import
from landscaper.engine.render.parts import NOT_PACKED
from landscaper.engine.validation.configs import (
    ConfigCheck,
    ConfigFinding,
    SchemasByType,
    check_configs,
    literal_problems,
    unrendered,
)
from landscaper.formats.diff import UNKNOWN, holds_unknown
from landscaper.formats.folders import Folder, inner_path
from landscaper.formats.patterns import literal
from landscaper.formats.trees import Tree
from landscaper.formats.yaml import KeyPath
from landscaper.templating.expressions import START, computed


@dataclass
class PartsCheck:
    """The check of the parts of one Installation, Fleet or blueprint."""

    path: str
    parts: Parts
    folder: Folder
    folder_name: str
    source: PartsSource
    """Where the paths start: in a Source, or else in `folder`."""
    trees: Mapping[str, Tree]
    """The Sources whose files are at hand."""
    schemas: SchemasByType
    known: Json | None = None
    """The variables from which names are computed, unless they differ from call to call."""
    findings: list[ConfigFinding] = field(default_factory=list)
    blueprints: dict[str, tuple[Folder, str]] = field(default_factory=dict)
    """For each part that calls a blueprint which is at hand, its folder and the name of that."""
    _outputs: dict[str, Collection[str]] = field(default_factory=dict)

    def run(self, imports: Collection[Path] | None, targets: Collection[str] | None) -> None:
        """`imports` and `targets` are those that the parts may refer to, if that is known."""
        for name, part in self.parts.parts.items():
            with self._noting():
                self._check_part(name, part, _without_expressions(self.parts.raw[name]))
        with self._noting():
            if imports is not None:
                self.parts.require_imports(self.known, imports)
            self._check_outputs()
            self._check_order()
        self._check_targets(targets)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.findings.append(refusal(self.path, error))

    def _refuse(self, place: KeyPath, problem: str) -> None:
        self.findings.append(ConfigFinding(self.path, place, problem, label=self.parts.locate(place)))

    def _check_part(self, name: str, part: Part, given: Json) -> None:
        if part.kind != "blueprint":
            self._check_options(name, part, given)
        folder, folder_name = self._files(name, part)
        if part.kind == "terraform":
            self._check_module(name, given, folder)
        elif part.kind == "blueprint" and folder:
            self.blueprints[name] = folder, folder_name
            # The check of the blueprint itself says why it cannot be loaded.
            with suppress(BadInput):
                self._check_call(name, part, given.get("values", {}), load_blueprint(folder, folder_name))

    def _check_options(self, name: str, part: Part, given: Json) -> None:
        def locate(path: KeyPath) -> str:
            return self.parts.locate(("parts", name, *path))

        if part.kind == "chart":
            given = {"name": name} | given
            if given["chart"] == UNKNOWN:
                given["chart"] = f"oci://{UNKNOWN}/chart"
        outputs = {
            key: output
            for key, output in part.outputs.items()
            if not isinstance(output, str) or START not in output
        }
        if map_at(given, "exports").get("exports") == UNKNOWN:
            given = given | {"exports": {}}
        item = item_of(given | {"outputs": outputs}, locate)
        config = item.pop("config")
        literals = {option: value for option, value in item.items() if not holds_unknown(value)}
        literals |= {} if config == UNKNOWN else {"config": config}
        template = parse_part(ItemTemplate, literals | {"name": name}, [], locate)
        if config == UNKNOWN:
            return
        snapshot = unrendered(given, DeployItemSpec(type=template.type, config=template.config))
        for found in check_configs(ConfigCheck(Key("", name), self.path, snapshot, self.schemas)):
            if found.refuses:
                place = ("parts", name, *found.field)
                self.findings.append(replace(found, field=place, label=locate(found.field)))

    def _files(self, name: str, part: Part) -> tuple[Folder | None, str]:
        """Returns the part's folder and the name of that, if it is at hand."""
        if not is_folder(part.kind, part.location):
            return None, ""
        try:
            given, source = (computed(text, self.known or {}) for text in (part.location, part.source))
        except BadInput:
            return None, ""
        start = PartsSource(name=source) if source else self.source
        if not is_folder(part.kind, given) or (start.name and start.name not in self.trees):
            return None, ""
        try:
            path = inner_path(posixpath.join(start.path, given))
            if start.name:
                tree = self.trees[start.name]
                if not tree.kind(path) or part.kind == "blueprint":
                    return tree.subfolder(path), path
                if part.kind != "terraform":
                    return None, ""
                files = tree.folder([posixpath.join(literal(path), "*.t*")]).files
                return Folder({posixpath.relpath(file, path or "."): files[file] for file in files}), path
            if not self.folder.size:
                raise BadInput(NOT_PACKED.format(given))
            return self.folder.subfolder(path), inner_path(f"{self.folder_name}/{path}")
        except BadInput as error:
            raise self.parts.error(
                ("parts", name, "path" if part.kind == "type" else part.kind), error
            ) from None

    def _check_module(self, name: str, given: Json, folder: Folder | None) -> None:
        location, more = given["terraform"], given.get("files", {})
        if holds_unknown(more) or not isinstance(more, dict):
            return
        if folder.unreadable if folder else holds_unknown(location) or isinstance(location, str):
            return
        written = {file: str(text).encode() for file, text in (map_at(given, "terraform") | more).items()}
        if not (interface := interface_of({**(folder.files if folder else {}), **written})):
            return
        self._outputs[name] = interface.outputs
        for variable, value in map_at(given, "variables").items():
            place = ("parts", name, "variables", variable)
            if variable in interface.variables:
                for path, problem in literal_problems(interface.variables[variable], value):
                    self._refuse((*place, *path), problem)
            elif variable != UNKNOWN:
                self._refuse(place, f"is no variable of the module{_choices(variable, interface.variables)}")
        variables = given.get("variables") or {}
        # An unknown key is most likely the missing one. A remote workspace has variables of its own.
        is_complete = isinstance(variables, dict) and variables.keys() <= interface.variables.keys()
        if (
            is_complete
            and not _may_set_variables(given.get("env"))
            and given.get("backend") in (None, "managed")
        ):
            for variable in (variable for variable in interface.required if variable not in variables):
                self._refuse(
                    ("parts", name, "variables", variable), "is missing, and has no default in the module"
                )

    def _check_call(self, name: str, part: Part, values: Any, blueprint: LoadedBlueprint) -> None:
        exports = blueprint.definition.exports
        self._outputs[name] = [port.name for port in exports if port.port_type == "data"]
        place: KeyPath = ("parts", name, "values")
        if not isinstance(values, dict):
            if values != UNKNOWN:
                self._refuse(place, "must be a map")
            return
        ports = {port.name: port for port in blueprint.all_imports if port.port_type == "data"}
        targets = [port.name for port in blueprint.all_imports if port.port_type != "data"]
        functions = Functions(None, TemplateResponses(planning=True))
        for key, value in values.items():
            if key in targets:
                self._refuse((*place, key), "is a Target; give it under `target` or `targets`")
            elif key not in ports and key != UNKNOWN:
                self._refuse((*place, key), f"is no import of the blueprint{_choices(key, ports)}")
            elif key in ports and blueprint.schemas.is_self_contained(ports[key]):
                try:
                    blueprint.schemas.check(ports[key], value, "the import", False, functions)
                except BadInput as error:
                    self._refuse((*place, key), f"is wrong: {error}")
        for key in part.targets:
            if key not in (*targets, names.CLUSTER_IMPORT):
                problem = f"is no target import of the blueprint{_choices(key, targets)}"
                self._refuse(("parts", name, "targets", key), problem)
        # An unknown key is most likely the missing one, and has been reported.
        if values.keys() <= ports.keys():
            for port in blueprint.definition.imports:
                if port.required and port.name in ports and port.name not in values:
                    self._refuse((*place, port.name), f"is missing: {missing_import(port, ())}")

    def _check_outputs(self) -> None:
        for entry in self.parts.uses:
            for use, reference in self.parts.references(entry, self.known):
                match reference.path:
                    case "parts", name, output if output not in self._outputs.get(name, [output]):
                        outputs = self._outputs[name]
                        hint = name_hint(output, name_of(("parts", name)), outputs) or _choices(
                            output, outputs
                        )
                        problem = f'has {use.expression}, but the part "{name}" has no output "{output}"'
                        self._refuse(use.place, problem + hint)

    def _check_order(self) -> None:
        dependencies = self.parts.dependencies(self.known)
        try:
            topological_order(dependencies, "parts")
        except BadInput as error:
            problem = f"{error}; remove a reference or an entry of `after`"
            raise self.parts.error(("parts", error.subject), problem) from None

    def _check_targets(self, declared: Collection[str] | None) -> None:
        """In a blueprint, a part's Target is one of the imports."""
        given: dict[KeyPath, str | None] = {("target",): self.parts.target}
        for name, part in self.parts.parts.items():
            given["parts", name, "target"] = part.target
            given |= {("parts", name, "targets", port): text for port, text in part.targets.items()}
        for place, text in given.items():
            if declared is not None and text and START not in text and import_name(text) not in declared:
                self._refuse(place, f"is no target import of this blueprint{_choices(text, declared)}")


def refusal(path: str, error: BadInput) -> ConfigFinding:
    # The webhook tells by the field whether an error is new, so another error needs another field.
    return ConfigFinding(path, (str(error),), str(error), from_rendering=True)


def _may_set_variables(env: Any) -> bool:
    entries = env if isinstance(env, list) else [env]
    given = (entry.get("name") if isinstance(entry, dict) else entry for entry in entries)
    return any(str(name).startswith(("TF_VAR_", UNKNOWN)) for name in given)


def _choices(name: str, known: Collection[str]) -> str:
    return suggestion(name, known) or f"; it has {listed_briefly(sorted(known)) or 'none'}"


def _without_expressions(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_expressions(key): _without_expressions(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_without_expressions(member) for member in value]
    return UNKNOWN if isinstance(value, str) and START in value else value
