"""A cache of what was fetched, limited in total size. All but git repositories is in memory."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

from landscaper.formats.folders import Folder
from landscaper.sources.git.clones import Clones

T = TypeVar("T")

DEFAULT_SIZE = 256 * 2**20
_OVERHEAD = 200


def size_of(folder: Folder) -> int:
    return sum(len(name) + len(content) + _OVERHEAD for name, content in folder.entries.items())


class ContentCache:
    """Every key must hold the proof of access: the namespace that fetched the value, or the credentials.

    Knowing a digest is no proof of access, so one namespace is never served another's content.
    """

    def __init__(self, size: int = DEFAULT_SIZE) -> None:
        self._values: LRUCache[Hashable, tuple[Any, int]] = LRUCache(size, lambda each: each[1] + _OVERHEAD)
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self.clones = Clones()

    def get(self, key: Hashable) -> Any:
        return self._values.get(key, (None, 0))[0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        self._values.pop(key, None)
        with suppress(ValueError):  # It is larger than the whole cache.
            self._values[key] = value, size

    def lock(self, key: Hashable) -> asyncio.Lock:
        """Held while the key's value is fetched, so that concurrent callers share one fetch."""
        return self._locks.setdefault(key, asyncio.Lock())

    async def fetched(self, key: Hashable, fetch: Callable[[], Awaitable[T]], size: Callable[[T], int]) -> T:
        """Returns the cached value, or fetches and keeps it."""
        async with self.lock(key):
            value: T | None = self.get(key)
            if value is None:
                value = await fetch()
                self.put(key, value, size(value))
            return value
