"""Parses Spiff expressions, the text between (( and )).

The operators bind in this order, from loosest to tightest: `||` and `//`, `? :`, juxtaposition,
`-or` and `-and`, comparisons, `+ -`, `* / %`.

Spaces matter: `a-b` is a name and `a - b` a subtraction; `a[1]` is an index and `a [1]` a concatenation.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from landscaper.base.errors import BadInput, shortened
from landscaper.formats.yaml import KeyPath

MAX_DEPTH = 50
PROJECTED = "[*]"
"""The name under which the rest of a projection finds each entry."""

_EXPRESSION = re.compile(r"\(\((?!!)(.*)\)\)", re.DOTALL)
_NAME = r"\w[-\w]*"
_CONSTANTS = {"true": True, "false": False, "nil": None}
_MARKERS = ("temporary", "local", "template", "state")
_REFUSED_WORDS = ("auto", "prefer", "__ctx")
_HEAD = r"\s*\|\s*(?=(\w+\s*,\s*)*((\w+\s*(\.\.\.\s*)?)?\|\s*->|\w+\s*=(?!=)))"
_OPERATORS = (
    r"\s+(-or|-and)\s+",
    r"\s+(==|!=|<=|>=|<|>)\s+|(==|!=|<=|>=|<|>)\s*|\s+(==|!=|<=|>=|<|>)",
    r"\s+([-+])\s+",
    r"\s+([*/%])\s+",
)
_STARTS_A_VALUE = r"""\s+(?=["(\[{~*$\w]|!(?!=)|-\d|\.\w)"""


@dataclass(frozen=True)
class Node:
    kind: str
    value: Any = None
    parts: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def path(self) -> tuple[str, ...]:
        """The steps of a plain reference such as `a.b`. It is empty for any other expression."""
        if self.kind == "index" and self.parts[0].path and self.parts[1].kind == "constant":
            return (*self.parts[0].path, self.parts[1].value)
        return (self.value,) if self.kind == "name" else ()


class Merge(NamedTuple):
    path: tuple[str, ...]
    """Where the stub has the value, if not at the same place."""
    replaces: bool
    required: bool
    key: str


class Parameters(NamedTuple):
    names: tuple[str, ...]
    optional: tuple[str, ...]
    is_variadic: bool
    is_inline: bool


@dataclass(frozen=True)
class Expression:
    markers: frozenset[str]
    body: Node | None

    @cached_property
    def merge(self) -> Merge | None:
        return (
            next((each.value for each in self.body.walk() if each.kind == "merge"), None)
            if self.body
            else None
        )


def expression_in(value: Any) -> Expression | None:
    found = _EXPRESSION.fullmatch(value.strip()) if isinstance(value, str) and "((" in value else None
    return parsed(found[1]) if found else None


@lru_cache(maxsize=4096)
def parsed(source: str) -> Expression:
    return _Parser(source).whole()


def scalars_in(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if not isinstance(node, dict | list):
        yield path, node
        return
    for key, member in node.items() if isinstance(node, dict) else enumerate(node):
        yield from scalars_in(member, [*path, key])


def has_expressions(document: Any) -> bool:
    return any(expression_in(value) for _, value in scalars_in(document, []))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL | re.ASCII)


def unsupported(what: str) -> BadInput:
    return BadInput(f"{what} is part of Spiff that is not supported")


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        self._depth = 0
        self._open_conditions = 0

    def whole(self) -> Expression:
        markers = set()
        while marker := self._take(r"\s*&([\w:]+)"):
            if marker[1] not in _MARKERS:
                raise unsupported(f"the marker &{marker[1]}")
            markers.add(marker[1])
        body = None if markers and self._take(r"\s*\Z") else self._alternatives()
        self._expect(r"\s*\Z", "the end")
        return Expression(frozenset(markers), body)

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = _compiled(pattern).match(self._source, self._at)
        self._at = found.end() if found else self._at
        return found

    def _expect(self, pattern: str, what: str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        if self._take(r"(:\w+)*::"):
            raise unsupported("a tag")
        rest = shortened(self._source[self._at :].strip(), 80)
        raise BadInput(
            f"in the Spiff expression, {what} was expected " + (f'before "{rest}"' if rest else "at its end")
        )

    def _alternatives(self) -> Node:
        node = self._conditional()
        while sign := self._take(r"\s*(\|\||//)"):
            node = Node("alternative", sign[1], (node, self._conditional()))
        return node

    def _conditional(self) -> Node:
        condition = self._concatenation()
        if not self._take(r"\s*\?"):
            return condition
        self._open_conditions += 1
        then = self._alternatives()
        self._open_conditions -= 1
        self._expect(r"\s*:", '":"')
        return Node("conditional", parts=(condition, then, self._alternatives()))

    def _concatenation(self) -> Node:
        node = self._binary(0)
        while self._take(_STARTS_A_VALUE):
            node = Node("concatenation", parts=(node, self._binary(0)))
        return node

    def _binary(self, level: int) -> Node:
        if level == len(_OPERATORS):
            return self._operand()
        node = self._binary(level + 1)
        while operator := self._take(_OPERATORS[level]):
            node = Node("binary", operator[0].strip(), (node, self._binary(level + 1)))
        return node

    def _operand(self) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise BadInput(f"the Spiff expression is nested more than {MAX_DEPTH} levels deep")
        node = self._chained()
        self._depth -= 1
        return node

    def _chained(self) -> Node:
        self._take(r"\s*")
        if prefix := self._take(r"[!*]"):
            return Node("negation" if prefix[0] == "!" else "instantiation", parts=(self._operand(),))
        return self._followed(self._primary())

    def _followed(self, node: Node) -> Node:
        while True:
            if field := self._take(rf"\.({self._key()})"):
                node = Node("index", parts=(node, Node("constant", field[1])))
            elif self._take(r"\.?\[\*\]"):
                return Node("projection", parts=(node, self._followed(Node("name", PROJECTED))))
            elif self._take(r"\.?\["):
                inside = self._bracketed()
                if inside.kind == "range":
                    part = Node("slice", parts=(node, *inside.parts))
                    return Node("projection", parts=(part, self._followed(Node("name", PROJECTED))))
                if not inside.parts:
                    raise BadInput("in the Spiff expression, an index is empty")
                node = Node("index", parts=(node, *inside.parts))
            elif opening := self._take(r"\*?\("):
                arguments = self._listed(r"\)", self._argument)
                node = Node("call" if opening[0] == "(" else "currying", parts=(node, *arguments))
            else:
                return node

    def _key(self) -> str:
        """A key can hold a colon, except where that could end a branch of a condition."""
        return _NAME if self._open_conditions else rf"{_NAME}(?::{_NAME})?"

    def _primary(self) -> Node:
        if text := self._take(r'"(?:\\.|[^"\\])*"'):
            try:
                return Node("constant", json.loads(text[0], strict=False))
            except ValueError:
                raise BadInput(f"the string {text[0]} has an unknown escape") from None
        if address := self._take(r"\d+(\.\d+){3}"):
            return Node("constant", address[0])
        if number := self._take(r"-?\d[\d_]{0,18}((\.\d+)?([eE]-?\d{1,2})?)(?![-\w])"):
            return Node("constant", (float if number[1] else int)(number[0].replace("_", "")))
        if tilde := self._take(r"~~?"):
            return Node("undefined" if tilde[0] == "~~" else "constant")
        if symbol := self._take(rf"\$({_NAME})"):
            return Node("constant", symbol[1])
        if self._take(r"\("):
            return self._parenthesized()
        if self._take(r"\["):
            return self._bracketed()
        if self._take(r"\{"):
            return Node("map", parts=sum((pair.parts for pair in self._listed(r"\}", self._assignment)), ()))
        if self._take(r"(lambda\s*)?(?=\|)"):
            return self._function(is_inline=False)
        if self._take(r"lambda\s+(?=\S)"):
            return Node("lambda", parts=(self._alternatives(),))
        return self._named()

    def _parenthesized(self) -> Node:
        """Parses a group, or a scope such as `("a" = 1)` with the expression that follows it."""
        if self._take(r"\s*\)"):
            return self._alternatives()
        first = self._alternatives()
        if not self._take(r"\s*="):
            self._expect(r"\s*\)", '")"')
            # In parentheses, a name is neither a function's name nor a path for `stub()`.
            return Node("scoped", parts=(Node("map"), first)) if first.path else first
        names = [first, self._alternatives()]
        while self._take(r"\s*,"):
            names += self._assignment().parts
        self._expect(r"\s*\)", '"," or ")"')
        return Node("scoped", parts=(Node("map", parts=tuple(names)), self._alternatives()))

    def _bracketed(self) -> Node:
        """Parses a list or a range, after its opening bracket."""
        if self._take(r"\s*\]"):
            return Node("list")
        members = [Node("constant") if self._take(r"\s*(?=\.\.)") else self._member()]
        if self._take(r"\s*\.\."):
            last = Node("constant") if self._take(r"\s*\]") else self._closed_by(r"\]", '"]"')
            return Node("range", parts=(members[0], last))
        while self._take(r"\s*,"):
            members.append(self._member())
        self._expect(r"\s*\]", '"," or "]"')
        return Node("list", parts=tuple(members))

    def _member(self) -> Node:
        node = self._alternatives()
        return Node("expansion", parts=(node,)) if self._take(r"\s*\.\.\.") else node

    def _argument(self) -> Node:
        name = self._take(r"\s*(\w+)\s*=(?!=)")
        return Node("named", name[1], (self._alternatives(),)) if name else self._member()

    def _named(self) -> Node:
        if loop := self._take(r"sum\[|catch\[|sync\[|(map|select|filter)[\[{]"):
            return self._loop(loop[0])
        if merge := self._take(r"merge(?![-\w(.\[])(?:\s+(?:(replace)|(required)|on\s+(\w+))(?![-\w]))?"):
            path = None if merge[2] else self._take(rf"\s+\.?({_NAME}(?:\.{_NAME})*)")
            steps = tuple(path[1].split(".")) if path else ()
            is_required = bool(merge[2] or merge[1] or steps) and steps != ("none",)
            return Node("merge", Merge(steps, bool(merge[1]), is_required, merge[3] or "name"))
        if anchor := self._take(r"(?=\.[\w\[])|___?(?=\.[\w\[])"):
            return Node("anchor", anchor[0] or ".")
        name = self._expect(self._key(), "a value")[0]
        if name in _REFUSED_WORDS:
            raise unsupported(f'"{name}"')
        return Node("constant", _CONSTANTS[name]) if name in _CONSTANTS else Node("name", name)

    def _loop(self, form: str) -> Node:
        if form.startswith(("sync", "filter")):
            raise unsupported(f"{form}...")
        parts = [self._alternatives()]
        if form == "sum[":
            self._expect(r"\s*\|", '"|"')
            parts.append(self._alternatives())
        parts.append(self._function(is_inline=True))
        self._expect(r"\s*\]" if form.endswith("[") else r"\s*\}", "the closing bracket")
        return Node("catch" if form == "catch[" else "loop", form, tuple(parts))

    def _function(self, is_inline: bool) -> Node:
        """Parses a lambda. In a loop, `|` may instead be followed by an expression that gives one."""
        if not self._take(_HEAD):
            self._expect(r"\s*\|" if is_inline else "(?!)", 'a lambda like "|x|->x"')
            return self._alternatives()
        names, defaults = [], {}
        while name := self._take(r"\s*,?\s*(\w+)"):
            names.append(name[1])
            if self._take(r"\s*="):
                defaults[name[1]] = self._alternatives()
        is_variadic = bool(names and self._take(r"\s*\.\.\."))
        self._expect(r"\s*\|\s*->", '"|->"')
        head = Parameters(tuple(names), tuple(defaults), is_variadic, is_inline)
        return Node("function", head, (self._alternatives(), *defaults.values()))

    def _assignment(self) -> Node:
        key = self._alternatives()
        self._expect(r"\s*=", '"="')
        return Node("list", parts=(key, self._alternatives()))

    def _closed_by(self, pattern: str, what: str) -> Node:
        node = self._alternatives()
        self._expect(rf"\s*{pattern}", what)
        return node

    def _listed(self, closing: str, member: Callable[[], Node]) -> Iterator[Node]:
        if self._take(rf"\s*{closing}"):
            return
        yield member()
        while self._take(r"\s*,"):
            yield member()
        self._expect(rf"\s*{closing}", f'"," or "{closing[1]}"')
