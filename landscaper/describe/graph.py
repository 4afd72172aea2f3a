"""Builds the graph of imports and exports, for the web view and for `landscaper graph`.

The engine's dependency graph joins siblings only. `nested_graph` keeps those levels, with nodes that unfold
into their parts. `flat_graph` puts whole trees on one level, for formats in which nothing can unfold.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import networkx as nx

from landscaper.api import names
from landscaper.api.kinds.data import ExportGrant
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.describe.hierarchy import (
    Subject,
    id_of,
    installations_at,
    lineage_of,
    owner_of,
    short_name_of,
    shown_below,
)
from landscaper.describe.ports import MISSING, Port, Problem, imports_of, origins_of
from landscaper.describe.states import State, state_of
from landscaper.engine.core import graph
from landscaper.engine.core.controls import MAX_NESTING
from landscaper.engine.core.landscape import Landscape, View
from landscaper.engine.core.slots import exported_slots
from landscaper.engine.fleet.revisions.snapshot import as_installation
from landscaper.engine.inputs.scope import import_name
from landscaper.engine.parts.wiring import wiring_of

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
    problem: str = ""
    """Words for what is wrong with an input."""
    exporters: tuple[Installation, ...] = ()
    """Those of an input from another namespace, if they can be seen."""


@dataclass
class Level:
    vertices: dict[str, Vertex] = field(default_factory=dict)
    edges: dict[Edge, list[str]] = field(default_factory=dict)
    """The keys that flow along each edge. An edge without keys only sets the order."""
    left_out: list[str] = field(default_factory=list)
    """The names of the inputs that have too many users, each with its problem."""
    behind_left_out: set[str] = field(default_factory=set)
    """The users of those among them that have failed."""

    def add_edge(self, start: str, end: str, key: str = "") -> None:
        keys = self.edges.setdefault((start, end), [])
        if key and key not in keys:
            keys.append(key)

    def add_input(
        self,
        kind: str,
        scope: str,
        key: str,
        problem: Problem | None,
        exporters: tuple[Installation, ...] = (),
    ) -> str:
        """Returns the input's ID. It keeps a problem that only some of its users have."""
        name = f"{kind}/{scope}/{key}"
        if name not in self.vertices or (problem and not self.vertices[name].problem):
            state, words = problem or (None, "")
            self.vertices[name] = Vertex(key, kind, state, problem=words, exporters=exporters)
        return name

    def walk(self) -> Iterator["Level"]:
        yield self
        for vertex in self.vertices.values():
            yield from vertex.inside.walk() if vertex.inside else ()

    def digraph(self) -> "nx.DiGraph[str]":
        found: nx.DiGraph[str] = nx.DiGraph(list(self.edges))
        found.add_nodes_from(self.vertices)
        return found


def nested_graph(
    view: View, namespace: str, focus: Subject | None, unfolded: Collection[str], folded: Collection[str] = ()
) -> Level:
    """Returns the whole namespace, or only what the focus reaches and is reached by.

    `unfolded` has the IDs of the nodes whose parts are shown, or ALL. `folded` has the exceptions.
    """
    subjects = _around(view, lineage_of(view, focus)[0]) if focus else _outermost(view, namespace)
    return _Builder(view, unfolded, folded).level(subjects, None)


