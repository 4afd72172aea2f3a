"""Reads catalogs, which are folders of <module>/<version>/blueprint.yaml.

An entry is parsed only when the solver tries that version.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from landscaper.api.files.blueprint import Blueprint
from landscaper.api.kinds.module import Release, ReleaseBinding
from landscaper.api.kinds.source import CatalogEntry, SourceStatus
from landscaper.api.meta.base import Json
from landscaper.api.meta.parsing import parse
from landscaper.base.errors import BadInput, located, shortened
from landscaper.engine.blueprint.loader import BLUEPRINT_FILE, reject_duplicates, reject_misspelt_fields
from landscaper.formats import yaml
from landscaper.formats.folders import Folder, inner_path
from landscaper.formats.trees import Tree
from landscaper.formats.versions import parse_range, parse_version

CLUSTER = "cluster"
CONSUMER = "consumer"
# The resolver reads no other files.
DEFINITIONS = (f"*/[v0-9]*/**/{BLUEPRINT_FILE}",)

_ENTRY = re.compile(
    rf"([a-z0-9](?:[-a-z0-9]{{0,61}}[a-z0-9])?)/(v?\d+(?:\.\d+){{0,2}}(?:[-+][-+.\w]{{1,60}})?)/{BLUEPRINT_FILE}"
)
_MODULES_LISTED = 1000
_VERSIONS_LISTED = 30


def with_catalog(status: SourceStatus, tree: Tree) -> SourceStatus:
    """Returns the status with the modules of this revision. The tree may block."""
    catalog = tree.digest(DEFINITIONS)
    if catalog == status.catalog:
        return status
    modules = index_of(tree.folder(DEFINITIONS))
    return status.replace(modules=modules, catalog=catalog if modules else "")


def index_of(folder: Folder) -> tuple[CatalogEntry, ...]:
    """Returns the list of modules and versions for the status of the catalog's Source."""
    catalog, entries = Catalog("", folder), []
    for name in sorted(catalog.folders)[:_MODULES_LISTED]:
        versions, description = catalog.versions(name), ""
        with suppress(BadInput):
            description = catalog.definition(f"{name}/{versions[0]}").description
        summary = shortened(" ".join(description.split()), 200)
        entries.append(
            CatalogEntry(name=name, versions=tuple(versions[:_VERSIONS_LISTED]), description=summary)
        )
    return tuple(entries)


def _highest_first(versions: Iterable[str]) -> list[str]:
    return sorted(versions, key=lambda each: (parse_version(each).precedence_key, each), reverse=True)


class Catalog:
    def __init__(self, name: str, folder: Folder) -> None:
        self.name = name
        self.folders: dict[str, list[str]] = {}
        self.unreadable: dict[str, list[str]] = {}
        """For each module, the errors of the versions that were skipped because they are invalid."""
        self._folder = folder
        self._releases: dict[tuple[str, str], Release | None] = {}
        for found in filter(None, map(_ENTRY.fullmatch, folder.entries)):
            self.folders.setdefault(found[1], []).append(found[2])

    def versions(self, module: str) -> list[str]:
        return _highest_first(self.folders.get(module, ()))

    def release(self, module: str, version: str) -> Release | None:
        """Returns the parsed release. If it is invalid, records why in `unreadable` and returns None."""
        if (module, version) not in self._releases:
            try:
                self._releases[module, version] = self._read(module, version)
            except BadInput as error:
                self._releases[module, version] = None
                self.unreadable.setdefault(module, []).append(str(error))
        return self._releases[module, version]

    def definition(self, path: str) -> Blueprint:
        file = f"{path}/{BLUEPRINT_FILE}"
        with located(file):
            if file not in self._folder.files and file not in self._folder.unreadable:
                raise BadInput("there is no such file")
            raw = yaml.load(self._folder.text(file))
            definition = parse(Blueprint, raw, [])
            reject_misspelt_fields(raw, lambda key: str(key[0]))
        return definition

    def _read(self, module: str, version: str) -> Release:
        path = f"{module}/{version}"
        own = self.definition(path)
        with located(f"{path}/{BLUEPRINT_FILE}"):
            if own.version and parse_version(own.version) != parse_version(version):
                raise BadInput(f"its version is {own.version}, unlike its folder's")
            reject_duplicates("required module", (each.module for each in own.requires))
            reject_duplicates("binding", (each.name for each in own.bindings))
            for wanted in (own.upgrade_from or "*", *(each.version for each in own.requires)):
                parse_range(wanted)
        interface = _interface(own, [each.module for each in own.requires])
        return Release(
            name=module,
            version=version,
            catalog=self.name,
            requires=own.requires,
            bindings=tuple(self._binding(module, path, each.name, each.path) for each in own.bindings),
            upgrade_from=own.upgrade_from,
            **interface,
        )

    def _binding(self, module: str, module_path: str, name: str, path: str) -> ReleaseBinding:
        with located(f'{module_path}: binding "{name}"'):
            path = inner_path(path)
            binding = ReleaseBinding(
                name=name,
                path=path,
                **_interface(self.definition(f"{module_path}/{path}"), [module, CONSUMER]),
            )
            if binding.required:
                raise BadInput(
                    f'it requires the import "{binding.required[0]}", '
                    f'and gets only "{CLUSTER}", "{CONSUMER}" and "{module}"'
                )
        return binding


def _interface(blueprint: Blueprint, supplied: list[str]) -> Json:
    """Returns a blueprint's import and export names. Imports in `supplied` need no value from a user."""
    kinds: Mapping[str, str] = {port.name: port.port_type for port in blueprint.exports}
    return {
        "imports": tuple(port.name for port in blueprint.imports),
        "required": tuple(
            port.name for port in blueprint.imports if port.required and port.name not in (CLUSTER, *supplied)
        ),
        "exports": tuple(name for name, kind in kinds.items() if kind == "data"),
        "target_exports": tuple(name for name, kind in kinds.items() if kind == "target"),
    }
