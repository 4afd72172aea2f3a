"""Holds a folder in memory, and converts it to and from the inline form that an Installation uses."""

import base64
import binascii
import hashlib
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import orjson

from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, suggestion
from landscaper.formats.limits import MAX_DEPTH

SIZE_LIMIT = 64 * 2**20
FILE_LIMIT = 50_000
_LINK_ROUNDS = 8
_LONGEST_PATH = 1024
_BINARY_START, _BINARY_END = "---Start Binary---\n", "\n---End Binary---"


def inner_path(path: str) -> str:
    """Normalizes a path inside a folder, and raises BadInput if it leads outside.

    A leading `/` means the folder's root. The root itself is returned as an empty string.
    """
    if len(path) > _LONGEST_PATH or path.count("/") > MAX_DEPTH:
        raise BadInput(
            f'the path "{path[:60]}..." has more than {_LONGEST_PATH:,} characters or {MAX_DEPTH} folders'
        )
    normal = posixpath.normpath(path.lstrip("/"))
    if normal == ".." or normal.startswith("../") or "\0" in normal:
        raise BadInput(f'the path "{path}" leads out of its folder')
    return "" if normal == "." else normal


def decoded(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise BadInput(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None


@dataclass(frozen=True)
class Folder:
    files: Mapping[str, bytes]
    _subfolders: dict[str, "Folder"] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def from_inline(cls, tree: Any) -> Self:
        """Reads an inline filesystem, where maps are folders and strings are files. Links become copies."""
        if not isinstance(tree, dict):
            raise BadInput("an inline filesystem is a map from file names to their text")
        links: dict[str, str] = {}
        files = dict(_flattened(tree, "", links))
        return cls(with_copies(files, links, sum(map(len, files.values()))))

    def to_inline(self) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        for path, content in sorted(self.files.items()):
            *folders, name = path.split("/")
            parent = tree
            for folder in folders:
                parent = parent.setdefault(folder, {})
            try:
                parent[name] = content.decode()
            except UnicodeDecodeError:
                parent[name] = _BINARY_START + base64.b64encode(content).decode() + _BINARY_END
        return tree

    @cached_property
    def digest(self) -> str:
        return digest({path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()})

    def read(self, path: str) -> bytes:
        name = inner_path(path)
        if name not in self.files:
            raise BadInput(f'there is no file "{name}"{suggestion(name, self.files)}')
        return self.files[name]

    def text(self, path: str) -> str:
        return decoded(self.read(path), inner_path(path))

    def subfolder(self, path: str) -> "Folder":
        name = inner_path(path)
        if not name:
            return self
        if name in self._subfolders:
            return self._subfolders[name]
        prefix = name + "/"
        files = {p.removeprefix(prefix): content for p, content in self.files.items() if p.startswith(prefix)}
        if not files:
            folders = {posixpath.dirname(file) for file in self.files}
            raise BadInput(f'there is no folder "{name}"{suggestion(name, folders)}')
        return self._subfolders.setdefault(name, Folder(files))


def check_limits(size: int, count: int) -> None:
    if size > SIZE_LIMIT or count > FILE_LIMIT:
        raise BadInput(f"it unpacks to more than {SIZE_LIMIT // 2**20} MiB or {FILE_LIMIT} files")


def link_target(link: str, given: str, relative: bool) -> str:
    """Returns the path that a link points to. `given` starts at the link's own folder if it is `relative`."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(link) if relative else "", given))
    if target.startswith(("/", "../")) or target == "..":
        raise BadInput(f'the link "{link}" leads out of its folder')
    return target


def with_copies(files: dict[str, bytes], links: dict[str, str], size: int) -> dict[str, bytes]:
    """Adds a copy for each link. A dangling link, or one to a folder above itself, is left out."""
    pointing_at: dict[str, list[str]] = {}
    for name, target in links.items():
        if not name.startswith(f"{target}/"):
            pointing_at.setdefault(target, []).append(name)
    fresh, count = list(files) if links else [], len(files)
    for _ in range(_LINK_ROUNDS):
        originals, fresh = fresh, []
        for original in originals:
            place = original
            while place:
                for copy in (link + original.removeprefix(place) for link in pointing_at.get(place, ())):
                    count += 1
                    if inner_path(copy) not in files:
                        files[copy] = files[original]
                        fresh.append(copy)
                        size += len(files[copy])
                    check_limits(size, count)
                place = posixpath.dirname(place)
    return files


def _flattened(tree: dict[str, Any], prefix: str, links: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    """Yields the files, and adds the symbolic links to `links`."""
    for name, entry in tree.items():
        path = inner_path(prefix + name)
        if isinstance(entry, dict) and entry.get("$type") in ("file", "yaml", "json"):
            value = entry.get("value")
            yield (
                path,
                value.encode()
                if entry["$type"] == "file" and isinstance(value, str)
                else orjson.dumps(value),
            )
        elif isinstance(entry, dict) and entry.get("$type") == "symlink":
            given = str(entry.get("value"))
            links[path] = link_target(path, given.lstrip("/"), relative=not given.startswith("/"))
        elif isinstance(entry, dict) and "$type" in entry:
            raise BadInput(
                f'the inline entry "{path}" has the $type {entry["$type"]}, which is not supported'
            )
        elif isinstance(entry, dict):
            yield from _flattened(entry, path + "/", links)
        elif entry is not None and not isinstance(entry, str):
            raise BadInput(f'the inline file "{path}" is not text; write "{name}: |" and indent its content')
        else:
            yield path, _content(path, entry or "")


def _content(path: str, text: str) -> bytes:
    if not text.startswith(_BINARY_START):
        return text.encode()
    try:
        return base64.b64decode(text.removeprefix(_BINARY_START).rstrip().removesuffix(_BINARY_END))
    except binascii.Error:
        raise BadInput(f'the inline file "{path}" is marked as binary, but is not base64') from None
