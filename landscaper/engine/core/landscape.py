"""The cache of watched objects. It records what each reconcile reads, so a change requeues those readers.

Each read through a `View` is recorded as a topic. A topic is an object, an index entry, a memoized result or
a facet. A facet is a function that picks some fields of an Installation or a Fleet. A reconcile that reads a
facet is requeued only when those fields change.

A topic is kept as its hash, which takes a fraction of the memory. A collision only requeues needlessly.
"""

from array import array
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar, cast, overload

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Namespace, Secret
from landscaper.api.kinds.data import ComponentVersionOverwrites, Context, DataObject, ExportGrant, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation, InstallationStatus
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, Resource
from landscaper.api.meta.status import ReadyStatus
from landscaper.api.meta.store import MultiMap, Store
from landscaper.base.errors import BadInput, OverLimit, Unreadable
from landscaper.engine.core.facets import FACETS, differ_in_details, spec_facet
from landscaper.engine.core.index import OWNER_LABELS, index_entries
from landscaper.engine.core.requests import Content, ExternalRequest, ReadContent, Request, ResponseNeeded

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Facet = Callable[[Installation], Hashable]
TypedKey = tuple[type[Resource], Key]

OBSERVED: tuple[type[Resource], ...] = (
    Installation,
    DeployItem,
    DataObject,
    Target,
    Source,
    Module,
    Fleet,
    TargetSync,
    Context,
    ComponentVersionOverwrites,
    ExportGrant,
    Secret,
    ConfigMap,
)
# Whoever sees the whole cluster also caches its Namespaces.
CACHED: tuple[type[Resource], ...] = (*OBSERVED, Namespace)
METADATA_ONLY = (Secret, ConfigMap, Namespace)

# The kinds that can be the root of a tree. Users name these in commands and wait for them.
TopLevel = Installation | Fleet | Module


TOP_LEVEL_KINDS: tuple[type[Installation], type[Fleet], type[Module]] = (Installation, Fleet, Module)


_ABSENT: Any = object()


def _typed(model: type[Resource], key: Key) -> Key:
    return Key(key.namespace, f"{model.kind.name}/{key.name}")


