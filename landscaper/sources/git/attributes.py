"""Converts files as `.gitattributes` makes a checkout do: line ends, `$Id$` and encodings.

Only git decides what happens to a file. This module guesses, erring on the side of too many, which files git
must be asked about. The others are read as they are stored.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from typing import NamedTuple

from landscaper.formats.folders import SIZE_LIMIT
from landscaper.sources.git.clones import Clone
from landscaper.sources.git.objects import run_offline
from landscaper.sources.git.workspace import scratch_folder

ATTRIBUTES = ".gitattributes"

_CONVERTS = re.compile(r"eol=crlf|ident|working-tree-encoding")
_PLAIN_STEP = re.compile(r"(?:[^][\\\ufffd]|\[[-A-Za-z0-9]+\]){1,200}")
_MAX_PATTERNS = 200
_LARGEST_FILE = 2**20
_FILES_AT_ONCE = 2000
_BYTES_AT_ONCE = 8 * 2**20


class Blob(NamedTuple):
    path: str
    """The path in its own repository."""
    id: str
    attributes: tuple["Blob", ...] = ()
    """The `.gitattributes` files in its folder and above."""


def converted_names(clone: Clone, attributes: Sequence[Blob]) -> re.Pattern[str] | None:
    """Returns a pattern for the names of all files that these `.gitattributes` might convert."""
    names = set[str]()
    for content in clone.objects([file.id for file in attributes], _LARGEST_FILE):
        names.update(["*"] if content is None else _names_in(content.decode("utf-8-sig", errors="replace")))
    if len(names) > _MAX_PATTERNS:
        names = {"*"}
    return re.compile("|".join(map(translate, names))) if names else None


def _names_in(text: str) -> Iterator[str]:
    for line in text.split("\n"):
        pattern, *rest = re.split(r"[ \t\r]+", line.strip(" \t\r"), maxsplit=1)
        if rest and not pattern.startswith("#") and _CONVERTS.search(rest[0]):
            name = pattern.rpartition("/")[2]
            is_plain = _PLAIN_STEP.fullmatch(name) and not pattern.startswith(('"', "[attr]"))
            # To git, `?` is one byte.
            yield name.replace("?", "*") if is_plain else "*"


def checked_out(clone: Clone, files: Sequence[Blob]) -> Iterator[bytes | None]:
    """Yields each file's content as a checkout has it, or None if that is over SIZE_LIMIT."""
    batch, size = list[Blob](), 0
    for file, stored in zip(files, clone.objects([file.id for file in files], SIZE_LIMIT), strict=True):
        if stored is None or size > _BYTES_AT_ONCE or len(batch) == _FILES_AT_ONCE:
            yield from _checked_out(clone, batch)
            batch, size = [], 0
        if stored is None:
            yield None
        else:
            batch.append(file)
            size += len(stored)
    yield from _checked_out(clone, batch)


def _checked_out(clone: Clone, files: Sequence[Blob]) -> Iterator[bytes | None]:
    if not files:
        return
    entries = {blob.path: blob.id for file in files for blob in (file, *file.attributes)}
    index = "".join(f"100644 {blob}\t{path}\0" for path, blob in entries.items()).encode()
    paths = "".join(f"{file.path}\0" for file in files).encode()
    with scratch_folder() as scratch:
        run_offline(clone.folder, "update-index", "-z", "--index-info", given=index, work_tree=scratch)
        # With --temp, git chooses the names on disk, and lists them in the order of the paths.
        checkout = "checkout-index", "--temp", "-z", "--stdin"
        for record in run_offline(clone.folder, *checkout, given=paths, work_tree=scratch).split(b"\0")[:-1]:
            written = scratch / record.partition(b"\t")[0].decode()
            yield written.read_bytes() if written.stat().st_size <= SIZE_LIMIT else None
