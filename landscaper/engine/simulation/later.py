"""Plans what a pin, a suspension or a pause holds back, by lifting it in a finished simulation."""

from collections.abc import Collection
from functools import partial

from landscaper.engine.core.audit import applier_of
from landscaper.engine.core.landscape import TypedKey, View
from landscaper.engine.holds import Holdable, all_held, described, held_back, inputs_version, way_out
from landscaper.engine.simulation.plan import HeldPlan, Plan
from landscaper.engine.simulation.planner import Planner


def holding_back(planner: Planner, given: Collection[TypedKey]) -> list[Holdable]:
    """Returns the held objects that keep the change from being deployed. It may raise ResponseNeeded.

    Those that are `given` in the files, or come from a checkout, count even if the cluster has their spec.
    """
    live, after = View(planner.live, {}), View(planner.cluster.landscape, {})

    def is_reached(new: Holdable) -> bool:
        if not (old := live.get(type(new), new.key)):
            return False
        is_given = (type(new), new.key) in given or bool(planner.local and applier_of(new))
        # A new pin is what the change asks for.
        keeps_pin = old.spec.revision == new.spec.revision
        return (is_given and keeps_pin) or inputs_version(live, old) != inputs_version(after, new)

    # A hold that the simulation has put back, as a parent may, is not lifted twice.
    held = (
        own for own in all_held(planner.cluster.landscape) if (type(own), own.key) not in planner.released
    )
    reached = filter(is_reached, held)
    return [subject for subject in reached if planner.cluster.query(partial(held_back, subject=subject))]


def with_later(plan: Plan, held: list[Holdable], later: Plan) -> Plan:
    """Adds the plan for the time after the holds. A failure then is no error of this change yet."""
    affected = {(own.namespace, own.path) for own in later.installations}

    def would_run(subject: Holdable) -> bool:
        # The members of a Fleet have names of their own.
        is_fleet = subject.kind.name == "Fleet"
        return bool(affected) if is_fleet else (subject.key.namespace, subject.path) in affected

    entries = [
        HeldPlan(
            kind=subject.kind.name,
            namespace=subject.key.namespace,
            path=subject.path,
            hold=described(subject),
            way_out=way_out(subject),
        )
        for subject in held
        if would_run(subject) or later.errors or later.warnings
    ]
    problems = [f"once nothing is held back: {problem}" for problem in (*later.errors, *later.warnings)]
    return plan.replace(
        held=entries,
        later=later.installations if entries else [],
        later_is_complete=later.is_complete,
        warnings=[*plan.warnings, *problems],
    )
