"""Which Installations a value reaches that is known only after apply.

The graph decides, not the value: a template can hide an unknown value, as in a condition or a hash.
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
    """Those whose inputs are not known, each with the path of an Installation that they come from."""
    reached: dict[Key, str] = {}
    exporting = [each for key in with_unknown_exports if (each := view.get(Installation, key))]
    seen = {each.key for each in exporting}

    def passes_on(installation: Installation | None) -> None:
        if installation and installation.key not in seen:
            seen.add(installation.key)
            exporting.append(installation)

    for exporter in exporting:
        passes_on(view.get(Installation, Key(exporter.key.namespace, exporter.parent or "")))
        fed = [each for slot in exported_slots(exporter) for each in view.find_wired("imports", slot)]
        if exporter.status.phase != Phase.SUCCEEDED:
            # It is stuck here, but need not be in a real run. So nothing behind it could be played through.
            fed = graph.successors(view, exporter)
        for each in fed:
            if each.key not in reached and not each.spec.revision and not controls_of(view, each).suspended:
                reached[each.key] = exporter.path
                passes_on(each)
                fed += view.owned(Installation, each)
    return reached
