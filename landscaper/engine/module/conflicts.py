"""Says who wants what when there is no solution, in the versions that people would expect to get."""

from collections.abc import Sequence

from landscaper.api.meta.causes import Reason
from landscaper.engine.module.candidates import Candidates, Constraint, ModuleVersion, in_range
from landscaper.formats.errors import listed_briefly, suggestion

_MOST_STEPS = 2000


class Unresolvable(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def explain_conflict(offer: Candidates, demands: Sequence[Constraint]) -> Unresolvable:
    """Takes the best version of each module until one is left without any."""
    chosen: dict[str, ModuleVersion] = {}
    for _ in range(_MOST_STEPS):
        wanted = _all_demands(offer, demands, chosen)
        name = next(name for name, on_it in wanted.items() if not _meets(offer, chosen.get(name), on_it))
        if not (
            choice := next((each for each in offer.ranked(name) if _meets(offer, each, wanted[name])), None)
        ):
            return _clash(offer, name, wanted[name])
        chosen[name] = choice
    return Unresolvable(
        Reason.CONFLICT, "no versions fit together: " + "; ".join(each.said for each in demands)
    )


def _all_demands(
    offer: Candidates, demands: Sequence[Constraint], chosen: dict[str, ModuleVersion]
) -> dict[str, list[Constraint]]:
    wanted: dict[str, list[Constraint]] = {}
    frontier = list(demands)
    for demand in frontier:
        if demand.name not in wanted and (choice := chosen.get(demand.name)):
            frontier += [each._replace(said=_worded(choice, each)) for each in offer.demands_of(choice) or ()]
        wanted.setdefault(demand.name, []).append(demand)
    return wanted


def _meets(offer: Candidates, choice: ModuleVersion | None, demands: list[Constraint]) -> bool:
    return bool(
        choice and all(offer.fits(each, choice) for each in demands) and offer.demands_of(choice) is not None
    )


def _worded(user: ModuleVersion, demand: Constraint) -> str:
    binding = f' with the binding "{demand.binding}"' * bool(demand.binding)
    wanted = f" {demand.wanted}" * (demand.wanted != "*")
    return f"{user.name} {user.version} needs {demand.name}{wanted}{binding}"


def _clash(offer: Candidates, name: str, demands: list[Constraint]) -> Unresolvable:
    wishes = "; ".join(sorted({each.said for each in demands}))
    catalogs = [
        offer.catalogs[each] for each in sorted({each.catalog for each in demands} & offer.catalogs.keys())
    ]
    versions = [version for catalog in catalogs for version in catalog.versions(name)]
    if not versions and name not in offer.installed:
        hint = suggestion(name, (known for catalog in catalogs for known in catalog.folders))
        return Unresolvable(Reason.UNKNOWN_MODULE, f'{wishes}, but the catalog has no module "{name}"{hint}')
    notes = [problem for catalog in catalogs for problem in catalog.unreadable.get(name, ())][:2]
    if not all(
        any(in_range(each.wanted, version) for version in versions) for each in demands if not each.exact
    ):
        notes.append(f"the catalog has {name} {listed_briefly(versions)}")
    fitting = (
        offer.release(each) for each in offer.ranked(name) if all(offer.fits(d, each) for d in demands)
    )
    if release := next(filter(None, fitting), None):
        notes.append(f'{release} upgrades only from "{release.upgrade_from}", not {offer.succeeded[name]}')
    return Unresolvable(Reason.CONFLICT, "; ".join([wishes, *notes]))
