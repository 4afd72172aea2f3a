"""Tells when objects are to be read again between jobs, because anything in them has changed.

Unlike drift, this includes their status. So some never come to rest, and the readings are spaced out.
"""

import math
import time
from collections.abc import Callable, Collection

from landscaper.api.meta.base import Key
from landscaper.apply.drift.shared_watches import Watch

_SHORTEST_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 30
# After this long without a result, the pauses are short again.
_RESET_SECONDS = 60


class Followed:
    """The objects behind one result, such as an item's exports."""

    def __init__(self, wake_after: Callable[[float], None]) -> None:
        self._wake_after = wake_after
        self._watched: set[tuple[Watch, Key]] = set()
        self._due_at = 0.0
        self._not_before = 0.0
        self._pause = 0.0
        self._written_at = -math.inf

    def begin(self) -> bool:
        """Starts a reading if one is due. Otherwise it asks for a check at the time when one will be."""
        if (left := max(self._due_at, self._not_before) - time.monotonic()) > 0:
            self._wake_after(left)
            return False
        self.stop()
        self._due_at, self._not_before = math.inf, time.monotonic() + _SHORTEST_PAUSE_SECONDS
        return True

    async def listen(self, watch: Watch, keys: Collection[Key]) -> None:
        """Call this before reading the objects. Raises ApiError if the watch cannot start."""
        # A listener keeps the watch alive. What its first list reports is no change.
        for key in keys:
            watch.add_listener(key, self._placeholder)
        try:
            await watch.answered.wait()
            if watch.problem:
                raise watch.problem
            for key in keys:
                if (watch, key) not in self._watched:
                    self._watched.add((watch, key))
                    watch.add_listener(key, self._on_event)
        finally:
            for key in keys:
                watch.remove_listener(key, self._placeholder)

    def poll(self) -> None:
        """Asks for another reading although nothing may report a change, as after an error."""
        self._ask_for(time.monotonic() + _LONGEST_PAUSE_SECONDS)

    def slow_down(self) -> None:
        """Notes that the result has changed and is written. Each write in a row doubles the pause."""
        now = time.monotonic()
        doubled = 2 * self._pause if now - self._written_at < _RESET_SECONDS else 0
        self._pause = min(max(doubled, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        self._written_at, self._not_before = now, now + self._pause

    def stop(self) -> None:
        """Stops listening, which makes a reading due. The pause still holds."""
        for watch, key in self._watched:
            watch.remove_listener(key, self._on_event)
        self._watched, self._due_at = set(), 0.0

    def _placeholder(self, _watch: Watch, _key: Key) -> None:
        pass

    def _on_event(self, _watch: Watch, _key: Key) -> None:
        self._ask_for(time.monotonic())

    def _ask_for(self, moment: float) -> None:
        if moment < self._due_at:
            self._due_at = moment
            self._wake_after(max(moment, self._not_before) - time.monotonic())
