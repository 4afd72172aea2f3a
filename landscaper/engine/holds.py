"""Finds what a pin, a suspension or a pause keeps from being deployed, for `plan`, `wait` and the web view.

A held Installation or Fleet goes on reporting its last success, so its status alone does not tell.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.data import Context, Target
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source, SourceFiles
from landscaper.api.meta.base import Key, utc_now
from landscaper.base.advice import annotating, command
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.engine.core.landscape import Landscape, TypedKey, View
from landscaper.engine.core.outcomes import Waiting
from landscaper.engine.core.slots import imported_slots
from landscaper.engine.fleet.members import FleetMembers, Goal, members_of
from landscaper.engine.fleet.paths import update_paths
from landscaper.engine.fleet.revisions.kept import with_newest
from landscaper.engine.fleet.revisions.snapshot import as_installation, shared_snapshot
from landscaper.engine.inputs.gather import gather
from landscaper.engine.inputs.source_files import are_latest
from landscaper.engine.inputs.sources import available_pins, sources_changed
from landscaper.engine.installation.revisions import revision_of
from landscaper.engine.parts.wiring import wiring_of

Hold = Literal["paused", "suspended", "pinned"]
Holdable = Installation | Fleet


@dataclass(frozen=True)
class HeldBack:
    """The latest inputs of an object, which differ from those that it has deployed."""

    rolled_back_from: str | None = None
    """If a rollback has undone just these inputs, their commit, which may be empty. None if they are new."""


def hold_of(subject: Holdable) -> Hold | None:
    if subject.deleting:
        return None
    if subject.flag(names.PAUSED):
        return "paused"
    if subject.spec.suspend:
        return "suspended"
    # A member is pinned by its Fleet, which answers for it.
    return "pinned" if subject.spec.revision and names.FLEET not in subject.metadata.labels else None


def all_held(landscape: Landscape) -> list[Holdable]:
    subjects = *landscape.stores[Installation].objects.values(), *landscape.stores[Fleet].objects.values()
    return sorted(filter(hold_of, subjects), key=lambda subject: (subject.key.namespace, subject.path))


def described(subject: Holdable) -> str:
    hold = hold_of(subject)
    return f"pinned to revision {subject.spec.revision}" if hold == "pinned" else str(hold)


def way_out(subject: Holdable) -> str:
    namespace, hold = subject.key.namespace, hold_of(subject)
    if hold == "paused":
        return annotating(namespace, subject.kind.name, subject.name, names.PAUSED, on=False)
    if hold == "suspended":
        return command(namespace, "resume", subject.argument)
    return command(namespace, "rollback", subject.argument, "--unpin")


def pinned_commit(subject: Holdable) -> str:
    with suppress(BadInput):
        if subject.spec.revision:
            return revision_of(subject, subject.spec.revision).commit
    return ""


def held_back(view: View, subject: Holdable) -> HeldBack | None:
    """Returns None if the held object has deployed its latest inputs."""
    try:
        return _of_fleet(view, subject) if isinstance(subject, Fleet) else _of_installation(view, subject)
    except (Waiting, BadInput):
        return HeldBack()


def _of_installation(view: View, own: Installation) -> HeldBack | None:
    content, run = gather(view, own).content, own.status.run
    if not own.spec.revision:
        return None if run and run.content == content and not sources_changed(view, own) else HeldBack()
    latest = {name: pin.revision for name, pin in available_pins(view, own).items()}

    def has_them(revision: Revision, read: tuple[SourceFiles, ...]) -> bool:
        unchanged = {files.name for files in read} if are_latest(view, own.key.namespace, read) else set()
        others = {name: commit for name, commit in revision.sources.items() if name not in unchanged}
        return revision.content == content and others.items() <= latest.items()

    is_restored = run and run.restores == own.spec.revision
    if has_them(revision_of(own, own.spec.revision), own.status.files if is_restored else ()):
        return None
    newest = own.status.history[-1]
    return HeldBack(newest.commit if has_them(newest, newest.files) else None)


def _of_fleet(view: View, fleet: Fleet) -> HeldBack | None:
    members = members_of(view, fleet)
    if update_paths(view, fleet):
        return HeldBack()
    status, _ = shared_snapshot(view, fleet, members.values())
    newest, wanted = with_newest(view, fleet, status, members, utc_now()), FleetMembers(view, fleet, members)
    if newest.status.revision != fleet.status.revision or wanted.members.keys() - members.keys():
        return HeldBack()
    if fleet.spec.revision:
        return HeldBack(fleet.status.commit)
    goal = Goal(wanted, newest.status.revisions[-1], newest.contents)
    return HeldBack() if any(map(goal.is_outdated, wanted.members)) else None


def inputs_version(view: View, subject: Holdable) -> str:
    """Returns a digest that changes whenever the latest inputs may have. It reads only cached objects."""
    spec = subject.spec.replace(suspend=False, revision=None).to_json()
    own = as_installation(subject) if isinstance(subject, Fleet) else subject
    read = [view.get(model, key) for model, key in _read_objects(view, subject, own)]
    for member in members_of(view, subject).values() if isinstance(subject, Fleet) else ():
        if member.spec.snapshot_ref and member.spec.snapshot_ref.imports:
            read += [view.get(model, key) for model, key in _read_objects(view, member, member)]
    used = {*subject.status.sources, *([own.spec.blueprint.source.name] if own.spec.blueprint.source else [])}
    sources = [view.get(Source, Key(subject.key.namespace, name)) for name in sorted(used)]
    pins = [source.status.pin.to_json() for source in sources if source and source.status.pin]
    return digest([spec, [found and found.metadata.resource_version for found in read], pins], 16)


def _read_objects(view: View, subject: Holdable, own: Installation) -> Iterator[TypedKey]:
    namespace = subject.key.namespace
    yield from imported_slots(own)
    yield Context, Key(namespace, own.spec.context or "default")
    for wanted in wiring_of(own.spec).imports.data:
        if reference := wanted.secret_ref or wanted.config_map_ref:
            yield Secret if wanted.secret_ref else ConfigMap, Key(namespace, reference.name)
        elif wanted.source_ref:
            yield Source, Key(namespace, wanted.source_ref)
    if isinstance(subject, Fleet) and (selector := subject.spec.targets):
        targets = view.find(Target, "in", namespace)
        keys = sorted(target.key for target in targets if selector.matches(target.metadata.labels))
        yield from ((Target, key) for key in keys)
