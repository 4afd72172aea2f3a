"""Writes a flat graph as Mermaid, DOT or SVG. None of them needs an external program."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput, printable
from landscaper.describe.drawing import drawing_of
from landscaper.describe.graph import Level, Vertex
from landscaper.describe.states import State

_RED = "#fde2e1", "#c62828"
_YELLOW = "#fff3cd", "#b58105"
_BLUE = "#e8eef7", "#52606d"
_WHITE = "#ffffff", "#8a94a0"
_COLOURS: dict[str, tuple[str, str]] = {
    Phase.SUCCEEDED: ("#dcf5e3", "#2e7d32"),
    Phase.FAILED: _RED,
    Phase.DELETE_FAILED: _RED,
    State.DEGRADED: _RED,
    State.HEALTH_UNKNOWN: _YELLOW,
    Phase.PROGRESSING: _YELLOW,
    Phase.DELETING: _YELLOW,
}
_INK, _GREY = "#1f2933", "#7b8794"
_MARGIN = 16
_LONGEST_NAME, _LONGEST_LABEL = 1000, 80


class _Look(NamedTuple):
    id: str
    name: str
    caption: str
    """It spells out the state, so that colour is not the only sign."""
    fill: str
    border: str
    is_box: bool


def written(graph: Level, output: str, from_files: bool) -> str:
    """A graph `from_files` shows no phase but a failure, since nothing has been deployed."""
    looks = {
        name: _look(f"n{number}", vertex, from_files)
        for number, (name, vertex) in enumerate(graph.vertices.items())
    }
    if output == "svg":
        return _svg(graph, looks)
    return printable("\n".join((_dot if output == "dot" else _mermaid)(graph, looks)))


def _look(identifier: str, vertex: Vertex, from_files: bool) -> _Look:
    is_box = vertex.kind == Installation.kind.name
    if vertex.subject:
        caption = vertex.subject.status.phase or "Pending"
        if vertex.state in (State.DEGRADED, State.HEALTH_UNKNOWN):
            caption = str(vertex.state)
        if from_files and caption in (Phase.SUCCEEDED, Phase.PROGRESSING, Phase.INIT):
            caption = ""
        colours = _COLOURS.get(caption, _BLUE)
    elif vertex.state:
        caption, colours = "Missing" if is_box else f"{vertex.kind}, {vertex.problem}", _RED
    else:
        caption, colours = vertex.kind, _WHITE
    return _Look(identifier, vertex.name, caption, *colours, is_box)


def _mermaid(graph: Level, looks: dict[str, _Look]) -> Iterator[str]:
    def text(words: str) -> str:
        return re.sub(r"[^\w ,./-]", lambda found: f"#{ord(found[0])};", words)

    yield "flowchart LR"
    for look in looks.values():
        label = "<br/>".join(text(line) for line in (look.name, look.caption) if line)
        yield f'  {look.id}["{label}"]' if look.is_box else f'  {look.id}(["{label}"])'
        yield f"  style {look.id} fill:{look.fill},stroke:{look.border},color:{_INK}"
    for (start, end), keys in graph.edges.items():
        arrow = f'-->|"{text(", ".join(keys))}"|' if keys else "-.->"
        yield f"  {looks[start].id} {arrow} {looks[end].id}"


def _dot(graph: Level, looks: dict[str, _Look]) -> Iterator[str]:
    def quoted(*lines: str) -> str:
        escaped = (re.sub(r'(["\\])', r"\\\1", line).replace("&", "&amp;") for line in lines if line)
        return '"' + "\\n".join(escaped) + '"'

    yield "digraph landscape {"
    yield '  rankdir=LR; node [style=filled, fontname="sans-serif"]; edge [fontname="sans-serif"]'
    for look in looks.values():
        label, shape = quoted(look.name, look.caption), "box" if look.is_box else "ellipse"
        yield f'  {look.id} [label={label}, shape={shape}, fillcolor="{look.fill}", color="{look.border}"]'
    for (start, end), keys in graph.edges.items():
        style = f"label={quoted(*keys)}" if keys else "style=dashed"
        yield f"  {looks[start].id} -> {looks[end].id} [{style}]"
    yield "}"


def _svg(graph: Level, looks: dict[str, _Look]) -> str:
    try:
        drawing = drawing_of(graph, _LONGEST_NAME, _LONGEST_LABEL)
    except BadInput as error:
        raise BadInput(f"{error}; name a part of it, or use -o dot") from None
    width, height = drawing.width + 2 * _MARGIN, drawing.height + 2 * _MARGIN
    size = {"width": str(width), "height": str(height), "viewBox": f"-{_MARGIN} -{_MARGIN} {width} {height}"}
    picture = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace"} | size)

    def add_text(text: str, x: int, y: int, size: int) -> None:
        if text:
            _add(picture, "text", font_size=size, text_anchor="middle", fill=_INK, x=x, y=y).text = printable(
                text
            )

    _add(picture, "rect", x=-_MARGIN, y=-_MARGIN, width=width, height=height, fill="#ffffff")
    arrow = _add(picture, "marker", id="arrow", markerWidth=8, markerHeight=8, refX=7, refY=4, orient="auto")
    _add(arrow, "path", d="M0 0L8 4L0 8z", fill=_GREY)
    for line in drawing.lines.values():
        stroke = {"stroke": _GREY, "stroke_dasharray": "none" if line.label else "4 3"}
        _add(picture, "path", d=line.path, fill="none", marker_end="url(#arrow)", **stroke)
        add_text(line.label, line.label_x, line.label_y - 5, 11)
    for name, box in drawing.rectangles.items():
        look, place = looks[name], {"x": box.x, "y": box.y, "width": box.width, "height": box.height}
        rounding = 5 if look.is_box else box.height // 2
        _add(picture, "rect", rx=rounding, fill=look.fill, stroke=look.border, **place)
        x, y = box.x + box.width // 2, box.y + box.height // 2
        add_text(box.text, x, y - 3 if look.caption else y + 4, 13)
        add_text(look.caption, x, y + 13, 10)
    indent(picture)
    return tostring(picture, encoding="unicode")


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})
