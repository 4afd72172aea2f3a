"""Spiff's functions on lists, maps, numbers and versions, and the table of all functions on values."""

import json
import math
import re
from collections.abc import Callable
from functools import cmp_to_key, partial, reduce
from string import ascii_lowercase, digits
from typing import Any

from semantic_version import Version

from landscaper.base.errors import BadInput
from landscaper.base.values import each_number
from landscaper.formats import yaml
from landscaper.formats.versions import parse_range, parse_version
from landscaper.templating.spiff import networks, strings
from landscaper.templating.spiff.values import BOOLEAN_WORDS, as_text, equal, key_field, type_of

_MATH = ("sin", "cos", "sinh", "cosh", "asin", "acos", "asinh", "acosh", "sqrt", "exp", "log", "log10")
_JSON_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value


def _index(whole: Any, part: Any, last: bool = False) -> int:
    if isinstance(whole, str):
        return (bytes.rfind if last else bytes.find)(whole.encode(), as_text(part).encode())
    found = [index for index, each in enumerate(_list(whole)) if part is not None and equal(each, part)]
    return found[-last] if found else -1


def _contains(whole: Any, part: Any) -> bool:
    return isinstance(part, str) and part in whole if isinstance(whole, dict) else _index(whole, part) >= 0


def _element(whole: Any, key: Any) -> Any:
    if isinstance(whole, dict):
        return whole[key]
    if int(as_text(key)) < 0:
        raise ValueError
    return _list(whole)[int(key)]


def _uniq(entries: Any) -> list[Any]:
    kept: list[Any] = []
    for entry in _list(entries):
        kept += [] if any(equal(entry, each) for each in kept) else [entry]
    return kept


def _intersect(*lists: Any) -> list[Any]:
    def common(left: list[Any], right: list[Any]) -> list[Any]:
        return [each for each in left if any(equal(each, other) for other in right)]

    return reduce(common, [_list(each) for each in lists if each is not None] or [[]])


def _sort(entries: Any, compare: Callable[[Any, Any], Any] | None = None) -> list[Any]:
    if not compare:
        return sorted(_list(entries))

    def order(left: Any, right: Any) -> int:
        result = compare(left, right)
        return -1 if result is True or result < 0 else 0

    return sorted(_list(entries), key=cmp_to_key(order))


def _list_to_map(entries: Any, key: str = "") -> dict[str, Any]:
    key = key or key_field(_list(entries)) or "name"
    return {
        str.strip(entry[key], ""): {name: value for name, value in entry.items() if name != key}
        for entry in _list(entries)
    }


def _makemap(*given: Any) -> dict[str, Any]:
    if len(given) == 1:
        return {as_text(each["key"]): each["value"] for each in _list(given[0])}
    return dict(zip(map(as_text, given[::2]), given[1::2], strict=True))


def _asjson(value: Any) -> str:
    whole = each_number(
        value, lambda number: int(number) if abs(number) < 1e21 and number % 1 == 0 else number
    )
    text = json.dumps(whole, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    return text.translate(_JSON_ESCAPES)


def _string(value: Any, base: int = 10) -> str:
    if isinstance(value, float):
        return str(strings.FUNCTIONS["format"]("%g", value))
    if base == 10:
        return as_text(value)
    if not 2 <= base <= 36:
        raise ValueError
    rest, digit = divmod(abs(int(value)), base)
    return (
        f"{'-' if value < 0 else ''}{_string(rest, base) if rest else ''}{(digits + ascii_lowercase)[digit]}"
    )


def _number(kind: type, value: Any) -> Any:
    if isinstance(value, str) and ("_" in value or value != value.strip()):
        raise ValueError
    return kind(value)


def _bool(value: Any) -> bool:
    if isinstance(value, list | dict):
        raise TypeError
    return BOOLEAN_WORDS[value.lower()] if value and isinstance(value, str) else bool(value)


def _version(text: str) -> Version:
    if not re.fullmatch(r"v?\d+(\.\d+){0,2}([-+][-+.\w]+)?", text, re.ASCII):
        raise BadInput(f'"{text}" is no semantic version')
    return parse_version(text)


def _semversort(*versions: Any) -> list[str]:
    given = versions[0] if len(versions) == 1 and isinstance(versions[0], list) else versions
    return sorted(given, key=_version)


def _semvercmp(left: str, right: str) -> int:
    first, second = _version(left), _version(right)
    return int(first > second) - int(first < second)


def _semvermatch(version: str, *ranges: str) -> bool:
    parsed = _version(version)
    return all(parse_range(each).admits(parsed) for each in ranges)


def _semvervalidate(version: str, *ranges: str) -> str:
    if not _semvermatch(version, *ranges):
        raise BadInput(f"the version {version} is not within {' and '.join(ranges)}")
    return version


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **strings.FUNCTIONS,
    **networks.FUNCTIONS,
    "compact": lambda entries: [each for each in _list(entries) if each or isinstance(each, int | float)],
    "contains": _contains,
    "element": _element,
    "index": lambda whole, part: _index(whole, part),
    "intersect": _intersect,
    "keys": lambda given: sorted(given.keys()),
    "lastindex": partial(_index, last=True),
    "length": lambda value: len(value.encode() if isinstance(value, str) else value),
    "list_to_map": _list_to_map,
    "makemap": _makemap,
    "reverse": lambda entries: _list(entries)[::-1],
    "sort": _sort,
    "uniq": _uniq,
    "asjson": _asjson,
    "asyaml": lambda value: yaml.dump(json.loads(json.dumps(value)), sort_keys=True),
    "bool": _bool,
    "float": partial(_number, float),
    "integer": partial(_number, int),
    "string": _string,
    "type": type_of,
    **{name: getattr(math, name) for name in (*_MATH, "floor", "ceil")},
    "abs": abs,
    "round": lambda number: int(math.copysign(math.floor(abs(number) + 0.5), number)),
    "roundtoeven": lambda number: round(number),
    "semver": lambda text: str(_version(text)),
    "semvercmp": _semvercmp,
    "semvermajor": lambda text: _version(text).major,
    "semvermatch": _semvermatch,
    "semvermetadata": lambda text: ".".join(_version(text).build),
    "semverminor": lambda text: _version(text).minor,
    "semverpatch": lambda text: _version(text).patch,
    "semverprerelease": lambda text: ".".join(_version(text).prerelease),
    "semverrelease": lambda text: ("v" if text.startswith("v") else "") + str(_version(text).truncate()),
    "semversort": _semversort,
    "semvervalidate": _semvervalidate,
}
