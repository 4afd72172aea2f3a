"""Finds the fields in which two JSON values differ."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

UNKNOWN = "(known after apply)"


class Difference(NamedTuple):
    path: str
    before: Any
    """The old value. Like `after`, it is None if the field is absent."""
    after: Any


def differences(before: Any, after: Any, path: str = "") -> Iterator[Difference]:
    """Yields a difference for each leaf that changed.

    Lists of maps with a `name` are matched by that name, so an insertion does not shift the other entries.
    """
    old, new = _members(before), _members(after)
    if old is not None and new is not None and (old or new):
        found = [
            each for step in old | new for each in differences(old.get(step), new.get(step), path + step)
        ]
        yield from found
        if not found and isinstance(before, list) and isinstance(after, list) and list(old) != list(new):
            yield Difference(path, *([each["name"] for each in side] for side in (before, after)))
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield Difference(path, before, after)


def holds_unknown(value: Any) -> bool:
    return UNKNOWN in json.dumps(value, default=str)


def _members(value: Any) -> dict[str, Any] | None:
    if value is None:
        return {}
    if isinstance(value, dict):
        return {_step(str(name)): each for name, each in value.items()}
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        return None
    named = {f"[name={each['name']}]": each for each in value if isinstance(each.get("name"), str)}
    return named if len(named) == len(value) else {f"[{index}]": each for index, each in enumerate(value)}


def _step(name: str) -> str:
    return f".{name}" if re.fullmatch(r"[-\w]+", name) else f"[{json.dumps(name, ensure_ascii=False)}]"
