"""Shows Installations and their items: a tree on a terminal, and plain lines in a pipe."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Self

import click
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text
from rich.tree import Tree

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.causes import Cause, CauseObject
from landscaper.api.meta.status import Approval, Phase
from landscaper.cli.output.printing import printable
from landscaper.engine.core.landscape import Landscape, TopLevel, TypedKey, View
from landscaper.engine.core.outcomes import outcome_of, reported_outcome
from landscaper.engine.describe.bootstrap import applied_by
from landscaper.engine.describe.hierarchy import installations_of, top_level_keys
from landscaper.engine.describe.states import message_of
from landscaper.engine.fleet.members import members_of

_PENDING = "Pending"
_WAVE = "Wave"
_STYLES = {
    "Done": ("✓", "green"),
    "Waiting": ("○", "dim"),
    Phase.SUCCEEDED: ("✓", "green"),
    Phase.FAILED: ("✗", "red"),
    Phase.DELETE_FAILED: ("✗", "red"),
    Phase.INIT: ("○", "dim"),
    _PENDING: ("○", "dim"),
}


@dataclass
class Node:
    """One line of the tree: an Installation, a DeployItem, a Module, a Fleet or a wave of a Fleet."""

    kind: str
    key: Key
    path: str
    phase: str
    reason: str
    message: str
    warnings: tuple[str, ...] = ()
    approval: str | None = None
    parts: list["Node"] = field(default_factory=list)
    cause: Cause | None = None
    """The cause that the message was made from. It is None if the node has no message."""

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def own_message(self) -> str:
        """The message to show on this node's line. It is empty if a part below shows the same cause."""
        if not self.cause:
            return ""
        if self.cause.object == CauseObject(kind=self.kind, name=self.key.name):
            return printable(self.cause.text)
        shown_below = self.cause.object and any(
            part.cause and part.cause.object == self.cause.object for part in list(self.walk())[1:]
        )
        return "" if shown_below and not self.approval else printable(self.message)

    def to_json(self) -> Json:
        return {
            "kind": self.kind,
            **self.key._asdict(),
            **{name: getattr(self, name) for name in ("path", "phase", "reason", "message")},
            "warnings": list(self.warnings),
            "pendingApproval": self.approval,
            "parts": [part.to_json() for part in self.parts],
        }


def with_applied(landscape: Landscape, subjects: list[TypedKey]) -> list[TypedKey]:
    """Adds what the root `bootstrap` has applied, if it is among the subjects."""
    return list(dict.fromkeys([*subjects, *_applied(landscape, subjects)]))


def _applied(landscape: Landscape, subjects: list[TypedKey]) -> list[TypedKey]:
    view = View(landscape, {})
    roots = (view.get(Installation, key) for _, key in subjects if key.name == names.BOOTSTRAP_NAME)
    return [(type(each), each.key) for root in roots for each in applied_by(view, root)]


def forest(landscape: Landscape, subjects: Iterable[TypedKey], namespace: str = "") -> list[Node]:
    """Returns a tree for each subject or, without any, for every top-level object of the namespace."""
    chosen = list(subjects) or top_level_keys(landscape, namespace)
    below = set(_applied(landscape, chosen))
    found = (landscape.stores[model].objects.get(key) for model, key in chosen if (model, key) not in below)
    return [_top_level(landscape, each) for each in found if each]


def _top_level(landscape: Landscape, resource: TopLevel) -> Node:
    builders: dict[type, Callable[..., Node]] = {Installation: _installation, Fleet: _fleet, Module: _module}
    node = builders[type(resource)](landscape, resource)
    node.parts += [_top_level(landscape, each) for each in applied_by(View(landscape, {}), resource)]
    return node


def _fleet(landscape: Landscape, fleet: Fleet) -> Node:
    status, members = fleet.status, members_of(View(landscape, {}), fleet)

    def group(name: str, phase: str, message: str, member_names: Iterable[str]) -> Node:
        parts = [_installation(landscape, members[each]) for each in member_names if each in members]
        path = f"{fleet.name}/{name}"
        cause = Cause(reason="", path=path, object=CauseObject(kind=_WAVE, name=path), detail=message)
        key = Key(fleet.key.namespace, path)
        return Node(_WAVE, key, path, phase, "", cause.message, parts=parts, cause=cause)

    waves = [
        group(
            wave.name,
            wave.state,
            f"{wave.done} of {len(wave.members)} done"
            + (f", until {wave.until:%Y-%m-%dT%H:%M:%S%z}" if wave.until else ""),
            wave.members,
        )
        for wave in status.waves
    ]
    left = [group("(left)", "Retained", "no longer members", status.left)] if status.left else []
    return _node(fleet, (), status.pending_approval, waves + left)


