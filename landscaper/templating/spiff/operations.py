"""Implements Spiff's operators and functions on evaluated values."""

import base64
import json
import operator
from collections.abc import Callable
from typing import Any

from landscaper.formats import yaml
from landscaper.formats.errors import BadInput

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def kind_of(value: Any) -> str:
    kinds = {
        bool: "a boolean",
        int: "a number",
        float: "a number",
        str: "a string",
        list: "a list",
        dict: "a map",
    }
    return "nil" if value is None else kinds.get(type(value), "no plain value")


def concatenated(left: Any, right: Any) -> Any:
    if isinstance(left, list):
        return [*left, *right] if isinstance(right, list) else left if right is None else [*left, right]
    if isinstance(left, dict) and isinstance(right, dict | None):
        return left | (right or {})
    if isinstance(left, str | int | float) and isinstance(right, str | int | float):
        return yaml.as_text(left) + yaml.as_text(right)
    raise BadInput(f"{kind_of(left)} and {kind_of(right)} cannot be concatenated")


def combined(sign: str, left: Any, right: Any) -> Any:
    if sign in ("==", "!="):
        # Spiff compares a string with a number or a boolean by its text.
        same = yaml.as_text(left) == yaml.as_text(right) if kind_of(left) != kind_of(right) else left == right
        return (same and (left is None) == (right is None)) == (sign == "==")
    if kind_of(left) == kind_of(right) == "a string" and sign in _ORDERINGS:
        return _ORDERINGS[sign](left, right)
    if kind_of(left) != "a number" or kind_of(right) != "a number":
        raise BadInput(f'"{sign}" takes numbers, not {kind_of(left)} and {kind_of(right)}')
    if sign in _ORDERINGS:
        return _ORDERINGS[sign](left, right)
    result = _ARITHMETIC[sign](left, right) if sign in _ARITHMETIC else _divided(sign, left, right)
    if not abs(result) < 2**63:
        raise BadInput("a number has grown past 64 bits")
    return result


def _divided(sign: str, left: float, right: float) -> float:
    if not right:
        raise BadInput("division by zero")
    if isinstance(left, float) or isinstance(right, float):
        return left / right if sign == "/" else left % right
    # Go rounds towards zero.
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return quotient if sign == "/" else left - quotient * right


def _join(separator: str, *values: Any) -> str:
    members = (member for value in values for member in (value if isinstance(value, list) else [value]))
    return separator.join(map(yaml.as_text, members))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "asjson": lambda value: json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":")),
    "asyaml": lambda value: yaml.dump(value, sort_keys=True),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64_decode": lambda text: base64.b64decode(text).decode(),
    "contains": lambda whole, part: part in whole,
    "join": _join,
    "keys": lambda given: sorted(given.keys()),
    "length": len,
    "split": lambda separator, text: text.split(separator) if separator else list(text),
}
