"""Describes how the inputs of two runs differ, in short phrases for people."""

from collections.abc import Iterable, Iterator

from landscaper.engine.inputs.snapshots import Snapshot
from landscaper.engine.inputs.upgrades import imports_of
from landscaper.formats.errors import listed_briefly

_FILES_NAMED = 3


def changed_imports(old: Snapshot, new: Snapshot) -> list[str]:
    before, after = (imports_of(each.data, each.targets) for each in (old, new))
    return [name for name in before | after if before.get(name, ...) != after.get(name, ...)]


def other_changes(old: Snapshot, new: Snapshot, sources: Iterable[str]) -> Iterator[str]:
    """Yields a phrase for each change other than an import. Only the Sources in `sources` are compared."""
    if old.blueprint_version != new.blueprint_version:
        yield f"version {old.blueprint_version or 'none'} -> {new.blueprint_version or 'none'}"
    before, after = old.folder.files, new.folder.files
    if files := sorted(name for name in {*before, *after} if before.get(name) != after.get(name)):
        yield f"blueprint changed ({listed_briefly(files, _FILES_NAMED)})"
    if (old.components and old.components.digest) != (new.components and new.components.digest):
        yield "component changed"
    for name in sources:
        if (pin := new.sources.get(name)) and pin != old.sources.get(name):
            yield f'Source "{name}" moved to {pin.revision.removeprefix("sha256:")[:12]}'
    if (old.wiring.replace(values={}), old.context) != (new.wiring.replace(values={}), new.context):
        yield "wiring changed"


def import_changed(name: str) -> str:
    return f'import "{name}" changed'
