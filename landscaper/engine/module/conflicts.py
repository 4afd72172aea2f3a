"""Explains which constraints conflict when the solver finds no solution.

The message names the preferred version of each module, since that is the one a user expects to get.
"""

from collections.abc import Sequence

from landscaper.api.meta.causes import Reason
from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion, in_range
from landscaper.formats.errors import listed_briefly, suggestion

_MAX_ITERATIONS = 2000


class Unresolvable(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def explain_conflict(candidates: Candidates, constraints: Sequence[Constraint]) -> Unresolvable:
    """Chooses the preferred version of each module until one has none left, and reports that module."""
    chosen: dict[str, ModuleVersion] = {}
    for _ in range(_MAX_ITERATIONS):
        wanted = _all_constraints(candidates, constraints, chosen)
        name = next(name for name, on_it in wanted.items() if not _meets(candidates, chosen.get(name), on_it))
        if not (
            choice := next(
                (each for each in candidates.ranked(name) if _meets(candidates, each, wanted[name])), None
            )
        ):
            return _conflict_error(candidates, name, wanted[name])
        chosen[name] = choice
    return Unresolvable(
        Reason.CONFLICT, "no versions fit together: " + "; ".join(each.description for each in constraints)
    )


def _all_constraints(
    candidates: Candidates, constraints: Sequence[Constraint], chosen: dict[str, ModuleVersion]
) -> dict[str, list[Constraint]]:
    """Returns the given constraints and those of the chosen versions that they lead to, by module."""
    wanted: dict[str, list[Constraint]] = {}
    frontier = list(constraints)
    for constraint in frontier:
        if constraint.name not in wanted and (choice := chosen.get(constraint.name)):
            frontier += [
                each._replace(description=_describe(choice, each))
                for each in candidates.constraints_of(choice) or ()
            ]
        wanted.setdefault(constraint.name, []).append(constraint)
    return wanted


def _meets(candidates: Candidates, choice: ModuleVersion | None, constraints: list[Constraint]) -> bool:
    return bool(
        choice
        and all(candidates.fits(each, choice) for each in constraints)
        and candidates.constraints_of(choice) is not None
    )


def _describe(dependent: ModuleVersion, constraint: Constraint) -> str:
    binding = f' with the binding "{constraint.binding}"' * bool(constraint.binding)
    wanted = f" {constraint.wanted}" * (constraint.wanted != "*")
    return f"{dependent.name} {dependent.version} needs {constraint.name}{wanted}{binding}"


def _conflict_error(candidates: Candidates, name: str, constraints: list[Constraint]) -> Unresolvable:
    required = "; ".join(sorted({each.description for each in constraints}))
    catalogs = [
        candidates.catalogs[each]
        for each in sorted({each.catalog for each in constraints} & candidates.catalogs.keys())
    ]
    versions = [version for catalog in catalogs for version in catalog.versions(name)]
    if not versions and name not in candidates.installed:
        hint = suggestion(name, (known for catalog in catalogs for known in catalog.folders))
        return Unresolvable(
            Reason.UNKNOWN_MODULE, f'{required}, but the catalog has no module "{name}"{hint}'
        )
    notes = [problem for catalog in catalogs for problem in catalog.unreadable.get(name, ())][:2]
    if not all(
        any(in_range(each.wanted, version) for version in versions) for each in constraints if not each.exact
    ):
        notes.append(f"the catalog has {name} {listed_briefly(versions)}")
    fitting = (
        candidates.release(each)
        for each in candidates.ranked(name)
        if all(candidates.fits(d, each) for d in constraints)
    )
    if release := next(filter(None, fitting), None):
        notes.append(
            f'{release} upgrades only from "{release.upgrade_from}", not {candidates.succeeded[name]}'
        )
    return Unresolvable(Reason.CONFLICT, "; ".join([required, *notes]))
