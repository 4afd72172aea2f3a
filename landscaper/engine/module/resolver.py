"""Decides which Modules of a Target can be had together. It runs in a worker, under limits."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations

import networkx as nx

from landscaper.api.kinds.module import Refusal, Release
from landscaper.api.meta.base import Json
from landscaper.api.meta.causes import Reason
from landscaper.engine.core.graph import in_order
from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion
from landscaper.engine.module.catalog import Catalog
from landscaper.engine.module.conflicts import Unresolvable
from landscaper.engine.module.solver import solve
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.formats.versions import is_in


@dataclass(frozen=True)
class ModuleRequest:
    module: str
    """The name of the Module object."""
    name: str
    catalog: str
    version: str = "*"
    settings: Json = field(default_factory=dict)
    """The digest of each value and import."""
    upgrades: bool = False
    follows_catalog: bool = False
    recorded: tuple[Release, ...] = ()
    refusal: Refusal | None = None
    """Known before any solving."""

    @property
    def own(self) -> Release | None:
        return next((each for each in self.recorded if each.name == self.name), None)


@dataclass(frozen=True)
class ResolverInput:
    wishes: Sequence[ModuleRequest]
    """In a conflict, an earlier one wins."""
    catalogs: Mapping[str, Folder]
    installed: Mapping[str, ModuleVersion] = field(default_factory=dict)
    succeeded: Mapping[str, str] = field(default_factory=dict)
    configured: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The imports that each installed module has been given."""


@dataclass(frozen=True)
class Resolution:
    releases: dict[str, Release]
    """Each after its dependencies."""
    refusals: dict[str, Refusal]
    warnings: dict[str, list[str]]

    def needed_for(self, name: str) -> tuple[Release, ...]:
        needs: nx.DiGraph[str] = nx.DiGraph(
            {own: [each.module for each in release.requires] for own, release in self.releases.items()}
        )
        reached = {name, *nx.descendants(needs, name)}
        return tuple(release for release in self.releases.values() if release.name in reached)


def _choice_of(release: Release) -> ModuleVersion:
    return ModuleVersion(release.name, release.version, release.catalog)


def resolve(order: ResolverInput) -> Resolution:
    resolver = _Resolver(order)
    releases = resolver.as_many_as_possible()
    warnings: dict[str, list[str]] = {}
    for catalog in resolver.offer.catalogs.values():
        warnings |= catalog.unreadable
    return Resolution(releases, resolver.refusals, warnings)


