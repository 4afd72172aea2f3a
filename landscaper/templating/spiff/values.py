"""Spiff's types, and its rules for truth, equality and turning a value into text."""

import re
from typing import Any

from landscaper.base.errors import BadInput

UNDEFINED: Any = object()
"""The value of `~~`. A field or list entry with this value is left out."""
ABSENT: Any = object()
"""The result of looking for something that is not there."""

BOOLEAN_WORDS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}
_TYPES = {bool: "bool", int: "int", float: "float", str: "string", list: "list", dict: "map"}
_KINDS = {"bool": "a boolean", "int": "a number", "float": "a number", "nil": "nil", "undef": "nil"}


class Opaque:
    """A lambda or a template. It helps to compute a result, but is not part of it."""

    type_name: str


class Keyed(list[Any]):
    """A list whose entries are addressed by another field than `name`, or by none."""

    key: str | None


class Tolerated(BadInput):
    """Spiff fails here although the meaning is plain. `value` is used unless something catches failures."""

    def __init__(self, problem: str, value: Any) -> None:
        super().__init__(problem)
        self.value = value


def key_field(entries: list[Any]) -> str | None:
    return entries.key if isinstance(entries, Keyed) else "name"


def with_key_field(entries: list[Any], key: str | None) -> list[Any]:
    if key == "name":
        return entries
    keyed = Keyed(entries)
    keyed.key = key
    return keyed


def type_of(value: Any) -> str:
    if isinstance(value, Opaque):
        return value.type_name
    if value is UNDEFINED:
        return "undef"
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "nil")


def kind_of(value: Any) -> str:
    return _KINDS.get(type_of(value), f"a {type_of(value)}")


def is_nil(value: Any) -> bool:
    return value is None or value is UNDEFINED


def is_true(value: Any) -> bool:
    return isinstance(value, float) or (value is not UNDEFINED and bool(value))


def as_text(value: Any) -> str:
    if not isinstance(value, str | int):
        raise TypeError
    return str(value).lower() if isinstance(value, bool) else str(value)


def equal(left: Any, right: Any) -> bool:
    """The right value is converted to the type of the left one, so the order matters."""
    match type_of(left), type_of(right):
        case "list", "list":
            return len(left) == len(right) and all(map(equal, left, right))
        case "map", "map":
            return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
        case "string", "int" | "bool":
            return bool(left == as_text(right))
        case "int", "string":
            return bool(re.fullmatch(r"[-+]?[0-9]{1,19}", right) and left == int(right))
        case "bool", "string":
            return left is BOOLEAN_WORDS.get(right.lower())
        case "bool", "int" | "float":
            return False
    return bool(left == right) or (is_nil(left) and is_nil(right))
