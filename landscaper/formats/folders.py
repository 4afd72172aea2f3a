"""Holds a folder in memory, and converts it to and from the inline form that an Installation uses."""

import base64
import binascii
import hashlib
import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import orjson

from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, suggestion
from landscaper.base.limits import MAX_DEPTH
from landscaper.formats.encrypted import is_encrypted, refuse_filtered
from landscaper.formats.links import BrokenLink, Links

SIZE_LIMIT = 64 * 2**20
FILE_LIMIT = 50_000
NOT_FETCHED = "is a submodule that was not fetched; set git.recurseSubmodules in the Source"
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


def printable(name: str) -> str:
    """Replaces the bytes of a file's name that are not UTF-8, which neither JSON nor a message can hold."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def decoded(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise BadInput(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None


@dataclass(frozen=True)
class Folder:
    files: Mapping[str, bytes]
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """The entries that have no content here, such as dangling links, each with the end of a sentence that
    says why. Whoever would read one must fail, because a file that is left out has its objects pruned."""
    _subfolders: dict[str, "Folder"] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def from_inline(cls, tree: Any) -> Self:
        """Reads an inline filesystem, where maps are folders and strings are files. Links become copies."""
        if not isinstance(tree, dict):
            raise BadInput("an inline filesystem is a map from file names to their text")
        links, unreadable = dict[str, str](), dict[str, str]()
        files = dict(_flattened(tree, "", links, unreadable))
        return cls(*with_copies(files, links, unreadable))

    @property
    def entries(self) -> dict[str, bytes | str]:
        """The content of each file, and the reason of each entry that is unreadable."""
        return {**self.files, **self.unreadable}

    def to_inline(self) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        for path, content in sorted(self.entries.items()):
            *folders, name = path.split("/")
            parent = tree
            for folder in folders:
                parent = parent.setdefault(folder, {})
            if isinstance(content, str):
                parent[name] = {"$type": "unreadable", "value": content}
                continue
            try:
                parent[name] = content.decode()
            except UnicodeDecodeError:
                parent[name] = _BINARY_START + base64.b64encode(content).decode() + _BINARY_END
        return tree

    @cached_property
    def digest(self) -> str:
        hashes = {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}
        return digest(hashes | dict.fromkeys(self.unreadable, ""))

    def read(self, path: str) -> bytes:
        name = inner_path(path)
        if name not in self.files:
            self._refuse_path_to(name)
            raise BadInput(f'there is no file "{name}"{suggestion(name, self.files)}')
        content = self.files[name]
        refuse_filtered(name, content)
        if is_encrypted(name, content):
            raise BadInput(
                f'"{name}" is encrypted with SOPS, and a template cannot read it; import it as a Secret'
            )
        return content

    def text(self, path: str) -> str:
        return decoded(self.read(path), inner_path(path))

    def subfolder(self, path: str) -> "Folder":
        name = inner_path(path)
        if not name:
            return self
        if name in self._subfolders:
            return self._subfolders[name]
        self._refuse_path_to(name)
        prefix = name + "/"
        files = {p.removeprefix(prefix): content for p, content in self.files.items() if p.startswith(prefix)}
        unreadable = {
            p.removeprefix(prefix): why for p, why in self.unreadable.items() if p.startswith(prefix)
        }
        if not files and not unreadable:
            folders = {posixpath.dirname(file) for file in self.files}
            raise BadInput(f'there is no folder "{name}"{suggestion(name, folders)}')
        return self._subfolders.setdefault(name, Folder(files, unreadable))

    def only(self, stays: Callable[[str], bool]) -> "Folder":
        return Folder(
            {path: content for path, content in self.files.items() if stays(path)},
            {path: why for path, why in self.unreadable.items() if stays(path)},
        )

    def all_files(self, prefix: str = "") -> Mapping[str, bytes]:
        """Returns `files` if no entry is unreadable. `prefix` is the folder's own path, for the error."""
        for path, why in sorted(self.unreadable.items()):
            raise BadInput(f'"{posixpath.join(prefix, path)}" {why}')
        return self.files

    def _refuse_path_to(self, path: str) -> None:
        while path:
            if path in self.unreadable:
                raise BadInput(f'"{path}" {self.unreadable[path]}')
            path = posixpath.dirname(path)


def check_limits(size: int, count: int) -> None:
    if size > SIZE_LIMIT or count > FILE_LIMIT:
        raise BadInput(f"it unpacks to more than {SIZE_LIMIT // 2**20} MiB or {FILE_LIMIT} files")


def refuse_link_out(link: str, target: str) -> None:
    if f"{posixpath.normpath(posixpath.join(posixpath.dirname(link), target))}/".startswith(("/", "../")):
        raise BadInput(f'the link "{link}" leads out of its folder')


def from_root(link: str, target: str) -> str:
    """Rewrites a link's target that starts at the folder's root, so that it starts at the link."""
    return "../" * link.count("/") + target.lstrip("/")


def with_copies(
    files: dict[str, bytes], links: Mapping[str, str], unreadable: dict[str, str]
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Adds a copy for each link, or the reason why there can be none. Returns the fields of a Folder."""
    for name in [name for name in (*files, *links) if not name.isascii() and name != printable(name)]:
        files.pop(name, None)
        unreadable[printable(name)] = "has a name that is not UTF-8; rename it"
    links = {name: printable(target) for name, target in links.items() if name == printable(name)}
    if not links:
        return files, unreadable
    tree, size = Links(links, {*files, *unreadable}), sum(map(len, files.values()))
    for copy, original in tree.copies():
        if inner_path(copy) in files:
            continue
        if isinstance(original, BrokenLink):
            unreadable[copy] = str(original)
        elif original in unreadable:
            unreadable[copy] = unreadable[original]
        elif tree.differs_as_copy(copy, files[original]):
            unreadable[copy] = (
                f'has a path with ".." and lies behind a link; use "{original}" by its own path'
            )
        else:
            files[copy] = files[original]
            size += len(files[copy])
        check_limits(size, len(files) + len(unreadable))
    return files, unreadable


def _flattened(
    tree: dict[str, Any], prefix: str, links: dict[str, str], unreadable: dict[str, str]
) -> Iterator[tuple[str, bytes]]:
    """Yields the files, and adds the other entries to `links` and `unreadable`."""
    for name, entry in tree.items():
        path = inner_path(prefix + name)
        match entry:
            case {"$type": "file", "value": str(text)}:
                yield path, text.encode()
            case {"$type": "file" | "yaml" | "json"}:
                yield path, orjson.dumps(entry.get("value"))
            case {"$type": "symlink"}:
                given = str(entry.get("value"))
                links[path] = from_root(path, given) if given.startswith("/") else given
                refuse_link_out(path, links[path])
            case {"$type": "unreadable"}:
                unreadable[path] = str(entry.get("value"))
            case {"$type": other}:
                raise BadInput(f'the inline entry "{path}" has the $type {other}, which is not supported')
            case dict():
                yield from _flattened(entry, path + "/", links, unreadable)
            case str() | None:
                yield path, _content(path, entry or "")
            case _:
                raise BadInput(
                    f'the inline file "{path}" is not text; write "{name}: |" and indent its content'
                )


def _content(path: str, text: str) -> bytes:
    if not text.startswith(_BINARY_START):
        return text.encode()
    try:
        return base64.b64decode(text.removeprefix(_BINARY_START).rstrip().removesuffix(_BINARY_END))
    except binascii.Error:
        raise BadInput(f'the inline file "{path}" is marked as binary, but is not base64') from None
