"""Evaluates JSONPath in kubectl's dialect, by translating it into jsonpath-ng's expression tree.

Steps such as `..` multiply the values found, so each value that a step looks at or finds is charged to a
budget.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from landscaper.base.errors import BadInput
from landscaper.base.imports import lazy_module
from landscaper.base.limits import Budget, checked_size
from landscaper.formats.yaml import plain_scalar

if TYPE_CHECKING:
    import jsonpath_ng as ng
    from jsonpath_ng import JSONPath as _Step
else:
    ng = lazy_module("jsonpath_ng")
    _Step = object  # jsonpath-ng asks nothing of a step but `find`.

_MAX_STEPS = 100
_MAX_LENGTH = 4096
_MAX_VISITS = 200_000
_MAX_RESULT_SIZE = 16 * 2**20

# jsonpath-ng passes nothing but the data down its tree.
_BUDGET: ContextVar[Budget] = ContextVar("budget")

_QUOTED = r"""'[^']*'|"[^"]*\""""
_STEP = re.compile(
    rf"""(?P<dots>\.\.?)(?P<name>(?:\\.|[^.\[\]\\\s{{}}])*)
      | \[\s*\?\((?P<filter>(?:{_QUOTED}|[^()'"])*)\)\s*\]
      | \[(?P<subscript>(?:{_QUOTED}|[^\]'"])*)\]""",
    re.VERBOSE,
)
_FILTER = re.compile(rf"@(?P<path>(?:{_QUOTED}|[^\s=!<>'\"])*)\s*(?:(?P<op>[=!<>]=|[<>])\s*(?P<value>.+))?")
_SLICE = re.compile(r"(-?\d+)?:(-?\d+)?(?::([1-9]\d*))?")
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def new_budget() -> Budget:
    """Returns a budget for one path, or for several that are evaluated without a pause between them."""
    return Budget(
        _MAX_VISITS,
        f'the JSONPaths visit more than {_MAX_VISITS:,} values; name the fields in place of ".." and "*"',
    )


def find_all(path: str, value: Any, budget: Budget | None = None) -> list[Any]:
    _BUDGET.set(budget or new_budget())
    try:
        return [match.value for match in compiled(path).find(value)]
    except RecursionError:
        raise BadInput('the value is nested too deeply for ".." in a JSONPath') from None


def find_one(path: str, value: Any, budget: Budget | None = None) -> Any:
    """Returns the only match, or a list if there are several. Raises LookupError if there is none."""
    budget = budget or new_budget()
    matches = find_all(path, value, budget)
    if not matches:
        raise LookupError(path)
    if len(matches) == 1:
        return matches[0]
    # Matches can repeat and contain each other, so the list can be far larger than the value.
    room = Budget(_MAX_RESULT_SIZE, f"the JSONPath selects more than {_MAX_RESULT_SIZE // 2**20} MiB")
    for match in matches:
        if isinstance(match, str):
            room.spend(len(match))
        elif isinstance(match, dict | list):
            room.spend(size := checked_size(match))
            budget.spend(4 + size // 16)
    return matches


@lru_cache(maxsize=1024)
def split_at_last_name(path: str) -> tuple[str, str]:
    """Splits a path into the path to the maps that hold a field, and the field's name."""
    compiled(path)
    steps = _bare(path)
    *_, last = _STEP.finditer(steps)
    quoted = re.fullmatch(_QUOTED, (last["subscript"] or "").strip())
    if not quoted and (last["dots"] != "." or last["name"] in ("", "*")):
        raise BadInput(f'the JSONPath "{path}" must end with the name of a field')
    return steps[: last.start()], quoted[0][1:-1] if quoted else re.sub(r"\\(.)", r"\1", last["name"])


def _bare(path: str) -> str:
    rest = path.strip()
    if rest.startswith("{") and rest.endswith("}"):
        rest = rest[1:-1].strip()
    rest = rest.removeprefix("$")
    return rest if rest.startswith((".", "[")) else "." + rest


@lru_cache(maxsize=1024)
def compiled(path: str) -> ng.JSONPath:
    too_long = f"a JSONPath may have at most {_MAX_STEPS} steps and {_MAX_LENGTH:,} characters"
    if len(path) > _MAX_LENGTH:
        raise BadInput(too_long)
    rest = _bare(path)
    expression: ng.JSONPath = _Select(lambda value: [value])
    for _ in range(_MAX_STEPS + 1):
        if not rest:
            return expression
        step = _STEP.match(rest)
        selector = _selector(step) if step else None
        if not step or not selector:
            raise BadInput(f'cannot read the JSONPath "{path}" from "{rest}" on')
        combine = ng.Descendants if step["dots"] == ".." else ng.Child
        expression = combine(expression, selector)
        rest = rest[step.end() :]
    raise BadInput(too_long)


@dataclass
class _Select(_Step):
    """One step of a path. The steps of jsonpath-ng would index into strings and wrap scalars in lists."""

    pick: Callable[[Any], list[Any]]
    tries: int = 1
    """The number of names or indexes that `pick` looks up in one value."""

    def find(self, data: Any) -> list[ng.DatumInContext]:
        picked = self.pick(ng.DatumInContext.wrap(data).value)
        _BUDGET.get().spend(self.tries + len(picked))
        return [ng.DatumInContext(value) for value in picked]


def _selector(step: re.Match[str]) -> ng.JSONPath | None:
    if step["dots"]:
        if step["name"] == "*":
            return _Select(_members)
        return _fields([step["name"]]) if step["name"] else _Select(lambda value: [value])
    if step["filter"] is not None:
        return _filter(step["filter"].strip())
    subscript = step["subscript"].strip()
    if subscript == "*":
        return _Select(_members)
    if bounds := _SLICE.fullmatch(subscript):
        window = slice(*(int(bound) if bound else None for bound in bounds.groups()))
        return _Select(lambda value: _elements(value)[window])
    if re.fullmatch(r"-?\d+(\s*,\s*-?\d+)*", subscript):
        indexes = [int(index) for index in subscript.split(",")]
        return _Select(
            lambda value: [e for i in indexes for e in _elements(value)[i : i + 1 or None]],
            len(indexes),
        )
    if re.fullmatch(rf"({_QUOTED})(\s*,\s*({_QUOTED}))*", subscript):
        return _fields([name[1:-1] for name in re.findall(_QUOTED, subscript)])
    return None


def _fields(escaped: list[str]) -> ng.JSONPath:
    names = [re.sub(r"\\(.)", r"\1", name) for name in escaped]
    return _Select(
        lambda value: [value[n] for n in names if n in value] if isinstance(value, dict) else [],
        len(names),
    )


def _filter(source: str) -> ng.JSONPath | None:
    parts = _FILTER.fullmatch(source)
    if not parts:
        return None
    path, compare, literal = compiled(parts["path"]), _OPERATORS.get(parts["op"]), parts["value"] or ""
    wanted = literal[1:-1] if re.fullmatch(_QUOTED, literal) else plain_scalar(literal)

    def holds(found: Any) -> bool:
        try:
            return compare is None or bool(compare(found, wanted))
        except TypeError:
            return False

    return _Select(lambda value: [e for e in _elements(value) if any(holds(m.value) for m in path.find(e))])


def _elements(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _members(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else _elements(value)
