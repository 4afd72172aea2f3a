"""Slows down the repairs of an object that somebody keeps changing."""

from dataclasses import dataclass

_AT_ONCE = 5
_LONGEST_PAUSE_SECONDS = 300
_CALM_SECONDS = 30


@dataclass(frozen=True)
class RepairHistory:
    """Those of one object that came in quick succession. Times are monotonic seconds."""

    count: int = 0
    last: float = 0

    @property
    def is_conflict(self) -> bool:
        return self.count >= _AT_ONCE

    @property
    def next_allowed(self) -> float:
        pause = min(2.0 ** min(self.count - _AT_ONCE, 20), _LONGEST_PAUSE_SECONDS)
        return self.last + pause if self.is_conflict else 0

    @property
    def forgotten_at(self) -> float:
        return max(self.next_allowed, self.last) + _CALM_SECONDS

    def and_one_at(self, now: float) -> "RepairHistory":
        return RepairHistory(self.count + 1 if now < self.forgotten_at else 1, now)
