"""Substitutes variables by the rules of Flux's `postBuild`, which are close to those of bash.

`$NAME` without braces is left alone, and `$$` stands for `$`. Unlike in bash, `:+` and `:?` give a default
just as `:-` does, and the text that `/` replaces is no pattern.

Flux substitutes in an object's YAML, where a value is read as more YAML. `substituted_value` does the same.
`Strings` substitutes in each string of the object, so that every value arrives whole.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from landscaper.base.errors import BadInput, shortened
from landscaper.base.values import as_text
from landscaper.formats import yaml
from landscaper.formats.folders import SIZE_LIMIT
from landscaper.formats.patterns import for_fnmatch

OPT_OUT = "kustomize.toolkit.fluxcd.io/substitute"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SPECIAL = re.compile(r"\$[${]")
_HEAD = re.compile(r"#(?P<measured>\w+)|(?P<name>\w+)(?P<operator>:[-=?+]?|=|[,^]{1,2}|/[/#%]?|##?|%%?)?")
_DEFAULTS = ("=", ":=", ":-", ":?", ":+")
_UNTIL_BRACE = re.compile(r"(?:(?!\$\{)[^}])+")
_UNTIL_COLON = re.compile(r"(?:(?!\$\{)[^:}])+")
_ESCAPE = r"\$\$|\\[/\\]"
_SEARCHED = re.compile(rf"(?:{_ESCAPE}|(?!\$\{{)[^/])+")
_REPLACEMENT = re.compile(rf"(?:{_ESCAPE}|(?!\$\{{)[^}}])+")
_CASES: dict[str, Callable[[str], str]] = {
    ",": lambda text: text[:1].lower() + text[1:],
    "^": lambda text: text[:1].upper() + text[1:],
    ",,": str.lower,
    "^^": str.upper,
}
_INNERMOST = re.compile(r"\$\{[^{}\n]*\}")
_HIDDEN = re.compile("\ue000([0-9]+)\ue001")
_MAX_DEPTH = 32
# Trimming tries the pattern on each prefix or suffix.
_LONGEST_TRIMMED = 2048


def checked_variables(given: Mapping[str, str]) -> dict[str, str]:
    for name in given:
        if not _NAME.fullmatch(name):
            raise BadInput(f'"{name}" cannot name a variable; use letters, digits and underscores')
    return dict(given)


def on_one_line(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the values without line breaks, with which they could add fields to the YAML around them."""
    return {name: value.replace("\n", "") for name, value in variables.items()}


def opts_out(obj: Mapping[str, Any]) -> bool:
    sections = (obj["metadata"].get(section) or {} for section in ("labels", "annotations"))
    return any(each.get(OPT_OUT) == "disabled" for each in sections)


def substituted_value(value: Any, variables: Mapping[str, str], strict: bool) -> Any:
    """Substitutes in the value's YAML, as Flux does. So even a quoted `${COUNT}` becomes a number."""
    text = yaml.dump(value)
    if not _SPECIAL.search(text):
        return value
    try:
        return yaml.load(substituted(text, variables, strict))
    except yaml.YamlError as error:
        raise BadInput(f"with its variables substituted, it is no YAML: {error.problem}") from None


