"""Chooses one version of each module so that every constraint holds. This is the only user of pysat.

The search takes one module at a time, and picks its most preferred version that is not ruled out. At a dead
end, a SAT solver says which choices caused it, and that combination is never tried again. A version's
requirements become clauses only once it is tried, so most of a catalog is never read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, count
from typing import TYPE_CHECKING, NamedTuple

from landscaper.api.kinds.module import Release
from landscaper.api.meta.causes import Reason
from landscaper.base.imports import lazy_module
from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion
from landscaper.engine.module.conflicts import Unresolvable, explain_conflict

if TYPE_CHECKING:
    import networkx as nx
    from pysat.solvers import Minisat22
else:
    nx = lazy_module("networkx")

# Maps each module that is required but not yet chosen to a bit mask of its remaining versions.
_Remaining = dict[str, int]

_MAX_CONFLICTS = 200_000
_PAIRED_UP_TO = 4


def solve(candidates: Candidates, constraints: Sequence[Constraint]) -> dict[str, Release]:
    """Returns the chosen release of each required module, or raises Unresolvable."""
    from pysat.solvers import Minisat22  # Only a worker that resolves Modules needs its 4 MiB.

    with Minisat22() as solver:
        chosen = _Search(candidates, solver).run(constraints)
    return {each.name: release for each in chosen if (release := candidates.release(each))}


class _Condition(NamedTuple):
    variable: int
    """The SAT variable that, when true, implies that the constraint is met."""
    name: str
    fitting: int
    """A bit mask of the module's versions that meet the constraint."""


@dataclass(eq=False, slots=True)
class _Candidate:
    choice: ModuleVersion
    variable: int
    bit: int
    requires: list[_Condition] | None = None
    """The conditions that this version puts on other modules, or None until it is tried."""
    never_with: list[frozenset[int]] = field(default_factory=list)
    """The sets of other choices with which this version has led to a dead end."""


class _Search:
    def __init__(self, candidates: Candidates, solver: Minisat22) -> None:
        self._available = candidates
        self._solver = solver
        self._fresh = count(1).__next__
        self._candidates: dict[str, list[_Candidate]] = {}
        self._conditions: dict[Constraint, _Condition] = {}
        self._chosen: dict[str, _Candidate] = {}
        self._assumed: set[int] = set()

    def run(self, constraints: Sequence[Constraint]) -> list[ModuleVersion]:
        given, place, chosen = list(map(self._condition, constraints)), self._order(constraints), self._chosen
        remaining = [self._narrowed({}, given)]
        while (latest := remaining[-1]) != {}:
            if latest and (narrowed := self._choose(min(latest, key=place.__getitem__), latest)) is not None:
                remaining.append(narrowed)
                continue
            core = self._unsat_core(
                [each.variable for each in given] + [each.variable for each in chosen.values()]
            )
            if not (blamed := [each for each in chosen.values() if each.variable in core]):
                at_fault = [each for each in constraints if self._conditions[each].variable in core]
                raise explain_conflict(self._available, at_fault or constraints)
            last = blamed.pop()
            last.never_with.append(frozenset(each.variable for each in blamed))
            while last.variable in self._assumed:
                self._assumed.remove(chosen.popitem()[1].variable)
                remaining.pop()
        return [each.choice for each in chosen.values()]

    def _order(self, constraints: Sequence[Constraint]) -> dict[str, int]:
        """Returns the search order: requested modules, then each module before its dependencies.

        The dependencies are those of the module's preferred version.
        """
        asked = list(dict.fromkeys(each.name for each in constraints))
        requires: nx.DiGraph[str] = nx.DiGraph({"": asked})
        frontier = list(asked)
        for name in frontier:
            for best in self._available.ranked(name)[:1]:
                names = [each.name for each in self._available.constraints_of(best) or ()]
                frontier += [each for each in names if each not in requires]
                requires.add_edges_from((name, each) for each in names)
        users_first = reversed(list(nx.dfs_postorder_nodes(requires, "")))
        known = dict.fromkeys([*asked, *users_first])
        return defaultdict(count(len(known)).__next__, {name: index for index, name in enumerate(known)})

    def _choose(self, name: str, remaining: _Remaining) -> _Remaining | None:
        allowed = remaining[name]
        for candidate in self._candidates[name]:
            if not candidate.bit & allowed:
                continue
            requires = self._learn(candidate) if candidate.requires is None else candidate.requires
            if any(map(self._assumed.issuperset, candidate.never_with)):
                continue
            self._chosen[name] = candidate
            if (narrowed := self._narrowed(remaining, requires)) is not None:
                self._assumed.add(candidate.variable)
                del narrowed[name]
                return narrowed
            del self._chosen[name]
        return None

    def _narrowed(self, remaining: _Remaining, requires: list[_Condition]) -> _Remaining | None:
        """Returns the versions that remain under the conditions, or None if a condition cannot be met."""
        changes: _Remaining = {}
        for _, name, fitting in requires:
            if present := self._chosen.get(name):
                fitting &= present.bit
            else:
                fitting = changes[name] = fitting & changes.get(name, remaining.get(name, fitting))
            if not fitting:
                return None
        return remaining | changes

    def _unsat_core(self, assumed: list[int]) -> set[int]:
        """Returns a subset of the assumed variables that cannot all be true."""
        self._solver.conf_budget(_MAX_CONFLICTS)
        if self._solver.solve_limited(assumed) is not False:
            raise Unresolvable(
                "there are too many combinations to try; narrow the ranges", code=Reason.CONFLICT
            )
        return set(self._solver.get_core() or ())

    def _learn(self, candidate: _Candidate) -> list[_Condition]:
        constraints = self._available.constraints_of(candidate.choice)
        if constraints is None:
            candidate.never_with.append(frozenset())
            self._solver.add_clause([-candidate.variable])
        candidate.requires = list(map(self._condition, constraints or ()))
        self._solver.append_formula([[-candidate.variable, each.variable] for each in candidate.requires])
        return candidate.requires

    def _condition(self, constraint: Constraint) -> _Condition:
        if constraint not in self._conditions:
            fitting = [
                each
                for each in self._candidates_for(constraint.name)
                if self._available.fits(constraint, each.choice)
            ]
            condition = _Condition(self._fresh(), constraint.name, sum(each.bit for each in fitting))
            self._solver.add_clause([-condition.variable, *(each.variable for each in fitting)])
            self._conditions[constraint] = condition
        return self._conditions[constraint]

    def _candidates_for(self, name: str) -> list[_Candidate]:
        if name not in self._candidates:
            ranked = enumerate(self._available.ranked(name))
            self._candidates[name] = [
                _Candidate(choice, self._fresh(), 1 << index) for index, choice in ranked
            ]
            self._allow_one_of([each.variable for each in self._candidates[name]])
        return self._candidates[name]

    def _allow_one_of(self, variables: list[int]) -> None:
        """Allows at most one variable to be true.

        It chains small groups, since a clause for every pair would be quadratic.
        """
        while variables:
            group, variables = variables[:_PAIRED_UP_TO], variables[_PAIRED_UP_TO:]
            if variables:
                any_so_far = self._fresh()
                self._solver.append_formula([[-each, any_so_far] for each in group])
                variables.insert(0, any_so_far)
            self._solver.append_formula([[-one, -other] for one, other in combinations(group, 2)])
