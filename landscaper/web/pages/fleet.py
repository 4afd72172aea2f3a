"""What the summary of a Fleet shows: its waves."""

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json
from landscaper.describe.hierarchy import WaveMembers, waves_of
from landscaper.describe.states import URGENCY, State, state_of
from landscaper.web.visit import Visit


def summary(visit: Visit, fleet: Fleet) -> Json:
    def rows(wave: WaveMembers) -> list[tuple[str, Installation | None]]:
        return sorted(
            wave.members.items(), key=lambda row: URGENCY[state_of(row[1]) if row[1] else State.WAITING]
        )

    settings, waves = {wave.name: wave for wave in fleet.spec.rollout.waves}, waves_of(visit.view, fleet)
    return {
        "waves": [(wave.status, settings.get(wave.status.name), rows(wave)) for wave in waves if wave.status],
        "left": [row for wave in waves if not wave.status for row in rows(wave)],
    }
