"""Parses and formats durations in Go's notation, and evaluates cron schedules."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from landscaper.base.errors import BadInput
from landscaper.base.imports import lazy_module

if TYPE_CHECKING:
    import croniter
else:
    croniter = lazy_module("croniter")

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
_MAX_LENGTH = 1024
_LONGEST = 100 * 365 * 24 * 3600
# Landscaper reads "none" as zero, which switches a timeout off.
DURATION_PATTERN = rf"^(none|0|({_TERM})+)$"


def parse_duration(text: str) -> timedelta:
    if not re.fullmatch(DURATION_PATTERN, text):
        raise BadInput(f'"{text}" is not a duration; write it like 90s, 5m or 1h30m')
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_TERM, text))
    if seconds > _LONGEST:
        raise BadInput(f'the duration "{text}" is longer than 100 years')
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    minutes, seconds = divmod(round(duration.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    terms = zip((hours, minutes, seconds), "hms", strict=True)
    return "".join(f"{amount}{unit}" for amount, unit in terms if amount) or "0s"


def next_occurrence(schedule: str, after: datetime) -> datetime:
    """Returns the first time after `after` at which the schedule is due.

    A schedule is five cron fields, a shorthand such as `@daily`, or `@every 1h`. It may start with
    `CRON_TZ=`.
    """
    if len(schedule) > _MAX_LENGTH:
        raise BadInput(f"a cron schedule may have at most {_MAX_LENGTH:,} characters")
    zone, fields = None, schedule.strip()
    if prefixed := re.fullmatch(r"(?:CRON_)?TZ=(\S+)\s+(.*)", fields):
        zone, fields = prefixed.groups()
    if fields.startswith("@every "):
        return after + parse_duration(fields.removeprefix("@every ").strip())
    try:
        local = after.astimezone(ZoneInfo(zone) if zone else UTC)
        return croniter.croniter(fields, local).get_next(datetime).astimezone(UTC)
    except (croniter.CroniterError, KeyError, ValueError, OSError) as error:
        raise BadInput(f'"{schedule}" is not a cron schedule: {error}') from None
