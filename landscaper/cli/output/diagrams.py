"""Writes a graph as Mermaid or DOT text, and defines the colours and captions that all formats share."""

import re
from collections.abc import Iterator

from landscaper.api.meta.status import Phase
from landscaper.engine.describe.data_flow import INPUT, MISSING, Flows, Node

_RED = "#fde2e1", "#c62828"
_YELLOW = "#fff3cd", "#b58105"
_COLOURS = {
    Phase.SUCCEEDED: ("#dcf5e3", "#2e7d32"),
    Phase.FAILED: _RED,
    Phase.DELETE_FAILED: _RED,
    MISSING: _RED,
    Phase.PROGRESSING: _YELLOW,
    Phase.DELETING: _YELLOW,
    INPUT: ("#ffffff", "#8a94a0"),
}
INK = "#1f2933"


def colours(node: Node) -> tuple[str, str]:
    """Returns the fill colour and the border colour of a node."""
    return _COLOURS.get(node.state, ("#e8eef7", "#52606d"))


def caption(node: Node) -> str:
    """Returns the text below a node's name. It spells out the state, so that colour is not the only sign."""
    if node.kind == "Installation":
        return node.state
    return f"{node.kind}, missing" if node.state == MISSING else node.kind


def mermaid(nodes: list[Node], edges: Flows) -> Iterator[str]:
    def text(words: str) -> str:
        return re.sub(r"[^\w ,./-]", lambda found: f"#{ord(found[0])};", words)

    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    yield "flowchart LR"
    for node in nodes:
        label, (fill, border) = (
            "<br/>".join(filter(None, map(text, (node.name, caption(node))))),
            colours(node),
        )
        yield f'  {ids[node]}["{label}"]' if node.kind == "Installation" else f'  {ids[node]}(["{label}"])'
        yield f"  style {ids[node]} fill:{fill},stroke:{border},color:{INK}"
    for (start, end), keys in edges.items():
        yield f"  {ids[start]} " + (f'-->|"{text(", ".join(keys))}"|' if keys else "-.->") + f" {ids[end]}"


def dot(nodes: list[Node], edges: Flows) -> Iterator[str]:
    def quoted(*lines: str) -> str:
        return (
            '"'
            + "\\n".join(re.sub(r'(["\\])', r"\\\1", line).replace("&", "&amp;") for line in lines if line)
            + '"'
        )

    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    yield "digraph landscape {"
    yield '  rankdir=LR; node [style=filled, fontname="sans-serif"]; edge [fontname="sans-serif"]'
    for node in nodes:
        shape, (fill, border) = "box" if node.kind == "Installation" else "ellipse", colours(node)
        label = quoted(node.name, caption(node))
        yield f'  {ids[node]} [label={label}, shape={shape}, fillcolor="{fill}", color="{border}"]'
    for (start, end), keys in edges.items():
        yield f"  {ids[start]} -> {ids[end]} [{'label=' + quoted(*keys) if keys else 'style=dashed'}]"
    yield "}"
