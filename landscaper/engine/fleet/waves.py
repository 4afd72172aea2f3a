"""Decides which members of a Fleet may be moved now. It works on plain states, not on Installations."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from landscaper.api.kinds.fleet import Wave, WaveState
from landscaper.formats.durations import parse_duration


@dataclass(frozen=True)
class MemberState:
    name: str
    wave: str
    pending: bool
    """Whether the member has yet to be created, updated or deleted."""
    unavailable: bool
    """Whether the member exists and is not ready on the spec that it was last given."""
    failed: bool = False
    ready_since: datetime | None = None
    change: str = ""
    """What an approval must name to cover this member."""
    lags: bool = False
    """Whether its deployers have yet to notice a change that another member waits for."""

    @property
    def done(self) -> bool:
        return not self.pending and not self.unavailable and not self.lags


@dataclass
class WaveProgress:
    wave: Wave
    members: list[MemberState]
    state: WaveState = "Waiting"
    until: datetime | None = None
    moves: list[str] = field(default_factory=list)
    """The names of the members to create, update or delete now."""

    @property
    def has_work(self) -> bool:
        return any(each.pending for each in self.members)


def max_unavailable(share: int | str, size: int) -> int:
    return share if isinstance(share, int) else max(size * int(share[:-1]) // 100, 1)


def advance(
    waves: Sequence[Wave], members: Sequence[MemberState], approved: Container[str], now: datetime
) -> list[WaveProgress]:
    """Returns the progress of each wave. Only the first wave that is not done moves any member."""
    progress = {wave.name: WaveProgress(wave, []) for wave in waves}
    for state in members:
        progress[state.wave].members.append(state)
    in_order, blocked = list(progress.values()), False
    for index, each in enumerate(in_order):
        if not all(member.done for member in each.members):
            if not blocked:
                _advance_wave(each, approved, now)
            blocked = True
            continue
        each.state = "Done"
        times = [member.ready_since for member in each.members if member.ready_since]
        if times and not blocked and any(later.has_work for later in in_order[index + 1 :]):
            # Stored times are rounded down, which must not shorten a soak.
            soak = parse_duration(each.wave.soak)
            if soak and now < (end := max(times) + soak + parse_duration("1s")):
                each.state, each.until, blocked = "Soaking", end, True
    return in_order


def _advance_wave(progress: WaveProgress, approved: Container[str], now: datetime) -> None:
    wave, members = progress.wave, progress.members
    pending = [each for each in members if each.pending]
    halted = any(each.failed and not each.pending for each in members)
    progress.state = "Failed" if halted else "Progressing"
    if pending and wave.not_before and now < wave.not_before:
        progress.state, progress.until = "Failed" if halted else "Scheduled", wave.not_before
        return
    if waiting := [each for each in pending if wave.approval and each.change not in approved]:
        # The fix for a failed member must be able to get its approval.
        fixes = any(each.failed for each in waiting)
        progress.state = "Failed" if halted and not fixes else "WaitingForApproval"
        pending = [each for each in pending if each.change in approved]
    # Moving a member that is already unavailable makes nothing worse, and may fix it.
    progress.moves = [each.name for each in pending if (each.failed if halted else each.unavailable)]
    room = max_unavailable(wave.max_unavailable or 1, len(members)) - sum(
        each.unavailable for each in members
    )
    progress.moves += [each.name for each in pending if not each.unavailable][: 0 if halted else max(room, 0)]
