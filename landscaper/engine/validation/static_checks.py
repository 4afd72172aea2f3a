"""Checks a blueprint as far as that is possible without knowing the value of any import."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from landscaper.api.files.blueprint import ImportDefinition
from landscaper.api.kinds.wiring import Wiring
from landscaper.api.meta.causes import Reason
from landscaper.base.errors import BadInput
from landscaper.engine.blueprint.executions import check_mappings
from landscaper.engine.blueprint.loader import load_blueprint
from landscaper.engine.blueprint.placeholders import placeholder_for
from landscaper.engine.render.children import check_static_children
from landscaper.engine.render.imports import missing_import
from landscaper.engine.render.snapshot import check_exports
from landscaper.formats.folders import Folder, inner_path


@dataclass(frozen=True)
class BlueprintCall:
    """A blueprint to check, with the imports and exports (`wiring`) that an Installation gives it."""

    path: str
    folder: Folder
    folder_name: str = ""
    wiring: Wiring | None = None


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unknown_export: tuple[str, str] | None = None
    """The error and the export's name, if the call publishes an export that its blueprint lacks."""
    placeholders: dict[str, Any] = field(default_factory=dict)
    """For each import of the outermost blueprint, a placeholder value or the type of the Target."""


def check_call(call: BlueprintCall) -> Findings:
    """Checks the blueprint, and those of all its sub-Installations that are not templated."""
    findings = Findings()
    calls, seen = [call], set()
    for each in calls:
        try:
            blueprint = load_blueprint(each.folder, each.folder_name)
            if each is call:
                for port in blueprint.all_imports:
                    is_data = port.port_type == "data"
                    findings.placeholders[port.name] = (
                        placeholder_for(blueprint, port, port.name) if is_data else port.target_type
                    )
            check_static_children(blueprint)
            if each.wiring:
                check_exports(blueprint, each.wiring)
                _check_required(blueprint.definition.imports, each.wiring)
        except BadInput as error:
            findings.errors.append(f"{each.path}: {error}")
            if each is call and error.code == Reason.UNKNOWN_EXPORT:
                findings.unknown_export = findings.errors[-1], error.subject
            continue
        if each.folder.digest in seen:
            continue
        seen.add(each.folder.digest)
        findings.warnings += [f"{each.path}: {warning}" for warning in blueprint.warnings]
        for template in blueprint.subinstallations:
            path, given = f"{each.path}/{template.name}", template.blueprint
            try:
                check_mappings(template)
                if given.path is not None:
                    name = inner_path(f"{each.folder_name}/{inner_path(given.path)}")
                    calls.append(BlueprintCall(path, each.folder.subfolder(given.path), name, template))
                elif given.filesystem is not None:
                    calls.append(BlueprintCall(path, Folder.from_inline(given.filesystem), "", template))
            except BadInput as error:
                findings.errors.append(f'{each.path}: sub-Installation "{template.name}": {error}')
    return findings


def _check_required(ports: Iterable[ImportDefinition], wiring: Wiring) -> None:
    given = [*wiring.values, *wiring.import_data_mappings]
    given += [each.name for each in wiring.imports.data] + [each.name for each in wiring.imports.targets]
    for port in ports:
        if port.required and port.name not in given:
            raise missing_import(port, given)