class _Resolver:
    def __init__(self, order: ResolverInput) -> None:
        self._order = order
        recorded = {_choice_of(each): each for wish in order.wishes for each in wish.recorded}
        installed = {each.name: each for each in recorded} | dict(order.installed)
        catalogs = {name: Catalog(name, folder) for name, folder in order.catalogs.items()}
        self.offer = Candidates(catalogs, installed, order.succeeded, recorded)
        self.refusals = {wish.module: wish.refusal for wish in order.wishes if wish.refusal}

    def as_many_as_possible(self) -> dict[str, Release]:
        """Some changes work only together, so all are tried at once, and then all that work by themselves."""
        open_ones = [wish for wish in self._order.wishes if not wish.refusal]
        with suppress(Unresolvable):
            return self._attempt(open_ones, self._others(open_ones))
        hopeful = [wish for wish in open_ones if self._works_alone(wish)]
        for left_out in (0, 1):
            # The last is left out first.
            for together in combinations(hopeful, max(len(hopeful) - left_out, 0)):
                with suppress(Unresolvable):
                    return self._one_by_one(list(together), open_ones)
        return self._one_by_one([], open_ones)

    def _one_by_one(self, granted: list[ModuleRequest], wishes: list[ModuleRequest]) -> dict[str, Release]:
        releases = self._attempt(granted, self._others(granted))
        for wish in wishes:
            if wish not in granted:
                tried = [*granted, wish]
                try:
                    releases, granted = self._attempt(tried, self._others(tried)), tried
                except Unresolvable as error:
                    self.refusals[wish.module] = Refusal(reason=error.reason, message=str(error))
        return releases

    def _others(self, granted: list[ModuleRequest]) -> list[ModuleRequest]:
        taken = {wish.module for wish in granted}
        return [wish for wish in self._order.wishes if wish.module not in taken]

    def _works_alone(self, wish: ModuleRequest) -> bool:
        try:
            self._require_settings(self._solved([wish], []), [wish], self._order.wishes)
        except Unresolvable:
            return False
        return True

    def _attempt(self, granted: list[ModuleRequest], held: list[ModuleRequest]) -> dict[str, Release]:
        releases = self._solved(granted, held)
        self._require_settings(releases, granted, granted)
        return releases

    def _solved(self, granted: list[ModuleRequest], held: list[ModuleRequest]) -> dict[str, Release]:
        """Those that are held stay on what they have."""
        demands = [demand for wish in granted for demand in _demands(wish)]
        demands += [_staying(own, f"{own} is installed") for wish in held if (own := wish.own)]
        moving = [wish for wish in granted if wish.upgrades or wish.follows_catalog]
        free = {each.name for wish in moving for each in wish.recorded} | {wish.name for wish in moving}
        free |= {wish.name for wish in granted if not _suits(wish, self.offer.installed.get(wish.name))}
        offer = replace(
            self.offer,
            free=frozenset(free),
            frozen=frozenset(_choice_of(each) for wish in held for each in wish.recorded),
        )
        releases = None
        if offer.installed and not any(wish.upgrades for wish in granted):
            with suppress(Unresolvable):
                releases = solve(replace(offer, may_move=False), demands)
        releases = releases or solve(offer, demands)
        needs = {name: [each.module for each in releases[name].requires] for name in sorted(releases)}
        try:
            return {name: releases[name] for name in in_order(needs, "modules")}
        except BadInput as error:
            raise Unresolvable(Reason.CYCLE, str(error)) from None

    def _require_settings(
        self, releases: Mapping[str, Release], granted: list[ModuleRequest], givers: Iterable[ModuleRequest]
    ) -> None:
        given: dict[str, Json] = {}
        for wish in granted:
            for name, value in wish.settings.items():
                if given.setdefault(wish.name, {}).setdefault(name, value) != value:
                    raise Unresolvable(
                        Reason.CONFLICT, f'another Module gives {wish.name} another value for "{name}"'
                    )
        offered = {(wish.name, name) for wish in givers for name in wish.settings}
        named = {wish.name for wish in granted}
        for release in releases.values():
            kept = () if release.name in named else self._order.configured.get(release.name, ())
            for name in release.required:
                if (release.name, name) not in offered and name not in kept:
                    way = f"landscaper install {release.name} --set {name}=VALUE"
                    raise Unresolvable(
                        Reason.MISSING_VALUE, f'{release} needs the value "{name}"; give it with: {way}'
                    )


def _demands(wish: ModuleRequest) -> list[Constraint]:
    wanted = f" {wish.version}" * (wish.version != "*")
    demands = [
        Constraint(
            wish.name,
            wish.version,
            wish.catalog,
            said=f"the Module {wish.module} asks for {wish.name}{wanted}",
            own_catalog_only=True,
        )
    ]
    own = wish.own
    if own and not wish.upgrades and not wish.follows_catalog and _suits(wish, _choice_of(own)):
        return [_staying(own, f"{own} stays until `landscaper upgrade {wish.module}`")]
    return demands


def _staying(release: Release, said: str) -> Constraint:
    return Constraint(
        release.name, release.version, release.catalog, exact=True, said=said, own_catalog_only=True
    )


def _suits(wish: ModuleRequest, choice: ModuleVersion | None) -> bool:
    return choice is not None and choice.catalog == wish.catalog and is_in(wish.version, choice.version)
