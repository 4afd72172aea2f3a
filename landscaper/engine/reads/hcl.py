"""Splits Terraform's language into words, strings and brackets. It evaluates nothing."""

import re
from dataclasses import dataclass

from landscaper.base.errors import BadInput
from landscaper.base.limits import MAX_DEPTH

_TOKEN = re.compile(
    r"(?:\s++|(?:#|//)[^\n]*+|/\*.*?\*/)*+"
    r"(?:<<-?(?P<heredoc>[\w-]+)\r?\n|(?P<word>[^\W\d][\w.-]*+|[=!<>]=|=>|/\*|.)|\Z)",
    re.DOTALL,
)
_QUOTED = re.compile(r'(?:[^"\\$%\n]++|\\.|\$\$\{|%%\{|[$%](?!\{))*+')
_UNQUOTED = re.compile(r"(?:[^$%]++|\$\$\{|%%\{|[$%](?!\{))*+")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_LONE_WORD = re.compile(r"^[ \t]*+([\w-]++)[ \t]*+\r?$", re.MULTILINE)
_CLOSING = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Group:
    bracket: str
    nodes: list["Node"]


@dataclass(frozen=True)
class Template:
    """A string. Each part is literal text, or the code of an interpolation or a directive."""

    parts: list[str | list["Node"]]


Node = str | Group | Template


def parse_code(text: str) -> list[Node]:
    """Raises BadInput if the strings or brackets do not close. A reference such as `var.a` is one word."""
    return _Parser(text).code("", 0)


def parse_template(text: str) -> Template:
    return _Parser(text).template(False, 0)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def code(self, closing: str, depth: int) -> list[Node]:
        if depth > MAX_DEPTH:
            raise BadInput("it is nested too deeply")
        nodes: list[Node] = []
        while token := _TOKEN.match(self._text, self._at):
            self._at, word = token.end(), token["word"] or ""
            if token["heredoc"]:
                # Each heredoc within another reads the same text again, so few may nest.
                nodes.append(self._heredoc(token["heredoc"], depth + MAX_DEPTH // 5))
            elif word == closing:
                return nodes
            elif word in ("", "/*", *_CLOSING.values()):
                break
            elif word in _CLOSING:
                nodes.append(Group(word, self.code(_CLOSING[word], depth + 1)))
            else:
                nodes.append(self.template(True, depth + 1) if word == '"' else word)
        raise BadInput("a bracket or a comment does not close")

    def template(self, is_quoted: bool, depth: int) -> Template:
        parts: list[str | list[Node]] = []
        while found := (_QUOTED if is_quoted else _UNQUOTED).match(self._text, self._at):
            if found[0]:
                text = found[0].replace("$${", "${").replace("%%{", "%{")
                parts.append(_ESCAPE.sub(_unescaped, text) if is_quoted else text)
            following = self._text[found.end() : found.end() + 2]
            if following in ("${", "%{"):
                self._at = found.end() + 2
                parts.append(self.code("}", depth + 1))
            elif not is_quoted or following.startswith('"'):
                self._at = found.end() + 1
                return Template(parts)
            else:
                break
        raise BadInput("a string does not close")

    def _heredoc(self, name: str, depth: int) -> Template:
        end = next((line for line in _LONE_WORD.finditer(self._text, self._at) if line[1] == name), None)
        if not end:
            raise BadInput("a heredoc does not close")
        body, self._at = self._text[self._at : end.start()], end.end()
        return _Parser(body).template(False, depth)


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) == 1:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])
    code = int(escape[1][1:], 16)
    return chr(code) if code < 0xD800 or 0xE000 <= code < 0x110000 else "\ufffd"
