"""Parses Spiff expressions, the text between (( and )).

The operators bind in this order, from loosest to tightest: `||`, `? :`, juxtaposition, `-or` and `-and`,
comparisons, `+ -`, `* / %`.

Spaces matter: `a-b` is a name and `a - b` a subtraction; `a[1]` is an index and `a [1]` a concatenation.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from landscaper.formats.errors import BadInput, shortened

MAX_DEPTH = 50

_EXPRESSION = re.compile(r"\(\((?!!)(.*)\)\)", re.DOTALL)
_NAME = r"\w[-\w]*"
_CONSTANTS = {"true": True, "false": False, "nil": None}
_MARKERS = ("temporary", "template")
_REFUSED_WORDS = ("merge", "prefer", "auto", "_", "__", "___", "__ctx")
_REFUSED_FORMS = {
    r"\.\.": "a range or slice",
    r"\.?\[\*\]": "a projection",
    r"//": "the operator //",
    r"::": "a tag",
}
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


@dataclass(frozen=True)
class Expression:
    markers: frozenset[str]
    body: Node | None


def expression_in(value: Any) -> Expression | None:
    found = _EXPRESSION.fullmatch(value.strip()) if isinstance(value, str) and "((" in value else None
    return _parsed(found[1]) if found else None


@lru_cache(maxsize=4096)
def _parsed(source: str) -> Expression:
    return _Parser(source).whole()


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
        for form, name in _REFUSED_FORMS.items():
            if self._take(rf"\s*{form}"):
                raise unsupported(name)
        rest = shortened(self._source[self._at :].strip(), 80)
        raise BadInput(
            f"in the Spiff expression, {what} was expected " + (f'before "{rest}"' if rest else "at its end")
        )

    def _alternatives(self) -> Node:
        node = self._conditional()
        while self._take(r"\s*\|\|"):
            node = Node("alternative", parts=(node, self._conditional()))
        return node

    def _conditional(self) -> Node:
        condition = self._concatenation()
        if not self._take(r"\s*\?"):
            return condition
        then = self._alternatives()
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
        node = self._primary()
        while True:
            if field := self._take(rf"\.({_NAME})"):
                node = Node("index", parts=(node, Node("constant", field[1])))
            elif self._take(r"(?!\.?\[\*\])\.?\["):
                node = Node("index", parts=(node, self._closed_by(r"\]", '"]"')))
            elif self._take(r"\("):
                node = Node("call", parts=(node, *self._listed(r"\)", self._alternatives)))
            else:
                return node

    def _primary(self) -> Node:
        if text := self._take(r'"(?:\\.|[^"\\])*"'):
            try:
                return Node("constant", json.loads(text[0], strict=False))
            except ValueError:
                raise BadInput(f"the string {text[0]} has an unknown escape") from None
        if number := self._take(r"-?\d{1,18}(\.\d+)?(?![-\w])"):
            return Node("constant", float(number[0]) if number[1] else int(number[0]))
        if tilde := self._take(r"~~?"):
            return Node("undefined" if tilde[0] == "~~" else "constant")
        if symbol := self._take(rf"\$({_NAME})"):
            return Node("constant", symbol[1])
        if self._take(r"\("):
            return self._closed_by(r"\)", '")"')
        if self._take(r"\["):
            return Node("list", parts=tuple(self._listed(r"\]", self._alternatives)))
        if self._take(r"\{"):
            return Node("map", parts=tuple(self._listed(r"\}", self._assignment)))
        if self._take(r"(lambda\s*)?(?=\|)"):
            return self._function()
        return self._named()

    def _named(self) -> Node:
        if loop := self._take(r"(sum|map|select|filter|catch|sync)([\[{])"):
            return self._loop(loop[1], loop[2])
        root, name = self._expect(rf"(\.?)({_NAME})", "a value").groups()
        if name in _REFUSED_WORDS:
            raise unsupported(f'"{name}"')
        if name in _CONSTANTS and not root:
            return Node("constant", _CONSTANTS[name])
        return Node("root" if root else "name", name)

    def _loop(self, word: str, bracket: str) -> Node:
        if word + bracket not in ("sum[", "map[", "map{"):
            raise unsupported(f"{word}{bracket}...")
        parts = [self._alternatives()]
        if word == "sum":
            self._expect(r"\s*\|", '"|"')
            parts.append(self._alternatives())
        parts.append(self._function())
        self._expect(r"\s*\]" if bracket == "[" else r"\s*\}", "the closing bracket")
        return Node(
            {"sum[": "sum", "map[": "mapped_list", "map{": "mapped_map"}[word + bracket], parts=tuple(parts)
        )

    def _function(self) -> Node:
        """Parses a lambda. In a loop, `|` may instead be followed by an expression that gives one."""
        if head := self._take(r"\s*\|([-\w\s,]*)\|\s*->"):
            return Node("function", tuple(head[1].replace(",", " ").split()), (self._alternatives(),))
        self._expect(r"\s*\|", 'a lambda like "|x|->x"')
        return self._alternatives()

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
