"""Serves a commit, with those of its submodules, to a `Tree`. Everything here blocks.

What is learned about an object is remembered by its ID, so a new commit costs only what is new in it.
"""

import posixpath
import re
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from cachetools import LRUCache, cached

from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, shortened
from landscaper.base.limits import Budget
from landscaper.formats.folders import NOT_FETCHED, SIZE_LIMIT, printable
from landscaper.formats.trees import Entry, blob_id, too_large
from landscaper.sources.git.attributes import ATTRIBUTES, Blob, checked_out, converted_names
from landscaper.sources.git.clones import Clone

_LARGEST_LISTING = 4 * 2**20
_ENTRIES_KEPT = 100_000
_FOLDERS_KEPT = 20_000
_MAX_HASHED = 2**30
_SHA1_LENGTH = 40
_ODD_NAME = Entry("unreadable", "has a name that is not UTF-8; rename it")

_content_ids: LRUCache[Hashable, str] = LRUCache(50_000)
_content_ids_lock = threading.Lock()


class _Listing(NamedTuple):
    entries: dict[str, Entry]
    """The detail of a readable entry is its object's ID."""
    submodules: dict[str, str]
    odd_folders: set[str]
    """The folders whose names are not UTF-8."""


class _Folder(NamedTuple):
    """All that decides the files below a folder."""

    root: str
    """Where its repository starts in the Tree."""
    clone: str
    id: str
    path: str = ""
    """The path in its own repository."""
    attributes: tuple[Blob, ...] = ()
    """The `.gitattributes` files above it."""
    has_odd_path: bool = False


class _File(NamedTuple):
    root: str
    clone: str
    blob: Blob
    may_be_converted: bool


class GitStorage:
    def __init__(self, roots: Mapping[str, tuple[Clone, str]]) -> None:
        """`roots` has the clone and the tree ID for the root, and for the path of each fetched submodule."""
        self._clones = {path: clone for path, (clone, _) in roots.items()}
        self._roots = {path: _Folder(path, clone.name, tree) for path, (clone, tree) in roots.items()}
        self._root_paths = frozenset(roots)
        self._folders = dict(self._roots)
        # Many walks pass the same few folders, and this is faster than the cache that all Trees share.
        self._listing = lru_cache(8)(partial(_listing_of, self._clones))

    def listing(self, folder: str) -> Mapping[str, Entry]:
        found = self._folder(folder)
        listing = self._listing(found)
        if found.has_odd_path:
            return {
                name: entry if entry.kind == "folder" else _ODD_NAME
                for name, entry in listing.entries.items()
            }
        fetched = [name for name in listing.submodules if posixpath.join(folder, name) in self._roots]
        return listing.entries | dict.fromkeys(fetched, Entry("folder")) if fetched else listing.entries

    def version(self, folder: str) -> Hashable:
        return self._folder(folder), self._root_paths

    def contents(self, paths: Sequence[str]) -> Iterator[bytes]:
        for content in self._contents(self._files(paths)):
            if content is None:
                raise too_large()
            yield content

    def content_ids(self, paths: Sequence[str]) -> list[str]:
        files = self._files(paths)
        # git's own ID is of no use if it is a SHA-256, or if a checkout has other bytes.
        slow = [file for file in files if file.may_be_converted or len(file.blob.id) != _SHA1_LENGTH]
        with _content_ids_lock:
            ids = {file: _content_ids.get(file, "") for file in slow}
        unknown = [file for file, known in ids.items() if not known]
        budget = Budget(_MAX_HASHED, f"more than {_MAX_HASHED // 2**20} MiB would be read to compare files")
        for file, content in zip(unknown, self._contents(unknown), strict=True):
            budget.spend(SIZE_LIMIT if content is None else len(content))
            ids[file] = digest(repr(file.blob)) if content is None else blob_id(content)
            with _content_ids_lock:
                _content_ids[file] = ids[file]
        return [ids.get(file, file.blob.id) for file in files]

    def submodule_at(self, path: str) -> str | None:
        """Returns the commit that the entry at this path names, if it is a submodule."""
        folder, (*parents, name) = "", path.split("/")
        for step in parents:
            if self.listing(folder).get(step, _ODD_NAME).kind != "folder":
                return None
            folder = posixpath.join(folder, step)
        return self._listing(self._folder(folder)).submodules.get(name)

    def _contents(self, files: Sequence[_File]) -> Iterator[bytes | None]:
        """Each repository is asked once for its plain files and once for the others, whatever their order."""
        groups: dict[tuple[str, bool], list[Blob]] = {}
        for file in files:
            groups.setdefault((file.root, file.may_be_converted), []).append(file.blob)
        readers = {
            (root, converts): checked_out(self._clones[root], blobs)
            if converts
            else self._clones[root].objects([blob.id for blob in blobs], SIZE_LIMIT)
            for (root, converts), blobs in groups.items()
        }
        for file in files:
            yield next(readers[file.root, file.may_be_converted])

    def _files(self, paths: Sequence[str]) -> list[_File]:
        files, current = [], None
        for path in paths:
            parent, _, name = path.rpartition("/")
            if parent != current:
                current, folder = parent, self._folder(parent)
                entries = self._listing(folder).entries
                attributes = _attributes_within(folder, entries)
                names = _converted_names(self._clones[folder.root], attributes) if attributes else None
            kind, blob = entries[name]
            if names and kind == "file" and names.match(name):
                converted = Blob(posixpath.join(folder.path, name), blob, attributes)
                files.append(_File(folder.root, folder.clone, converted, True))
            else:
                files.append(_File(folder.root, folder.clone, Blob("", blob), False))
        return files

    def _folder(self, path: str) -> _Folder:
        if known := self._folders.get(path):
            return known
        above, _, name = path.rpartition("/")
        parent = self._folder(above)
        listing = self._listing(parent)
        if len(self._folders) > _FOLDERS_KEPT:
            self._folders = dict(self._roots)
        self._folders[path] = folder = _Folder(
            parent.root,
            parent.clone,
            listing.entries[name].detail,
            f"{parent.path}/{name}" if parent.path else name,
            _attributes_within(parent, listing.entries),
            parent.has_odd_path or name in listing.odd_folders,
        )
        return folder


