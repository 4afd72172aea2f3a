"""Compares two revisions, for `landscaper history --diff`. Sensitive values are named but never shown."""

import difflib
from collections.abc import Iterator

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.history import Revision
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.engine.core.landscape import View
from landscaper.engine.fleet.history import member_revision
from landscaper.engine.fleet.members import members_of
from landscaper.engine.inputs.changes import changed_imports, other_changes
from landscaper.engine.inputs.snapshots import Snapshot, unwatched_snapshot
from landscaper.engine.installation.revisions import revision_of
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, listed_briefly


def revision_diff(view: View, owner: Installation | Fleet, first: int, second: int) -> list[str]:
    if isinstance(owner, Installation):
        return list(_between(view, owner, revision_of(owner, first), revision_of(owner, second)))
    numbers = [revision_of(owner, each).number for each in (first, second)]
    alike: dict[tuple[str, ...], list[str]] = {}
    for name, member in sorted(members_of(view, owner).items()):
        old, new = (member_revision(member, each) for each in numbers)
        lines = tuple(_between(view, member, old, new)) if old and new else ("no revision that old",)
        alike.setdefault(lines, []).append(name)
    return [
        line
        for lines, named in alike.items()
        for line in (f"=== {listed_briefly(named, 10)}", *lines)
        if lines
    ]


def _between(view: View, root: Installation, first: Revision, second: Revision) -> Iterator[str]:
    old, new = (_snapshot(view, root, each) for each in (first, second))
    yield from other_changes(old, new, second.sources)
    for name in changed_imports(old, new):
        if name in (*old.sensitive, *new.sensitive, *old.targets, *new.targets):
            yield f'import "{name}" changed; its value is not shown'
        else:
            texts = (yaml.dump({name: each.data[name]}) if name in each.data else "" for each in (old, new))
            yield from _unified(f"import {name}", *texts)
    if old.wiring.replace(values={}) != new.wiring.replace(values={}):
        yield from _unified(
            "wiring", *(yaml.dump(each.wiring.replace(values={}).to_json()) for each in (old, new))
        )
    for name in sorted({*old.folder.files, *new.folder.files}):
        yield from _unified(
            name, *(each.folder.files.get(name, b"").decode(errors="replace") for each in (old, new))
        )


def _snapshot(view: View, root: Installation, revision: Revision) -> Snapshot:
    if not (found := unwatched_snapshot(view, Key(root.key.namespace, revision.snapshot))):
        raise BadInput(f'cannot read the Secret "{revision.snapshot}" with revision {revision.number}')
    return found


def _unified(name: str, before: str, after: str) -> Iterator[str]:
    if before != after:
        yield from difflib.unified_diff(before.splitlines(), after.splitlines(), name, name, lineterm="")
