"""Keeps what calls for an item's next check: a change to one of some objects, or a time."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from landscaper.api.meta.base import Key
from landscaper.apply.drift.followed import Followed
from landscaper.apply.drift.shared_watches import ObservedVersion, SharedWatches, Watch
from landscaper.base.errors import TryAgain
from landscaper.kube.client import Client
from landscaper.runtime.watch import Located

_Watched = tuple[Watch, Key]


class Wakeups:
    """The wake-ups of one item. Each check states them anew, between `begin` and `arm`.

    The version that a check has seen of an object carries over, so the next check can skip that object.
    """

    __slots__ = ("_at", "_earliest", "_followed", "_former", "_seen", "_timer", "_touched", "_wake")

    def __init__(self) -> None:
        self._seen: dict[_Watched, ObservedVersion | None] = {}
        # The objects of the last check that this one has not asked for yet.
        self._former: dict[_Watched, ObservedVersion | None] = {}
        # The objects that may have changed since this check began.
        self._touched: set[_Watched] = set()
        self._followed: dict[str, Followed] = {}
        self._at = math.inf
        self._earliest = 0.0
        self._wake: Callable[[], None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def begin(self) -> None:
        """Starts a check. Raises if a watch has failed, so that the next attempt comes with backoff."""
        self._disarm()
        if watch := self.failed_watch():
            self.clear()
            raise TryAgain(f"the watch of the kind {watch.kind.name} has failed: {watch.problem}")
        self._former = self._seen | dict.fromkeys(self._changed())
        self._seen, self._touched, self._at = {}, set(), math.inf

    async def on_change(self, watch: Watch, keys: Sequence[Key]) -> None:
        """Asks for a check when one of these objects changes. Raises ApiError if the watch cannot start."""
        for key in keys:
            self.listen(watch, key)
        await watch.answered.wait()
        if watch.problem:
            for key in keys:
                self._seen.pop((watch, key), None)
                watch.remove_listener(key, self._on_event)
            raise watch.problem

    def listen(self, watch: Watch, key: Key) -> None:
        """Like `on_change`, for a watch that has answered."""
        if (watch, key) in self._former:
            self._seen[watch, key] = self._former.pop((watch, key))
        elif (watch, key) not in self._seen:
            self._seen[watch, key] = None
            self._touched.add((watch, key))
            watch.add_listener(key, self._on_event)

    def after(self, seconds: float) -> None:
        """Asks for a check after this time at the latest."""
        self._at = min(self._at, time.monotonic() + seconds)
        if self._wake:
            self._wake_at(self._at)

    def followed(self, name: str) -> Followed:
        """Returns the objects that are followed under this name. Only `clear` ends that, and not `arm`."""
        return self._followed.setdefault(name, Followed(self.after))

    def has_seen(self, watch: Watch, key: Key) -> bool:
        """Returns whether a check has seen the object, and it has not changed between checks since."""
        return self._seen[watch, key] is not None

    def last_seen(self, watch: Watch, key: Key) -> ObservedVersion | None:
        return self._seen[watch, key]

    def saw(self, watch: Watch, key: Key, version: ObservedVersion) -> None:
        self._seen[watch, key] = version

    def failed_watch(self) -> Watch | None:
        return next((watch for watch, _ in self._seen if watch.problem), None)

    def arm(self, wake: Callable[[], None], pause: float = 0) -> None:
        """Ends a check, and calls `wake` once when the next is due. Changes wait until after `pause`."""
        for watch, key in self._former:
            watch.remove_listener(key, self._on_event)
        self._former, self._touched = {}, self._changed()
        self._wake, self._earliest = wake, time.monotonic() + pause
        self._wake_at(self._earliest if self._touched else math.inf)

    def clear(self) -> None:
        self._disarm()
        for followed in self._followed.values():
            followed.stop()
        for watch, key in (*self._seen, *self._former):
            watch.remove_listener(key, self._on_event)
        self._seen, self._former, self._touched, self._at = {}, {}, set(), math.inf

    def _changed(self) -> set[_Watched]:
        changed = set()
        for watch, key in self._touched & self._seen.keys():
            seen = self._seen[watch, key]
            if watch.problem or not seen or self._differs(watch, key, seen, surely=True):
                changed.add((watch, key))
        return changed

    def _differs(self, watch: Watch, key: Key, seen: ObservedVersion, surely: bool) -> bool:
        return watch.shows_change(key, seen) if surely else watch.stamp(key) != seen.stamp

    def _on_event(self, watch: Watch, key: Key) -> None:
        seen = self._seen.get((watch, key))
        if not self._wake:
            self._touched.add((watch, key))
        elif watch.problem or not seen or self._differs(watch, key, seen, surely=False):
            self._touched.add((watch, key))
            self._wake_at(self._earliest)

    def _wake_at(self, moment: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._at = min(self._at, moment)
        if self._at < math.inf:
            self._timer = asyncio.get_running_loop().call_later(self._at - time.monotonic(), self._fire)

    def _fire(self) -> None:
        wake = self._wake
        self._disarm()
        if wake:
            wake()

    def _disarm(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._wake = self._timer = None


WELL = ObservedVersion("well", 0)


class StatusWakeups(Wakeups):
    """Wakes when an object that was seen as WELL no longer is, and for any change at all of another."""

    __slots__ = ()

    @staticmethod
    def version_in(watch: Watch, key: Key) -> ObservedVersion:
        return ObservedVersion("", watch.informer.version_of(key))

    def _differs(self, watch: Watch, key: Key, seen: ObservedVersion, surely: bool) -> bool:
        return not watch.is_well(key) if seen == WELL else self.version_in(watch, key) != seen


@dataclass(frozen=True)
class Applied:
    """The objects to monitor that a job has left in a cluster. One that it has skipped has no version."""

    client: Client
    versions: dict[Located, ObservedVersion | None]

    def wake_on_changes(self, wakeups: Wakeups, watches: SharedWatches, tenant: str) -> bool:
        """Leaves the wake-ups that a check would. Returns False if some object needs a real check."""
        for (kind, key), version in self.versions.items():
            watch = watches.running(self.client, kind, tenant)
            if not (version and watch and watch.answered.is_set()):
                wakeups.clear()
                return False
            wakeups.listen(watch, key)
            wakeups.saw(watch, key, version)
        return True
