"""Finds the Installations that depend on a value that is known only after apply.

It follows the dependency graph and not the values, because a template can hide an unknown value, for example
in a condition or a hash.
"""

from collections.abc import Iterable

from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine.core import graph
from landscaper.engine.core.controls import controls_of
from landscaper.engine.core.landscape import View
from landscaper.engine.core.slots import exported_slots


def unknown_inputs(view: View, with_unknown_exports: Iterable[Key]) -> dict[Key, str]:
    """Maps each Installation with unknown inputs to the path of an Installation that they come from."""
    reached: dict[Key, str] = {}
    exporting = [each for key in with_unknown_exports if (each := view.get(Installation, key))]
    seen = {each.key for each in exporting}

    def mark_exporter(installation: Installation | None) -> None:
        if installation and installation.key not in seen:
            seen.add(installation.key)
            exporting.append(installation)

    for exporter in exporting:
        mark_exporter(view.get(Installation, Key(exporter.key.namespace, exporter.parent or "")))
        importers = [each for slot in exported_slots(exporter) for each in view.find_by_spec("imports", slot)]
        if exporter.status.phase != Phase.SUCCEEDED:
            # The exporter is stuck in the simulation, but may succeed in a real run. None of its successors
            # could be simulated.
            importers = graph.successors(view, exporter)
        for each in importers:
            if each.key not in reached and not each.spec.revision and not controls_of(view, each).suspended:
                reached[each.key] = exporter.path
                mark_exporter(each)
                importers += view.owned(Installation, each)
    return reached
