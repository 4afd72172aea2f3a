"""The part of the shared cache that one person may see. Pages get the landscape in no other way.

It also notes what a page has read, so that only a change of that renders the page again.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from landscaper.api.builtin import Namespace
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key, Resource
from landscaper.api.meta.store import Store
from landscaper.base.digests import digest
from landscaper.engine.core.index import index_entries
from landscaper.engine.core.landscape import CACHED, Landscape


@dataclass(frozen=True)
class Rights:
    """The kinds that a person may list. A namespace is hidden whole unless Installations are among them."""

    everywhere: frozenset[type[Resource]]
    in_namespaces: frozenset[tuple[type[Resource], str]] = frozenset()

    def may_list(self, model: type[Resource], namespace: str) -> bool:
        is_granted = model in self.everywhere or (model, namespace) in self.in_namespaces
        return is_granted and (model is Installation or self.may_list(Installation, namespace))

    def may_see(self, model: type[Resource], key: Key) -> bool:
        # A namespace's labels are never shown. They tell which grants it has.
        if model is Namespace:
            return self.may_list(Installation, key.name)
        return self.may_list(model, key.namespace)

    @property
    def is_empty(self) -> bool:
        return Installation not in self.everywhere and not self.in_namespaces

    @cached_property
    def id(self) -> str:
        """It is the same on every replica."""
        pairs = (*((model, "") for model in self.everywhere), *self.in_namespaces)
        return digest(sorted(f"{namespace}/{model.kind.name}" for model, namespace in pairs), 12)


# For a cache that was filled with the person's own credentials.
ALL_RIGHTS = Rights(frozenset(CACHED))
NAMESPACES_IN_USE = "namespaces in use"


def topics_of(model: type[Resource], key: Key, old: Resource | None, new: Resource | None) -> set[Hashable]:
    """Returns the reads that a change of the object outdates. The model stands for a read of all objects."""
    before, after = (set(index_entries(state)) if state else set() for state in (old, new))
    topics: set[Hashable] = {model, (model, key), *((model, "index", entry) for entry in before ^ after)}
    return topics if old and new else topics | {NAMESPACES_IN_USE}


class VisibleLandscape(Landscape):
    """It is made for one rendering. Its memoized results are its own, as they depend on the rights."""

    def __init__(self, whole: Landscape, rights: Rights, topics: set[Hashable]) -> None:
        super().__init__()
        self._whole, self._rights = whole, rights
        self.stores = {
            model: cast(Store[Any], _VisibleStore(_VisibleObjects(model, store, rights, topics)))
            for model, store in whole.stores.items()
        }
        self.verifies_signatures, self.forbidden = whole.verifies_signatures, whole.forbidden
        self.has_namespace = lambda name: whole.has_namespace(name) and rights.may_list(Installation, name)

    def has_loaded(self, model: type[Resource], namespace: str) -> bool:
        return self._whole.has_loaded(model, namespace) and self._rights.may_list(model, namespace)

    def subscribe(self, reader: Hashable, topics: set[int]) -> None:
        """Nothing is requeued from here."""


@dataclass(eq=False, repr=False)
class _VisibleObjects(Mapping[Key, Resource]):
    model: type[Resource]
    whole: Store[Resource]
    rights: Rights
    topics: set[Hashable]

    def __getitem__(self, key: Key) -> Resource:
        if not self.rights.may_see(self.model, key):
            raise KeyError(key)
        self.topics.add((self.model, key))
        return self.whole.objects[key]

    def __iter__(self) -> Iterator[Key]:
        self.topics.add(self.model)
        return (key for key in self.whole.objects if self.rights.may_see(self.model, key))

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass
class _VisibleStore:
    """Has the reading methods of a Store. It is no subclass, so that one which is added there fails here."""

    objects: _VisibleObjects

    def keys(self, entry: Hashable) -> list[Key]:
        model, rights = self.objects.model, self.objects.rights
        self.objects.topics.add((model, "index", entry))
        return [key for key in self.objects.whole.keys(entry) if rights.may_see(model, key)]

    def __contains__(self, entry: Hashable) -> bool:
        return bool(self.keys(entry))

    def lookup(self, entry: Hashable) -> list[Resource]:
        return [self.objects[key] for key in self.keys(entry)]

    def unordered(self, entry: Hashable) -> Iterator[Resource]:
        return iter(self.lookup(entry))
