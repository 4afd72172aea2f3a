"""Evaluates parsed Spiff expressions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from landscaper.api.meta.causes import Reason
from landscaper.formats.errors import BadInput, suggestion
from landscaper.templating.spiff.documents import UNDEFINED, Cell, Scope, Section, Unevaluated, plain
from landscaper.templating.spiff.operations import combined, concatenated, kind_of
from landscaper.templating.spiff.syntax import Node

PROBES = ("valid", "defined")
_ABSENT = object()


@dataclass(frozen=True)
class Lambda:
    parameters: tuple[str, ...]
    body: Node
    scope: Scope

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != len(self.parameters):
            raise BadInput(
                f"a lambda with {len(self.parameters)} parameters was given {len(arguments)} values"
            )
        scope = self.scope.within(dict(zip(self.parameters, arguments, strict=True)))
        return scope.evaluate(self.body, scope)


@dataclass(frozen=True)
class Evaluator:
    functions: Mapping[str, Callable[..., Any]]
    has_fixed_keys: Callable[[object], bool]

    def __call__(self, node: Node, scope: Scope) -> Any:
        return plain(self._lazily(node, scope))

    def _lazily(self, node: Node, scope: Scope) -> Any:
        """Evaluates only the fields along a path, so that a map can refer to its own fields."""
        parts = node.parts
        match node.kind:
            case "constant":
                return node.value
            case "undefined":
                return UNDEFINED
            case "name" | "root":
                return _looked_up(node.value, _root_scope(scope) if node.kind == "root" else scope)
            case "index":
                holder = self._lazily(parts[0], scope)
                return _member(holder, self(parts[1], scope), self.has_fixed_keys(holder))
            case "list":
                return [value for part in parts if (value := self(part, scope)) is not UNDEFINED]
            case "map":
                return self._map(parts, scope)
            case "alternative":
                first = self._attempt(parts[0], scope)
                return self(parts[1], scope) if first is UNDEFINED else first
            case "conditional":
                return self(parts[1] if _is_true(self(parts[0], scope)) else parts[2], scope)
            case "concatenation":
                return concatenated(self(parts[0], scope), self(parts[1], scope))
            case "binary":
                return self._binary(node.value, parts, scope)
            case "negation":
                return not _is_true(self(parts[0], scope))
            case "instantiation":
                return _instance(self(parts[0], scope), scope)
            case "function":
                return Lambda(node.value, parts[0], scope)
            case "call":
                return self._call(parts[0], parts[1:], scope)
            case _:
                return _looped(node.kind, *(self(part, scope) for part in parts))

    def _attempt(self, node: Node, scope: Scope) -> Any:
        try:
            return self(node, scope)
        except BadInput:
            return UNDEFINED

    def _map(self, assignments: tuple[Node, ...], scope: Scope) -> dict[str, Any]:
        pairs = [[self(part, scope) for part in assignment.parts] for assignment in assignments]
        if any(not isinstance(key, str) for key, _ in pairs):
            raise BadInput("the key of a map must be a string")
        return {key: value for key, value in pairs if value is not UNDEFINED}

    def _binary(self, sign: str, parts: tuple[Node, ...], scope: Scope) -> Any:
        left = self(parts[0], scope)
        if sign in ("-and", "-or") and _is_true(left) == (sign == "-or"):
            return sign == "-or"
        right = self(parts[1], scope)
        return _is_true(right) if sign in ("-and", "-or") else combined(sign, left, right)

    def _call(self, callee: Node, given: tuple[Node, ...], scope: Scope) -> Any:
        name: str = callee.value if callee.kind == "name" else ""
        if name in PROBES:
            values = (self._attempt(each, scope) for each in given)
            return all(
                value is not UNDEFINED and (value is not None or name == "defined") for value in values
            )
        arguments = [self(each, scope) for each in given]
        if name not in self.functions:
            return _as_lambda(self(callee, scope))(*arguments)
        try:
            return self.functions[name](*arguments)
        except (AttributeError, TypeError, ValueError, RuntimeError):
            raise BadInput(
                f"{name}() cannot take {', '.join(map(kind_of, arguments)) or 'nothing'}"
            ) from None


def _is_true(value: Any) -> bool:
    return value is not UNDEFINED and bool(value)


def _root_scope(scope: Scope) -> Scope:
    while scope.outer and scope.outer.outer:
        scope = scope.outer
    return scope


def _looked_up(name: str, innermost: Scope) -> Any:
    scope: Scope | None = innermost
    known: list[str] = []
    circular = False
    while scope:
        # In `port: (( port ))`, the reference means the `port` of an outer scope.
        if isinstance(scope.names, Section) and (cell := scope.names.cells.get(name)) and cell.busy:
            circular = True
        elif (found := _field(scope.names, name)) is not _ABSENT:
            return found
        known += scope.names.cells if isinstance(scope.names, Section) else scope.names
        scope = scope.outer
    if circular:
        raise BadInput(f'"{name}" refers to itself')
    raise BadInput(f'"{name}" is not defined{suggestion(name, known)}', code=Reason.UNDEFINED_VARIABLE)


def _field(holder: Section | Mapping[str, Any], name: str) -> Any:
    if not isinstance(holder, Section):
        return holder.get(name, _ABSENT)
    found = holder.cells[name].value() if name in holder.cells else holder.merged().get(name, UNDEFINED)
    return _ABSENT if found is UNDEFINED else found


def _member(holder: Any, key: Any, has_fixed_keys: bool) -> Any:
    if isinstance(holder, Section | dict) and isinstance(key, str):
        if (found := _field(holder, key)) is not _ABSENT:
            return found
        known = holder.cells if isinstance(holder, Section) else holder
        code = Reason.UNDEFINED_VARIABLE if has_fixed_keys else ""
        raise BadInput(f'there is no key "{key}"{suggestion(key, known)}', code=code)
    if isinstance(holder, list) and isinstance(key, str):
        for entry in holder:
            if isinstance(entry, Section | dict) and _field(entry, "name") == key:
                return entry
        raise BadInput(f'the list has no entry with the name "{key}"')
    if isinstance(holder, list) and type(key) is int:
        if -len(holder) <= key < len(holder):
            return holder[key]
        raise BadInput(f"a list of {len(holder)} has no entry {key}")
    raise BadInput(f"{kind_of(plain(holder))} cannot be indexed by {kind_of(key)}")


def _instance(template: Any, scope: Scope) -> Any:
    if not isinstance(template, Unevaluated):
        raise BadInput(f'"*" needs a &template, not {kind_of(template)}')
    return Cell(template.raw, scope, template.path, instantiating=True).value()


def _as_lambda(value: Any) -> Lambda:
    if not isinstance(value, Lambda):
        raise BadInput(f"{kind_of(value)} cannot be called")
    return value


def _looped(kind: str, members: Any, *rest: Any) -> Any:
    function = _as_lambda(rest[-1])
    if not isinstance(members, list | dict | None):
        raise BadInput(f"sum[] and map[] take a list or a map, not {kind_of(members)}")
    pairs = sorted(members.items()) if isinstance(members, dict) else list(enumerate(members or []))
    # The key is passed only if the lambda has a parameter for it.
    skip = int(len(function.parameters) - (kind == "sum") == 1)
    if kind == "sum":
        total = rest[0]
        for pair in pairs:
            total = function(total, *pair[skip:])
        return total
    results = {str(pair[0]): result for pair in pairs if (result := function(*pair[skip:])) is not UNDEFINED}
    return results if kind == "mapped_map" else list(results.values())
