"""Lays a graph out in columns from left to right."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import TypeVar

import networkx as nx

from landscaper.base.errors import BadInput

N = TypeVar("N", bound=Hashable)
Size = tuple[float, float]

_MAX_BOXES = 100_000
_LABEL_HEIGHT, _LINE_HEIGHT = 18, 2
_GAP_X, _GAP_Y = 26, 14
_SWEEPS = 4


@dataclass
class Box:
    """The rectangle that a node, an edge's label or a passing edge takes up. It is as wide as its column."""

    column: int
    width: float
    height: float
    x: float = 0
    y: float = 0
    """The height of its middle."""


def layout(
    sizes: Mapping[N, Size], label_widths: Mapping[tuple[N, N], float]
) -> tuple[dict[N, Box], dict[tuple[N, N], list[Box]]]:
    """Returns each node's box, and the boxes along each edge, whose label has the last but one.

    Nodes take the even columns, and labels the odd ones.
    """
    columns = _columns(list(sizes), list(label_widths))
    places: dict[Hashable, Box] = {node: Box(columns[node], *size) for node, size in sizes.items()}
    routes: dict[tuple[N, N], list[Hashable]] = {}
    for edge, width in label_widths.items():
        start, end = edge
        # An edge in a cycle passes no columns, and gets a box only for its label.
        passed = range(columns[start] + 1, columns[end]) or [columns[start] + 1]
        places |= {(edge, column): Box(column, 0, _LINE_HEIGHT) for column in passed}
        places[edge, passed[-1]] = Box(passed[-1], width, _LABEL_HEIGHT)
        routes[edge] = [start, *((edge, column) for column in passed), end]
        if len(places) > _MAX_BOXES:
            raise BadInput("this graph is too large for a picture")
    _position(places, nx.Graph(pair for route in routes.values() for pair in pairwise(route)))
    stops = {edge: [places[stop] for stop in route] for edge, route in routes.items()}
    return {node: places[node] for node in sizes}, stops


def _columns(nodes: list[N], edges: list[tuple[N, N]]) -> dict[N, int]:
    graph: nx.DiGraph[N] = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    acyclic = nx.condensation(graph)
    depth = {part: level for level, parts in enumerate(nx.topological_generations(acyclic)) for part in parts}
    for part in (part for part in acyclic if not acyclic.in_degree(part)):
        depth[part] = min((depth[after] - 1 for after in acyclic[part]), default=0)
    return {node: 2 * depth[acyclic.graph["mapping"][node]] for node in nodes}


def _position(places: dict[Hashable, Box], links: "nx.Graph[Hashable]") -> None:
    """Sets the coordinates. Each sweep moves a box to the mean height of its neighbours one column back."""
    columns: list[list[Hashable]] = [
        [] for _ in range(1 + max((box.column for box in places.values()), default=0))
    ]
    for name, place in places.items():
        columns[place.column].append(name)
    for step in (1, *(-1, 1) * _SWEEPS):
        for column in columns[::step]:
            for name in column:
                near = [places[other] for other in links[name]] if name in links else []
                heights = [box.y for box in near if box.column == places[name].column - step]
                places[name].y = fmean(heights) if heights else places[name].y
            _spread([places[name] for name in column])
    top, x = min((box.y - box.height / 2 for box in places.values()), default=0), 0.0
    for column in columns:
        width = max((places[name].width for name in column), default=0)
        for place in (places[name] for name in column):
            place.x, place.y, place.width = x, place.y - top, width
        x += width + _GAP_X


def _spread(column: list[Box]) -> None:
    """Pushes the boxes of a column apart until they do not overlap, and keeps their mean height."""
    column, wanted = sorted(column, key=lambda box: box.y), sum(box.y for box in column)
    for upper, lower in pairwise(column):
        lower.y = max(lower.y, upper.y + (upper.height + lower.height) / 2 + _GAP_Y)
    shift = (sum(box.y for box in column) - wanted) / max(len(column), 1)
    for place in column:
        place.y -= shift


def curve(stops: list[Box], first_width: float) -> str:
    """Returns an edge as an SVG path. Its first node may be drawn narrower than its column."""
    first = stops[0]
    path = f"M{first.x + first_width:.0f} {first.y:.0f}H{first.x + first.width:.0f}"
    for before, stop in pairwise(stops):
        middle = (before.x + before.width + stop.x) / 2
        # The last stretch is straight, or the arrow would point askew.
        entry, leaving = (stop.x - 8, stop.x) if stop is stops[-1] else (stop.x, stop.x + stop.width)
        path += (
            f"C{middle:.0f} {before.y:.0f} {middle:.0f} {stop.y:.0f} {entry:.0f} {stop.y:.0f}H{leaving:.0f}"
        )
    return path
