"""Merges maps of values, as a JSON merge patch does."""

from typing import Any


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Maps are merged, a null removes an entry, and anything else replaces it."""
    result = dict(base)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = merged(old if isinstance(old := result.get(name), dict) else {}, value)
        else:
            result[name] = value
    return result
