"""Shares one watch for each cluster, kind and tenant among all the items that manage such objects."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import NamedTuple

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.health import builtin
from landscaper.apply.health.judge import has_health, judge
from landscaper.apply.health.verdict import condition, number_at
from landscaper.base.digests import digest
from landscaper.base.tasks import stop, until_first
from landscaper.base.values import map_at
from landscaper.kube.client import PAGE_SIZE, Client
from landscaper.kube.errors import ApiError, ConnectionOutdated
from landscaper.runtime.backoff import backoff
from landscaper.runtime.informer import Informer

_Listener = Callable[["Watch", Key], None]
# Keeps a pooled client open while its context lasts.
Connect = Callable[[], AbstractAsyncContextManager[Client]]

# A watch outlasts its last listener by this long, so that an item's next job does not cost a new list.
_LINGER_SECONDS = 5
GRACE_SECONDS = 30
# Whole objects are large, and the memory that a page has taken is not given back.
_WHOLE_OBJECTS_PER_PAGE = 50
_SHORTEST_PROBE_SECONDS = 5


def _stamp_of(obj: Json, kind: str) -> str:
    """Returns a digest that changes with anything that a manifest can set.

    It ignores the status if the kind has a `generation`.
    """
    metadata = obj["metadata"]
    # These kinds keep a generation that was copied from another object, and never raise it.
    generation = None if kind in ("ConfigMap", "Secret") else metadata.get("generation")
    content = generation or metadata["resourceVersion"]
    settable = map(metadata.get, ("labels", "annotations", "finalizers", "ownerReferences"))
    return digest([metadata["uid"], content, *settable], 12)


class ObservedVersion(NamedTuple):
    """A version of an object that a check has seen. An object that is missing has an empty stamp."""

    stamp: str
    version: int

    @classmethod
    def of(cls, obj: Json | None) -> "ObservedVersion":
        return (
            cls(_stamp_of(obj, obj["kind"]), int(obj["metadata"]["resourceVersion"])) if obj else cls("", 0)
        )


class Watch:
    """A watch of the objects of one kind that one tenant's items manage.

    It keeps digests and no objects. It reads only metadata, unless it is to judge the objects' health.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        tenant: str,
        namespace: str,
        lease: AsyncExitStack,
        judges: bool,
        on_failure: Callable[[], None],
    ) -> None:
        """`lease` keeps the client open, and is closed when the watch ends. Without a `tenant`, it sees all
        objects.
        """
        self.kind = kind
        self.problem: ApiError | None = None
        self.failing_since: float | None = None
        """When the last series of failures has begun, in monotonic time."""
        self.ended = asyncio.Event()
        self._judges = judges
        self._on_failure = on_failure
        selector = {"labelSelector": f"{names.MANAGED}={tenant}"} if tenant else {}
        self.informer = Informer(
            client,
            kind,
            self._on_change,
            namespace,
            selector,
            not judges,
            is_fatal=self._should_give_up,
            page_size=_WHOLE_OBJECTS_PER_PAGE if judges else PAGE_SIZE,
        )
        self.answered = asyncio.Event()
        """Is set once the first list has finished, or the watch has given up."""
        self._stamps: dict[Key, str] = {}
        self._doubted: set[Key] = set()
        self._healthy_sizes: dict[Key, int] = {}
        self._listeners: dict[Key, tuple[_Listener, ...]] = {}
        self._unused: asyncio.TimerHandle | None = None
        self.task = asyncio.create_task(self._run(lease))

    def add_listener(self, key: Key, listener: _Listener) -> None:
        """Calls `listener` for each change to the object, and when the watch has failed."""
        self._listeners[key] = (*self._listeners.get(key, ()), listener)
        if self._unused:
            self._unused.cancel()
            self._unused = None

    def remove_listener(self, key: Key, listener: _Listener) -> None:
        if others := tuple(other for other in self._listeners.pop(key, ()) if other != listener):
            self._listeners[key] = others
        if not self._listeners and not self._unused:
            self._unused = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.ended.set)

    def stamp(self, key: Key) -> str:
        return self._stamps.get(key, "")

    def is_well(self, key: Key) -> bool:
        """Whether the object exists, and our own rules call it healthy."""
        return key in self._stamps and key not in self._doubted

    def is_scaling(self, key: Key, live: Json) -> bool:
        """Whether a workload keeps serving while it changes its size or replaces its pods."""
        (wanted, ready), status = _sizes_of(live), map_at(live, "status")
        updated = number_at(status, "updatedReplicas") + number_at(status, "updatedNumberScheduled")
        is_rolling = live["kind"] != "ReplicaSet" and updated < wanted and ready >= wanted / 2
        return is_rolling or ready >= min(self._healthy_sizes.get(key, wanted), wanted)

    def give_up(self, error: ApiError) -> None:
        self.problem = error
        self.ended.set()
        self.answered.set()
        for key in self._listeners:
            self._notify(key)

    def shows_change(self, key: Key, seen: ObservedVersion) -> bool:
        # If the watch has not reached our own last write yet, it will send another event.
        return self.informer.position >= seen.version and self.stamp(key) != seen.stamp

    async def _run(self, lease: AsyncExitStack) -> None:
        async with lease:
            try:
                await until_first(self.informer.run(), self._announce_list())
            except ApiError as error:
                self.give_up(error)

    async def _announce_list(self) -> None:
        await until_first(self.informer.synced.wait(), self.answered.wait())
        self.answered.set()
        await self.ended.wait()

    def _on_change(self, key: Key, obj: Json | None) -> None:
        self._doubted.discard(key)
        if obj:
            self._stamps[key] = _stamp_of(obj, self.kind.name)
            if self._judges:
                self._judge(key, obj)
        else:
            self._stamps.pop(key, None)
            self._healthy_sizes.pop(key, None)
        self._notify(key)

    def _judge(self, key: Key, obj: Json) -> None:
        # Only its CRD tells whether a custom object that does not say Ready has yet to say so.
        is_plain = self.kind.group in builtin.GROUPS or condition(map_at(obj, "status"), "Ready", "True")
        if not (is_plain and judge(obj).is_healthy):
            self._doubted.add(key)
        elif self.kind.group == "apps":
            self._healthy_sizes[key] = _sizes_of(obj)[0]

    def _notify(self, key: Key) -> None:
        for listener in self._listeners.get(key, ()):
            listener(self, key)

    def _should_give_up(self, error: ApiError, failures: int) -> bool:
        """Its items then read their Targets again, which may have new credentials or a new address."""
        if failures == 1:
            self.failing_since = time.monotonic()
        if not error.status:
            self._on_failure()
        return error.status == 403 or failures > (2 if error.status in (401, 404) else 8)


