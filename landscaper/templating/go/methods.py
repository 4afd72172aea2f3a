"""The fields and methods of the Go values that functions return. A template can reach nothing else."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from goduration.go import Duration
from gotime.go import Time
from gotpl.funcs.sprig.crypto import Certificate
from gotpl.funcs.sprig.semver import Version, semver

from landscaper.templating.go.values import as_text, time_of

Method = Callable[..., Any]


@dataclass(frozen=True)
class FileInfo:
    name: str
    size: int | None
    """It is None for a folder."""


def _duration(value: Duration | int) -> Duration:
    return value if isinstance(value, Duration) else Duration(value)


def _on_time(method: Callable[..., Any]) -> Method:
    """Sprig's functions take and return a datetime, and gotime has Go's methods."""

    def call(*arguments: Any) -> Any:
        result = method(*(time_of(each) if isinstance(each, datetime) else each for each in arguments))
        return result.to_datetime() if isinstance(result, Time) else result

    return call


def _next_version(version: Version, major: int, minor: int, patch: int) -> Version:
    prefix = "v" if version.Original().startswith("v") else ""
    return semver(f"{prefix}{major}.{minor}.{patch}")


_TIME: dict[str, Callable[..., Any]] = {
    "Add": lambda time, duration: time.add(_duration(duration)),
    "AddDate": lambda time, years, months, days: time.add_date(years, months, days),
    "After": Time.after,
    "Before": Time.before,
    "Compare": Time.compare,
    "Day": lambda time: time.day,
    "Equal": Time.equal,
    "Format": Time.format,
    "Hour": lambda time: time.hour,
    "IsZero": Time.is_zero,
    "Local": Time.local,
    "Minute": lambda time: time.minute,
    "Month": lambda time: time.month,
    "Nanosecond": lambda time: time.nanosecond,
    "Round": lambda time, duration: time.round(_duration(duration)),
    "Second": lambda time: time.second,
    "String": lambda time: as_text(time.to_datetime()),
    "Sub": Time.subtract,
    "Truncate": lambda time, duration: time.truncate(_duration(duration)),
    "UTC": Time.utc,
    "Unix": Time.unix,
    "UnixMicro": Time.unix_microseconds,
    "UnixMilli": Time.unix_milliseconds,
    "UnixNano": Time.unix_nanoseconds,
    "Weekday": lambda time: time.weekday,
    "Year": lambda time: time.year,
    "YearDay": lambda time: time.year_day,
}
_METHODS: dict[type, dict[str, Any]] = {
    datetime: {name: _on_time(method) for name, method in _TIME.items()},
    Duration: {
        "Hours": lambda it: it.nanoseconds / (3600 * 10**9),
        "Minutes": lambda it: it.nanoseconds / (60 * 10**9),
        "Seconds": lambda it: it.nanoseconds / 10**9,
        "Milliseconds": lambda it: int(it.nanoseconds / 10**6),
        "Nanoseconds": lambda it: it.nanoseconds,
        "String": str,
    },
    Version: {
        "Major": lambda it: it.Major,
        "Minor": lambda it: it.Minor,
        "Patch": lambda it: it.Patch,
        "Prerelease": Version.Prerelease,
        "Metadata": Version.Metadata,
        "Original": Version.Original,
        "String": str,
        "Compare": Version.Compare,
        "Equal": lambda it, other: it.Compare(other) == 0,
        "LessThan": lambda it, other: it.Compare(other) < 0,
        "GreaterThan": lambda it, other: it.Compare(other) > 0,
        "IncMajor": lambda it: _next_version(it, it.Major + 1, 0, 0),
        "IncMinor": lambda it: _next_version(it, it.Major, it.Minor + 1, 0),
        "IncPatch": lambda it: _next_version(it, it.Major, it.Minor, it.Patch + (not it.Prerelease())),
    },
    Certificate: {"Cert": lambda it: it.Cert, "Key": lambda it: it.Key},
    FileInfo: {
        "Name": lambda it: it.name,
        "IsDir": lambda it: it.size is None,
        "Size": lambda it: it.size or 0,
    },
}


def method_of(value: Any, name: str) -> Method | None:
    """Returns a function that takes the value and the method's arguments."""
    return next((methods.get(name) for kind, methods in _METHODS.items() if isinstance(value, kind)), None)
