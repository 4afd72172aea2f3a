"""Inserts values into Jinja output without changing their type or the YAML around them.

A template emits a placeholder for each value. The output is parsed as YAML, and only then are the
placeholders replaced by the values.
"""

import re
import secrets
from collections.abc import Callable, Iterable
from typing import Any, Self

import orjson
from jinja2 import Undefined

from landscaper.base.errors import BadInput
from landscaper.base.values import as_text

_PLACEHOLDER = re.compile("(\ue000[0-9a-f]{8})([0-9]+)\ue001")


class RawYaml(str):
    """Text that the template's author has asked to be read as YAML."""


class Captured(str):
    """The output of a macro or block. Expressions see plain text, but it remembers its placeholders."""

    with_placeholders: str

    @classmethod
    def of(cls, text: str, with_placeholders: str) -> Self:
        captured = cls(text)
        captured.with_placeholders = with_placeholders
        return captured


class Placeholders:
    def __init__(self) -> None:
        self.has_raw_yaml = False
        self._values: list[Any] = []
        # The nonce keeps a value from posing as a placeholder.
        self._start = f"\ue000{secrets.token_hex(4)}"

    def emit(self, value: Any) -> str:
        if isinstance(value, RawYaml):
            self.has_raw_yaml = True
            return str(value)
        self._values.append(json_value(value))
        return f"{self._start}{len(self._values) - 1}\ue001"

    def capture(self, pieces: Iterable[str]) -> Captured:
        output = joined(pieces)
        return Captured.of(self.as_text(output), output)

    def resolve(self, scalar: str, is_plain_value: bool) -> Any:
        """Fills in a parsed scalar. An unquoted placeholder that stands alone keeps its value's type."""
        if self._start not in scalar:
            return scalar
        if is_plain_value and scalar.startswith(self._start) and (alone := _PLACEHOLDER.fullmatch(scalar)):
            return self._values[int(alone[2])]
        return self.as_text(scalar)

    def as_text(self, output: str) -> str:
        return self._filled(output, as_text)

    def shown(self, output: str, mask: str | None) -> str:
        """Fills in the values, or the mask, for an error message. Line numbers stay the same."""
        return self._filled(output, lambda value: mask or as_text(value).replace("\n", "\\n"))

    def _filled(self, output: str, text_of: Callable[[Any], str]) -> str:
        return _PLACEHOLDER.sub(
            lambda found: text_of(self._values[int(found[2])]) if found[1] == self._start else found[0],
            output,
        )


def joined(pieces: Iterable[str]) -> str:
    return "".join(piece.with_placeholders if isinstance(piece, Captured) else piece for piece in pieces)


def json_value(value: Any) -> Any:
    match value:
        case Undefined():
            return value._fail_with_undefined_error()
        case str():
            return str(value)
        case dict():
            return {as_text(json_value(key)): json_value(member) for key, member in value.items()}
        case bytes():
            raise BadInput("bytes cannot stand in YAML; pass them through b64encode")
        case Iterable():
            return [json_value(member) for member in value]
    try:
        return orjson.loads(orjson.dumps(value))
    except TypeError:
        problem = "a function was not called" if callable(value) else f"{value!r} is not a JSON value"
        raise BadInput(problem) from None
