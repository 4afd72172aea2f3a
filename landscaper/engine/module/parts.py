"""The Installations that releases call for: one for each module, and one for each use of a binding."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from landscaper.api.kinds.module import Interface, ModuleSpec, OfferedBinding, Release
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
    binding: OfferedBinding | None = None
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
        """By import: the parts whose exports it holds."""
        own = self.release
        if self.binding:
            return {own.name: [own.name]}
        return {
            each.module: [each.module, *[f"{own.name}/{each.module}/{each.binding}"] * bool(each.binding)]
            for each in own.requires
        }

    @property
    def needs(self) -> list[str]:
        return [part for parts in self.reads.values() for part in parts]


def parts_of(releases: Iterable[Release]) -> Iterator[Part]:
    """In the order of the releases, with each binding just before its consumer."""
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
    """What a person gives a module, by import name: a value, a DataImport or a TargetImport."""
    wired: list[DataImport | TargetImport] = [*spec.imports.data, *spec.imports.targets]
    own = {
        each.name: each for each in wired if not each.name.startswith(_FROM_MODULE) and each.name != CLUSTER
    }
    return spec.values | own


def wiring_of(
    part: Part, target: str, settings: Json, parts: Mapping[str, Part], names: Mapping[str, str]
) -> Json:
    """The fields of its Installation's spec. `names` has the Installation of each part."""
    data = [each for each in settings.values() if isinstance(each, DataImport)]
    targets = [each for each in settings.values() if isinstance(each, TargetImport)]
    values = {
        name: each for name, each in settings.items() if not isinstance(each, DataImport | TargetImport)
    }
    takes = part.interface.imports
    if CLUSTER in takes:
        targets.append(TargetImport(name=CLUSTER, target=target))
    if part.binding and CONSUMER in takes:
        values[CONSUMER] = part.consumer
    mappings: dict[str, Any] = {}
    for name, providers in part.reads.items() if not part.binding or part.release.name in takes else ():
        mappings[name] = {}
        for provider in providers:
            offered = parts[provider].interface
            for export in (*offered.exports, *offered.target_exports):
                # Each is imported by itself, because only some of them may be kept in Secrets.
                alias, key = f"{_FROM_MODULE}{len(data) + len(targets)}", _key(names[provider], export)
                mappings[name][export] = f"(( {alias} ))"
                if export in offered.exports:
                    data.append(DataImport(name=alias, data_ref=key))
                else:
                    targets.append(TargetImport(name=alias, target=key))
    own, gives = names[part.id], part.interface
    return {
        "values": values,
        "imports": Imports(data=tuple(data), targets=tuple(targets)),
        "exports": Exports(
            data=tuple(DataExport(name=each, data_ref=_key(own, each)) for each in gives.exports),
            targets=tuple(TargetExport(name=each, target=_key(own, each)) for each in gives.target_exports),
        ),
        "import_data_mappings": mappings,
        "depends_on": tuple(names[each] for each in part.needs),
    }


def _key(installation: str, export: str) -> str:
    return f"{installation}.{export}"
