"""Evaluates parsed Spiff expressions."""

import base64
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.templating.spiff.documents import Cell, Scope, Unevaluated, found_in, plain
from landscaper.templating.spiff.lambdas import SELF, Lambda, as_function, as_lambda, looped
from landscaper.templating.spiff.operators import combined, concatenated
from landscaper.templating.spiff.references import anchored, counted, looked_up, member, sliced
from landscaper.templating.spiff.syntax import PROJECTED, Node, has_expressions, parsed, unsupported
from landscaper.templating.spiff.values import ABSENT, UNDEFINED, Tolerated, is_nil, is_true, kind_of, type_of

# These need the scope, or their arguments before evaluation.
SPECIAL_FUNCTIONS = ("valid", "defined", "require", "catch", "stub", "eval", "merge", "parse", "read")
_TAKE_LAMBDAS = ("sort", "replace", "replace_match")


@dataclass(frozen=True)
class Evaluator:
    functions: Mapping[str, Callable[..., Any]]
    has_fixed_keys: Callable[[object], bool]
    files: Folder

    def __call__(self, node: Node, scope: Scope) -> Any:
        return plain(self._lazily(node, scope))

    def _lazily(self, node: Node, scope: Scope) -> Any:
        """Evaluates only the fields along a path, so that a map can refer to its own fields."""
        try:
            return self._value(node, scope)
        except Tolerated as error:
            if scope.catches:
                raise BadInput(str(error)) from None
            return error.value

    def _value(self, node: Node, scope: Scope) -> Any:
        parts = node.parts
        match node.kind:
            case "constant":
                return node.value
            case "undefined":
                return UNDEFINED
            case "name":
                return looked_up(node.value, scope)
            case "anchor":
                return anchored(node.value, scope)
            case "index":
                return self._indexed(self._lazily(parts[0], scope), self._members(parts[1:], scope))
            case "list":
                return [each for each in self._members(parts, scope, UNDEFINED) if each is not UNDEFINED]
            case "range":
                return counted(*self._members(parts, scope))
            case "slice":
                return sliced(*self._members(parts, scope))
            case "projection":
                return self._projected(self(parts[0], scope), parts[1], scope)
            case "map":
                return self._map(parts, scope)
            case "scoped":
                return self(parts[1], scope.within(self(parts[0], scope)))
            case "alternative":
                first, _ = self._attempt(parts[0], scope)
                is_unusable = is_nil(first) if node.value == "//" else first is UNDEFINED
                return self(parts[1], scope) if is_unusable else first
            case "conditional":
                return self(parts[1] if is_true(self(parts[0], scope)) else parts[2], scope)
            case "concatenation":
                return concatenated(self(parts[0], scope), self(parts[1], scope))
            case "binary":
                return self._binary(node.value, parts, scope)
            case "negation":
                return not is_true(self(parts[0], scope))
            case "instantiation":
                return _instance(self(parts[0], scope), scope)
            case "merge":
                return None if node.value.path == ("none",) else _from_stub(scope.stub_for(node.value))
            case "function":
                head = node.value
                defaults = dict(zip(head.optional, self._members(parts[1:], scope), strict=True))
                return Lambda(head.names, parts[0], scope, defaults, head.is_variadic, head.is_inline)
            case "lambda":
                given = self(parts[0], scope)
                return as_lambda(self._eval(scope, given) if isinstance(given, str) else given)
            case "call" | "currying":
                return self._call(node, scope)
            case "catch":
                value, error = self._attempt(parts[0], scope)
                function = as_lambda(self(parts[1], scope))
                return function.call(scope, [_defined(value), error][: len(function.parameters)])
            case _:
                return looped(node.value, scope, *(self(part, scope) for part in parts))

    def _attempt(self, node: Node, scope: Scope) -> tuple[Any, str | None]:
        try:
            return self(node, replace(scope, catches=True)), None
        except BadInput as error:
            return UNDEFINED, str(error)

    def _members(self, nodes: tuple[Node, ...], scope: Scope, undefined: Any = None) -> list[Any]:
        members = []
        for node in nodes:
            if node.kind != "expansion":
                members.append(undefined if (value := self(node, scope)) is UNDEFINED else value)
            elif isinstance(expanded := self(node.parts[0], scope), list):
                members += expanded
            else:
                raise BadInput(f'"..." needs a list, not {kind_of(expanded)}')
        return members

    def _indexed(self, holder: Any, keys: list[Any]) -> Any:
        for key in keys[0] if len(keys) == 1 and isinstance(keys[0], list) else keys:
            is_anchor = isinstance(holder, Scope) and isinstance(key, str)
            holder = looked_up(key, holder) if is_anchor else member(holder, key, self.has_fixed_keys(holder))
        return holder

    def _projected(self, source: Any, path: Node, scope: Scope) -> list[Any]:
        if not isinstance(source, list | dict):
            raise BadInput(f"a projection takes a list or a map, not {kind_of(source)}")
        entries = [source[key] for key in sorted(source)] if isinstance(source, dict) else source
        return [self(path, scope.within({PROJECTED: each})) for each in entries]

    def _map(self, parts: tuple[Node, ...], scope: Scope) -> dict[str, Any]:
        members = self._members(parts, scope, UNDEFINED)
        if any(not isinstance(key, str) for key in members[::2]):
            raise BadInput("the key of a map must be a string")
        pairs = zip(members[::2], members[1::2], strict=True)
        return {key: value for key, value in pairs if value is not UNDEFINED}

    def _binary(self, sign: str, parts: tuple[Node, ...], scope: Scope) -> Any:
        left = self(parts[0], scope)
        if sign not in ("-and", "-or"):
            return combined(sign, left, self(parts[1], scope))
        if type(left) is not int and is_true(left) == (sign == "-or"):
            return sign == "-or"
        right = self(parts[1], scope)
        if type(left) is int and type(right) is int:
            return left | right if sign == "-or" else left & right
        return (any if sign == "-or" else all)(map(is_true, (left, right)))

    def _call(self, node: Node, scope: Scope) -> Any:
        callee, given = node.parts[0], tuple(each for each in node.parts[1:] if each.kind != "named")
        named = {each.value: self(each.parts[0], scope) for each in node.parts[1:] if each.kind == "named"}
        name: str = callee.value if callee.kind == "name" else ""
        if name not in self.functions and name not in SPECIAL_FUNCTIONS:
            function, arguments = as_lambda(self(callee, scope)), self._members(given, scope)
            is_call = node.kind == "call"
            return function.call(scope, arguments, named) if is_call else function.curried(arguments, named)
        if named:
            raise BadInput(f"{name}() takes no named arguments")
        if node.kind == "currying":
            first = (Node("constant", each) for each in self._members(given, scope))
            rest = Node("expansion", parts=(Node("name", "rest"),))
            return Lambda(("rest",), Node("call", parts=(callee, *first, rest)), scope, is_variadic=True)
        if name in ("valid", "defined", "require", "catch"):
            return _probed(name, [self._attempt(each, scope) for each in given])
        if name == "type" and len(given) == 1 and given[0].kind != "expansion":
            return type_of(self(given[0], scope))
        if name == "stub":
            return self._stub(given, scope)
        return self._applied(name, self._members(given, scope), scope)

    def _applied(self, name: str, arguments: list[Any], scope: Scope) -> Any:
        special: dict[str, Callable[..., Any]] = {
            "eval": partial(self._eval, scope),
            "merge": partial(_cascaded, scope),
            "parse": partial(_document, scope),
            "read": partial(self._read, scope),
        }
        given = (
            as_function(each, scope) if name in _TAKE_LAMBDAS and isinstance(each, Lambda) else each
            for each in arguments
        )
        try:
            return (special.get(name) or self.functions[name])(*given)
        except RecursionError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RuntimeError):
            kinds = ", ".join(map(kind_of, arguments)) or "nothing"
            raise BadInput(f"{name}() cannot take {kinds}, or not these values") from None

    def _eval(self, scope: Scope, text: str) -> Any:
        body = parsed(text).body
        return self(body, scope) if body else None

    def _read(self, scope: Scope, path: str, mode: str = "") -> Any:
        usual = "yaml" if path.endswith((".yaml", ".yml", ".json")) else "text"
        content = self.files.read(path.lstrip("/"))
        if mode == "binary":
            return "\n".join(textwrap.wrap(base64.b64encode(content).decode(), 60))
        return _document(scope, content.decode(), mode or usual)

    def _stub(self, given: tuple[Node, ...], scope: Scope) -> Any:
        path = (given[0].path or self(given[0], scope)) if given else UNDEFINED
        if path is UNDEFINED:
            return _from_stub(scope.own_stub)
        if not isinstance(path, str | list | tuple):
            raise BadInput(f"stub() takes a path, not {kind_of(path)}")
        return _from_stub(found_in(scope.whole_stub, *(path.split(".") if isinstance(path, str) else path)))