class Landscape:
    """Holds all watched objects, the memoized results, and the topics that each reader subscribes to."""

    def __init__(self) -> None:
        self.stores: dict[type[Resource], Store[Any]] = {model: Store(index_entries) for model in CACHED}
        self.memos: dict[Hashable, Any] = {}
        self.verifies_signatures = True
        """If not, `spec.verification` is ignored wherever inputs are gathered."""
        self.has_namespace: Callable[[str], bool] = lambda _: True
        """Whether a namespace was loaded. A tenant's command may not read those that it imports from."""
        self.forbidden: set[type[Resource]] = set()
        """The kinds that a command was not allowed to list, so that it cannot call an object missing."""
        self._unreadable: Store[tuple[str, list[Hashable]]] = Store(lambda each: each[1])
        """For each object that its model refuses: why, and the reads that it would have answered."""
        self.stored_statuses: dict[Key, InstallationStatus] = {}
        """For each Installation that is cached with a deferred status: the status that is stored."""
        self._readers: MultiMap[int, Hashable] = MultiMap()
        self._topics: dict[Hashable, array[int]] = {}

    def observe(self, model: type[Resource], key: Key, new: Resource | None) -> set[TypedKey]:
        """Records an object's new state, or None for its deletion. Returns the objects to requeue."""
        if model is Installation and key in self.stored_statuses:
            cached, stored_status = self.stores[Installation].objects[key], self.stored_statuses.pop(key)
            same_object = new and new.metadata.uid == cached.metadata.uid
            if isinstance(new, Installation) and same_object and new.status == stored_status:
                self.stored_statuses[key], new = stored_status, new.replace(status=cached.status)
        return self._exchange(model, key, new)

    def defer_status(self, subject: Installation, status: ReadyStatus) -> set[TypedKey]:
        """Caches an Installation with this status until another is stored. Returns the objects to requeue.

        Like a write, it has no effect on an Installation that has changed since it was read.
        """
        cached = self.stores[Installation].objects.get(subject.key)
        if not cached or cached.metadata.resource_version != subject.metadata.resource_version:
            return set()
        self.stored_statuses[cached.key] = cached.status
        return self._exchange(Installation, cached.key, cached.replace(status=status))

    def _exchange(self, model: type[Resource], key: Key, new: Resource | None) -> set[TypedKey]:
        old, entries = self.stores[model].exchange(key, new)
        if isinstance(old, DeployItem) and isinstance(new, DeployItem) and differ_in_details(old, new):
            return set()
        fired: list[Hashable] = [(model, key), *((model, "index", entry) for entry in entries)]
        if self._unreadable.objects and self._unreadable.replace(_typed(model, key), None):
            fired.append((Unreadable, _typed(model, key)))
        for facet in FACETS.get(model, ()):
            topic = facet, model, key
            if hash(topic) in self._readers and (old and facet(old)) != (new and facet(new)):
                fired.append(topic)
        requeued: set[TypedKey] = {(model, key)} if model in (Installation, DeployItem, Fleet) else set()
        if model is Context or (model is Installation and not old):
            requeued.add((Context, Key(key.namespace, "default")))
        if isinstance(new, Module):
            requeued.add((Target, Key(key.namespace, new.spec.target)))
        elif isinstance(new, Target | Secret):
            requeued.update(self._credentials_of(new))
        while fired:
            for reader in tuple(self._readers.get(hash(fired.pop()))):
                self.subscribe(reader, set())
                if reader in self.memos:
                    del self.memos[reader]
                    fired.append(reader)
                else:
                    requeued.add(cast(TypedKey, reader))
        return requeued

    def observe_unreadable(self, model: type[Resource], key: Key, obj: Json, problem: str) -> set[TypedKey]:
        """Records an object that its model refuses. Its readers must wait, and not take it for deleted."""
        labels = obj["metadata"].get("labels") or {}
        reads: list[Hashable] = [
            key,
            *((each, key.namespace, labels[each]) for each in OWNER_LABELS if each in labels),
        ]
        # What was installed for a Target or a Module is uninstalled once these lists lack it, and state is
        # released once a namespace has no items.
        if model in (Target, DeployItem):
            reads.append(("in", key.namespace))
        elif model is Module:
            reads.append(("target", key.namespace, str(obj.get("spec", {}).get("target"))))
        requeued = self.observe(model, key, None)
        self._unreadable.replace(_typed(model, key), (problem, [(model, read) for read in reads]))
        return requeued

    def has_loaded(self, model: type[Resource], namespace: str) -> bool:
        return model not in self.forbidden and self.has_namespace(namespace)

    def knows(self, model: type[Resource], key: Key) -> bool:
        return key in self.stores[model].objects or (model, key) in self._unreadable

    def require_readable(self, model: type[Resource], read: Hashable, topics: set[int]) -> None:
        """`topics` gets the one that fires when the object has changed."""
        if self._unreadable.objects and (model, read) in self._unreadable:
            first = self._unreadable.keys((model, read))[0]
            topics.add(hash((Unreadable, first)))
            raise Unreadable(self._unreadable.objects[first][0])

    def _credentials_of(self, changed: Target | Secret) -> Iterator[TypedKey]:
        """Yields the keys under which a Target and its Secret get and lose their finalizers."""
        key = changed.key
        if isinstance(changed, Target):
            yield Secret, key
            if changed.spec.secret_ref:
                yield Secret, Key(key.namespace, changed.spec.secret_ref.name)
            return
        is_named = ("secret", *key) in self.stores[Target]
        if is_named or changed.deleting or names.IN_USE_FINALIZER in changed.metadata.finalizers:
            yield Secret, key

    def has(self, subject: TypedKey) -> bool:
        """Whether there is anything to reconcile under this key. For a Target, that means its Modules."""
        model, key = subject
        if model is Secret and key in self.stores[Target].objects:
            return True
        return (
            ("target", *key) in self.stores[Module] if model is Target else key in self.stores[model].objects
        )

    def subscribe(self, reader: Hashable, topics: set[int]) -> None:
        """Replaces the topics whose change requeues the reader."""
        before = set(self._topics.pop(reader, ()))
        for topic in before - topics:
            self._readers.remove(topic, reader)
        for topic in topics - before:
            self._readers.add(topic, reader)
        if topics:
            self._topics[reader] = array("q", topics)