def _module(landscape: Landscape, module: Module) -> Node:
    parts = [
        _installation(landscape, each) for each in installations_of(View(landscape, {}), module).values()
    ]
    return _node(module, module.status.warnings, module.status.pending_approval, parts)


def _installation(landscape: Landscape, installation: Installation) -> Node:
    status = installation.status
    items = landscape.stores[DeployItem].lookup((names.INSTALLATION, *installation.key))
    children = landscape.stores[Installation].lookup((names.PARENT, *installation.key))
    parts = [_item(item, installation.path) for item in items]
    parts += [_installation(landscape, child) for child in children if child is not installation]
    return _node(
        installation, status.warnings, None if installation.parent else status.pending_approval, parts
    )


def _node(subject: TopLevel, warnings: tuple[str, ...], approval: Approval | None, parts: list[Node]) -> Node:
    status, cause = subject.status, reported_outcome(subject).cause
    return Node(
        kind=subject.kind.name,
        key=subject.key,
        path=subject.path,
        phase=status.phase or _PENDING,
        reason=status.reason,
        message=status.message,
        warnings=warnings,
        approval=approval.id if approval else None,
        parts=parts,
        cause=cause if cause.message else None,
    )


def _item(item: DeployItem, owner_path: str) -> Node:
    status, kind, path = item.status, item.kind.name, f"{owner_path}/{item.short_name}"
    if not status.phase or (status.job_open and not status.picked_up):
        return Node(kind, item.key, path, _PENDING, "", "")
    message = message_of(item)
    cause = outcome_of(item, status.phase, status.reason, message).cause if message else None
    return Node(kind, item.key, path, status.phase, status.reason, message, status.warnings, cause=cause)


class Display:
    """Shows status trees. It redraws in place on a terminal, and prints a line for each change in a pipe."""

    def __init__(self, with_namespaces: bool) -> None:
        self._with_namespaces = with_namespaces
        self._console = Console(highlight=False)
        self._live = Live(console=self._console, auto_refresh=False)
        self._cleanup = ExitStack()
        self._printed: dict[tuple[str, Key], tuple[str, str]] = {}

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._cleanup.enter_context(self._live)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def show(self, roots: list[Node]) -> None:
        if self._console.is_terminal:
            self._live.update(
                Group(*(self._tree(root, self._name(root, root)) for root in roots)), refresh=True
            )
            return
        lines = {
            (node.kind, node.key): (self._name(node, root), _state(node))
            for root in roots
            for node in root.walk()
        }
        gone = {
            identity: (name, "Deleted")
            for identity, (name, _) in self._printed.items()
            if identity not in lines
        }
        for identity, (name, state) in (gone | lines).items():
            if self._printed.get(identity) != (name, state):
                click.echo(f"{identity[0]}\t{name}\t{state}")
        self._printed = lines

    def _name(self, node: Node, above: Node) -> str:
        is_elsewhere = self._with_namespaces or node.key.namespace != above.key.namespace
        return printable(f"{node.key.namespace}:{node.path}" if is_elsewhere else node.path)

    def _tree(self, node: Node, name: str) -> Tree:
        symbol, colour = _STYLES.get(node.phase, ("◐", "yellow"))
        emphasis = "" if node.kind == DeployItem.kind.name else "bold"
        label = Text.assemble((f"{symbol} ", colour), (name, emphasis), "  ", (printable(node.phase), colour))
        if message := node.own_message:
            label.append(f"  {message}", "" if colour == "red" or node.approval else "dim")
        for warning in node.warnings:
            label.append(f"\n  warning: {printable(warning)}", "yellow")
        tree = Tree(label, guide_style="dim")
        # A wave shows only the number of its members that have succeeded, so that a hundred clusters fit on a
        # screen.
        shown = (part for part in node.parts if node.kind != _WAVE or part.phase != Phase.SUCCEEDED)
        for part in shown:
            is_below = part.key.namespace == node.key.namespace
            own = printable(part.path.removeprefix(f"{node.path}/")) if is_below else self._name(part, node)
            tree.children.append(self._tree(part, own))
        return tree


def _state(node: Node) -> str:
    details = [node.own_message, *(f"warning: {printable(warning)}" for warning in node.warnings)]
    return "\t".join([printable(node.phase), *(_one_line(detail) for detail in details if detail)])


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"(?<=\w)\n", "; ", text).split())
