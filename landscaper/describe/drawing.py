"""Places the nodes and edges of a graph. No state goes into that, so nothing moves when a state changes."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import networkx as nx
from cachetools import LRUCache, cached

from landscaper.describe.graph import Edge, Level
from landscaper.describe.layout import Box, Size, curve, layout

# Names and labels are in a monospace font, so their widths follow from their lengths.
_NAME_CHARACTER, _LABEL_CHARACTER = 8.0, 6.7
_NARROWEST, _HEIGHT, _INPUT_HEIGHT = 216, 56, 40
_PADDING, _GAP = 16, 16
_ASPECT = 2.2
# Drawings are kept up to this many nodes and edges, which suits many small graphs and a few large ones.
_KEPT = 30_000


class _Shape(NamedTuple):
    name: str
    text: str
    is_input: bool
    inside: "_Structure | None"


class _Structure(NamedTuple):
    shapes: tuple[_Shape, ...]
    labels: tuple[tuple[Edge, str], ...]


@dataclass(frozen=True)
class Rectangle:
    text: str
    width: int
    height: int
    inside: "Drawing | None"
    x: int = 0
    y: int = 0


class Line(NamedTuple):
    path: str
    label: str
    label_x: int
    label_y: int


@dataclass
class Drawing:
    width: int = 0
    height: int = 0
    rectangles: dict[str, Rectangle] = field(default_factory=dict)
    lines: dict[Edge, Line] = field(default_factory=dict)


def drawing_of(level: Level, longest_name: int = 32, longest_label: int = 28) -> Drawing:
    def structure_of(level: Level) -> _Structure:
        shapes = []
        for name, vertex in level.vertices.items():
            inside = structure_of(vertex.inside) if vertex.inside else None
            shapes.append(_Shape(name, _cut(vertex.name, longest_name), not vertex.subject, inside))
        labels = ((edge, _cut(", ".join(keys), longest_label)) for edge, keys in level.edges.items())
        return _Structure(tuple(shapes), tuple(labels))

    return _draw(structure_of(level))


def _cut(text: str, limit: int) -> str:
    """Cuts the middle, since the names of siblings tend to differ at their ends."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


@cached(LRUCache(_KEPT, getsizeof=lambda drawing: 1 + len(drawing.rectangles) + len(drawing.lines)))
def _draw(structure: _Structure) -> Drawing:
    """Lays out each connected group by itself, and then fills rows with the groups."""
    longest = max((len(shape.text) for shape in structure.shapes if not shape.is_input), default=0)
    width = max(_NARROWEST, round(_NAME_CHARACTER * longest) + 96)
    rectangles = {shape.name: _rectangle(shape, width) for shape in structure.shapes}
    labels = dict(structure.labels)
    groups = _groups(rectangles, labels)
    sizes = [group.size for group in groups]
    area = sum((across + _GAP) * (down + _GAP) for across, down in sizes)
    row_width = max([math.sqrt(area * _ASPECT), *(across for across, _ in sizes)])
    drawing, x, y = Drawing(), 0.0, 0.0
    for group, (across, down) in zip(groups, sizes, strict=True):
        if x + across > row_width:
            x, y = 0, drawing.height + _GAP
        for box in group.all_boxes:
            box.x, box.y = box.x + x, box.y + y
        for name, box in group.boxes.items():
            drawing.rectangles[name] = replace(
                rectangles[name], x=round(box.x), y=round(box.y - box.height / 2)
            )
        for edge, stops in group.routes.items():
            path, middle = curve(stops, rectangles[edge[0]].width), stops[-2]
            drawing.lines[edge] = Line(
                path, labels[edge], round(middle.x + middle.width / 2), round(middle.y)
            )
        drawing.width = max(drawing.width, round(x + across))
        drawing.height = max(drawing.height, round(y + down))
        x += across + _GAP
    return drawing


def _rectangle(shape: _Shape, width: int) -> Rectangle:
    if shape.is_input:
        return Rectangle(
            shape.text, max(round(_NAME_CHARACTER * len(shape.text)) + 32, 200), _INPUT_HEIGHT, None
        )
    if not shape.inside:
        return Rectangle(shape.text, width, _HEIGHT, None)
    inside = _draw(shape.inside)
    return Rectangle(
        shape.text, max(width, inside.width + 2 * _PADDING), _HEIGHT + inside.height + _PADDING, inside
    )


class _Group(NamedTuple):
    """Nodes that edges connect, laid out from the origin."""

    boxes: dict[str, Box]
    routes: dict[Edge, list[Box]]

    @property
    def all_boxes(self) -> list[Box]:
        return [*self.boxes.values(), *(box for stops in self.routes.values() for box in stops[1:-1])]

    @property
    def size(self) -> Size:
        boxes = self.all_boxes
        return max(box.x + box.width for box in boxes), max(box.y + box.height / 2 for box in boxes)


def _groups(rectangles: dict[str, Rectangle], labels: dict[Edge, str]) -> list[_Group]:
    """Returns the groups in the order of their first nodes, and those of one node last."""
    links: nx.Graph[str] = nx.Graph(list(labels))
    group_of = {name: n for n, members in enumerate(nx.connected_components(links)) for name in members}
    sizes: dict[int, dict[str, Size]] = {}
    widths: dict[int, dict[Edge, float]] = {}
    for name, box in rectangles.items():
        if name in group_of:
            sizes.setdefault(group_of[name], {})[name] = box.width, box.height
    for edge, label in labels.items():
        widths.setdefault(group_of[edge[0]], {})[edge] = _LABEL_CHARACTER * len(label)
    alone = (
        _Group({name: Box(0, box.width, box.height, y=box.height / 2)}, {})
        for name, box in rectangles.items()
        if name not in group_of
    )
    return [*(_Group(*layout(sizes[group], widths[group])) for group in sizes), *alone]
