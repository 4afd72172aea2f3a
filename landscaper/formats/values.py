"""Converts numbers the way Go's JSON package does, and merges JSON values.

JSON has one kind of number, and Go reads it as a float.
"""

from collections.abc import Callable
from typing import Any

_EXACT = 2**53


def whole_as_int(value: Any) -> Any:
    """Turns whole floats into integers, as Go does when it writes JSON: 1.0 becomes 1."""
    return _each_number(
        value, lambda number: int(number) if abs(number) < 2**63 and number == int(number) else float(number)
    )


def exact_as_float(value: Any) -> Any:
    """Turns integers into floats, as Go does when it reads JSON, unless that would lose precision."""
    return _each_number(value, lambda number: float(number) if abs(number) <= _EXACT else number)


def _each_number(value: Any, convert: Callable[[float], float]) -> Any:
    if type(value) is dict:
        return {key: _each_number(member, convert) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_each_number(member, convert) for member in value]
    return convert(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Applies a JSON merge patch: maps are merged, a null removes an entry, and other values replace it."""
    result = dict(base)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = merged(old if isinstance(old := result.get(name), dict) else {}, value)
        else:
            result[name] = value
    return result