class View:
    """The access of one reconcile to the landscape. It collects what was read in `topics`."""

    def __init__(
        self,
        landscape: Landscape,
        responses: Mapping[Request, Any],
        respond: Callable[[Request], Any] | None = None,
    ) -> None:
        """A caller that can respond without I/O passes `respond`, so the reconcile need not be repeated."""
        self._landscape = landscape
        self._responses = responses
        self._respond = respond
        self.topics: set[int] = set()
        self.external_request_failed = False
        """Whether a remote request failed. No watch reports a recovery, so a timer must retry it."""
        self.verifies_signatures = landscape.verifies_signatures
        self.has_namespace = landscape.has_namespace
        self.has_loaded = landscape.has_loaded

    def is_missing(self, model: type[Resource], key: Key) -> bool:
        """Whether an object is known not to exist."""
        return self._landscape.has_loaded(model, key.namespace) and not self.get(model, key)

    def get(self, model: type[R], key: Key) -> R | None:
        self.topics.add(hash((model, key)))
        return self._store(model, key).objects.get(key)

    def find(self, model: type[R], *entry: Hashable) -> list[R]:
        return self._find(model, entry, (model,))

    def has(self, model: type[Resource], *entry: Hashable) -> bool:
        self.topics.add(hash((model, "index", entry)))
        return entry in self._store(model, entry)

    def peek(self, model: type[R], *entry: Hashable) -> Iterator[R]:
        """Works like `find`, but in no order, and no change requeues the reader.

        It suits only a choice between writes that have the same effect.
        """
        return self._landscape.stores[model].unordered(entry)

    def has_deferred_status(self, installation: Key) -> bool:
        return installation in self._landscape.stored_statuses

    @overload
    def get_facet(self, facet: Facet, key: Key) -> Installation | None: ...

    @overload
    def get_facet(self, facet: Callable[[R], Hashable], key: Key, model: type[R]) -> R | None: ...

    def get_facet(self, facet: Callable[[Any], Hashable], key: Key, model: Any = Installation) -> Any:
        """Works like `get`, but requeues the reader only when the given facet changes."""
        self.topics.add(hash((facet, model, key)))
        self._landscape.require_readable(model, key, self.topics)
        return self._landscape.stores[model].objects.get(key)

    def find_by_spec(self, *entry: Hashable) -> list[Installation]:
        """Works like `find` for Installations, but does not requeue the reader when a status changes."""
        return self._find(Installation, entry, (spec_facet, Installation))

    def _find(self, model: type[R], entry: Hashable, watched: tuple[Hashable, ...]) -> list[R]:
        self.topics.add(hash((model, "index", entry)))
        store = self._store(model, entry)
        if entry not in store:
            return []
        keys = store.keys(entry)
        self.topics.update([hash((*watched, key)) for key in keys])
        return [store.objects[key] for key in keys]

    def _store(self, model: type[R], read: Hashable) -> Store[R]:
        self._landscape.require_readable(model, read, self.topics)
        return self._landscape.stores[model]

    def owned(self, model: type[R], owner: Installation) -> list[R]:
        label = names.PARENT if model is Installation else names.INSTALLATION
        return self.find(model, label, owner.metadata.namespace, owner.metadata.name)

    def memoized(
        self, function: Callable[["View", K], T], key: K, is_valid: Callable[[T], bool] | None = None
    ) -> T:
        """Returns `function(view, key)`. The result is cached until something that it read changes.

        A result that fails `is_valid` is computed again. That requeues nobody, so it suits only a result
        whose readers have timers of their own.
        """
        topic, memos = (function, key), self._landscape.memos
        self.topics.add(hash(topic))
        result = memos.get(topic, _ABSENT)
        if result is _ABSENT or (is_valid and not is_valid(result)):
            inner = View(self._landscape, self._responses, self._respond)
            try:
                memos[topic] = result = function(inner, key)
            except Exception:
                # The caller may report the error, and must then be requeued when its cause changes.
                self.topics |= inner.topics
                raise
            self._landscape.subscribe(topic, inner.topics)
        return cast(T, result)

    def is_memoized(self, function: Callable[["View", K], Any], key: K) -> bool:
        return (function, key) in self._landscape.memos

    def request(self, request: Request) -> Any:
        """Returns the response to a request, or raises ResponseNeeded if the caller has yet to get it.

        A response that is a BadInput is raised.
        """
        try:
            response = self._responses[request]
        except KeyError:
            if not self._respond:
                raise ResponseNeeded(request) from None
            response = self._respond(request)
        if isinstance(response, BadInput):
            self.external_request_failed |= isinstance(request, ExternalRequest)
            # A copy is raised, because the caller keeps the response and a traceback would pile up on it.
            raise (
                OverLimit(*response.args)
                if isinstance(response, OverLimit)
                else response.reworded(str(response))
            )
        return response

    def content(self, model: type[Secret] | type[ConfigMap], key: Key) -> Content | None:
        """Returns the data of a Secret or ConfigMap. That takes a request, as only metadata is cached."""
        known: Resource | None = self.get(model, key)
        request = known and ReadContent(model.kind, key, known.metadata.resource_version)
        return cast(Content | None, request and self.request(request))
