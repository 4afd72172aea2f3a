"""What the summary of a Fleet shows: its stages side by side, and its previews."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from landscaper.api.kinds.fleet import Fleet, KeptRevision, Wave, WaveStatus
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, utc_now
from landscaper.api.meta.health import HealthState
from landscaper.base.errors import BadInput
from landscaper.describe.hierarchy import WaveMembers, waves_of
from landscaper.describe.stages import InStage, in_stage
from landscaper.describe.states import URGENCY, State, health_of, state_of
from landscaper.engine.fleet.gates import gated_waves
from landscaper.engine.fleet.roster import last_wave_of
from landscaper.engine.fleet.windows import next_opening
from landscaper.operations.promote import worth_sending
from landscaper.web.visit import Visit

Row = tuple[State, str, Installation | None]

_ROWS_IN_A_STAGE = 10
_ROWS_IN_ALL = 100


@dataclass
class _Column:
    has: InStage
    gates: Wave | None
    opens: datetime | None
    rows: list[Row]
    """The most urgent members, without those that are listed as previews."""
    unlisted: int
    counts: dict[State, int]
    health: str
    """The worst health of its members. It is empty if no deployer reports one."""
    offer: KeptRevision | None = None
    refusal: str = ""
    """Why the wave cannot be sent the newer revision that the Fleet has."""


def summary(visit: Visit, fleet: Fleet) -> Json:
    waves = [(wave.status, _rows(wave)) for wave in waves_of(visit.view, fleet)]
    gates, most = gates_of(fleet), min(_ROWS_IN_A_STAGE, max(_ROWS_IN_ALL // (len(waves) or 1), 1))
    previews = [row for _, rows in waves for row in rows if _is_preview(row)]
    return {
        "columns": [_column(fleet, wave, gates.get(wave.name), rows, most) for wave, rows in waves if wave],
        "previews": sorted(previews, key=_urgency),
        "left": [row for wave, rows in waves if not wave for row in rows if not _is_preview(row)],
    }


def gates_of(fleet: Fleet) -> dict[str, Wave]:
    """Returns each wave with the gates that apply to it, which may be inherited."""
    occupied = {wave.name for wave in fleet.status.waves if wave.members}
    return {wave.name: wave for wave, _ in gated_waves(fleet.spec.rollout, last_wave_of(fleet), occupied)}


def opening_of(gates: Wave | None) -> datetime | None:
    """Returns when a wave may next change members, unless it may now. The Fleet reports a wrong window."""
    with suppress(BadInput):
        return next_opening(gates, utc_now()) if gates else None
    return None


def _rows(wave: WaveMembers) -> list[Row]:
    rows = ((state_of(own) if own else State.WAITING, name, own) for name, own in wave.members.items())
    return sorted(rows, key=_urgency)


def _urgency(row: Row) -> int:
    return URGENCY[row[0]]


def _is_preview(row: Row) -> bool:
    return bool(row[2] and row[2].own_pins)


def _column(fleet: Fleet, wave: WaveStatus, gates: Wave | None, rows: list[Row], most: int) -> _Column:
    reported = {health.state for _, _, own in rows if own and (health := health_of(own))}
    listed = [row for row in rows if not _is_preview(row)] if fleet.spec.preview_source else rows
    column = _Column(
        has=in_stage(fleet, wave),
        gates=gates,
        opens=opening_of(gates),
        rows=listed[:most],
        unlisted=len(listed[most:]),
        counts=Counter(state for state, _, _ in rows),
        health=next((state for state in HealthState if state in reported), ""),
    )
    if wave.members and fleet.status.revisions and wave.revision < fleet.status.revisions[-1].number:
        try:
            column.offer = worth_sending(fleet, wave.name)
        except BadInput as error:
            column.refusal = str(error).removeprefix(f"{fleet.name}: ")
    return column
