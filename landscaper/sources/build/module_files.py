"""Guesses which files a Terraform module uses, of those that its item has got.

An item whose reads cannot be known gets all files (see `engine/reads`), and not all of those may be stored or
decrypted. One walk follows the paths with `..` in their text, and errs on the safe side for each use.
`used_files` says what to store for the uninstall, and takes too much. `named_files` says what to decrypt,
and takes only what is plainly named.
"""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial

from landscaper.formats.encrypted import is_encrypted
from landscaper.formats.folders import Folder
from landscaper.formats.links import TERRAFORM_SUFFIXES

_PATH_WITH_DOTS = re.compile(rb"(?<![\w./@+-])[\w./@+-]*?\.\.[\w./@+-]*")
_SOURCE_FILE = re.compile(rb'\bsource_file"? *[=:] *"([^"\n]{1,300})"')
_INTERPOLATION = re.compile(rb"\$\{[^}]*\}")


def used_files(files: Mapping[str, bytes], folder: str, settings: bytes) -> dict[str, bytes]:
    """Returns the module's folder, and all that it or its `settings` name by `..`, directly or indirectly.

    An expression may complete a path, as in "../envs/${var.name}.json", so each path counts as a prefix.
    """
    reached = _reached(folder, settings, partial(_starting_with, sorted(files)), files.__getitem__)
    # This function leads upwards without naming a place.
    if any(b"dirname(" in files[name] and b"\0" not in files[name] for name in reached):
        return dict(files)
    return {name: files[name] for name in reached}


def named_files(files: Folder, folder: str) -> set[str]:
    """Returns the entries in a folder, and those that its Terraform files name by `..`, at any remove."""
    entries = sorted([*files.files, *(name for name in files.unreadable if not name.endswith(".md"))])

    def entries_at(path: str) -> list[str]:
        if path in files.files or path in files.unreadable:
            return [path]
        return _starting_with(entries, f"{path}/") or _starting_with(entries, path)

    def code_of(name: str) -> bytes:
        return files.files.get(name, b"") if name.endswith(TERRAFORM_SUFFIXES) else b""

    return _reached(folder, b"", entries_at, code_of)


def for_sops_provider(files: Folder, reached: set[str]) -> set[str]:
    """Returns the encrypted files that a module names in a `sops_file`, whose provider decrypts them."""
    sources = (files.files.get(name, b"") for name in reached if name.endswith(TERRAFORM_SUFFIXES))
    paths = {path for text in sources if b"sops_file" in text for path in _SOURCE_FILE.findall(text)}
    patterns = {posixpath.basename(_INTERPOLATION.sub(b"*", path).decode(errors="replace")) for path in paths}
    named = {
        name
        for name in reached
        if any(fnmatchcase(posixpath.basename(name), pattern) for pattern in patterns)
    }
    return {name for name in named if is_encrypted(name, files.files.get(name, b""))}


def _reached(
    folder: str, settings: bytes, files_at: Callable[[str], list[str]], text_of: Callable[[str], bytes]
) -> set[str]:
    reached, due, seen = set[str](), {_prefix(folder, "."), *_prefixes_in(settings, {folder})}, set[str]()
    while due:
        seen.add(path := due.pop())
        for name in set(files_at(path)) - reached:
            reached.add(name)
            # A path starts at its own file's folder, or at the one in which Terraform runs.
            due |= set(_prefixes_in(text_of(name), {folder, posixpath.dirname(name)})) - seen
    return reached


def _starting_with(names: list[str], prefix: str) -> list[str]:
    return names[bisect_left(names, prefix) : bisect_left(names, f"{prefix}\U0010ffff")]


def _prefixes_in(content: bytes, folders: set[str]) -> Iterator[str]:
    if b"\0" in content:
        return
    for path in set(_PATH_WITH_DOTS.findall(content)):
        if b".." in path.split(b"/"):
            yield from (_prefix(folder, path.decode().lstrip("/")) for folder in folders)


def _prefix(folder: str, path: str) -> str:
    whole = posixpath.normpath(posixpath.join(folder, path))
    if whole == ".":
        return ""
    return f"{whole}/" if posixpath.basename(path) in ("", ".", "..") else whole
