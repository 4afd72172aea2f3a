"""What the judge says about one object, and the reading of statuses that nothing has validated."""

from dataclasses import dataclass
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.api.meta.health import HealthState
from landscaper.base.errors import shortened

_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Verdict:
    state: HealthState
    message: str = ""
    is_final: bool = False
    """Waiting is pointless, as for a failed Job."""
    is_timeout: bool = False
    """It is final only because a deadline has passed, so the object may still recover."""
    is_awaited: bool = True
    """A job waits for the object. Otherwise the verdict counts only after the job."""
    is_excused: bool = False
    """The state may last for ever through nobody's fault, because the object is paused or the cluster may
    lack its controller. It counts neither in a job nor after it."""

    @property
    def is_healthy(self) -> bool:
        return self.state == HealthState.HEALTHY

    @property
    def holds_job(self) -> bool:
        return self.is_awaited and not (self.is_healthy or self.is_excused)


HEALTHY = Verdict(HealthState.HEALTHY)
NOT_SEEN = Verdict(HealthState.PROGRESSING, "its controller has not seen this version yet")


def progressing(message: str, **flags: bool) -> Verdict:
    return Verdict(HealthState.PROGRESSING, shortened(message, _LONGEST_MESSAGE), **flags)


def degraded(message: str, **flags: bool) -> Verdict:
    return Verdict(HealthState.DEGRADED, shortened(message, _LONGEST_MESSAGE), **flags)


def unknown(message: str) -> Verdict:
    return Verdict(HealthState.UNKNOWN, shortened(message, _LONGEST_MESSAGE), is_excused=True)


def maps_in(listed: Any) -> list[Json]:
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []


def number_at(parent: Json, field: str, default: int = 0) -> int:
    value = parent.get(field)
    return value if isinstance(value, int) else default


def condition(status: Json, name: str, value: str) -> Json | None:
    conditions = maps_in(status.get("conditions"))
    return next((one for one in conditions if (one.get("type"), one.get("status")) == (name, value)), None)


def message_of(found: Json) -> str:
    return str(found.get("message") or found.get("reason") or f"{found.get('type')} is {found.get('status')}")
