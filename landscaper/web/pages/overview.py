"""The overview: roots, Fleets, Modules and Sources, with those that need a person first."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain, groupby

from cachetools import LRUCache, cached
from markupsafe import Markup

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.describe.hierarchy import installations_of, path_of
from landscaper.describe.states import NEEDS_A_PERSON
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, View
from landscaper.web.rendering import render_macro
from landscaper.web.rows import Group, Row
from landscaper.web.visit import Page, Visit

_ROWS = 100
_WORDS = 10
_KEPT_ROWS = 3000
_LISTED = (*TOP_LEVEL_KINDS, Source)
_Groups = dict[Group, dict[str, Row]]


async def page(visit: Visit) -> Page:
    query, everything = visit.query, visit.rows()
    namespace, kind, state = (query.get(name, "") for name in ("namespace", "kind", "state"))
    if namespace:
        visit.require_namespace(namespace)
    groups = {group: rows for group, rows in everything.items() if namespace in ("", group.namespace)}
    # kubectl prints a name as installation.landscaper.gardener.cloud/shop.
    words = query.get("q", "").casefold().replace(f".{names.GROUP}/", "/").split()[:_WORDS]
    rows = _found(groups, words) if words else _top_level(visit.view, groups)
    rows = [row for row in rows if row.kind == kind] if kind else rows
    counts = Counter([row.state for row in rows])
    rows = [row for row in rows if row.state == state] if state else rows
    pages = max(math.ceil(len(rows) / _ROWS), 1)
    number = min(visit.number("page") or 1, pages)
    shown = heapq.nsmallest(number * _ROWS, rows)[(number - 1) * _ROWS :]
    sections = groupby(shown, lambda row: "" if row.state in NEEDS_A_PERSON else row.namespace)
    namespaces = {group.namespace for group in everything}
    has_loaded = visit.cache.landscape.has_loaded
    values = {
        "sections": [
            (name, Markup().join(_html(row, path_of(visit.view, row.subject)) for row in members))
            for name, members in sections
        ],
        "counts": counts,
        "total": len(rows),
        "number": number,
        "pages": pages,
        "is_empty": not everything,
        "namespaces": sorted({*namespaces, namespace} - {""}),
        "kinds": [model.kind.name for model in _LISTED],
        "forbidden": [
            model.kind.plural
            for model in _LISTED
            if not all(has_loaded(model, name) for name in namespaces or {visit.watched.namespace} - {""})
        ],
    }
    return Page("overview.html", values)


@cached(
    LRUCache(_KEPT_ROWS),
    lambda row, path: (row.subject.metadata.uid, row.subject.metadata.resource_version, path),
)
def _html(row: Row, path: str) -> Markup:
    return render_macro("row.html", "row", row.subject, path, row.state in NEEDS_A_PERSON)


def _top_level(view: View, groups: _Groups) -> list[Row]:
    """Leaves out the root Installations that belong to a Fleet or a Module."""
    found: list[Row] = []
    for group, rows in groups.items():
        if group.is_nested:
            continue
        fleets, modules = (groups.get(Group(group.namespace, model, False), {}) for model in (Fleet, Module))
        if group.model is Installation and (fleets or modules):
            taken = {
                own.name
                for row in modules.values()
                if isinstance(row.subject, Module)
                for own in installations_of(view, row.subject).values()
            }
            found += [row for row in rows.values() if row.owner not in fleets and row.name not in taken]
        else:
            found += rows.values()
    return found


def _found(groups: _Groups, words: list[str]) -> list[Row]:
    """An item is left out if its Installation is found too."""

    def matching(rows: Iterable[Row]) -> list[Row]:
        for word in words:
            rows = [row for row in rows if word in row.text]
        return list(rows)

    found = {
        group: matching(rows.values()) for group, rows in groups.items() if group.model is not DeployItem
    }
    for group in (group for group in groups if group.model is DeployItem):
        above = (
            found.get(Group(group.namespace, Installation, is_nested), ()) for is_nested in (False, True)
        )
        owners = {row.name for rows in above for row in rows}
        found[group] = [row for row in matching(groups[group].values()) if row.owner not in owners]
    return list(chain.from_iterable(found.values()))
