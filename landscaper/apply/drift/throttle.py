"""Slows down the repairs of an object that somebody keeps changing."""

from dataclasses import dataclass

_UNTHROTTLED_REPAIRS = 5
_LONGEST_PAUSE_SECONDS = 300
_RESET_SECONDS = 30


@dataclass(frozen=True)
class RepairHistory:
    """The repairs of one object that came in quick succession. Times are monotonic seconds."""

    count: int = 0
    last: float = 0

    @property
    def is_conflict(self) -> bool:
        """Whether there were so many repairs that another writer must be undoing them."""
        return self.count >= _UNTHROTTLED_REPAIRS

    @property
    def next_allowed(self) -> float:
        pause = min(2.0 ** min(self.count - _UNTHROTTLED_REPAIRS, 20), _LONGEST_PAUSE_SECONDS)
        return self.last + pause if self.is_conflict else 0

    @property
    def resets_at(self) -> float:
        return max(self.next_allowed, self.last) + _RESET_SECONDS

    def with_repair_at(self, now: float) -> "RepairHistory":
        return RepairHistory(self.count + 1 if now < self.resets_at else 1, now)
