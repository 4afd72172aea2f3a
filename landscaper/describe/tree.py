"""Builds the tree of statuses that commands show, with each cause on the line where it arises."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.causes import Cause, CauseObject
from landscaper.api.meta.health import Health, HealthState
from landscaper.api.meta.status import Phase
from landscaper.base.errors import printable
from landscaper.describe.hierarchy import (
    WaveMembers,
    applied_by,
    applied_keys,
    item_of,
    path_of,
    shown_below,
    top_level_keys,
    waves_of,
)
from landscaper.describe.stages import InStage, Preview, in_stage, preview_of
from landscaper.describe.states import health_of, message_of
from landscaper.engine.core.landscape import Landscape, TopLevel, TypedKey, View
from landscaper.engine.core.outcomes import outcome_of, reported_outcome

PENDING = "Pending"
WAVE = "Wave"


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
    health: Health | None = None
    stage: InStage | None = None
    """For a wave, what it has."""
    preview: Preview | None = None

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def own_message(self) -> str:
        """The message to show on this node's line. It is empty if a part below shows the same cause."""
        if not self.cause:
            return ""
        is_own = self.cause.object == CauseObject(kind=self.kind, name=self.key.name)
        # The cause of a part lies in its item, which has no line.
        if is_own or (not self.parts and self.cause.path == self.path):
            return printable(self.cause.text)
        is_shown_below = self.cause.object and any(
            part.cause and part.cause.object == self.cause.object for part in list(self.walk())[1:]
        )
        return "" if is_shown_below and not self.approval else printable(self.message)

    @property
    def health_message(self) -> str:
        """What to say of a health that is not Healthy. The cause is left to a part that shows it."""
        health = self.health
        if not health or health.state == HealthState.HEALTHY:
            return ""
        is_degraded = health.state == HealthState.DEGRADED
        if not is_degraded and self.phase != Phase.SUCCEEDED:
            return ""
        is_shown_below = any(part.health and part.health.state == health.state for part in self.parts)
        cause = "" if is_shown_below else health.message.removeprefix(f"{self.path}: ")
        return printable(
            cause if is_degraded else ": ".join(filter(None, (f"health is {health.state}", cause)))
        )

    def to_json(self) -> Json:
        return {
            "kind": self.kind,
            **self.key._asdict(),
            **{name: getattr(self, name) for name in ("path", "phase", "reason", "message")},
            "health": self.health and self.health.to_json(),
            "warnings": list(self.warnings),
            "pendingApproval": self.approval,
            **({"stage": self.stage.to_json()} if self.stage else {}),
            **({"preview": self.preview.to_json()} if self.preview else {}),
            "parts": [part.to_json() for part in self.parts],
        }


def forest(landscape: Landscape, subjects: Iterable[TypedKey], namespace: str = "") -> list[Node]:
    """Returns a tree for each subject or, without any, for every top-level object of the namespace."""
    view, chosen = View(landscape, {}), list(subjects) or top_level_keys(landscape, namespace)
    below = set(applied_keys(view, chosen))
    found = (landscape.stores[model].objects.get(key) for model, key in chosen if (model, key) not in below)
    return [_top_level(view, top) for top in found if top]


def _top_level(view: View, subject: TopLevel) -> Node:
    node = _node(view, subject)
    node.parts += [_node(view, applied) for applied in applied_by(view, subject)]
    return node


def _node(view: View, subject: TopLevel) -> Node:
    if isinstance(subject, Fleet):
        parts = [_wave(view, subject, wave) for wave in waves_of(view, subject)]
    else:
        parts = [
            _item(view, part) if isinstance(part, DeployItem) else _node(view, part)
            for part in shown_below(view, subject)
        ]
    status, cause = subject.status, reported_outcome(subject).cause
    is_root = names.PARENT not in subject.metadata.labels
    node = Node(
        kind=subject.kind.name,
        key=subject.key,
        path=subject.path,
        phase=status.phase or PENDING,
        reason=status.reason,
        message=status.message,
        warnings=() if isinstance(subject, Fleet) else subject.status.warnings,
        approval=status.pending_approval.id if status.pending_approval and is_root else None,
        parts=parts,
        cause=cause if cause.message else None,
        health=health_of(subject),
    )
    if item := item_of(view, subject):
        # An item says some things that its Installation does not repeat.
        own = _item(view, item)
        node.warnings, node.cause = (*node.warnings, *own.warnings), node.cause or own.cause
        node.message = node.message or own.message
    return node


def _wave(view: View, fleet: Fleet, wave: WaveMembers) -> Node:
    name, phase, message = "(left)", "Retained", "no longer members"
    stage = in_stage(fleet, wave.status) if wave.status and wave.status.members else None
    if status := wave.status:
        name, phase, message = (
            status.name,
            (stage or status).state,
            f"{status.done} of {len(status.members)} done",
        )
        message += f", until {status.until:%Y-%m-%dT%H:%M:%S%z}" if status.until else ""
        message = "; ".join([message, *(stage.phrases if stage else ())])
    path = f"{fleet.name}/{name}"
    members = filter(None, wave.members.values())
    parts = [replace(_node(view, member), preview=preview_of(view, fleet, member)) for member in members]
    cause = Cause(reason="", path=path, object=CauseObject(kind=WAVE, name=path), detail=message)
    known = [part.health for part in parts if part.health]
    health = next((health for state in HealthState for health in known if health.state == state), None)
    key = Key(fleet.key.namespace, path)
    return Node(
        WAVE, key, path, phase, "", cause.message, parts=parts, cause=cause, health=health, stage=stage
    )


def _item(view: View, item: DeployItem) -> Node:
    status, kind, path = item.status, item.kind.name, path_of(view, item)
    if not status.phase or (status.job_open and not status.picked_up):
        return Node(kind, item.key, path, PENDING, "", "", health=health_of(item))
    message = message_of(item) or ("" if status.job_open else status.restart_needed)
    cause = outcome_of(item, status.phase, status.reason, message, path=path).cause if message else None
    return Node(
        kind,
        item.key,
        path,
        status.phase,
        status.reason,
        message,
        status.warnings,
        cause=cause,
        health=health_of(item),
    )
