"""Fetches a git commit together with its submodules.

git is never left to follow a submodule, so each address passes the same checks as that of a Source.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from cachetools import LRUCache

from landscaper.base.errors import BadInput, located
from landscaper.formats.folders import inner_path
from landscaper.sources.git.clones import Clone, Clones, Remote
from landscaper.sources.git.objects import run_offline
from landscaper.sources.git.repository import as_url
from landscaper.sources.git.storage import GitStorage

_MAX_SUBMODULES = 32
_LARGEST_LIST = 2**16


class _Submodule(NamedTuple):
    path: str
    url: str
    commit: str


_known: LRUCache[tuple[str, str], list[_Submodule]] = LRUCache(500)


async def with_submodules(
    clones: Clones, url: str, revision: str, remote_at: Callable[[str, bool], Remote]
) -> GitStorage:
    """`remote_at` takes an address, and whether its server is the one that the credentials are meant for."""
    due, roots = deque([_Submodule("", url, revision)]), dict[str, tuple[Clone, str]]()
    while due:
        path, address, revision = due.popleft()
        with located(f'the submodule "{path}"' if path else "the repository"):
            clone, commit = await clones.commit(
                remote_at(address, _origin(address) == _origin(url)), revision
            )
            roots[path] = clone, commit.tree
            if (found := _known.get((clone.name, commit.tree))) is None:
                found = _known[clone.name, commit.tree] = await asyncio.to_thread(_listed, clone, commit.tree)
            due += (
                _Submodule(inner_path(f"{path}/{inner.path}"), _resolved(address, inner.url), inner.commit)
                for inner in found
            )
        if len(roots) + len(due) > _MAX_SUBMODULES + 1:
            raise BadInput(f"the repository has more than {_MAX_SUBMODULES} submodules")
    return GitStorage(roots)


def _listed(clone: Clone, tree: str) -> list[_Submodule]:
    """Like git, it passes over an entry that `.gitmodules` or the tree lacks."""
    storage = GitStorage({"": (clone, tree)})
    entry = storage.listing("").get(".gitmodules")
    if not entry or entry.kind != "file":
        return []
    if None in clone.objects([entry.detail], _LARGEST_LIST):
        raise BadInput(f".gitmodules is larger than {_LARGEST_LIST // 2**10} KiB")
    listing = run_offline(clone.folder, "config", "--no-includes", f"--blob={entry.detail}", "--list", "-z")
    settings = dict(record.partition("\n")[::2] for record in listing.decode(errors="replace").split("\0"))
    urls = {
        path: settings.get(key.removesuffix("path") + "url")
        for key, path in settings.items()
        if key.endswith(".path")
    }
    return [
        _Submodule(path, url, commit)
        for path, url in urls.items()
        if url and (commit := storage.submodule_at(path))
    ]


def _resolved(parent: str, address: str) -> str:
    """As in git, a relative address starts from the parent's as if that were a folder."""
    if not address.startswith(("./", "../")):
        return address
    base, separator = parent.rstrip("/"), "/"
    while address.startswith(("./", "../")):
        step, _, address = address.partition("/")
        if step == "..":
            cut = max(base.rfind("/"), base.rfind(":") if "/" not in base else -1)
            base, separator = base[: max(cut, 0)], base[cut] if cut >= 0 else "/"
    return f"{base}{separator}{address}"


def _origin(address: str) -> tuple[str, str] | None:
    try:
        parts = urlsplit(as_url(address))
    except ValueError:
        return None  # The access policy says what is wrong with the address.
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()
