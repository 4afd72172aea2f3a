"""Builds the graph that the web view draws: one level of siblings, whose nodes unfold into further levels.

The levels are those of the dependency graph, which joins siblings only.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import networkx as nx

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.engine.core import graph
from landscaper.engine.core.controls import MAX_NESTING
from landscaper.engine.core.landscape import View
from landscaper.engine.describe.hierarchy import Subject, lineage_of, owner_of, parts_below, short_name_of
from landscaper.engine.describe.ports import Port, imports_of
from landscaper.engine.describe.states import State, state_of
from landscaper.formats.errors import BadInput

MAX_NODES = 2000
MAX_USERS = 12
"""An input or a Source with more users than this gets no edges, which would hide all others."""
ALL = "*"

Edge = tuple[str, str]


@dataclass(frozen=True)
class Vertex:
    """An object with a state or, without a subject, an input such as a Secret."""

    name: str
    kind: str
    state: State | None = None
    subject: Subject | None = None
    part_count: int = 0
    inside: "Level | None" = None
    """Its parts, if it is unfolded."""


@dataclass
class Level:
    vertices: dict[str, Vertex] = field(default_factory=dict)
    edges: dict[Edge, list[str]] = field(default_factory=dict)
    """The keys that flow along each edge. An edge without keys only sets the order."""
    left_out: list[str] = field(default_factory=list)
    """The names of the inputs that have too many users."""

    def walk(self) -> Iterator["Level"]:
        yield self
        for vertex in self.vertices.values():
            yield from vertex.inside.walk() if vertex.inside else ()

    def digraph(self) -> "nx.DiGraph[str]":
        found: nx.DiGraph[str] = nx.DiGraph(list(self.edges))
        found.add_nodes_from(self.vertices)
        return found


def id_of(subject: Subject) -> str:
    return f"{subject.kind.name}/{subject.name}"


def diagram_of(
    view: View, namespace: str, focus: Subject | None, unfolded: Collection[str], folded: Collection[str] = ()
) -> Level:
    """Returns the whole namespace, or only what the focus reaches and is reached by.

    `unfolded` has the IDs of the nodes whose parts are shown, or ALL. `folded` has the exceptions.
    """
    subjects = _around(view, lineage_of(view, focus)[0]) if focus else _outermost(view, namespace)
    return _Builder(view, unfolded, folded).level(subjects, None)


def reach_of(level: Level, selected: str) -> tuple[set[str], set[str]] | None:
    """Returns what reaches a vertex and what it reaches, or None if it is not shown.

    A part waits for all that its owner waits for, and all that waits for its owner waits for it.
    """
    for name, vertex in level.vertices.items():
        inner = (
            (set[str](), set[str]())
            if name == selected
            else vertex.inside and reach_of(vertex.inside, selected)
        )
        if inner:
            edges = level.digraph()
            return inner[0] | nx.ancestors(edges, name), inner[1] | nx.descendants(edges, name)
    return None


def failure_path(top: Level) -> set[str]:
    """Returns what has failed, and what waits because of that."""
    found: set[str] = set()
    for level in top.walk():
        waiting = [name for name, each in level.vertices.items() if each.state not in (None, State.SUCCEEDED)]
        if failed := [name for name in waiting if level.vertices[name].state == State.FAILED]:
            layers = nx.bfs_layers(level.digraph().subgraph(waiting), failed)
            found.update(name for layer in layers for name in layer)
    return found


def _outermost(view: View, namespace: str) -> Iterator[Subject]:
    yield from view.find(Source, "in", namespace)
    yield from view.find(Fleet, "in", namespace)
    yield from (each for each in view.find(Module, "in", namespace) if not each.spec.dry_run)
    yield from (each for each in view.find(Installation, "in", namespace) if not owner_of(view, each))


def _around(view: View, focus: Subject) -> Iterator[Subject]:
    namespace = focus.key.namespace
    if isinstance(focus, Source):
        start = [each for each in view.find(Installation, "in", namespace) if focus.name in _sources(each)]
    else:
        start = _roots(view, focus)

    def before(own: Installation) -> Iterable[Installation | None]:
        return (view.get(Installation, key) for key in graph.predecessors(view, own.key))

    yield focus
    for neighbours in (before, lambda own: graph.successors(view, own)):
        frontier, seen = list(start), {each.key for each in start}
        for own in frontier:
            yield lineage_of(view, own)[0]
            yield from filter(None, (view.get(Source, Key(namespace, name)) for name in _sources(own)))
            for each in neighbours(own):
                if each and each.key.namespace == namespace and each.key not in seen:
                    seen.add(each.key)
                    frontier.append(each)


def _own_parts(view: View, subject: Subject) -> list[Installation | DeployItem]:
    parts = parts_below(view, subject)
    return (
        [each for each in parts if owner_of(view, each) is subject] if isinstance(subject, Module) else parts
    )


def _roots(view: View, subject: Subject) -> list[Installation]:
    """Returns the Installations whose imports and exports are those of the subject."""
    if isinstance(subject, Installation):
        return [subject]
    return [each for each in _own_parts(view, subject) if isinstance(each, Installation)]


def _sources(subject: Installation | Fleet) -> list[str]:
    spec = subject.spec.template if isinstance(subject, Fleet) else subject.spec
    own = [spec.blueprint.source.name] if spec.blueprint.source else []
    return [*own, *subject.status.sources]


@dataclass
class _Builder:
    view: View
    unfolded: Collection[str]
    folded: Collection[str]
    count: int = 0

    def level(self, subjects: Iterable[Subject], owner: Subject | None) -> Level:
        found: dict[str, Subject] = {}
        for subject in subjects:
            found[id_of(subject)] = subject
            if self.count + len(found) > MAX_NODES:
                raise BadInput(f"this graph would have more than {MAX_NODES:,} nodes")
        self.count += len(found)
        ordered = sorted(
            found.items(), key=lambda each: (isinstance(each[1], DeployItem), short_name_of(each[1]))
        )
        level = Level({name: self._vertex(subject) for name, subject in ordered})
        _Wiring(self.view, level, owner).connect()
        return level

    def _vertex(self, subject: Subject) -> Vertex:
        parts = _own_parts(self.view, subject)
        name = id_of(subject)
        is_open = parts and name not in self.folded and (ALL in self.unfolded or name in self.unfolded)
        if is_open and len(lineage_of(self.view, subject)) > MAX_NESTING:
            raise BadInput(f"its parts are nested more than {MAX_NESTING} deep")
        inside = self.level(parts, subject) if is_open else None
        return Vertex(
            short_name_of(subject), subject.kind.name, state_of(subject), subject, len(parts), inside
        )


@dataclass
class _Wiring:
    """Adds the edges and the inputs to a level."""

    view: View
    level: Level
    owner: Subject | None
    _inputs: dict[str, Vertex] = field(default_factory=dict)

    def connect(self) -> None:
        subjects = {name: each.subject for name, each in self.level.vertices.items() if each.subject}
        roots = [(name, own) for name, subject in subjects.items() for own in _roots(self.view, subject)]
        holders = {own.key: name for name, own in roots}
        for name, own in roots:
            for port in imports_of(self.view, own):
                if exporters := [holders[each.key] for each in port.peers if each.key in holders]:
                    for exporter in exporters:
                        self._add(exporter, name, port.key)
                elif self._is_drawn(port, subjects[name]):
                    self._add(self._input(port), name, port.name)
            for needed in own.spec.depends_on:
                if (before := graph.sibling(self.view, needed, own)) and before.key in holders:
                    self._add(holders[before.key], name, "")
        for name, subject in subjects.items():
            used = _sources(subject) if isinstance(subject, Installation | Fleet) else []
            for source in [subject.spec.catalog] if isinstance(subject, Module) else used:
                if (start := f"{Source.kind.name}/{source}") in subjects:
                    self._add(start, name, "files")
        self._leave_out_common_inputs()

    def _is_drawn(self, port: Port, importer: Subject) -> bool:
        if port.holder == "Parent":
            # Nearly every part takes its parent's Target.
            return not port.sensitive
        if self.owner or port.holder in ("Value", "Mapping"):
            return False
        # Each member of such a Fleet has a Target of its own.
        return not (port.holder == "Target" and isinstance(importer, Fleet) and importer.spec.targets)

    def _input(self, port: Port) -> str:
        kind = "Import" if port.holder == "Parent" else port.holder
        name = f"{kind}/{self.owner.name if self.owner else ''}/{port.key}"
        self._inputs[name] = Vertex(
            port.key, kind, State.BLOCKED if port.missing and not port.peers else None
        )
        return name

    def _add(self, start: str, end: str, key: str) -> None:
        if start != end:
            keys = self.level.edges.setdefault((start, end), [])
            keys += [key] if key and key not in keys else []

    def _leave_out_common_inputs(self) -> None:
        level, users = self.level, Counter(start for start, _ in self.level.edges)
        known = level.vertices | self._inputs
        common = {
            name
            for name, count in users.items()
            if count > MAX_USERS and (name in self._inputs or known[name].kind == Source.kind.name)
        }
        level.left_out = sorted(known[name].name for name in common)
        level.edges = {edge: keys for edge, keys in level.edges.items() if edge[0] not in common}
        level.vertices |= {name: each for name, each in self._inputs.items() if name not in common}
