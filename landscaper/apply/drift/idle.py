"""Stands in for a drift monitor that has nothing to do, at a small part of its memory."""

from collections.abc import Callable

from landscaper.api.meta.base import Key
from landscaper.apply.drift.shared_watches import ObservedVersion, SharedWatches, Watch
from landscaper.apply.wait.watch import Located
from landscaper.kube.client import Client

# The objects that have no drift, each under the watch that would show a change to it.
InSync = dict[tuple[Watch, Key], ObservedVersion]


class IdleMonitor:
    """Listens for the first change to one of an item's objects, or the failure of one of their watches."""

    __slots__ = ("objects", "on_wake", "woken")

    def __init__(self, objects: InSync) -> None:
        self.objects = objects
        self.woken = False
        self.on_wake: Callable[[], None] | None = None
        for watch, key in self.objects:
            watch.add_listener(key, self._on_change)

    def close(self) -> None:
        self.on_wake = None
        for watch, key in self.objects:
            watch.remove_listener(key, self._on_change)

    def _on_change(self, watch: Watch, key: Key) -> None:
        if not self.woken and (watch.problem or watch.stamps.get(key) != self.objects[watch, key].stamp):
            self.woken = True
            if self.on_wake:
                self.on_wake()


class Applied(dict[Located, ObservedVersion]):
    """The versions of the objects that a job has left in a cluster."""

    def __init__(
        self,
        versions: dict[Located, ObservedVersion],
        client: Client,
        monitored: list[Located],
        may_idle: bool = True,
    ) -> None:
        super().__init__(versions)
        self._client = client
        self._monitored = monitored
        self._may_idle = may_idle

    def idle_monitor(self, watches: SharedWatches, tenant: str) -> IdleMonitor | None:
        """Returns None unless watches are running for all the objects, and show no change to any."""
        objects: InSync = {}
        for kind, key in self._monitored:
            watch, seen = watches.running(self._client, kind, tenant), self.get((kind, key))
            if not (watch and seen and watch.answered.is_set()) or watch.shows_change(key, seen):
                return None
            objects[watch, key] = seen
        return IdleMonitor(objects) if self._may_idle else None
