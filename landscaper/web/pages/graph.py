"""The graph of one namespace, with a panel for the selected node."""

from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.describe.addresses import MODELS, graph_of
from landscaper.describe.drawing import drawing_of
from landscaper.describe.explain import explain
from landscaper.describe.graph import (
    ALL,
    MAX_USERS,
    failure_path,
    nested_graph,
    owners_of,
    reach_of,
)
from landscaper.describe.hierarchy import Subject, id_of, lineage_of
from landscaper.web.pages.diagram import Diagram, Place
from landscaper.web.visit import Notice, Page, Visit


async def page(visit: Visit) -> Page:
    query, in_use, own = visit.query, visit.namespaces(), visit.watched.client.connection.namespace
    namespace = query.get("namespace") or (own if own in in_use or not in_use else in_use[0])
    if not in_use and not query.get("namespace") and not visit.view.has_namespace(own):
        raise Notice("Nothing is installed yet", "The graph appears here as soon as there is something.")
    visit.require_namespace(namespace)
    focus, unfolded = _subject(visit, namespace, query.get("focus", "")), frozenset(query.getall("open", ()))
    folded = frozenset(query.getall("except", ()) if ALL in unfolded else ())
    selected = query.get("select", "")
    place = Place(namespace, id_of(focus) if focus else "", unfolded, folded, selected)
    values = {
        "namespace": namespace,
        "namespaces": sorted({*in_use, namespace}),
        "focus": focus,
        "link": place.link,
    }
    try:
        top = nested_graph(visit.view, namespace, focus, unfolded, folded)
        drawing = drawing_of(top)
    except BadInput as error:
        return Page("graph.html", values | {"refusal": str(error), "unfolded": unfolded})
    vertices = {name: vertex for level in top.walk() for name, vertex in level.vertices.items()}
    upstream, downstream = reach_of(top, selected)
    diagram = Diagram(place, upstream, downstream, owners_of(top, selected), failure_path(top))
    drawn = {
        "refusal": "",
        "drawing": drawing,
        "scene": diagram.markup(top, drawing, is_lit=selected not in vertices),
        "vertices": vertices,
        "selected": selected if selected in vertices else "",
        "upstream": upstream,
        "downstream": downstream,
        "left_out": sorted({name for level in top.walk() for name in level.left_out}),
        "most_users": MAX_USERS,
        "explanation": None,
    }
    if selected in vertices and (subject := vertices[selected].subject):
        explanation = explain(visit.view, subject)
        to_cause = _link_to(visit, place, explanation.chain[-1].subject)
        drawn |= {"explanation": explanation, "to_cause": to_cause}
    return Page("graph.html", values | drawn)


def _link_to(visit: Visit, place: Place, subject: Subject) -> str:
    """Returns the address that selects the subject, or nothing if it is selected."""
    if subject.key.namespace != place.namespace:
        return graph_of(visit.view, subject)
    *above, name = map(id_of, lineage_of(visit.view, subject))
    return place.link(open=sorted({*place.unfolded, *above}), select=name) if name != place.selected else ""


def _subject(visit: Visit, namespace: str, name: str) -> Subject | None:
    kind, _, name = name.partition("/")
    found = (
        visit.view.get(model, Key(namespace, name)) for model in MODELS.values() if model.kind.name == kind
    )
    return next(found, None)
