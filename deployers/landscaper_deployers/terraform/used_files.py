"""Picks the files of a repository that a module can reach, so that a large one need not be stored whole."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping

_PATH_WITH_DOTS = re.compile(rb"(?<![\w./@+-])[\w./@+-]*?\.\.[\w./@+-]*")


def used_files(files: Mapping[str, bytes], folder: str, settings: bytes) -> dict[str, bytes]:
    """Returns the module's folder, and all that it or its `settings` name by `..`, directly or indirectly.

    An expression may complete a path, as in "../envs/${var.name}.json", so each path counts as a prefix.
    """
    names = sorted(files)
    used: dict[str, bytes] = {}
    due, seen = {_prefix(folder, "."), *_prefixes_in(settings, {folder})}, set()
    while due:
        prefix = due.pop()
        seen.add(prefix)
        for name in names[bisect_left(names, prefix) : bisect_left(names, prefix + "\U0010ffff")]:
            if name not in used:
                used[name] = files[name]
                # A path starts at its own file's folder, or at the one in which Terraform runs.
                due |= set(_prefixes_in(files[name], {folder, posixpath.dirname(name)})) - seen
    return used


def _prefixes_in(content: bytes, folders: set[str]) -> Iterator[str]:
    if b"\0" in content:
        return
    if b"dirname(" in content:
        # This leads upwards without naming a place.
        yield ""
    for path in set(_PATH_WITH_DOTS.findall(content)):
        if b".." in path.split(b"/"):
            yield from (_prefix(folder, path.decode().lstrip("/")) for folder in folders)


def _prefix(folder: str, path: str) -> str:
    whole = posixpath.normpath(posixpath.join(folder, path))
    if whole == ".":
        return ""
    return f"{whole}/" if posixpath.basename(path) in ("", ".", "..") else whole
