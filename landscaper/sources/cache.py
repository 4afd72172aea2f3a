"""An in-memory cache of fetched folders, keyed by digest and limited in total size."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from weakref import WeakValueDictionary

from cachetools import LRUCache

from landscaper.formats.archives import unpack
from landscaper.formats.folders import Folder

DEFAULT_SIZE = 256 * 2**20


def _size_of(folder: Folder) -> int:
    return sum(len(name) + len(content) + 200 for name, content in folder.files.items()) + 200


class ContentCache:
    def __init__(self, size: int = DEFAULT_SIZE) -> None:
        self._folders: LRUCache[Hashable, Folder] = LRUCache(size, _size_of)
        self._fetching: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def folder(
        self,
        namespace: str,
        address: str,
        digest: str,
        fetch: Callable[[], Awaitable[bytes]],
        open_up: Callable[[bytes], Folder] = unpack,
    ) -> Folder:
        """Returns the cached folder, or calls `fetch` for its archive. Concurrent callers share one fetch.

        Knowing a digest is no proof of access, so one namespace is never served another's content.
        """
        key = namespace, address, digest
        async with self._fetching.setdefault(key, asyncio.Lock()):
            if key in self._folders:
                return self._folders[key]
            folder = await asyncio.to_thread(open_up, await fetch())
            with suppress(ValueError):  # It is larger than the whole cache.
                self._folders[key] = folder
            return folder
