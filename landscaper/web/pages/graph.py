"""The graph of one namespace, with a panel for the selected node."""

from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.describe.addresses import MODELS, Parameter, address
from landscaper.describe.drawing import drawing_of
from landscaper.describe.explain import explain
from landscaper.describe.graph import (
    ALL,
    MAX_USERS,
    failure_path,
    id_of,
    nested_graph,
    owners_of,
    reach_of,
)
from landscaper.describe.hierarchy import Subject, lineage_of
from landscaper.web.visit import Notice, Page, Visit


async def page(visit: Visit) -> Page:
    query, in_use, own = visit.query, visit.namespaces(), visit.watched.client.connection.namespace
    namespace = query.get("namespace") or (own if own in in_use or not in_use else in_use[0])
    if not in_use and not query.get("namespace") and not visit.view.has_namespace(own):
        raise Notice("Nothing is installed yet", "The graph appears here as soon as there is something.")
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
        top = nested_graph(visit.view, namespace, focus, unfolded, folded)
        drawing = drawing_of(top)
    except BadInput as error:
        return Page("graph.html", values | {"refusal": str(error), "unfolded": unfolded})
    vertices = {name: vertex for level in top.walk() for name, vertex in level.vertices.items()}
    upstream, downstream = reach_of(top, selected)
    drawn = {
        "refusal": "",
        "top": top,
        "drawing": drawing,
        "vertices": vertices,
        "toggled": toggled,
        "selected": selected if selected in vertices else "",
        "upstream": upstream,
        "downstream": downstream,
        "owners": owners_of(top, selected),
        "failing": failure_path(top),
        "left_out": sorted({name for level in top.walk() for name in level.left_out}),
        "most_users": MAX_USERS,
        "explanation": None,
    }
    if selected in vertices and (subject := vertices[selected].subject):
        explanation = explain(visit.view, subject)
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
