"""Gathers what each tab of an object's page shows."""

from contextlib import suppress
from functools import partial

from landscaper.api import names
from landscaper.api.builtin import EVENT
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json
from landscaper.cli.cluster.deployed import reported_objects, with_live_readiness
from landscaper.cli.ui.visit import Visit
from landscaper.engine.core.controls import controls_of
from landscaper.engine.describe.explain import explain_any
from landscaper.engine.describe.hierarchy import Subject, items_below, lineage_of, parts_below, short_name_of
from landscaper.engine.describe.ports import exports_of, imports_of, traced
from landscaper.engine.describe.revision_diff import revision_diff
from landscaper.engine.describe.states import URGENCY, State, state_of
from landscaper.engine.fleet.members import members_of
from landscaper.engine.installation.revisions import current_revision
from landscaper.formats.errors import BadInput
from landscaper.kube.errors import ApiError

_ROWS = 100
_ITEMS = 20
_JOBS = 20
_DIFF_LINES = 5000


async def summary(visit: Visit, subject: Subject) -> Json:
    parts = parts_below(visit.view, subject)
    parts.sort(key=lambda part: (URGENCY[state_of(part)], short_name_of(part)))
    values = {"explanation": explain_any(visit.view, subject), "parts": parts, "most_rows": _ROWS}
    return values | _waves(visit, subject) if isinstance(subject, Fleet) else values


def _waves(visit: Visit, fleet: Fleet) -> Json:
    members = members_of(visit.view, fleet)

    def rows(member_names: tuple[str, ...]) -> list[tuple[str, Installation | None]]:
        found = [(name, members.get(name)) for name in member_names]
        return sorted(found, key=lambda row: URGENCY[state_of(row[1]) if row[1] else State.WAITING])

    settings = {wave.name: wave for wave in fleet.spec.rollout.waves}
    waves = [(wave, settings.get(wave.name), rows(wave.members)) for wave in fleet.status.waves]
    return {"waves": waves, "left": rows(fleet.status.left)}


async def data(visit: Visit, subject: Subject) -> Json:
    assert isinstance(subject, Installation)
    view = visit.view
    imports = [(port, traced(view, subject, port)) for port in imports_of(view, subject)]
    return {"imports": imports, "exports": list(exports_of(view, subject)), "most_rows": _ITEMS}


async def objects(visit: Visit, subject: Subject) -> Json:
    items = sorted(items_below(visit.view, subject), key=lambda item: URGENCY[state_of(item)])
    shown = [(item, *reported_objects(item)) for item in items[:_ITEMS]]
    reported, live = [one for _, found, _ in shown for one in found], {}
    with suppress(ApiError):
        live = await visit.poll(tuple(reported), partial(with_live_readiness, visit.client, reported))
    rows = [(item, [live.get(one, one) for one in found], count) for item, found, count in shown]
    return {"items": rows, "count": len(items)}


async def logs(visit: Visit, subject: Subject) -> Json:
    jobs = await visit.jobs_of(subject)
    return {"jobs": jobs[::-1][:_JOBS], "count": len(jobs)}


async def events(visit: Visit, subject: Subject) -> Json:
    """Controllers record the Events of a tree on its root."""
    above = (one for one in reversed(lineage_of(visit.view, subject)) if isinstance(one, Installation))
    root = next((one for one in above if not one.parent), subject)
    selector = {"fieldSelector": f"involvedObject.uid={root.metadata.uid}"}
    found = await visit.reads.listed(EVENT, root.key.namespace, selector)
    dated = [(one.get("lastTimestamp") or one["metadata"]["creationTimestamp"], one) for one in found]
    dated.sort(key=lambda one: (one[0], int(one[1]["metadata"]["resourceVersion"])), reverse=True)
    return {"events": dated[:_ROWS], "root": root}


async def history(visit: Visit, subject: Subject) -> Json:
    assert isinstance(subject, Installation | Fleet)
    root = controls_of(visit.view, subject).lineage[-1] if isinstance(subject, Installation) else subject
    first, second = visit.number("from"), visit.number("to")
    values = {
        "root": root,
        "current": current_revision(root),
        "first": first,
        "second": second,
        "error": None,
    }
    values["is_member"] = names.FLEET in root.metadata.labels
    if not (first and second):
        return values | {"diff": None}
    compare = partial(visit.cache.query, partial(revision_diff, owner=root, first=first, second=second))
    try:
        lines = await visit.reads.recent(("diff", root.metadata.uid, first, second), compare)
    except (ApiError, BadInput) as error:
        return values | {"diff": None, "error": error}
    return values | {"diff": lines[:_DIFF_LINES], "more_lines": max(len(lines) - _DIFF_LINES, 0)}