def flat_graph(landscape: Landscape, paths: Collection[str] = ()) -> Level:
    """Returns the trees at these paths, or else all Installations, with whatever they import from.

    An import that a parent passes on is drawn straight to the children that take it. A child has an edge to
    its parent if it has no successor, or an export that no sibling imports.
    """
    view, level = View(landscape, {}), Level()

    def vertex(own: Installation) -> str:
        name = f"{own.kind.name}/{own.key}"
        level.vertices.setdefault(name, Vertex(own.path, own.kind.name, state_of(own), own))
        return name

    def starts(own: Installation, origin: Port) -> list[str]:
        if origin.is_foreign:
            return [
                level.add_input(
                    ExportGrant.kind.name, "", origin.key, origin.problem if origin.reported else None
                )
            ]
        if origin.peers or origin.holder in ("Parent", "Value", "Mapping"):
            return [vertex(exporter) for exporter in origin.peers]
        return [level.add_input(origin.holder, own.key.namespace, origin.key, origin.problem)]

    for end, own in [(vertex(own), own) for own in installations_at(landscape, paths)]:
        children = view.owned(Installation, own)
        inner = (port for child in children for port in imports_of(view, child))
        passed_on = {import_name(port.key) for port in inner if port.holder == "Parent"}
        for port in imports_of(view, own):
            origins = [] if port.name in passed_on else list(origins_of(view, own, port))
            for origin in reversed(origins):
                for start in starts(own, origin):
                    level.add_edge(start, end, port.label if own.spec.part else port.key)
        for needed in own.spec.depends_on:
            before = graph.sibling(view, needed, own)
            level.add_edge(
                vertex(before) if before else level.add_input(own.kind.name, "", needed, MISSING), end
            )
        for child in children:
            exports = exported_slots(child).items()
            unused = [key for slot, key in exports if not view.has(Installation, "imports", slot)]
            if unused or not graph.successors(view, child):
                level.edges[vertex(child), end] = unused
    return level


def reach_of(top: Level, selected: str) -> tuple[set[str], set[str]]:
    """Returns what reaches a vertex and what it reaches.

    A part waits for all that its owner waits for, and all that waits for its owner waits for it.
    """
    upstream, downstream = set[str](), set[str]()
    for level, name in _way_to(top, selected):
        edges = level.digraph()
        upstream |= nx.ancestors(edges, name)
        downstream |= nx.descendants(edges, name)
    return upstream, downstream


def owners_of(top: Level, selected: str) -> list[str]:
    """Returns the vertices that the selected one is inside of."""
    return [name for _, name in _way_to(top, selected)[:-1]]


def _way_to(level: Level, selected: str) -> list[tuple[Level, str]]:
    """Returns each level with its vertex on the way in, or nothing if the selected one is not shown."""
    if selected in level.vertices:
        return [(level, selected)]
    for name, vertex in level.vertices.items():
        if vertex.inside and (way := _way_to(vertex.inside, selected)):
            return [(level, name), *way]
    return []


def failure_path(top: Level) -> set[str]:
    """Returns what has failed, and what waits because of that."""
    found: set[str] = set()
    for level in top.walk():
        # Health holds no importer.
        ended = None, State.SUCCEEDED, State.DEGRADED, State.HEALTH_UNKNOWN
        waiting = [name for name, vertex in level.vertices.items() if vertex.state not in ended]
        failed = [
            name
            for name in waiting
            if level.vertices[name].state == State.FAILED or name in level.behind_left_out
        ]
        if failed:
            layers = nx.bfs_layers(level.digraph().subgraph(waiting), failed)
            found.update(name for layer in layers for name in layer)
    return found


def _outermost(view: View, namespace: str) -> Iterator[Subject]:
    yield from view.find(Source, "in", namespace)
    yield from view.find(Fleet, "in", namespace)
    yield from (module for module in view.find(Module, "in", namespace) if not module.spec.dry_run)
    yield from (own for own in view.find(Installation, "in", namespace) if not owner_of(view, own))


def _around(view: View, focus: Subject) -> Iterator[Subject]:
    namespace = focus.key.namespace
    if isinstance(focus, Source):
        start = [own for own in view.find(Installation, "in", namespace) if focus.name in _followed(own)]
    else:
        start = _roots(view, focus)

    def before(own: Installation) -> Iterable[Installation | None]:
        # The template of a Fleet is not stored, so the engine does not know its predecessors.
        exporters = (peer for port in imports_of(view, own) for peer in port.peers)
        return [*exporters, *(graph.sibling(view, name, own) for name in own.spec.depends_on)]

    yield focus
    for neighbours in (before, lambda own: graph.successors(view, own)):
        frontier, seen = list(start), {own.key for own in start}
        for own in frontier:
            yield lineage_of(view, own)[0]
            yield from filter(None, (view.get(Source, Key(namespace, name)) for name in _followed(own)))
            for other in neighbours(own):
                if other and other.key.namespace == namespace and other.key not in seen:
                    seen.add(other.key)
                    frontier.append(other)


