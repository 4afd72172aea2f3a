"""Draws a graph as an SVG picture, in columns from left to right. It needs no external program."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import networkx as nx

from landscaper.cli.output.diagrams import INK, caption, colours
from landscaper.cli.output.printing import printable
from landscaper.engine.describe.data_flow import Flows, Node
from landscaper.formats.errors import BadInput, shortened

_MAX_BOXES = 100_000
_BOX_HEIGHT, _LABEL_HEIGHT, _LINE_HEIGHT = 44, 18, 2
_GAP_X, _GAP_Y, _MARGIN = 26, 14, 16
_SWEEPS = 4
_GREY = "#7b8794"


@dataclass
class _Box:
    """The rectangle that a node, an edge's label or a passing edge takes up in a column."""

    column: int
    width: float
    height: float
    x: float = 0
    y: float = 0


def svg(nodes: list[Node], edges: Flows) -> str:
    labels = {edge: shortened(printable(", ".join(keys)), 80) for edge, keys in edges.items()}
    places, routes = _layout(nodes, labels)
    width = max((each.x + each.width for each in places.values()), default=0) + _MARGIN
    height = max((each.y + each.height / 2 for each in places.values()), default=0) + _MARGIN
    size = {"width": f"{width:.0f}", "height": f"{height:.0f}", "viewBox": f"0 0 {width:.0f} {height:.0f}"}
    picture = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif"} | size)
    _add(picture, "rect", width="100%", height="100%", fill="#ffffff")
    arrow = _add(picture, "marker", id="arrow", markerWidth=8, markerHeight=8, refX=7, refY=4, orient="auto")
    _add(arrow, "path", d="M0 0L8 4L0 8z", fill=_GREY)
    for edge, route in routes.items():
        stops = [places[each] for each in route]
        dashes = "none" if labels[edge] else "4 3"
        _add(
            picture,
            "path",
            d=_curve(stops),
            fill="none",
            stroke=_GREY,
            marker_end="url(#arrow)",
            stroke_dasharray=dashes,
        )
        _text(picture, stops[-2], -4, labels[edge], 11)
    for node in nodes:
        box, (fill, border) = places[node], colours(node)
        rounding = 5 if node.kind == "Installation" else box.height / 2
        top = box.y - box.height / 2
        _add(
            picture,
            "rect",
            x=box.x,
            y=top,
            width=box.width,
            height=box.height,
            rx=rounding,
            fill=fill,
            stroke=border,
        )
        _text(picture, box, -3 if caption(node) else 4, printable(node.name), 13)
        _text(picture, box, 13, caption(node), 10)
    indent(picture)
    return tostring(picture, encoding="unicode")


def _layout(
    nodes: list[Node], labels: dict[tuple[Node, Node], str]
) -> tuple[dict[Hashable, _Box], dict[tuple[Node, Node], list[Hashable]]]:
    """Returns the rectangles and each edge's route. Nodes take the even columns, and labels the odd ones."""
    columns = _columns(nodes, list(labels))
    places: dict[Hashable, _Box] = {
        node: _Box(columns[node], 7.5 * max(len(node.name), len(caption(node))) + 24, _BOX_HEIGHT)
        for node in nodes
    }
    routes: dict[tuple[Node, Node], list[Hashable]] = {}
    for edge, label in labels.items():
        start, end = edge
        # An edge in a cycle passes no columns, and gets a box only for its label.
        passed = range(columns[start] + 1, columns[end]) or [columns[start] + 1]
        places |= {(edge, column): _Box(column, 0, _LINE_HEIGHT) for column in passed}
        places[edge, passed[-1]] = _Box(passed[-1], 6.2 * len(label), _LABEL_HEIGHT)
        routes[edge] = [start, *((edge, column) for column in passed), end]
        if len(places) > _MAX_BOXES:
            raise BadInput("this graph is too large for a picture; name a part of it, or use -o dot")
    _position(places, nx.Graph(pair for route in routes.values() for pair in pairwise(route)))
    return places, routes


def _columns(nodes: list[Node], edges: list[tuple[Node, Node]]) -> dict[Node, int]:
    graph: nx.DiGraph[Node] = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    acyclic = nx.condensation(graph)
    depth = {part: level for level, parts in enumerate(nx.topological_generations(acyclic)) for part in parts}
    for part in (each for each in acyclic if not acyclic.in_degree(each)):
        depth[part] = min((depth[each] - 1 for each in acyclic[part]), default=0)
    return {node: 2 * depth[acyclic.graph["mapping"][node]] for node in nodes}


def _position(places: dict[Hashable, _Box], links: "nx.Graph[Hashable]") -> None:
    """Sets the coordinates. Each sweep moves a box to the mean height of its neighbours one column back."""
    columns: list[list[Hashable]] = [
        [] for _ in range(1 + max((each.column for each in places.values()), default=0))
    ]
    for name, place in places.items():
        columns[place.column].append(name)
    for step in (1, *(-1, 1) * _SWEEPS):
        for column in columns[::step]:
            for name in column:
                near = [places[each] for each in links[name]] if name in links else []
                heights = [each.y for each in near if each.column == places[name].column - step]
                places[name].y = fmean(heights) if heights else places[name].y
            _spread([places[name] for name in column])
    top, x = min((each.y - each.height / 2 for each in places.values()), default=0), float(_MARGIN)
    for column in columns:
        width = max((places[name].width for name in column), default=0)
        for place in (places[name] for name in column):
            place.x, place.y, place.width = x, place.y - top + _MARGIN, width
        x += width + _GAP_X


def _spread(column: list[_Box]) -> None:
    """Pushes the boxes of a column apart until they do not overlap, and keeps their mean height."""
    column, wanted = sorted(column, key=lambda each: each.y), sum(each.y for each in column)
    for upper, lower in pairwise(column):
        lower.y = max(lower.y, upper.y + (upper.height + lower.height) / 2 + _GAP_Y)
    shift = (sum(each.y for each in column) - wanted) / max(len(column), 1)
    for place in column:
        place.y -= shift


def _curve(stops: list[_Box]) -> str:
    path = f"M{stops[0].x + stops[0].width:.0f} {stops[0].y:.0f}"
    for before, stop in pairwise(stops):
        middle = (before.x + before.width + stop.x) / 2
        # The last stretch is straight, or the arrow would point askew.
        entry, leaving = (stop.x - 8, stop.x) if stop is stops[-1] else (stop.x, stop.x + stop.width)
        path += (
            f"C{middle:.0f} {before.y:.0f} {middle:.0f} {stop.y:.0f} {entry:.0f} {stop.y:.0f}H{leaving:.0f}"
        )
    return path


def _text(picture: Element, place: _Box, below: float, text: str, size: int) -> None:
    if text:
        position = {"x": place.x + place.width / 2, "y": place.y + below}
        _add(picture, "text", font_size=size, text_anchor="middle", fill=INK, **position).text = text


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    written = {
        name.replace("_", "-"): f"{value:.0f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    return SubElement(parent, tag, written)
