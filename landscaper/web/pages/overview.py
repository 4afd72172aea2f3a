"""The overview: roots, Fleets, Modules and Sources, with those that need a person first."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source
from landscaper.describe.hierarchy import Subject, top_level_keys
from landscaper.describe.states import NEEDS_A_PERSON, URGENCY, State, state_of, summary_of
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, Landscape
from landscaper.web.visit import Page, Visit

_ROWS = 100


class _Row(NamedTuple):
    urgency: int
    namespace: str
    path: str
    kind: str
    state: State
    subject: Subject


async def page(visit: Visit) -> Page:
    query, landscape = visit.query, visit.cache.landscape
    namespace, kind, state = (query.get(name, "") for name in ("namespace", "kind", "state"))
    if namespace:
        visit.require_namespace(namespace)
    words = query.get("q", "").casefold().split()
    everything = _subjects(landscape, with_parts=bool(words))
    rows = [
        _row(subject)
        for subject in everything
        if namespace in ("", subject.metadata.namespace)
        and kind in ("", subject.kind.name)
        and _matches(subject, words)
    ]
    counts = Counter(row.state for row in rows)
    rows = sorted((row for row in rows if state in ("", row.state)), key=lambda row: row[:4])
    pages = max(math.ceil(len(rows) / _ROWS), 1)
    number = min(visit.number("page") or 1, pages)
    shown = rows[(number - 1) * _ROWS : number * _ROWS]
    sections = groupby(shown, lambda row: "" if row.state in NEEDS_A_PERSON else row.namespace)
    values = {
        "sections": [(name, list(members)) for name, members in sections],
        "counts": counts,
        "total": len(rows),
        "number": number,
        "pages": pages,
        "is_empty": not everything,
        "namespaces": sorted({*(subject.metadata.namespace for subject in everything), namespace} - {""}),
        "kinds": [model.kind.name for model in (*TOP_LEVEL_KINDS, Source)],
        "forbidden": [
            model.kind.plural for model in (*TOP_LEVEL_KINDS, Source) if model in landscape.forbidden
        ],
    }
    return Page("overview.html", values)


def _subjects(landscape: Landscape, with_parts: bool) -> list[Subject]:
    """A search also finds sub-Installations and the members of Fleets."""
    stores = landscape.stores
    keys = [key for key in top_level_keys(landscape) if not with_parts or key[0] is not Installation]
    parts: Iterable[Subject] = stores[Installation].objects.values() if with_parts else ()
    return [*(stores[model].objects[key] for model, key in keys), *stores[Source].objects.values(), *parts]


def _matches(subject: Subject, words: list[str]) -> bool:
    if not words:
        return True
    text = f"{subject.metadata.namespace} {subject.path} {summary_of(subject)}".casefold()
    return all(word in text for word in words)


def _row(subject: Subject) -> _Row:
    state = state_of(subject)
    urgency = min(URGENCY[state], len(NEEDS_A_PERSON))
    return _Row(urgency, subject.metadata.namespace, subject.path, subject.kind.name, state, subject)
