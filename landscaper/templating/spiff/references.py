"""Looks up names in scopes, and members in maps and lists."""

from collections.abc import Mapping
from typing import Any

from landscaper.api.meta.causes import Reason
from landscaper.base.errors import BadInput, suggestion
from landscaper.templating.spiff.documents import Scope, Section, Temporary, Unevaluated, plain
from landscaper.templating.spiff.lambdas import SELF, Lambda
from landscaper.templating.spiff.values import ABSENT, Tolerated, key_field, kind_of

MAX_RANGE = 100_000


def looked_up(name: str, innermost: Scope) -> Any:
    known: list[str] = []
    circular, definition = False, None
    for scope in innermost.chain():
        # In `port: (( port ))`, the reference means the `port` of an outer scope.
        if isinstance(scope.names, Section) and (cell := scope.names.cells.get(name)) and cell.busy:
            circular = True
        elif (found := _field(scope.names, name)) is not ABSENT:
            return found
        known += scope.names.cells if isinstance(scope.names, Section) else scope.names
        definition = definition or (None if isinstance(scope.names, Section) else scope.names.get(SELF))
    if circular:
        raise BadInput(f'"{name}" refers to itself')
    problem = f'"{name}" is not defined{suggestion(name, known)}'
    if isinstance(definition, Lambda) and definition.scope is not innermost:
        raise Tolerated(problem, looked_up(name, definition.scope))
    raise BadInput(problem, code=Reason.UNDEFINED_VARIABLE)


def anchored(anchor: str, scope: Scope) -> Scope:
    """Returns where to look after `.` (the root), `__` (the nearest map) or `___` (the bindings)."""
    chain = list(scope.chain())
    if anchor == "__":
        return next((each for each in chain if isinstance(each.names, Section)), chain[-1])
    return scope.root if anchor == "." and scope.root else chain[-1]


def _field(holder: Section | Mapping[str, Any], name: str) -> Any:
    return holder.field(name) if isinstance(holder, Section) else holder.get(name, ABSENT)


def member(holder: Any, key: Any, has_fixed_keys: bool) -> Any:
    if isinstance(holder, Lambda | Unevaluated) and isinstance(key, str):
        return looked_up(key, _definition_of(holder))
    if isinstance(holder, Section | dict) and isinstance(key, str):
        if (found := _field(holder, key)) is not ABSENT:
            return found
        known = holder.cells if isinstance(holder, Section) else holder
        code = Reason.UNDEFINED_VARIABLE if has_fixed_keys else ""
        raise BadInput(f'there is no key "{key}"{suggestion(key, known)}', code=code)
    if isinstance(holder, list) and isinstance(key, str):
        field, name = key.split(":", 1) if ":" in key else (key_field(holder) or "", key)
        for entry in map(_unwrapped, holder):
            if isinstance(entry, Section | dict) and _field(entry, field) == name:
                return entry
        raise BadInput(f'the list has no entry with the {field or "key"} "{name}"')
    if isinstance(holder, list) and type(key) is int:
        if -len(holder) <= key < len(holder):
            return _unwrapped(holder[key])
        raise BadInput(f"a list of {len(holder)} has no entry {key}")
    raise BadInput(f"{kind_of(plain(holder))} cannot be indexed by {kind_of(key)}")


def _unwrapped(entry: Any) -> Any:
    return entry.value if isinstance(entry, Temporary) else entry


def _definition_of(holder: Lambda | Unevaluated) -> Scope:
    """Returns the map in which it is written, even if it is part of another lambda."""
    for scope in holder.scope.chain():
        if isinstance(scope.names, Section):
            break
        if SELF in scope.names:
            return _definition_of(scope.names[SELF])
    return scope


def counted(first: Any, last: Any) -> list[int]:
    if type(first) is not int or type(last) is not int:
        raise BadInput(f"a range takes two whole numbers, not {kind_of(first)} and {kind_of(last)}")
    if abs(last - first) >= MAX_RANGE:
        raise BadInput(f"a range can have at most {MAX_RANGE} entries")
    return list(range(first, last + 1) if first <= last else range(first, last - 1, -1))


def sliced(entries: Any, first: Any, last: Any) -> list[Any]:
    """Both ends are included. Negative ones count from the end of the list."""
    if not isinstance(entries, list) or not {type(first), type(last)} <= {int, type(None)}:
        raise BadInput(f"a slice takes a list and whole numbers, not {kind_of(entries)}")
    first = first if first is not None else -len(entries) if (last or 0) < 0 else 0
    last = last if last is not None else -1 if first < 0 else len(entries) - 1
    if first <= last and (first < 0 <= last or first < -len(entries) or last >= len(entries)):
        raise BadInput(f"a list of {len(entries)} has no entries {first} to {last}")
    return [entries[index] for index in range(first, last + 1)]
