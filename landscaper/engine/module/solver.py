"""Chooses one version of each module so that every range holds.

Module by module, it takes the best version that nothing speaks against. At a dead end a SAT solver says which
choices are to blame, and that set is never tried again. What a version needs becomes clauses only once it is
tried, so most of a catalog is never read.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, count
from typing import NamedTuple

import networkx as nx
from pysat.solvers import Minisat22

from landscaper.api.kinds.module import Release
from landscaper.api.meta.causes import Reason
from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion
from landscaper.engine.module.conflicts import Unresolvable, explain_conflict

# For each module that is needed and not yet chosen: the versions that are left, as bits.
_Left = dict[str, int]

_MOST_CONFLICTS = 200_000
_PAIRED_UP_TO = 4


def solve(offer: Candidates, demands: Sequence[Constraint]) -> dict[str, Release]:
    """Raises Unresolvable."""
    with Minisat22() as solver:
        chosen = _Search(offer, solver).run(demands)
    return {each.name: release for each in chosen if (release := offer.release(each))}


class _Condition(NamedTuple):
    variable: int
    """It implies that a demand is met."""
    name: str
    fitting: int


@dataclass(eq=False, slots=True)
class _Candidate:
    choice: ModuleVersion
    variable: int
    bit: int
    needs: list[_Condition] | None = None
    """None until it is tried."""
    never_with: list[frozenset[int]] = field(default_factory=list)


class _Search:
    def __init__(self, offer: Candidates, solver: Minisat22) -> None:
        self._offer = offer
        self._solver = solver
        self._fresh = count(1).__next__
        self._candidates: dict[str, list[_Candidate]] = {}
        self._conditions: dict[Constraint, _Condition] = {}
        self._chosen: dict[str, _Candidate] = {}
        self._assumed: set[int] = set()

    def run(self, demands: Sequence[Constraint]) -> list[ModuleVersion]:
        given, place, chosen = list(map(self._condition, demands)), self._order(demands), self._chosen
        left = [self._narrowed({}, given)]
        while (latest := left[-1]) != {}:
            if latest and (narrowed := self._choose(min(latest, key=place.__getitem__), latest)) is not None:
                left.append(narrowed)
                continue
            core = self._refutation(
                [each.variable for each in given] + [each.variable for each in chosen.values()]
            )
            if not (blamed := [each for each in chosen.values() if each.variable in core]):
                at_fault = [each for each in demands if self._conditions[each].variable in core]
                raise explain_conflict(self._offer, at_fault or demands)
            last = blamed.pop()
            last.never_with.append(frozenset(each.variable for each in blamed))
            while last.variable in self._assumed:
                self._assumed.remove(chosen.popitem()[1].variable)
                left.pop()
        return [each.choice for each in chosen.values()]

    def _order(self, demands: Sequence[Constraint]) -> dict[str, int]:
        """Those that are asked for, and then each before what its best version needs."""
        asked = list(dict.fromkeys(each.name for each in demands))
        needs: nx.DiGraph[str] = nx.DiGraph({"": asked})
        frontier = list(asked)
        for name in frontier:
            for best in self._offer.ranked(name)[:1]:
                names = [each.name for each in self._offer.demands_of(best) or ()]
                frontier += [each for each in names if each not in needs]
                needs.add_edges_from((name, each) for each in names)
        users_first = reversed(list(nx.dfs_postorder_nodes(needs, "")))
        known = dict.fromkeys([*asked, *users_first])
        return defaultdict(count(len(known)).__next__, {name: index for index, name in enumerate(known)})

    def _choose(self, name: str, left: _Left) -> _Left | None:
        allowed = left[name]
        for candidate in self._candidates[name]:
            if not candidate.bit & allowed:
                continue
            needs = self._learn(candidate) if candidate.needs is None else candidate.needs
            if any(map(self._assumed.issuperset, candidate.never_with)):
                continue
            self._chosen[name] = candidate
            if (narrowed := self._narrowed(left, needs)) is not None:
                self._assumed.add(candidate.variable)
                del narrowed[name]
                return narrowed
            del self._chosen[name]
        return None

    def _narrowed(self, left: _Left, needs: list[_Condition]) -> _Left | None:
        """None if one of them cannot be met."""
        changes: _Left = {}
        for _, name, fitting in needs:
            if present := self._chosen.get(name):
                fitting &= present.bit
            else:
                fitting = changes[name] = fitting & changes.get(name, left.get(name, fitting))
            if not fitting:
                return None
        return left | changes

    def _refutation(self, assumed: list[int]) -> set[int]:
        self._solver.conf_budget(_MOST_CONFLICTS)
        if self._solver.solve_limited(assumed) is not False:
            raise Unresolvable(Reason.CONFLICT, "there are too many combinations to try; narrow the ranges")
        return set(self._solver.get_core() or ())

    def _learn(self, candidate: _Candidate) -> list[_Condition]:
        demands = self._offer.demands_of(candidate.choice)
        if demands is None:
            candidate.never_with.append(frozenset())
            self._solver.add_clause([-candidate.variable])
        candidate.needs = list(map(self._condition, demands or ()))
        self._solver.append_formula([[-candidate.variable, each.variable] for each in candidate.needs])
        return candidate.needs

    def _condition(self, demand: Constraint) -> _Condition:
        if demand not in self._conditions:
            fitting = [
                each for each in self._candidates_for(demand.name) if self._offer.fits(demand, each.choice)
            ]
            condition = _Condition(self._fresh(), demand.name, sum(each.bit for each in fitting))
            self._solver.add_clause([-condition.variable, *(each.variable for each in fitting)])
            self._conditions[demand] = condition
        return self._conditions[demand]

    def _candidates_for(self, name: str) -> list[_Candidate]:
        if name not in self._candidates:
            ranked = enumerate(self._offer.ranked(name))
            self._candidates[name] = [
                _Candidate(choice, self._fresh(), 1 << index) for index, choice in ranked
            ]
            self._allow_one_of([each.variable for each in self._candidates[name]])
        return self._candidates[name]

    def _allow_one_of(self, variables: list[int]) -> None:
        """In small groups that are chained, as all pairs would be quadratic."""
        while variables:
            group, variables = variables[:_PAIRED_UP_TO], variables[_PAIRED_UP_TO:]
            if variables:
                any_so_far = self._fresh()
                self._solver.append_formula([[-each, any_so_far] for each in group])
                variables.insert(0, any_so_far)
            self._solver.append_formula([[-one, -other] for one, other in combinations(group, 2)])
