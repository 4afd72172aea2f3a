"""Builds the graph of imports and exports between Installations that `landscaper graph` draws."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.export_grant import ExportGrant
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.engine.core import graph
from landscaper.engine.core.landscape import View
from landscaper.engine.core.slots import exported_slots, slot_for
from landscaper.engine.inputs.gather import import_name

MISSING = "Missing"
INPUT = "Input"


@dataclass(frozen=True, order=True)
class Node:
    name: str
    kind: str
    state: str


Flows = dict[tuple[Node, Node], list[str]]
"""Maps each edge to the keys that flow along it. An edge without keys only sets the order."""


def flows_of(view: View, installations: Iterable[Installation]) -> tuple[list[Node], Flows]:
    """Returns the nodes and edges of the graph.

    An import that a parent passes on is drawn straight to the children that take it. A child has an edge to
    its parent if it has no successor, or an export that no sibling imports.
    """
    nodes, edges = [], Flows()
    for own in sorted(installations, key=lambda each: each.path):
        nodes.append(node := _node(own))
        children = view.owned(Installation, own)
        passed_on = {import_name(key) for child in children for _, _, key in _imports(child)}
        for name, kind, key in _imports(own):
            for origin, label in _origins(view, own, kind, key) if name not in passed_on else ():
                if label not in edges.setdefault((origin, node), []):
                    edges[origin, node].append(label)
        for name in own.spec.depends_on:
            before = graph.sibling(view, name, own)
            edges.setdefault(
                (_node(before) if before else Node(name, Installation.kind.name, MISSING), node), []
            )
        for child in children:
            followers = graph.successors(view, child)
            unused = [
                key
                for slot, key in exported_slots(child).items()
                if not view.has(Installation, "imports", slot)
            ]
            if unused or not followers:
                edges[_node(child), node] = unused
    return list(dict.fromkeys([*nodes, *(origin for origin, _ in edges)])), edges


def _node(installation: Installation) -> Node:
    return Node(installation.path, installation.kind.name, installation.status.phase or "Pending")


def _imports(own: Installation) -> Iterator[tuple[str, str, str]]:
    """Yields each import's name, the kind of object that holds it, and its key."""
    for data in own.spec.imports.data:
        keyed = data.secret_ref or data.config_map_ref
        kind = "Secret" if data.secret_ref else "ConfigMap" if keyed else DataObject.kind.name
        if data.namespace not in ("", own.key.namespace):
            yield data.name, ExportGrant.kind.name, f"{data.namespace}:{data.data_ref}"
        else:
            yield data.name, kind, keyed.name if keyed else data.data_ref
    yield from ((each.name, Target.kind.name, key) for each in own.spec.imports.targets for key in each.keys)


def _origins(view: View, own: Installation, kind: str, key: str) -> Iterator[tuple[Node, str]]:
    """Yields the nodes that an import comes from, following it up through the parents."""
    if kind not in (DataObject.kind.name, Target.kind.name):
        yield Node(key, kind, INPUT), key
        return
    slot = slot_for(own, Target if kind == Target.kind.name else DataObject, key)
    if exporters := graph.exporters(view, slot, own):
        yield from ((_node(each), key) for each in exporters)
    elif own.parent and (parent := view.get(Installation, Key(own.key.namespace, own.parent))):
        for name, outer_kind, outer_key in _imports(parent):
            if name == import_name(key):
                yield from ((origin, key) for origin, _ in _origins(view, parent, outer_kind, outer_key))
    else:
        yield Node(key, kind, MISSING if view.is_missing(slot.model, slot.key) else INPUT), key
