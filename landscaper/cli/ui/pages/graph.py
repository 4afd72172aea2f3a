"""The graph of one namespace, with a panel for the selected node."""

from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.cli.ui.addresses import MODELS, Parameter, address
from landscaper.cli.ui.drawing import drawing_of
from landscaper.cli.ui.visit import Page, Visit
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS
from landscaper.engine.describe.diagram import (
    ALL,
    MAX_USERS,
    Level,
    diagram_of,
    failure_path,
    id_of,
    reach_of,
)
from landscaper.engine.describe.explain import explain_any
from landscaper.engine.describe.hierarchy import Subject, lineage_of
from landscaper.formats.errors import BadInput


async def page(visit: Visit) -> Page:
    query, stores = visit.query, visit.cache.landscape.stores
    in_use = sorted({key.namespace for model in (*TOP_LEVEL_KINDS, Source) for key in stores[model].objects})
    own = visit.client.connection.namespace
    namespace = query.get("namespace") or (own if own in in_use or not in_use else in_use[0])
    visit.require_namespace(namespace)
    focus, unfolded = _subject(visit, namespace, query.get("focus", "")), set(query.getall("open", ()))
    selected, folded = query.get("select", ""), set(query.getall("except", ())) if ALL in unfolded else set()

    def link(**changes: Parameter) -> str:
        kept: dict[str, Parameter] = {
            "focus": id_of(focus) if focus else "",
            "open": sorted(unfolded),
            "except": sorted(folded) if "open" not in changes else None,
            "select": selected,
        }
        return address("/graph", namespace=namespace, **(kept | changes))

    def toggled(name: str) -> str:
        # Listing all other nodes would make each of the links as long as the graph.
        if ALL in unfolded:
            return link(**{"except": sorted(folded ^ {name})})
        return link(open=sorted(unfolded ^ {name}))

    values = {
        "namespace": namespace,
        "namespaces": sorted({*in_use, namespace}),
        "focus": focus,
        "link": link,
    }
    try:
        top = diagram_of(visit.view, namespace, focus, unfolded, folded)
        drawing = drawing_of(top)
    except BadInput as error:
        return Page("graph.html", values | {"refusal": str(error), "unfolded": unfolded})
    vertices = {name: each for level in top.walk() for name, each in level.vertices.items()}
    upstream, downstream = reach_of(top, selected) or (set(), set())
    drawn = {
        "refusal": "",
        "top": top,
        "drawing": drawing,
        "vertices": vertices,
        "toggled": toggled,
        "selected": selected if selected in vertices else "",
        "upstream": upstream,
        "downstream": downstream,
        "owners": _owners(top, selected) or [],
        "failing": failure_path(top),
        "left_out": sorted({name for level in top.walk() for name in level.left_out}),
        "most_users": MAX_USERS,
        "explanation": None,
    }
    if selected in vertices and (subject := vertices[selected].subject):
        explanation = explain_any(visit.view, subject)
        *above, cause = map(id_of, lineage_of(visit.view, explanation.chain[-1].subject))
        is_here = explanation.chain[-1].subject.key.namespace == namespace and cause != selected
        to_cause = link(open=sorted({*unfolded, *above}), select=cause) if is_here else ""
        drawn |= {"explanation": explanation, "to_cause": to_cause}
    return Page("graph.html", values | drawn)


def _subject(visit: Visit, namespace: str, name: str) -> Subject | None:
    kind, _, name = name.partition("/")
    found = (
        visit.view.get(model, Key(namespace, name)) for model in MODELS.values() if model.kind.name == kind
    )
    return next(found, None)


def _owners(level: Level, selected: str) -> list[str] | None:
    """Returns the nodes that the selected one is inside of."""
    if selected in level.vertices:
        return []
    for name, vertex in level.vertices.items():
        if vertex.inside and (inner := _owners(vertex.inside, selected)) is not None:
            return [name, *inner]
    return None