def _sizes_of(workload: Json) -> tuple[int, int]:
    """Returns how many pods are wanted, and how many are ready."""
    spec, status = map_at(workload, "spec"), map_at(workload, "status")
    if "desiredNumberScheduled" in status:
        return number_at(status, "desiredNumberScheduled"), number_at(status, "numberReady")
    return number_at(spec, "replicas", 1), number_at(status, "readyReplicas")


class _Probe:
    """Asks a cluster for its version now and then, since a watch takes minutes to notice silence."""

    def __init__(self, client: Client, grace: float) -> None:
        self.watches: set[Watch] = set()
        self.is_due = asyncio.Event()
        self._client = client
        self._grace = grace
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._grace / 2):
                    await self.is_due.wait()
            started = time.monotonic()
            if error := await self._lasting_failure():
                for watch in list(self.watches):
                    watch.failing_since = started
                    watch.give_up(error)
            self.is_due.clear()

    async def _lasting_failure(self) -> ApiError | None:
        failure, failures = ApiError(f"{self._client.connection.server} does not answer"), 0
        with suppress(TimeoutError):
            async with asyncio.timeout(max(self._grace, _SHORTEST_PROBE_SECONDS)):
                while True:
                    try:
                        await self._client.request("GET", "/version", silence_limit=self._grace / 3 + 1)
                        return None
                    except ApiError as error:
                        if 0 < error.status < 500:
                            return None
                        failure, failures = error, failures + 1
                    await asyncio.sleep(backoff(failures, first=1, longest=5))
        return failure


class SharedWatches:
    def __init__(self, grace: float = 0) -> None:
        self.grace = grace
        """How long trouble may last before it counts. It is 0 if nobody asks for health."""
        self._probes: dict[Client, _Probe] = {}
        self._watches: dict[tuple[Client, Kind, str, str], Watch] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def running(self, client: Client, kind: Kind, tenant: str, namespace: str = "") -> Watch | None:
        watch = self._watches.get((client, kind, tenant, namespace))
        return watch if watch and not watch.ended.is_set() else None

    async def get(self, client: Client, kind: Kind, tenant: str, namespace: str, connect: Connect) -> Watch:
        """Returns the running watch, or starts one. The caller must add a listener before it awaits again."""
        scope = client, kind, tenant, namespace
        if watch := self.running(*scope):
            return watch
        # The watch outlives the check that starts it, so it holds the client itself.
        lease = AsyncExitStack()
        if await lease.enter_async_context(connect()) is not client:
            await lease.aclose()
            raise ConnectionOutdated("the Target's credentials have changed")
        # Another check may have started the watch meanwhile.
        if watch := self.running(*scope):
            await lease.aclose()
            return watch
        probe = self._probe_of(client)
        judges = bool(self.grace and tenant) and has_health(kind)
        watch = Watch(*scope, lease, judges, probe.is_due.set if probe else lambda: None)
        self._watches[scope] = watch
        if probe:
            probe.watches.add(watch)

        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if self._watches.get(scope) is watch:
                del self._watches[scope]
            if probe:
                probe.watches.discard(watch)
                if not probe.watches:
                    self._probes.pop(client).task.cancel()

        self._tasks.add(watch.task)
        watch.task.add_done_callback(forget)
        return watch

    def _probe_of(self, client: Client) -> _Probe | None:
        if self.grace and client not in self._probes:
            self._probes[client] = _Probe(client, self.grace)
        return self._probes.get(client)

    async def close(self) -> None:
        await stop([*self._tasks, *(probe.task for probe in self._probes.values())])