def _own_parts(view: View, subject: Subject) -> list[Installation | DeployItem]:
    parts = shown_below(view, subject)
    return (
        [part for part in parts if owner_of(view, part) is subject] if isinstance(subject, Module) else parts
    )


def _roots(view: View, subject: Subject) -> list[Installation]:
    """Returns the Installations whose imports and exports are those of the subject."""
    if isinstance(subject, Installation):
        return [subject]
    parts = [part for part in _own_parts(view, subject) if isinstance(part, Installation)]
    if parts or not isinstance(subject, Fleet):
        return parts
    # A Fleet that waits for an import has no members yet.
    template = as_installation(subject)
    return [template.replace(metadata=template.metadata.replace(labels={names.FLEET: subject.name}))]


def _sources(subject: Installation | Fleet) -> list[str]:
    spec = subject.spec.template if isinstance(subject, Fleet) else subject.spec
    own = [spec.blueprint.source.name] if spec.blueprint.source else []
    return [*own, *subject.status.sources]


def _followed(own: Installation) -> list[str]:
    return [*_sources(own), *wiring_of(own.spec).imports.sources]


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
            found.items(), key=lambda pair: (isinstance(pair[1], DeployItem), short_name_of(pair[1]))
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

    def connect(self) -> None:
        subjects = {name: vertex.subject for name, vertex in self.level.vertices.items() if vertex.subject}
        roots = [(name, own) for name, subject in subjects.items() for own in _roots(self.view, subject)]
        holders = {own.key: name for name, own in roots}
        for name, own in roots:
            for port in imports_of(self.view, own):
                if exporters := [holders[peer.key] for peer in port.peers if peer.key in holders]:
                    for exporter in exporters:
                        self._add(exporter, name, port.key)
                elif port.holder == "Source" and (start := f"{port.holder}/{port.key}") in subjects:
                    self._add(start, name, "image")
                elif self._is_drawn(port, subjects[name]):
                    self._add(self._input(port), name, port.label)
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
        if isinstance(self.owner, Installation) and port.holder in ("Secret", "ConfigMap"):
            return True
        if self.owner or port.holder in ("Value", "Mapping"):
            return False
        # Each member of such a Fleet has a Target of its own.
        return not (port.holder == "Target" and isinstance(importer, Fleet) and importer.spec.targets)

    def _input(self, port: Port) -> str:
        kind = "Import" if port.holder == "Parent" else port.holder
        scope = self.owner.name if self.owner else ""
        return self.level.add_input(
            kind, scope, port.key, port.problem, port.peers if port.is_foreign else ()
        )

    def _add(self, start: str, end: str, key: str) -> None:
        if start != end:
            self.level.add_edge(start, end, key)

    def _leave_out_common_inputs(self) -> None:
        level, users = self.level, Counter(start for start, _ in self.level.edges)
        common = {
            name: vertex
            for name, vertex in level.vertices.items()
            if users[name] > MAX_USERS and (not vertex.subject or vertex.kind == Source.kind.name)
        }
        level.left_out = sorted(
            f"{vertex.name} ({vertex.problem})" if vertex.problem else vertex.name
            for vertex in common.values()
        )
        failed = {name for name, vertex in common.items() if vertex.state == State.FAILED}
        level.behind_left_out = {end for start, end in level.edges if start in failed}
        level.edges = {edge: keys for edge, keys in level.edges.items() if edge[0] not in common}
        level.vertices = {
            name: vertex for name, vertex in level.vertices.items() if vertex.subject or name not in common
        }
