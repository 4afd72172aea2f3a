"""Explains which constraints conflict when the solver finds no solution.

The message names the preferred version of each module, since that is the one a user expects to get.
"""

from collections.abc import Sequence

from landscaper.api.meta.causes import Reason
from landscaper.base.errors import BadInput, listed_briefly, suggestion
from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion, in_range

_MAX_ITERATIONS = 2000


class Unresolvable(BadInput):
    """No versions meet the constraints. Its `code` becomes the reason of a Module's refusal."""


def explain_conflict(candidates: Candidates, constraints: Sequence[Constraint]) -> Unresolvable:
    """Chooses the preferred version of each module until one has none left, and reports that module."""
    chosen: dict[str, ModuleVersion] = {}
    for _ in range(_MAX_ITERATIONS):
        wanted = _all_constraints(candidates, constraints, chosen)
        name = next(name for name, on_it in wanted.items() if not _meets(candidates, chosen.get(name), on_it))
        fitting = (
            version for version in candidates.ranked(name) if _meets(candidates, version, wanted[name])
        )
        if not (choice := next(fitting, None)):
            return _conflict_error(candidates, name, wanted[name])
        chosen[name] = choice
    required = "; ".join(constraint.description for constraint in constraints)
    return Unresolvable(f"no versions fit together: {required}", code=Reason.CONFLICT)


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
    binding = f' with the binding "{constraint.binding}"' if constraint.binding else ""
    wanted = f" {constraint.wanted}" if constraint.wanted != "*" else ""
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
            f'{required}, but the catalog has no module "{name}"{hint}', code=Reason.UNKNOWN_MODULE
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
    return Unresolvable("; ".join([required, *notes]), code=Reason.CONFLICT)
