"""Packs the folders that the parts in a user's file name, from disk."""

import os
import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

import structlog

from landscaper.api.meta.base import Json
from landscaper.api.meta.parsing import Locate
from landscaper.engine.reads.parts import parts_with_paths, spec_with_parts
from landscaper.engine.reads.search import joined
from landscaper.formats.trees import Entry, Tree
from landscaper.operations.files.local_sources import WorkingFolder
from landscaper.sources.blueprint_folders import is_packed
from landscaper.sources.part_files import with_packed_parts

log = structlog.get_logger()

_STATE = "terraform.tfstate"
_PRIVATE = ("*.tfstate", "*.tfstate.*", "*.tfplan", "tfplan", "crash.log")


def with_local_parts(obj: Json, folder: Path, locate: Locate, warns: bool = True) -> Json:
    """`folder` has the object's file. No path may lead out of the git checkout that it is in."""
    if not (parts := list(parts_with_paths(spec_with_parts(obj)))):
        return obj
    top = real = folder.resolve()
    while top != top.parent and not (top / ".git").exists() and os.access(top.parent, os.R_OK):
        top = top.parent
    base = "/".join(real.relative_to(top).parts)
    for part in parts if warns else ():
        if part.key == "terraform" and (state := folder / part.path / _STATE).is_file():
            log.warning(
                f'{state} is not packed, so the part "{part.name}" has a state of its own; '
                "to go on with that file, store it with `landscaper state push ITEM FILE`"
            )
    named = filter(None, (joined(base, part.path) for part in parts))
    return with_packed_parts(obj, Tree(disk_folder(top, [base, *named])), base, locate)


def disk_folder(top: Path, named: Iterable[str] = ()) -> WorkingFolder:
    """Shows a folder without state files and hidden entries, except those on the way to the `named` paths."""
    on_the_way = {
        "/".join(steps[: n + 1]) for steps in (p.split("/") for p in named) for n in range(len(steps))
    }

    class Packable(WorkingFolder):
        def plain_listing(self, folder: str) -> dict[str, Entry]:
            return {
                name: entry
                for name, entry in super().plain_listing(folder).items()
                if (path := posixpath.join(folder, name)) in on_the_way
                or (is_packed(top / path) and not any(fnmatchcase(name, private) for private in _PRIVATE))
            }

    return Packable(top, asks_git=False)
