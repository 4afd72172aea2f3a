"""Lists the versions of each module that the solver can choose from, in order of preference."""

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
    """A requirement on the version of one module, made by a Module or by a release that depends on it."""

    name: str
    wanted: str
    catalog: str
    binding: str = ""
    exact: bool = False
    """Whether `wanted` is one version of this catalog, and not a range."""
    description: str = ""
    """The words for this constraint in a conflict message."""
    own_catalog_only: bool = False


@dataclass
class Candidates:
    """The versions that can be chosen: those in the catalogs, and those installed or recorded."""

    catalogs: Mapping[str, Catalog]
    installed: Mapping[str, ModuleVersion] = field(default_factory=dict)
    succeeded: Mapping[str, str] = field(default_factory=dict)
    """The version of each module that `upgradeFrom` is compared with."""
    recorded: Mapping[ModuleVersion, Release] = field(default_factory=dict)
    """The releases in the Modules' statuses. They stay usable whatever becomes of their catalog."""
    frozen: frozenset[ModuleVersion] = frozenset()
    """The versions whose recorded definition is used, even if the catalog now has another."""
    free: frozenset[str] = frozenset()
    """The modules that prefer their newest version. All other modules prefer the installed one."""
    may_move: bool = True
    """Whether an installed module that is not in `free` may change its version at all."""

    def __post_init__(self) -> None:
        self._ranked: dict[str, list[ModuleVersion]] = {}

    def ranked(self, name: str) -> list[ModuleVersion]:
        """Returns the versions of a module, with the preferred one first."""
        if name not in self._ranked:
            self._ranked[name] = self._rank(name)
        return self._ranked[name]

    def fits(self, constraint: Constraint, choice: ModuleVersion) -> bool:
        """Returns whether the version satisfies the constraint.

        A version from another catalog counts only if it is already installed, so that one catalog cannot
        substitute its own module for a dependency of another.
        """
        if choice.catalog != constraint.catalog and (
            constraint.own_catalog_only or choice != self.installed.get(choice.name)
        ):
            return False
        if not (
            choice.version == constraint.wanted
            if constraint.exact
            else in_range(constraint.wanted, choice.version)
        ):
            return False
        release = self.release(choice) if constraint.binding else None
        return not constraint.binding or any(
            each.name == constraint.binding for each in (release.bindings if release else ())
        )

    def constraints_of(self, choice: ModuleVersion) -> list[Constraint] | None:
        """Returns what the version requires of other modules, or None if it cannot be installed."""
        if not (release := self.release(choice)) or not self.can_replace_installed(release):
            return None
        return [
            Constraint(each.module, each.version, choice.catalog, each.binding) for each in release.requires
        ]

    def release(self, choice: ModuleVersion) -> Release | None:
        """Returns the version's definition. One that has left its catalog is marked as withdrawn."""
        catalog, recorded = self.catalogs.get(choice.catalog), self.recorded.get(choice)
        if not catalog:
            return recorded
        if choice.version not in catalog.folders.get(choice.name, ()):
            return recorded and recorded.replace(withdrawn=True)
        if recorded and choice in self.frozen:
            return recorded.replace(withdrawn=False)
        return catalog.release(choice.name, choice.version) or recorded

    def can_replace_installed(self, release: Release) -> bool:
        """Returns whether the release's `upgradeFrom` allows the version that last succeeded."""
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
    return parse_range(wanted).admits_module(parse_version(version))
