"""The page of one object: its state, its actions, and one of its tabs."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from types import UnionType

from landscaper.api import names
from landscaper.api.builtin import EVENT
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.base.masking import MASK
from landscaper.describe.explain import explain
from landscaper.describe.hierarchy import (
    Subject,
    awaiting_approval,
    item_of,
    items_below,
    lineage_of,
    short_name_of,
    shown_below,
)
from landscaper.describe.ports import exports_of, imports_of, origins_of
from landscaper.describe.revision_diff import revision_diff
from landscaper.describe.states import URGENCY, state_of
from landscaper.engine.core.controls import controls_of
from landscaper.engine.installation.revisions import current_revision
from landscaper.kube.errors import ApiError
from landscaper.operations.deployed import DeployedObjects
from landscaper.operations.rollback import revision_to_restore
from landscaper.web.pages import fleet
from landscaper.web.visit import Notice, Page, Visit

_ROWS = 100
_ITEMS = 20
_LEAST_OBJECTS = 10
_STARTING = "Pending", "ContainerCreating", "PodInitializing", "Running"
_JOBS = 20
_DIFF_LINES = 5000


async def page(visit: Visit) -> Page:
    subject, tab = visit.subject(), visit.route.get("tab", "")
    titles = {name: title for name, (title, _, kinds) in _TABS.items() if isinstance(subject, kinds)}
    if tab not in titles:
        raise Notice("Not found", f"The {subject.kind.name} {subject.path} has no such page.")
    values = await heading(visit, subject) | {"tabs": titles, "tab": tab}
    try:
        return Page(f"tabs/{tab or 'summary'}.html", values | await _TABS[tab][1](visit, subject))
    except (ApiError, BadInput) as error:
        return Page("tabs/unavailable.html", values | {"error": error})


async def heading(visit: Visit, subject: Subject) -> Json:
    """Returns what the top of an object's page shows."""
    may_act = not isinstance(subject, DeployItem) and await visit.may_act_on(subject)
    has_controls, earlier = may_act and not isinstance(subject, Module | Source), 0
    if has_controls and isinstance(subject, Installation | Fleet):
        with suppress(BadInput):
            earlier = revision_to_restore(subject, None)
    return {
        "subject": subject,
        "lineage": lineage_of(visit.view, subject),
        "approvals": awaiting_approval(visit.view, subject),
        "may_act": may_act,
        "has_controls": has_controls,
        "earlier": earlier,
    }


async def _summary(visit: Visit, subject: Subject) -> Json:
    parts = [] if isinstance(subject, Fleet) else shown_below(visit.view, subject)
    parts.sort(key=lambda part: (URGENCY[state_of(part)], short_name_of(part)))
    values = {"explanation": explain(visit.view, subject), "parts": parts, "most_rows": _ROWS}
    values["item"] = subject if isinstance(subject, DeployItem) else item_of(visit.view, subject)
    return values | fleet.summary(visit, subject) if isinstance(subject, Fleet) else values


async def _data(visit: Visit, subject: Subject) -> Json:
    assert isinstance(subject, Installation)
    view = visit.view
    imports = [(port, next(origins_of(view, subject, port))) for port in imports_of(view, subject)]
    return {"imports": imports, "exports": list(exports_of(view, subject)), "most_rows": _ITEMS}


async def _objects(visit: Visit, subject: Subject) -> Json:
    """Shows a page of items with their first objects, or a page of the objects of one chosen item."""
    if not visit.view.has_loaded(DeployItem, subject.key.namespace):
        raise BadInput("Your user may not list deployitems, which report the objects.")
    items = sorted(items_below(visit.view, subject), key=lambda item: URGENCY[state_of(item)])
    chosen = next((DeployedObjects(item) for item in items if item.name == visit.query.get("item")), None)
    count, size = (len(chosen.places), _ROWS) if chosen else (len(items), _ITEMS)
    pages = max(math.ceil(count / size), 1)
    number = min(visit.number("page"), pages) or 1
    span = slice((number - 1) * size, number * size)
    shown = [chosen] if chosen else [DeployedObjects(item) for item in items[span]]
    rows = span if chosen else slice(max(_ROWS // max(len(shown), 1), _LEAST_OBJECTS))
    return {
        "items": [(objects, [objects.at(place) for place in objects.places[rows]]) for objects in shown],
        "chosen": chosen and chosen.item.name,
        "number": number,
        "pages": pages,
        "mask": MASK,
        "starting": _STARTING,
    }


async def _logs(visit: Visit, subject: Subject) -> Json:
    jobs = await visit.jobs_of(subject)
    return {"jobs": jobs[::-1][:_JOBS], "count": len(jobs)}


async def _events(visit: Visit, subject: Subject) -> Json:
    """Controllers record the Events of a tree on its root."""
    above = (one for one in reversed(lineage_of(visit.view, subject)) if isinstance(one, Installation))
    root = next((one for one in above if not one.parent), subject)
    selector = {"fieldSelector": f"involvedObject.uid={root.metadata.uid}"}
    found = await visit.reads.listed(EVENT, root.key.namespace, selector)
    dated = [(one.get("lastTimestamp") or one["metadata"]["creationTimestamp"], one) for one in found]
    dated.sort(key=lambda one: (one[0], int(one[1]["metadata"]["resourceVersion"])), reverse=True)
    return {"events": dated[:_ROWS], "root": root}


async def _history(visit: Visit, subject: Subject) -> Json:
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


_TABS: dict[str, tuple[str, Callable[[Visit, Subject], Awaitable[Json]], UnionType | type]] = {
    "": ("Summary", _summary, Subject),
    "data": ("Imports and exports", _data, Installation),
    "objects": ("Objects", _objects, Installation | DeployItem | Module),
    "logs": ("Logs", _logs, Installation | DeployItem | Module | Fleet),
    "events": ("Events", _events, Subject),
    "history": ("History", _history, Installation | Fleet),
}