def _listing_of(clones: Mapping[str, Clone], folder: _Folder) -> _Listing:
    return _listing(clones[folder.root], folder.id)


def _attributes_within(folder: _Folder, entries: Mapping[str, Entry]) -> tuple[Blob, ...]:
    own = entries.get(ATTRIBUTES)
    if not own or own.kind != "file":
        return folder.attributes
    return (*folder.attributes, Blob(posixpath.join(folder.path, ATTRIBUTES), own.detail))


def _by_name(clone: Clone, value: Hashable) -> Hashable:
    """A cache that held the clone itself would keep it on disk."""
    return clone.name, value


_converted_names = cached(LRUCache(1000), _by_name, threading.Lock())(converted_names)


@cached(LRUCache(_ENTRIES_KEPT, lambda listing: len(listing.entries) + 4), _by_name, threading.Lock())
def _listing(clone: Clone, tree: str) -> _Listing:
    (content,) = clone.objects([tree], _LARGEST_LISTING)
    if content is None:
        raise BadInput(
            f"the repository has a folder whose list of names is over {_LARGEST_LISTING // 2**20} MiB"
        )
    listing = _Listing({}, {}, set())
    for mode, stored, hashed in re.findall(rb"(?s)([0-7]+) ([^\0]*)\0(.{%d})" % (len(tree) // 2), content):
        written = stored.decode(errors="surrogateescape")
        name, kind = printable(written), int(mode, 8) & 0o170000
        if name.lower() in ("", ".", "..", ".git") or "/" in name:
            raise BadInput(f'the repository has the invalid path "{shortened(name, 200)}"')
        if kind == 0o040000:
            listing.entries[name] = Entry("folder", hashed.hex())
            if name != written:
                listing.odd_folders.add(name)
        elif kind not in (0o100000, 0o120000):
            listing.entries[name] = Entry("unreadable", NOT_FETCHED)
            listing.submodules[name] = hashed.hex()
        elif name != written:
            listing.entries[name] = _ODD_NAME
        else:
            listing.entries[name] = Entry("file" if kind == 0o100000 else "link", hashed.hex())
    return listing
