"""Writes the graph's nodes and edges as SVG. After a change, only those that look different are rendered."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache, cached
from markupsafe import Markup

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.describe.addresses import Parameter, address
from landscaper.describe.drawing import Drawing, Rectangle
from landscaper.describe.graph import ALL, Level, Vertex
from landscaper.describe.states import State, health_of, health_word, result_of
from landscaper.web.rendering import render_macro

_KEPT_CHARACTERS = 4_000_000


class Place(NamedTuple):
    """What the address of a graph says."""

    namespace: str
    focus: str
    unfolded: frozenset[str]
    folded: frozenset[str]
    selected: str

    def link(self, **changes: Parameter) -> str:
        kept: dict[str, Parameter] = {
            "focus": self.focus,
            "open": sorted(self.unfolded),
            "except": sorted(self.folded) if "open" not in changes else None,
            "select": self.selected,
        }
        return address("/graph", namespace=self.namespace, **(kept | changes))

    def toggled(self, name: str) -> str:
        # Listing all other nodes would make each of the links as long as the graph.
        if ALL in self.unfolded:
            return self.link(**{"except": sorted(self.folded ^ {name})})
        return self.link(open=sorted(self.unfolded ^ {name}))


class _Node(NamedTuple):
    id: str
    name: str
    text: str
    kind: str
    type: str
    state: State | None
    result: str
    """It is empty for an input."""
    health: str
    problem: str
    part_count: int
    classes: str
    x: int
    y: int
    width: int
    height: int


# The arguments are all that a piece shows, so nobody gets a piece that they could not have rendered.
@cached(LRUCache(_KEPT_CHARACTERS, getsizeof=len), key=lambda *arguments: arguments)
def _piece(macro: str, *arguments: Hashable) -> Markup:
    return render_macro("diagram.html", macro, *arguments)


def _classes(**applies: object) -> str:
    return " ".join([name for name, does in applies.items() if does])


@dataclass
class Diagram:
    place: Place
    upstream: Collection[str]
    downstream: Collection[str]
    owners: Collection[str]
    failing: Collection[str]

    def markup(self, level: Level, drawing: Drawing, is_lit: bool) -> Markup:
        """Nothing is dimmed on a level that `is_lit`, as inside of a node in the selection's reach."""
        nodes = (
            self._node(name, level.vertices[name], box, is_lit) for name, box in drawing.rectangles.items()
        )
        return Markup("").join([*self._edges(level, drawing, is_lit), *nodes])

    def _edges(self, level: Level, drawing: Drawing, is_lit: bool) -> Iterator[Markup]:
        upstream, downstream, failing = self.upstream, self.downstream, self.failing
        middle = {self.place.selected, *self.owners}
        for (start, end), line in drawing.lines.items():
            is_before = start in upstream and (end in upstream or end in middle)
            is_after = end in downstream and (start in downstream or start in middle)
            classes = _classes(
                order=not line.label,
                failing=start in failing and end in failing,
                reach=is_before or is_after,
                dim=not (is_lit or is_before or is_after),
            )
            yield _piece("edge", start, end, line, tuple(level.edges[start, end]), classes)

    def _node(self, name: str, vertex: Vertex, box: Rectangle, is_lit: bool) -> Markup:
        subject, is_selected = vertex.subject, name == self.place.selected
        in_reach = is_lit or is_selected or name in self.upstream or name in self.downstream
        health = health_of(subject) if subject else None
        node = _Node(
            id=name,
            name=vertex.name,
            text=box.text,
            kind=vertex.kind,
            type=subject.spec.type if isinstance(subject, DeployItem) else "",
            state=vertex.state,
            result=result_of(subject) if subject else "",
            health=health_word(health.state) if health else "",
            problem=vertex.problem,
            part_count=vertex.part_count,
            classes=_classes(
                unfolded=box.inside,
                failing=name in self.failing,
                selected=is_selected,
                upstream=name in self.upstream,
                downstream=name in self.downstream,
                dim=not in_reach and name not in self.owners,
            ),
            x=box.x,
            y=box.y,
            width=box.width,
            height=box.height,
        )
        if not (vertex.inside and box.inside):
            return _piece("node", node, self.place)
        inside = self.markup(vertex.inside, box.inside, in_reach)
        return render_macro("diagram.html", "node", node, self.place, inside)
