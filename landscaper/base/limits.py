"""Bounds the work that one tenant's values can cause, by counting steps, bytes and levels of nesting.

All tenants share one event loop. Counting, unlike a timeout, gives the same answer on every machine.
"""

import re
from dataclasses import dataclass
from typing import Any

import orjson

from landscaper.base.errors import BadInput

MAX_DEPTH = 100
# This is more than orjson writes, so an object that was cut can never be sent back to the API server.
_DEPTH_KEPT = 300
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+(?:([\[{])|[\]}])')


@dataclass
class Budget:
    """An amount of work that several steps share."""

    left: int
    problem: str
    """The message of the BadInput that is raised once the budget is spent."""

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise BadInput(self.problem)


def is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            member
            for each in level
            for member in (each.values() if isinstance(each, dict) else each)
            if isinstance(member, (dict, list))
        ]
    return bool(level)


def too_deep(what: str) -> BadInput:
    return BadInput(f"{what} is nested more than {MAX_DEPTH} levels deep")


def checked_size(value: Any) -> int:
    """Returns the value's size in bytes as JSON. Raises BadInput if it is nested too deeply."""
    if is_too_deep(value):
        raise too_deep("the value")
    return len(orjson.dumps(value))


def load_json(text: bytes | bytearray) -> Any:
    """Parses JSON from the API server, which stores objects that are nested more deeply than orjson reads.

    One such object must not end a watch or spoil a list, so its deepest parts are read as null. What remains
    is still too deep for `is_too_deep`.
    """
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return orjson.loads(_without_deepest(text))


def _without_deepest(text: bytes | bytearray) -> bytearray:
    kept, depth, position, copied = bytearray(), 0, 0, 0
    while found := _UP_TO_BRACKET.match(text, position):
        position = found.end()
        depth += 1 if found[1] else -1
        if found[1] and depth == _DEPTH_KEPT + 1:
            kept += text[copied : position - 1] + b"null"
            copied = len(text)
        elif not found[1] and depth == _DEPTH_KEPT:
            copied = position
    return kept + text[copied:]