def _defined(value: Any) -> Any:
    return None if value is UNDEFINED else value


def _from_stub(value: Any) -> Any:
    if value is ABSENT:
        raise BadInput("there is nothing to merge, since no earlier run has kept this value with &state")
    return value


def _probed(name: str, attempts: list[tuple[Any, str | None]]) -> Any:
    if name in ("valid", "defined"):
        return not any(is_nil(value) if name == "valid" else value is UNDEFINED for value, _ in attempts)
    if len(attempts) != 1:
        raise BadInput(f"{name}() takes one argument")
    value, error = attempts[0]
    if name == "catch":
        return {"valid": not error, "error": error or ""} | ({} if error else {"value": _defined(value)})
    if is_nil(value):
        raise BadInput(f"a required value is missing: {error or 'it is nil'}")
    return value


def _instance(template: Any, scope: Scope) -> Any:
    if not isinstance(template, Unevaluated):
        raise BadInput(f'"*" needs a &template, not {kind_of(template)}')
    inner = replace(scope.within({SELF: template}), catches=False)
    return Cell(template.raw, inner, template.path, instantiating=True).value()


def _cascaded(scope: Scope, *given: Any) -> Any:
    """Evaluates the maps from the last to the first, each with those after it as its stub."""
    stub: Any = ABSENT
    for each in reversed(given[0] if isinstance(given[0], list) else given):
        if isinstance(each, dict) and has_expressions(each):
            raise unsupported("an expression in a string that is given to merge()")
        template = each if isinstance(each, Unevaluated) else Unevaluated(dict(each.items()), [], scope)
        result = plain(
            _instance(template, replace(scope, whole_stub=stub, stub=stub, own_stub=stub, root=None))
        )
        stub = dict(_overlaid(result, stub))
    return result


def _overlaid(base: dict[str, Any], over: Any) -> Iterator[tuple[str, Any]]:
    yield from base.items()
    for key, value in over.items() if isinstance(over, dict) else ():
        is_map = isinstance(value, dict) and isinstance(base.get(key), dict)
        yield key, dict(_overlaid(base[key], value)) if is_map else value


def _document(scope: Scope, text: str, mode: str = "import") -> Any:
    if mode == "text":
        return text
    if mode not in ("import", "importmulti", "yaml", "multiyaml", "template", "templates"):
        raise unsupported(f'the mode "{mode}"')
    found: list[Any] = [each.value for each in yaml.documents(text)]
    if not mode.startswith("import"):
        found = [Unevaluated(each, [], scope) for each in found]
    if mode.endswith("yaml"):
        found = [plain(_instance(each, scope)) for each in found]
    if mode in ("importmulti", "multiyaml", "templates"):
        return found
    if len(found) > 1:
        raise BadInput(f'the mode "{mode}" takes one YAML document, and there are {len(found)}')
    return found[0] if found else None
