"""Derives the Installations that a set of releases needs, and the imports and exports between them.

A part stands for one such Installation. There is a part for each module, and one for each use of a binding. A
binding is an extra blueprint that a module provides, which is installed once for each consumer.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from landscaper.api.kinds.module import Interface, ModuleSpec, Release, ReleaseBinding
from landscaper.api.kinds.wiring import (
    DataExport,
    DataImport,
    Exports,
    Imports,
    TargetExport,
    TargetImport,
    Wiring,
)
from landscaper.api.meta.base import Json
from landscaper.engine.module.catalog import CLUSTER, CONSUMER

_FROM_MODULE = "fromModule"


@dataclass(frozen=True)
class Part:
    release: Release
    binding: ReleaseBinding | None = None
    consumer: str = ""

    @property
    def id(self) -> str:
        name = self.release.name
        return f"{self.consumer}/{name}/{self.binding.name}" if self.binding else name

    @property
    def interface(self) -> Interface:
        return self.binding or self.release

    @property
    def reads(self) -> dict[str, list[str]]:
        """Maps the name of each import to the IDs of the parts whose exports it holds."""
        own = self.release
        if self.binding:
            return {own.name: [own.name]}
        reads = {wanted.module: [wanted.module] for wanted in own.requires}
        for wanted in own.requires:
            if wanted.binding:
                reads[wanted.module].append(f"{own.name}/{wanted.module}/{wanted.binding}")
        return reads

    @property
    def needs(self) -> list[str]:
        return [part for parts in self.reads.values() for part in parts]


def parts_of(releases: Iterable[Release]) -> Iterator[Part]:
    """Yields the parts in the order of the releases, with each binding just before its consumer."""
    by_name = {each.name: each for each in releases}
    for release in by_name.values():
        for wanted in release.requires:
            provider = by_name[wanted.module]
            yield from (
                Part(provider, each, release.name)
                for each in provider.bindings
                if each.name == wanted.binding
            )
        yield Part(release)


def settings_of(spec: ModuleSpec | Wiring) -> Json:
    """Returns what a user gives a module, by import name: a value, a DataImport or a TargetImport."""
    wired: list[DataImport | TargetImport] = [*spec.imports.data, *spec.imports.targets]
    own = {
        each.name: each for each in wired if not each.name.startswith(_FROM_MODULE) and each.name != CLUSTER
    }
    return spec.values | own


def wiring_of(
    part: Part, target: str, settings: Json, parts: Mapping[str, Part], names: Mapping[str, str]
) -> Json:
    """Returns the spec fields of the part's Installation. `names` maps part IDs to Installation names."""
    data = [each for each in settings.values() if isinstance(each, DataImport)]
    targets = [each for each in settings.values() if isinstance(each, TargetImport)]
    values = {
        name: each for name, each in settings.items() if not isinstance(each, DataImport | TargetImport)
    }
    import_names = part.interface.imports
    if CLUSTER in import_names:
        targets.append(TargetImport(name=CLUSTER, target=target))
    if part.binding and CONSUMER in import_names:
        values[CONSUMER] = part.consumer
    mappings: dict[str, Any] = {}
    for name, providers in (
        part.reads.items() if not part.binding or part.release.name in import_names else ()
    ):
        mappings[name] = {}
        for provider in providers:
            provided = parts[provider].interface
            for export in (*provided.exports, *provided.target_exports):
                # Each export is imported separately, because some may be kept in Secrets and others not.
                alias, key = f"{_FROM_MODULE}{len(data) + len(targets)}", _key(names[provider], export)
                mappings[name][export] = f"(( {alias} ))"
                if export in provided.exports:
                    data.append(DataImport(name=alias, data_ref=key))
                else:
                    targets.append(TargetImport(name=alias, target=key))
    own, exported = names[part.id], part.interface
    return {
        "values": values,
        "imports": Imports(data=tuple(data), targets=tuple(targets)),
        "exports": Exports(
            data=tuple(DataExport(name=each, data_ref=_key(own, each)) for each in exported.exports),
            targets=tuple(
                TargetExport(name=each, target=_key(own, each)) for each in exported.target_exports
            ),
        ),
        "import_data_mappings": mappings,
        "depends_on": tuple(names[each] for each in part.needs),
    }


def _key(installation: str, export: str) -> str:
    return f"{installation}.{export}"
