"""Decides which Modules of a Target can be satisfied together, and with which versions.

A Module that cannot be satisfied is refused, and keeps the version that it has. This code runs in a worker
process, under its time and memory limits.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations

from landscaper.api.kinds.module import Refusal, Release
from landscaper.api.meta.base import Json
from landscaper.api.meta.causes import Reason
from landscaper.base.advice import command
from landscaper.base.errors import BadInput
from landscaper.engine.core.graph import reachable, topological_order
from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion
from landscaper.engine.module.catalog import Catalog
from landscaper.engine.module.conflicts import Unresolvable
from landscaper.engine.module.solver import solve
from landscaper.formats.folders import Folder
from landscaper.formats.versions import is_in


@dataclass(frozen=True)
class ModuleRequest:
    """What one Module asks for, with the releases that its status records."""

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
    """A reason to refuse the Module that is known before solving, such as an unreadable catalog."""
    namespace: str = "default"
    target: str = "default"
    """The Module's namespace and Target, for the commands that a refusal advises."""

    @property
    def own(self) -> Release | None:
        return next((each for each in self.recorded if each.name == self.name), None)


@dataclass(frozen=True)
class ResolverInput:
    requests: Sequence[ModuleRequest]
    """The requests in order of priority. In a conflict, the earlier one wins."""
    catalogs: Mapping[str, Folder]
    installed: Mapping[str, ModuleVersion] = field(default_factory=dict)
    succeeded: Mapping[str, str] = field(default_factory=dict)
    configured: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The imports that each installed module has been given."""


@dataclass(frozen=True)
class Resolution:
    releases: dict[str, Release]
    """The chosen release of each module, with each after its dependencies."""
    refusals: dict[str, Refusal]
    warnings: dict[str, list[str]]

    def needed_for(self, name: str) -> tuple[Release, ...]:
        """Returns the release of the module and those of all its direct and indirect dependencies."""
        requires = {
            own: [wanted.module for wanted in release.requires] for own, release in self.releases.items()
        }
        reached = {name, *reachable(name, lambda own: requires.get(own, ()))}
        return tuple(release for release in self.releases.values() if release.name in reached)


def _choice_of(release: Release) -> ModuleVersion:
    return ModuleVersion(release.name, release.version, release.catalog)


def resolve(resolver_input: ResolverInput) -> Resolution:
    resolver = _Resolver(resolver_input)
    releases = resolver.as_many_as_possible()
    warnings: dict[str, list[str]] = {}
    for catalog in resolver.candidates.catalogs.values():
        warnings |= catalog.unreadable
    return Resolution(releases, resolver.refusals, warnings)


class _Resolver:
    def __init__(self, resolver_input: ResolverInput) -> None:
        self._input = resolver_input
        recorded = {
            _choice_of(each): each for request in resolver_input.requests for each in request.recorded
        }
        installed = {each.name: each for each in recorded} | dict(resolver_input.installed)
        catalogs = {name: Catalog(name, folder) for name, folder in resolver_input.catalogs.items()}
        self.candidates = Candidates(catalogs, installed, resolver_input.succeeded, recorded)
        self.refusals = {
            request.module: request.refusal for request in resolver_input.requests if request.refusal
        }

    def as_many_as_possible(self) -> dict[str, Release]:
        """Accepts as many requests as it can, and records a refusal for each of the others.

        Some changes work only together. So it tries all requests at once, then all that are viable alone,
        then those less one, and finally adds the remaining requests one by one.
        """
        undecided = [request for request in self._input.requests if not request.refusal]
        with suppress(Unresolvable):
            return self._attempt(undecided, self._others(undecided))
        viable = [request for request in undecided if self._works_alone(request)]
        for left_out in (0, 1):
            # The request with the lowest priority is left out first.
            for together in combinations(viable, max(len(viable) - left_out, 0)):
                with suppress(Unresolvable):
                    return self._one_by_one(list(together), undecided)
        return self._one_by_one([], undecided)

    def _one_by_one(self, accepted: list[ModuleRequest], requests: list[ModuleRequest]) -> dict[str, Release]:
        releases = self._attempt(accepted, self._others(accepted))
        for request in requests:
            if request not in accepted:
                tried = [*accepted, request]
                try:
                    releases, accepted = self._attempt(tried, self._others(tried)), tried
                except Unresolvable as error:
                    self.refusals[request.module] = Refusal(reason=error.code, message=str(error))
        return releases

    def _others(self, accepted: list[ModuleRequest]) -> list[ModuleRequest]:
        taken = {request.module for request in accepted}
        return [request for request in self._input.requests if request.module not in taken]

    def _works_alone(self, request: ModuleRequest) -> bool:
        try:
            self._require_settings(self._solved([request], []), [request], self._input.requests)
        except Unresolvable:
            return False
        return True

    def _attempt(self, accepted: list[ModuleRequest], held: list[ModuleRequest]) -> dict[str, Release]:
        releases = self._solved(accepted, held)
        self._require_settings(releases, accepted, accepted)
        return releases

    def _solved(self, accepted: list[ModuleRequest], held: list[ModuleRequest]) -> dict[str, Release]:
        """Solves for the accepted requests, while those in `held` keep their recorded version."""
        constraints = [_constraint(request) for request in accepted]
        constraints += [_pinned(own, f"{own} is installed") for request in held if (own := request.own)]
        moving = [request for request in accepted if request.upgrades or request.follows_catalog]
        free = {each.name for request in moving for each in request.recorded} | {
            request.name for request in moving
        }
        free |= {
            request.name
            for request in accepted
            if not _satisfies(request, self.candidates.installed.get(request.name))
        }
        candidates = replace(
            self.candidates,
            free=frozenset(free),
            frozen=frozenset(_choice_of(each) for request in held for each in request.recorded),
        )
        releases = None
        if candidates.installed and not any(request.upgrades for request in accepted):
            with suppress(Unresolvable):
                releases = solve(replace(candidates, may_move=False), constraints)
        releases = releases or solve(candidates, constraints)
        dependencies = {name: [each.module for each in releases[name].requires] for name in sorted(releases)}
        try:
            return {name: releases[name] for name in topological_order(dependencies, "modules")}
        except BadInput as error:
            raise Unresolvable(str(error), code=Reason.CYCLE) from None

    def _require_settings(
        self,
        releases: Mapping[str, Release],
        accepted: list[ModuleRequest],
        suppliers: Iterable[ModuleRequest],
    ) -> None:
        """Raises Unresolvable if two Modules disagree on a value, or a required import has none."""
        given: dict[str, Json] = {}
        for request in accepted:
            for name, value in request.settings.items():
                if given.setdefault(request.name, {}).setdefault(name, value) != value:
                    raise Unresolvable(
                        f'another Module gives {request.name} another value for "{name}"',
                        code=Reason.CONFLICT,
                    )
        supplied = {(request.name, name) for request in suppliers for name in request.settings}
        named = {request.name for request in accepted}
        for release in releases.values():
            kept = () if release.name in named else self._input.configured.get(release.name, ())
            for name in release.required:
                if (release.name, name) not in supplied and name not in kept:
                    namespace, target = self._input.requests[0].namespace, self._input.requests[0].target
                    install = command(
                        namespace, "install", release.name, "--target", target, "--set", f"{name}=VALUE"
                    )
                    raise Unresolvable(
                        f'{release} needs the value "{name}"; give it with: {install}',
                        code=Reason.MISSING_VALUE,
                    )


def _constraint(request: ModuleRequest) -> Constraint:
    own = request.own
    if own and not request.upgrades and not request.follows_catalog and _satisfies(request, _choice_of(own)):
        return _pinned(own, f"{own} stays until {command(request.namespace, 'upgrade', request.module)}")
    wanted = "" if request.version == "*" else f" {request.version}"
    description = f"the Module {request.module} asks for {request.name}{wanted}"
    return Constraint(
        request.name, request.version, request.catalog, description=description, own_catalog_only=True
    )


def _pinned(release: Release, description: str) -> Constraint:
    return Constraint(
        release.name,
        release.version,
        release.catalog,
        exact=True,
        description=description,
        own_catalog_only=True,
    )


def _satisfies(request: ModuleRequest, choice: ModuleVersion | None) -> bool:
    return choice is not None and choice.catalog == request.catalog and is_in(request.version, choice.version)
