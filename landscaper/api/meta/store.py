"""An in-memory store of objects by key, with a secondary index."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from landscaper.api.meta.base import Key

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class MultiMap(Generic[K, V]):
    """Maps keys to sets of values. Most keys have one value, which is kept without a set to save memory."""

    def __init__(self) -> None:
        self._values: dict[K, V | set[V]] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._values

    def get(self, key: K) -> Collection[V]:
        found = self._values.get(key)
        return () if found is None else found if isinstance(found, set) else (found,)

    def add(self, key: K, value: V) -> None:
        found = self._values.setdefault(key, value)
        if isinstance(found, set):
            found.add(value)
        elif found != value:
            self._values[key] = {found, value}

    def remove(self, key: K, value: V) -> None:
        """Removes a value that the key has."""
        found = self._values[key]
        if not isinstance(found, set):
            del self._values[key]
            return
        found.remove(value)
        if len(found) == 1:
            self._values[key] = found.pop()


class Store(Generic[T]):
    """Holds objects by key. `lookup` finds an object under each entry that `index` returns for it."""

    def __init__(self, index: Callable[[T], Iterable[Hashable]] = lambda _: ()) -> None:
        self.objects: dict[Key, T] = {}
        self._index = index
        self._keys: MultiMap[Hashable, Key] = MultiMap()

    def __contains__(self, entry: Hashable) -> bool:
        return entry in self._keys

    def keys(self, entry: Hashable) -> list[Key]:
        return sorted(self._keys.get(entry))

    def lookup(self, entry: Hashable) -> list[T]:
        return [self.objects[key] for key in self.keys(entry)]

    def unordered(self, entry: Hashable) -> Iterator[T]:
        return (self.objects[key] for key in self._keys.get(entry))

    def replace(self, key: Key, new: T | None) -> T | None:
        """Stores `new`, or removes the object if `new` is None. Returns the previous object."""
        return self.exchange(key, new)[0]

    def exchange(self, key: Key, new: T | None) -> tuple[T | None, set[Hashable]]:
        """Works like `replace`, and also returns the index entries that the object has joined or left."""
        old = self.objects.pop(key, None)
        before = set(() if old is None else self._index(old))
        after = set(() if new is None else self._index(new))
        if new is not None:
            self.objects[key] = new
        for entry in before - after:
            self._keys.remove(entry, key)
        for entry in after - before:
            self._keys.add(entry, key)
        return old, before ^ after