@dataclass
class Strings:
    variables: Mapping[str, str]
    strict: bool
    numbers_below: int = 2**63
    """A larger number stays text."""
    text_maps: tuple[str, ...] = ()
    """The top-level fields that hold only text."""
    _size: int = 0

    def substituted(self, value: Any, path: yaml.KeyPath = ()) -> Any:
        if isinstance(value, dict):
            return {self._text(key): self.substituted(each, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.substituted(each, (*path, index)) for index, each in enumerate(value)]
        if not isinstance(value, str) or not _SPECIAL.search(value):
            return value
        match path:
            case [*_, "patches" | "patchesJson6902", int(), "patch"] | [*_, "patchesStrategicMerge", int()]:
                return self._in_patch(value)
            case [*_, "labels" | "annotations" | "matchLabels" | "nodeSelector" | "args" | "command", _]:
                return self._text(value)
            case [*_, "env", int(), "value"] | ["metadata", "name" | "namespace"]:
                return self._text(value)
        return self._text(value) if path and path[0] in self.text_maps else self._typed(self._text(value))

    def _text(self, text: str) -> str:
        result = substituted(text, self.variables, self.strict)
        self._size += len(result) - len(text)
        _check_size(self._size)
        return result

    def _typed(self, text: str) -> Any:
        """Returns a number or a boolean only if every program would write it as this very text."""
        value = yaml.plain_scalar(text)
        if not isinstance(value, int | float) or abs(value) >= self.numbers_below:
            return text
        is_rewritten = isinstance(value, float) and (value.is_integer() or "e" in text)
        return value if as_text(value) == text and not is_rewritten else text

    def _in_patch(self, patch: str) -> str:
        """A patch is YAML within a string. Unlike in an object, its quotes are still there to be heeded."""
        hidden: list[str] = []

        def hide(variable: re.Match[str]) -> str:
            hidden.append(variable[0])
            return f"\ue000{len(hidden) - 1}\ue001"

        def fill(scalar: str, is_plain: bool) -> Any:
            written = _HIDDEN.sub(lambda mark: hidden[int(mark[1])], scalar)
            text = self._text(written)
            return self._typed(text) if is_plain and text != written else text

        if _HIDDEN.search(patch):
            raise BadInput("a patch with variables cannot hold the character U+E000")
        try:
            # The braces of a variable would end a map that is written in braces.
            documents = list(yaml.documents(_INNERMOST.sub(hide, patch), fill))
        except yaml.YamlError as error:
            raise BadInput(f"a patch with variables is no YAML: {error}") from None
        return "---\n".join(yaml.dump(document.value) for document in documents)


def substituted(text: str, variables: Mapping[str, str], strict: bool) -> str:
    """With `strict`, a variable with no value and no default is an error, and its `subject`. Otherwise it is
    empty.
    """
    reader, pieces, size = _Reader(text, variables, strict), [], 0
    while special := _SPECIAL.search(text, reader.position):
        pieces.append(text[reader.position : special.start()])
        reader.start, reader.position = special.span()
        pieces.append("$" if special[0] == "$$" else reader.expression(1))
        _check_size(size := size + len(pieces[-1]))
    return "".join([*pieces, text[reader.position :]])


class _Reader:
    def __init__(self, text: str, variables: Mapping[str, str], strict: bool) -> None:
        self.position = 0
        self.start = 0
        """Where the outermost expression begins."""
        self._text = text
        self._variables = variables
        self._strict = strict

    def expression(self, depth: int) -> str:
        """Reads from behind a `${` to behind its `}`, and returns the value."""
        if depth > _MAX_DEPTH or not (head := _HEAD.match(self._text, self.position)):
            raise self._malformed()
        self.position = head.end()
        name, operator = head["measured"] or head["name"], head["operator"] or ""
        arguments = self._arguments(operator, depth)
        if not self._skip("}"):
            raise self._malformed()
        if self._strict and name not in self._variables and operator not in _DEFAULTS:
            raise BadInput(
                f"the variable ${{{name}}} has no value; to keep it as text, write $${{{name}}}", subject=name
            )
        value = self._variables.get(name, "")
        return str(len(value.encode())) if head["measured"] else _applied(operator, value, arguments)

    def _arguments(self, operator: str, depth: int) -> list[str]:
        arguments = []
        if operator in _DEFAULTS:
            size = 0
            while not self._text.startswith("}", self.position):
                arguments.append(self._argument(_UNTIL_BRACE, depth))
                _check_size(size := size + len(arguments[-1]))
        elif operator == ":":
            arguments.append(self._argument(_UNTIL_COLON, depth))
            arguments += [self._argument(_UNTIL_BRACE, depth)] if self._skip(":") else []
        elif operator.startswith("/"):
            arguments.append(self._argument(_SEARCHED, depth))
            if not self._skip("/"):
                raise self._malformed()
            if not self._text.startswith("}", self.position):
                arguments.append(self._argument(_REPLACEMENT, depth))
        elif operator.startswith(("#", "%")):
            arguments.append(self._argument(_UNTIL_BRACE, depth))
        return arguments

    def _argument(self, literal: re.Pattern[str], depth: int) -> str:
        if self._text.startswith("${", self.position):
            self.position += 2
            return self.expression(depth + 1)
        if not (found := literal.match(self._text, self.position)):
            raise self._malformed()
        self.position = found.end()
        has_escapes = literal in (_SEARCHED, _REPLACEMENT)
        return re.sub(_ESCAPE, lambda escape: escape[0][1], found[0]) if has_escapes else found[0]

    def _skip(self, character: str) -> bool:
        """Moves past the character, and returns whether it was there. Only `}` does not repeat."""
        before = self.position
        while self._text.startswith(character, self.position) and (
            character != "}" or self.position == before
        ):
            self.position += 1
        return self.position > before

    def _malformed(self) -> BadInput:
        # The rest is not shown, since it may be part of a password.
        head = _HEAD.match(self._text, self.start + 2)
        shown = shortened(f"${{{head[0] if head else ''}", 40)
        return BadInput(
            f'the variable that begins with "{shown}" is malformed; to keep it as text, write $$ for $'
        )


def _applied(operator: str, value: str, arguments: list[str]) -> str:
    if operator in _CASES:
        return _CASES[operator](value)
    if operator == ":":
        return _part(value, arguments)
    if operator.startswith("/"):
        return _replaced(operator, value, *arguments)
    if operator.startswith(("#", "%")):
        return _trimmed(operator, value, arguments[0])
    return value or "".join(arguments)


def _part(value: str, arguments: list[str]) -> str:
    if not all(re.fullmatch(r"[-+]?[0-9]{1,18}", each) for each in arguments):
        return value
    offset, *length = map(int, arguments)
    return value[offset:][: length[0] if length else None]


def _replaced(operator: str, value: str, old: str, new: str | None = None) -> str:
    if operator in ("/", "//"):
        count = value.count(old) if operator == "//" else 1
        _check_size(count * len(new or ""))
        return value.replace(old, new or "", count)
    if new is not None and operator == "/#" and value.startswith(old):
        return new + value.removeprefix(old)
    if new is not None and operator == "/%" and value.endswith(old):
        return value.removesuffix(old) + new
    return value


def _trimmed(operator: str, value: str, pattern: str) -> str:
    if max(len(value), len(pattern)) > _LONGEST_TRIMMED:
        raise BadInput(f"`{operator}` trims no value of more than {_LONGEST_TRIMMED} characters")
    pattern = for_fnmatch(pattern)
    lengths = range(1, len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut, rest = (
            (value[:length], value[length:]) if "#" in operator else (value[-length:], value[:-length])
        )
        if fnmatchcase(cut, pattern):
            return rest
    return value


def _check_size(size: int) -> None:
    if size > SIZE_LIMIT:
        raise BadInput(f"its variables stand for more than {SIZE_LIMIT // 2**20} MiB")
