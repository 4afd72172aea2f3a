"""Finds the charts that a root's deployers have chosen by version ranges, which no input of a run tells.

A revision records them, so that a rollback gets the same charts. Another chart makes another revision.
"""

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.history import ChartsByItem, Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.status import Phase
from landscaper.engine.core.controls import is_current
from landscaper.engine.core.landscape import View


def resolved_charts(view: View, installation: Installation, with_failed: bool = False) -> ChartsByItem:
    """Returns the charts of the items in the tree whose last jobs have succeeded."""
    run = installation.status.run
    found = {
        item.short_name: item.status.charts
        for item in view.owned(DeployItem, installation)
        if item.status.charts
        and run
        and item.name in run.items
        and names.HOOK not in item.metadata.annotations
        if with_failed or item.status.phase == Phase.SUCCEEDED
    }
    for child in view.owned(Installation, installation):
        if is_current(child, installation):
            below = resolved_charts(view, child, with_failed)
            found |= {f"{child.short_name}/{path}": charts for path, charts in below.items()}
    return found


def changes_since(revision: Revision, charts: ChartsByItem) -> list[str]:
    """Describes each range that now gives another chart. Release 0.4.0 and earlier recorded none."""
    before = {(path, chart.id): chart for path in revision.charts for chart in revision.charts[path]}
    return [
        f"chart {new.name} of {path}: {old.version} -> {new.version}"
        for path in sorted(charts)
        for new in charts[path]
        if (old := before.get((path, new.id))) and old != new
    ]
