"""An in-memory store of objects by key, with a secondary index."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from landscaper.api.meta.base import Key

T = TypeVar("T")


class Store(Generic[T]):
    """Holds objects by key. `lookup` finds an object under each entry that `index` returns for it."""

    def __init__(self, index: Callable[[T], Iterable[Hashable]] = lambda _: ()) -> None:
        self.objects: dict[Key, T] = {}
        self._index = index
        self._keys: dict[Hashable, set[Key]] = {}

    def __contains__(self, entry: Hashable) -> bool:
        return entry in self._keys

    def lookup(self, entry: Hashable) -> list[T]:
        return [self.objects[key] for key in sorted(self._keys.get(entry, ()))]

    def replace(self, key: Key, new: T | None) -> T | None:
        """Stores `new`, or removes the object if `new` is None. Returns the previous object."""
        old = self.objects.pop(key, None)
        if old is not None:
            for entry in set(self._index(old)):
                self._keys[entry].remove(key)
                if not self._keys[entry]:
                    del self._keys[entry]
        if new is not None:
            self.objects[key] = new
            for entry in self._index(new):
                self._keys.setdefault(entry, set()).add(key)
        return old
