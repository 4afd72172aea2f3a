"""An in-memory cache of what was fetched, limited in total size."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from landscaper.formats.archives import unpack
from landscaper.formats.folders import Folder

DEFAULT_SIZE = 256 * 2**20
_OVERHEAD = 200


def size_of(folder: Folder) -> int:
    return sum(len(name) + len(content) + _OVERHEAD for name, content in folder.entries.items())


class ContentCache:
    """Every key must hold the proof of access: the namespace that fetched the value, or the credentials."""

    def __init__(self, size: int = DEFAULT_SIZE) -> None:
        self._values: LRUCache[Hashable, tuple[Any, int]] = LRUCache(size, lambda each: each[1] + _OVERHEAD)
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def get(self, key: Hashable) -> Any:
        return self._values.get(key, (None, 0))[0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        self._values.pop(key, None)
        with suppress(ValueError):  # It is larger than the whole cache.
            self._values[key] = value, size

    def lock(self, key: Hashable) -> asyncio.Lock:
        """Held while the key's value is fetched, so that concurrent callers share one fetch."""
        return self._locks.setdefault(key, asyncio.Lock())

    async def folder(
        self,
        namespace: str,
        address: str,
        digest: Hashable,
        fetch: Callable[[], Awaitable[bytes]],
        open_up: Callable[[bytes], Folder] = unpack,
    ) -> Folder:
        """Returns the cached folder, or calls `fetch` for its archive.

        Knowing a digest is no proof of access, so one namespace is never served another's content.
        """
        key = namespace, address, digest
        async with self.lock(key):
            folder: Folder | None = self.get(key)
            if folder is None:
                folder = await asyncio.to_thread(open_up, await fetch())
                self.put(key, folder, size_of(folder))
            return folder
