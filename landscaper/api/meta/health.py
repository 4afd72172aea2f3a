"""How the deployed objects are now. The phase, in contrast, says how the last run has ended."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum

from pydantic import ConfigDict

from landscaper.api.meta.base import Model
from landscaper.api.meta.causes import Cause


class HealthState(StrEnum):
    """The worst comes first."""

    DEGRADED = "Degraded"
    UNKNOWN = "Unknown"
    PROGRESSING = "Progressing"
    HEALTHY = "Healthy"


class Health(Model):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-map-type": "atomic"})

    state: str
    """Healthy, Progressing, Degraded or Unknown. Trouble counts as Progressing for its first 30 seconds."""
    since: datetime
    """When the state last changed."""
    cause: Cause | None = None
    """Why the state is not Healthy, and in which item. Its reason is the state."""

    @property
    def is_broken(self) -> bool:
        """Whether it is Degraded, or may be. Either ends a stretch of healthy time."""
        return self.state in (HealthState.DEGRADED, HealthState.UNKNOWN)

    @property
    def message(self) -> str:
        return self.cause.message if self.cause else ""


def health_after(before: Health | None, state: str, cause: Cause | None, now: datetime) -> Health:
    """The time moves only with the state, so an unchanged health needs no write."""
    since = before.since if before and before.state == state else now
    return Health(state=state, since=since, cause=None if state == HealthState.HEALTHY else cause)


def worst_of(before: Health | None, parts: Iterable[Health | None], now: datetime) -> Health | None:
    """Returns the health of a whole. Parts that report none do not count."""
    known = [part for part in parts if part]
    found = (part for state in HealthState for part in known if part.state == state)
    worst = next(found, None)
    return worst and health_after(before, worst.state, worst.cause, now)
