"""How Python values stand for Go's, and how they print.

None is an interface that holds nil, which is what a missing key gives. `NO_VALUE` is no value at all, which
is what a pipeline makes of that. The difference shows in `.missing.x`, which fails, and `(.missing).x`, which
does not.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from enum import IntEnum
from typing import Any

from gotime.go import Time
from gotpl.runtime.gofmt import sprintf
from gotpl.runtime.values import INVALID, UNTYPED_NIL

NO_VALUE: Any = INVALID
_VERB = re.compile(r"%[-+# \d.\[\]*]*+.", re.DOTALL)
_TIME_LAYOUT = "2006-01-02 15:04:05.999999999 -0700 MST"


class ExecutionError(Exception):
    pass


def is_nil(value: Any) -> bool:
    return value is None or value is NO_VALUE


def is_true(value: Any) -> bool:
    return not is_nil(value) and (
        bool(value) if isinstance(value, int | float | str | bytes | list | tuple | dict) else True
    )


def type_of(value: Any) -> str:
    return "time.Time" if isinstance(value, datetime) else formatted("%T", value)


def formatted(layout: str, *values: Any) -> str:
    verbs = [each for each in _VERB.findall(layout) if each != "%%"]
    if len(verbs) != len(values) or any(sign in "".join(verbs) for sign in "[*"):
        return sprintf(layout, *map(_printable, values))
    rest = iter(values)
    return _VERB.sub(lambda verb: "%" if verb[0] == "%%" else _with_verb(verb[0], next(rest)), layout)


def _with_verb(verb: str, value: Any) -> str:
    """Go applies a verb to each member of a list or map. gotpl does that only for some verbs."""
    if verb[-1] not in "vT" and isinstance(value, list | tuple):
        return f"[{' '.join('<nil>' if each is None else _with_verb(verb, each) for each in value)}]"
    if verb[-1] not in "vT" and isinstance(value, Mapping):
        pairs = (f"{_with_verb(verb, key)}:{_with_verb(verb, [value[key]])[1:-1]}" for key in sorted(value))
        return f"map[{' '.join(pairs)}]"
    return sprintf(verb, int(value) if verb[-1] == "d" and isinstance(value, IntEnum) else _printable(value))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else formatted("%v", value)


def time_of(value: datetime) -> Time:
    return Time.from_datetime(datetime.combine(value.date(), value.timetz()))


def _printable(value: Any) -> Any:
    if is_nil(value):
        return UNTYPED_NIL
    if isinstance(value, Mapping):
        return {key: _printable(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    if isinstance(value, datetime):
        return time_of(value).format(_TIME_LAYOUT)
    # Versions, durations and months have a String method.
    return value if type(value) in (bool, int, float, complex, str, bytes) else str(value)
