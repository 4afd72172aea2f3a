"""Words what a wave would give its members, for the person who is asked to approve it."""

from collections.abc import Iterator
from contextlib import suppress

from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Pin, short_commit
from landscaper.base.errors import BadInput, listed_briefly
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import CompareFiles
from landscaper.engine.fleet.members import FleetMembers
from landscaper.engine.inputs.snapshots import (
    Snapshot,
    changed_imports,
    import_changed,
    other_changes,
    stored_snapshot,
)
from landscaper.engine.inputs.source_files import are_latest, read_by
from landscaper.formats.patterns import minimal

_CHANGES_NAMED = 10
# Members may be on many earlier snapshots, and each costs a request.
_SNAPSHOTS_COMPARED = 5


def described_changes(fleet_members: FleetMembers, moved: list[str], commit: str) -> list[str]:
    """Returns a line about the changes for these members, if there is anything to say."""
    installations = fleet_members.installations
    by_snapshot: dict[str, list[Installation]] = {}
    for own in (installations[name] for name in moved if name in installations):
        by_snapshot.setdefault(own.spec.snapshot_ref.name if own.spec.snapshot_ref else "", []).append(own)
    changes = [
        change
        for name in list(by_snapshot)[:_SNAPSHOTS_COMPARED]
        for change in _since(fleet_members, name, by_snapshot[name])
    ]
    if any(fleet_members.has_new_values(name) for name in moved if name in installations):
        changes.append("values changed")
    if new := [name for name in moved if name not in installations]:
        changes.append(f"first install of {listed_briefly(new)}")
    if len(by_snapshot) > _SNAPSHOTS_COMPARED:
        changes.append("perhaps more")
    text = "; ".join(list(dict.fromkeys(changes)))
    if commit and moved:
        return [f"At the commit {short_commit(commit)}" + (f": {text}" if text else "")]
    return [f"The changes: {text}"] if text else []


def _since(fleet_members: FleetMembers, name: str, members: list[Installation]) -> Iterator[str]:
    view = fleet_members.view
    old, new = (stored_snapshot(view, members[0], given) for given in (name, fleet_members.status.snapshot))
    if old and new and name != fleet_members.status.snapshot:
        yield from other_changes(old, new, ())
        yield from map(import_changed, changed_imports(old, new))
        yield from _changed_files(view, members, new)


def _changed_files(view: View, members: list[Installation], new: Snapshot) -> Iterator[str]:
    key, paths = members[0].key, dict[tuple[str, Pin], list[str]]()
    for files in (files for own in members for files in read_by(own).files):
        if files.name in new.sources and not are_latest(view, key.namespace, [files]):
            paths.setdefault((files.name, files.pin), []).extend(files.paths)
    for (source, pin), patterns in paths.items():
        changed: list[str] = []
        with suppress(BadInput):
            changed = view.request(
                CompareFiles(key.namespace, pin, new.sources[source], minimal(patterns), key)
            )
        yield f'Source "{source}" changed' + (
            f" ({listed_briefly(changed, _CHANGES_NAMED)})" if changed else ""
        )
