"""Which releases there are to choose from, in the order of preference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from landscaper.api.kinds.module import Release
from landscaper.engine.module.catalog import Catalog
from landscaper.formats.versions import is_in, parse_range, parse_version


class ModuleVersion(NamedTuple):
    name: str
    version: str
    catalog: str


class Constraint(NamedTuple):
    name: str
    wanted: str
    catalog: str
    binding: str = ""
    exact: bool = False
    """`wanted` is one version of this catalog, not a range."""
    said: str = ""
    """How a conflict words it."""
    own_catalog_only: bool = False


@dataclass
class Candidates:
    """All that can be chosen."""

    catalogs: Mapping[str, Catalog]
    installed: Mapping[str, ModuleVersion] = field(default_factory=dict)
    succeeded: Mapping[str, str] = field(default_factory=dict)
    """The version of each module that `upgradeFrom` is compared with."""
    recorded: Mapping[ModuleVersion, Release] = field(default_factory=dict)
    """They stay usable whatever becomes of their catalog."""
    frozen: frozenset[ModuleVersion] = frozenset()
    """Of these the record counts, not the catalog."""
    free: frozenset[str] = frozenset()
    """For these the newest version comes first, and for all others the installed one."""
    may_move: bool = True
    """Without it, those others have no choice."""

    def __post_init__(self) -> None:
        self._ranked: dict[str, list[ModuleVersion]] = {}

    def ranked(self, name: str) -> list[ModuleVersion]:
        if name not in self._ranked:
            self._ranked[name] = self._rank(name)
        return self._ranked[name]

    def fits(self, demand: Constraint, choice: ModuleVersion) -> bool:
        """Another catalog counts only with what is installed, so that it cannot slip a module in."""
        if choice.catalog != demand.catalog and (
            demand.own_catalog_only or choice != self.installed.get(choice.name)
        ):
            return False
        if not (choice.version == demand.wanted if demand.exact else in_range(demand.wanted, choice.version)):
            return False
        release = self.release(choice) if demand.binding else None
        return not demand.binding or any(
            each.name == demand.binding for each in (release.bindings if release else ())
        )

    def demands_of(self, choice: ModuleVersion) -> list[Constraint] | None:
        """None if it cannot be installed."""
        if not (release := self.release(choice)) or not self.can_replace_installed(release):
            return None
        return [
            Constraint(each.module, each.version, choice.catalog, each.binding) for each in release.requires
        ]

    def release(self, choice: ModuleVersion) -> Release | None:
        catalog, recorded = self.catalogs.get(choice.catalog), self.recorded.get(choice)
        if not catalog:
            return recorded
        if choice.version not in catalog.folders.get(choice.name, ()):
            return recorded and recorded.replace(withdrawn=True)
        if recorded and choice in self.frozen:
            return recorded.replace(withdrawn=False)
        return catalog.release(choice.name, choice.version) or recorded

    def can_replace_installed(self, release: Release) -> bool:
        before = self.succeeded.get(release.name, release.version)
        return (
            not release.upgrade_from
            or parse_version(before) == parse_version(release.version)
            or is_in(release.upgrade_from, before)
        )

    def _rank(self, name: str) -> list[ModuleVersion]:
        installed = [self.installed[name]] if name in self.installed else []
        if installed and name not in self.free and not self.may_move:
            return installed
        listed: Iterable[ModuleVersion] = (
            ModuleVersion(name, version, catalog.name)
            for catalog in self.catalogs.values()
            for version in catalog.folders.get(name, ())
        )
        known = list(
            dict.fromkeys([*installed, *listed, *sorted(each for each in self.frozen if each.name == name)])
        )
        known.sort(key=lambda each: parse_version(each.version).precedence_key, reverse=True)
        return known if name in self.free else list(dict.fromkeys([*installed, *known]))


@lru_cache(2**16)
def in_range(wanted: str, version: str) -> bool:
    return bool(parse_range(wanted).match(parse_version(version)))
