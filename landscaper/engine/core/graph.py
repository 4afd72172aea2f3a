"""Who comes before whom. The graph joins siblings: roots of one namespace, or children of one parent."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import networkx as nx

from landscaper.api import names
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key, Resource
from landscaper.engine.core.landscape import View, wiring_facet
from landscaper.engine.core.slots import Slot, exported_slots, imported_slots
from landscaper.formats.errors import BadInput

T = TypeVar("T", str, Key)


def exporters(view: View, slot: Slot, beside: Installation) -> list[Installation]:
    """One, unless there is a conflict. Whoever has published the key keeps it."""
    found = _same_run(view.find_wired("exports", slot), beside)
    if len(found) > 1 and (owner := publisher(view.get(slot.model, slot.key))):
        return [each for each in found if each.name == owner] or found
    return found


def publisher(exported: Resource | None) -> str | None:
    return exported.metadata.labels.get(names.INSTALLATION) if exported else None


def sibling(view: View, name: str, beside: Installation) -> Installation | None:
    found = view.find_wired("named", beside.metadata.namespace, beside.parent, name)
    return next(iter(_same_run(found, beside)), None)


def predecessors(view: View, key: Key) -> tuple[Key, ...]:
    installation = view.get_facet(wiring_facet, key)
    if not installation:
        return ()
    found = [each for slot in imported_slots(installation) for each in exporters(view, slot, installation)]
    named = (sibling(view, name, installation) for name in installation.spec.depends_on)
    return tuple(sorted({each.key for each in (*found, *named) if each}))


def successors(view: View, installation: Installation) -> list[Installation]:
    """Of any run of the parent, because dropped children leave in order too."""
    found = view.find_wired(
        "after", installation.metadata.namespace, installation.parent, installation.short_name
    )
    for slot in exported_slots(installation):
        if publisher(view.get(slot.model, slot.key)) in (None, installation.name) or installation.parent:
            found += view.find_wired("imports", slot)
    return list({each.key: each for each in found if each.key != installation.key}.values())


def downstream(view: View, installation: Installation) -> list[Installation]:
    reached: dict[Key, Installation] = {}
    frontier = [installation]
    for each in frontier:
        fresh = [successor for successor in successors(view, each) if successor.key not in reached]
        reached.update((successor.key, successor) for successor in fresh)
        frontier += fresh
    return list(reached.values())


def cycle_through(view: View, key: Key) -> list[Key]:
    """The shortest way from an Installation over its predecessors back to itself, if there is one."""
    graph: nx.DiGraph[Key] = nx.DiGraph()
    frontier = [key]
    for each in frontier:
        before = view.memoized(predecessors, each)
        frontier += [predecessor for predecessor in before if predecessor not in graph and predecessor != key]
        graph.add_edges_from((each, predecessor) for predecessor in before)
    closing = list(graph.predecessors(key)) if key in graph else []
    return min(([*nx.shortest_path(graph, key, last), key] for last in closing), key=len, default=[])


def in_order(needs: Mapping[T, Iterable[T]], what: str) -> list[T]:
    """Each after all that it needs, and otherwise as given."""
    graph: nx.DiGraph[T] = nx.DiGraph()
    graph.add_nodes_from(needs)
    graph.add_edges_from((needed, name) for name, all_needed in needs.items() for needed in all_needed)
    try:
        return list(nx.topological_sort(graph))
    except nx.NetworkXUnfeasible:
        edges: list[tuple[object, ...]] = list(nx.find_cycle(graph))
        cycle: list[str] = [str(edge[0]) for edge in reversed(edges)]
        raise cycle_error(what, [*cycle, cycle[0]]) from None


def cycle_error(what: str, path: list[str]) -> BadInput:
    return BadInput(f"{what} form a cycle, each needing the next: {' -> '.join(path)}")


def _same_run(found: list[Installation], beside: Installation) -> list[Installation]:
    """A sibling that the parent has not updated yet, or has dropped, is no predecessor."""

    def snapshot(each: Installation) -> str | None:
        return each.spec.snapshot_ref.name if each.parent and each.spec.snapshot_ref else None

    return [each for each in found if snapshot(each) == snapshot(beside)]
