"""Stands in for a drift monitor that has nothing to do, at a small part of its memory."""

from collections.abc import Callable

from landscaper.api.meta.base import Key
from landscaper.apply.drift.shared_watches import ObservedVersion, Watch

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
