"""Reads and merges JSON values, writes them as text, and converts their numbers as Go's JSON package does.

JSON has one kind of number, and Go reads it as a float.
"""

import json
from collections.abc import Callable
from typing import Any

_EXACT = 2**53


def whole_as_int(value: Any) -> Any:
    """Turns whole floats into integers, as Go does when it writes JSON: 1.0 becomes 1."""
    return each_number(
        value, lambda number: int(number) if abs(number) < 2**63 and number == int(number) else float(number)
    )


def exact_as_float(value: Any) -> Any:
    """Turns integers into floats, as Go does when it reads JSON, unless that would lose precision."""
    return each_number(value, lambda number: float(number) if abs(number) <= _EXACT else number)


def each_number(value: Any, convert: Callable[[float], float]) -> Any:
    if type(value) is dict:
        return {key: each_number(member, convert) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [each_number(member, convert) for member in value]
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


def overlaid(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Like `merged`, but a null stays. In Helm's values, it removes one of the chart's defaults."""
    both = (name for name in over if isinstance(over[name], dict) and isinstance(base.get(name), dict))
    return base | over | {name: overlaid(base[name], over[name]) for name in both}


def map_at(value: Any, *path: str) -> dict[str, Any]:
    """Returns the map at a path in a value that nothing has validated, or an empty one if there is none."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    """Returns a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
