"""Reads YAML as Kubernetes does: into JSON values, with go-yaml's rules for booleans and numbers.

libyaml does the parsing. Values are built from its events here, because PyYAML's builder has other scalar
rules, expands aliases without bound and overflows the C stack on deep nesting.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson
import yaml
from yaml import events

from landscaper.formats.errors import BadInput

MAX_DEPTH = 100
_MAX_ALIASED_SIZE = 16 * 2**20

KeyPath = Sequence[str | int]
# A hook gets each string scalar and whether it is an unquoted value, and returns its replacement.
StringHook = Callable[[str, bool], Any]

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_SURROGATES = re.compile(r"\\u[dD][89abAB]\w\w\\u\w{4}")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_MERGE_KEY = object()


class YamlError(BadInput):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(f"line {line}: {problem}")
        self.problem = problem
        self.line = line


@dataclass
class Document:
    value: Any
    line: int


def load(text: str, strings: StringHook | None = None) -> Any:
    """Returns the only document in `text`, or None if there is none."""
    found = list(documents(text, strings))
    if len(found) > 1:
        raise YamlError("a second YAML document starts here, but only one is expected", found[1].line)
    return found[0].value if found else None


def documents(text: str, strings: StringHook | None = None, unique_keys: bool = False) -> Iterator[Document]:
    """Yields every document that is not empty."""
    stream = _events(text)
    for event in stream:
        if isinstance(event, events.DocumentStartEvent):
            first = next(stream)
            value, _ = _Builder(stream, strings, unique_keys).node(first, 0)
            if value is not None:
                yield Document(value, _line(first))


def line_of(text: str, path: KeyPath, start: int = 1) -> int:
    """Returns the line of `path`, or of its nearest ancestor, in the document that begins at `start`."""
    node = next(
        (n for n in yaml.compose_all(_for_libyaml(text), yaml.CSafeLoader) if _line(n) >= start), None
    )
    line = _line(node) if node else start
    for step in path:
        if isinstance(node, yaml.MappingNode):
            key, node = next((pair for pair in node.value if pair[0].value == step), (None, None))
            line = _line(key) if key else line
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = _line(node)
    return line


def dump(value: Any, sort_keys: bool = False) -> str:
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=sort_keys, allow_unicode=True, width=2**30)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def as_text(value: Any) -> str:
    """Returns a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def plain_scalar(text: str) -> Any:
    """Returns the value that `text` has as an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > 400:
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits) or _INTEGER.fullmatch(digits):
        number = int(digits, 8 if _OCTAL.fullmatch(digits) else 0)
        if -(2**63) <= number < 2**64:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def _line(marked: Any) -> int:
    return int(marked.start_mark.line) + 1


def _for_libyaml(text: str) -> str:
    """Rewrites what libyaml rejects: byte order marks in joined files, and surrogate pairs in JSON."""
    if _SURROGATES.search(text):
        with suppress(ValueError):
            orjson.loads(text)
            return re.sub(rf"({_SURROGATES.pattern})|\\.", _unescaped_pair, text)
    return text.replace("\n\ufeff", "\n")


def _unescaped_pair(escape: re.Match[str]) -> str:
    return str(orjson.loads(f'"{escape[0]}"')) if escape[1] else escape[0]


def _events(text: str) -> Iterator[events.Event]:
    try:
        yield from yaml.parse(_for_libyaml(text), yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        # A key without its colon is noticed only on a later line.
        mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
        problem = " ".join(filter(None, (error.problem, error.context)))
        problem = _clearer_problem(problem, text.split("\n"), mark.line) if mark else problem
        raise YamlError(problem, mark.line + 1 if mark else 1) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(error.reason, text.encode()[: error.position].count(b"\n") + 1) from None


def _clearer_problem(problem: str, lines: list[str], index: int) -> str:
    """Rewords a parse error whose cause is invisible or comes from pasting, such as a tab."""
    line = "".join(lines[index : index + 1])
    if line.lstrip(" ").startswith("\t"):
        return "YAML is indented with spaces, not tabs"
    if line.startswith("```"):
        return "remove the Markdown fence (```)"
    for nearby in range(max(index - 1, 0), min(index + 1, len(lines))):
        if "\xa0" in lines[nearby]:
            return f"{problem}; line {nearby + 1} has a no-break space, which YAML takes for a letter"
    return problem


@dataclass
class _Builder:
    """Builds values from events. It tracks each value's size, so that alias expansion can be limited."""

    stream: Iterator[events.Event]
    strings: StringHook | None
    unique_keys: bool
    anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    aliased_size: int = 0

    def node(self, event: Any, depth: int, is_key: bool = False) -> tuple[Any, int]:
        if depth > MAX_DEPTH:
            raise YamlError(f"nested more than {MAX_DEPTH} levels deep", _line(event))
        built: tuple[Any, int]
        match event:
            case events.ScalarEvent():
                built = self._scalar(event, is_key), len(event.value) + 8
            case events.MappingStartEvent():
                built = self._mapping(depth + 1)
            case events.SequenceStartEvent():
                built = self._sequence(depth + 1)
            case _:
                return self._alias(event)
        if event.anchor:
            self.anchors[event.anchor] = built
        return built

    def _scalar(self, event: events.ScalarEvent, is_key: bool) -> Any:
        plain = event.tag in _TYPED_TAGS or (not event.style and not event.tag)
        if is_key and plain and event.value == "<<":
            return _MERGE_KEY
        value = plain_scalar(event.value) if plain else event.value
        if self.strings and isinstance(value, str):
            return self.strings(value, plain and not is_key)
        return value

    def _alias(self, event: events.AliasEvent) -> tuple[Any, int]:
        if event.anchor not in self.anchors:
            raise YamlError(f'the alias "*{event.anchor}" has no anchor before it', _line(event))
        value, size = self.anchors[event.anchor]
        self.aliased_size += size
        if self.aliased_size > _MAX_ALIASED_SIZE:
            raise YamlError(f"aliases expand to more than {_MAX_ALIASED_SIZE // 2**20} MiB", _line(event))
        return value, size

    def _sequence(self, depth: int) -> tuple[list[Any], int]:
        members, total = [], 8
        while not isinstance(event := next(self.stream), events.SequenceEndEvent):
            value, size = self.node(event, depth)
            members.append(value)
            total += size
        return members, total

    def _mapping(self, depth: int) -> tuple[dict[str, Any], int]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        total = 8
        while not isinstance(event := next(self.stream), events.MappingEndEvent):
            key, key_size = self.node(event, depth, is_key=True)
            value, size = self.node(next(self.stream), depth)
            total += key_size + size
            if key is _MERGE_KEY and isinstance(value, str) and value.startswith("(("):
                own["<<"] = value  # This is a Spiff merge, which Spiff evaluates later.
            elif key is _MERGE_KEY:
                bases = value if isinstance(value, list) else [value]
                if not all(isinstance(base, dict) for base in bases):
                    raise YamlError('"<<" takes a map or a list of maps', _line(event))
                for base in bases:
                    merged = base | merged
            elif isinstance(key, dict | list):
                raise YamlError("a key cannot be a map or a list; is a quote missing?", _line(event))
            elif self.unique_keys and as_text(key) in own:
                raise YamlError(f'the key "{as_text(key)}" is given twice; is a "---" missing?', _line(event))
            else:
                own[as_text(key)] = value
        return (merged | own if merged else own), total


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None if plain_scalar(text) is text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
