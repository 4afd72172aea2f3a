"""Implements Spiff's operators on evaluated values."""

import operator
from typing import Any

from landscaper.base.errors import BadInput
from landscaper.base.values import as_text
from landscaper.templating.spiff import networks
from landscaper.templating.spiff.values import Tolerated, equal, is_nil, kind_of, type_of

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def concatenated(left: Any, right: Any) -> Any:
    if isinstance(left, list):
        return [*left, *right] if isinstance(right, list) else left if is_nil(right) else [*left, right]
    if isinstance(left, dict) and (isinstance(right, dict) or is_nil(right)):
        return left if is_nil(right) else left | right
    problem = f"{kind_of(left)} and {kind_of(right)} cannot be concatenated"
    if not isinstance(left, str | int | float) or not isinstance(right, str | int | float):
        raise BadInput(problem)
    text = as_text(left) + as_text(right)
    if float in (type(left), type(right)):
        raise Tolerated(problem, text)
    return text


def combined(sign: str, left: Any, right: Any) -> Any:
    problem = f'"{sign}" cannot take {kind_of(left)} and {kind_of(right)}'
    if sign in ("==", "!="):
        result = equal(left, right) == (sign == "==")
        is_unlike_text = isinstance(left, str) and type_of(right) in ("list", "map", "float")
        if is_nil(left) != is_nil(right) or is_unlike_text:
            raise Tolerated(problem, result)
        return result
    if kind_of(left) == kind_of(right) == "a string" and sign in _ORDERINGS:
        return _ORDERINGS[sign](left, right)
    if isinstance(left, str) and sign in networks.OPERATORS:
        try:
            return networks.OPERATORS[sign](left, right)
        except (TypeError, ValueError):
            raise BadInput(f"{problem}; a string must be an IP address or a CIDR range that fits") from None
    if kind_of(left) != "a number" or kind_of(right) != "a number":
        raise BadInput(f'"{sign}" takes numbers, not {kind_of(left)} and {kind_of(right)}')
    if sign in _ORDERINGS:
        return _ORDERINGS[sign](left, right)
    number = _ARITHMETIC[sign](left, right) if sign in _ARITHMETIC else _divided(sign, left, right)
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        raise BadInput("a number has grown past 64 bits")
    return number


def _divided(sign: str, left: float, right: float) -> float:
    if not right:
        raise BadInput("division by zero")
    if isinstance(left, float) or isinstance(right, float):
        if sign == "%":
            raise Tolerated('"%" takes whole numbers', left % right)
        return left / right
    # Go rounds towards zero.
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return quotient if sign == "/" else left - quotient * right
