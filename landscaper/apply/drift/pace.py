"""Spaces out the writes of something that may never come to rest, such as the restarts of a pod."""

import math
from dataclasses import dataclass

LONGEST_PAUSE_SECONDS = 3600


@dataclass(slots=True)
class Pace:
    """Each write doubles the pause before the next, up to an hour. An hour without a wish ends that."""

    _writes: int = 0
    next_at: float = -math.inf

    def note_write(self, first_pause: float, now: float) -> None:
        if now > self.next_at + LONGEST_PAUSE_SECONDS:
            self._writes = 0
        self.next_at = now + min(first_pause * 2 ** min(self._writes, 20), LONGEST_PAUSE_SECONDS)
        self._writes += 1
