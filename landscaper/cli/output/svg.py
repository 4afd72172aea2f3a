"""Draws a graph as an SVG picture, in columns from left to right. It needs no external program."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from landscaper.cli.output.diagrams import INK, caption, colours
from landscaper.cli.output.layout import Box, curve, layout
from landscaper.cli.output.printing import printable
from landscaper.engine.describe.data_flow import Flows, Node
from landscaper.formats.errors import BadInput, shortened

_BOX_HEIGHT, _MARGIN = 44, 16
_GREY = "#7b8794"


def svg(nodes: list[Node], edges: Flows) -> str:
    labels = {edge: shortened(printable(", ".join(keys)), 80) for edge, keys in edges.items()}
    sizes = {node: (7.5 * max(len(node.name), len(caption(node))) + 24, _BOX_HEIGHT) for node in nodes}
    try:
        places, routes = layout(sizes, {edge: 6.2 * len(label) for edge, label in labels.items()}, _MARGIN)
    except BadInput as error:
        raise BadInput(f"{error}; name a part of it, or use -o dot") from None
    boxes = [*places.values(), *(box for stops in routes.values() for box in stops)]
    width = max((each.x + each.width for each in boxes), default=0) + _MARGIN
    height = max((each.y + each.height / 2 for each in boxes), default=0) + _MARGIN
    size = {"width": f"{width:.0f}", "height": f"{height:.0f}", "viewBox": f"0 0 {width:.0f} {height:.0f}"}
    picture = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif"} | size)
    _add(picture, "rect", width="100%", height="100%", fill="#ffffff")
    arrow = _add(picture, "marker", id="arrow", markerWidth=8, markerHeight=8, refX=7, refY=4, orient="auto")
    _add(arrow, "path", d="M0 0L8 4L0 8z", fill=_GREY)
    for edge, stops in routes.items():
        dashes = "none" if labels[edge] else "4 3"
        _add(
            picture,
            "path",
            d=curve(stops),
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


def _text(picture: Element, place: Box, below: float, text: str, size: int) -> None:
    if text:
        position = {"x": place.x + place.width / 2, "y": place.y + below}
        _add(picture, "text", font_size=size, text_anchor="middle", fill=INK, **position).text = text


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    written = {
        name.replace("_", "-"): f"{value:.0f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    return SubElement(parent, tag, written)
