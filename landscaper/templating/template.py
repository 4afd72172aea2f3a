"""What the template engines share: a template, its context, and the error for output that is not YAML."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from landscaper.base.errors import BadInput, shortened
from landscaper.formats.folders import Folder
from landscaper.templating.generated import has_generated

_LINE_MARK = re.compile("\ue002([^\ue002\ue003]*):(\\d+)\ue003")
_CONTEXT_LINES = 2
# The keys of these bindings follow from the blueprint and its wiring, and not from any value.
FIXED_KEYS = ("imports", "deployitems", "dataobjects", "targets", "values")
# Under this key, the result of a Spiff template has the fields that are marked with `&state`.
MARKED_STATE = "&state"


class AnyKeys(dict[str, Any]):
    """A placeholder for a value of unknown shape. It has every key that a template reads."""

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> "AnyKeys":
        return AnyKeys()

    def get(self, key: str, default: Any = None) -> Any:
        return self[key]


@dataclass(frozen=True)
class Template:
    text: str
    file: str
    first_line: int = 1
    """The line of the file at which the text begins."""
    within: tuple[str | int, ...] = ()
    """For a Spiff template that is written as YAML, the path to the template inside the text."""

    def place(self, line: int) -> str:
        return f"{self.file}:{self.first_line + line - 1}"


@dataclass(frozen=True)
class TemplateContext:
    """Everything that a template can read or call."""

    bindings: Mapping[str, Any]
    files: Folder
    folder_name: str = ""
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    sealed: bool = False
    """Whether some binding is sensitive."""
    tolerates_missing: bool = False
    marked_state: Mapping[str, Any] | None = None
    """For a Spiff template, what its previous run has marked with `&state`."""

    @property
    def hides_values(self) -> bool:
        """Whether errors must leave out the values that the template has inserted."""
        return self.sealed or has_generated()

    def file_name(self, path: str) -> str:
        return f"{self.folder_name}/{path}" if self.folder_name else path


def has_fixed_keys(bindings: Mapping[str, Any], value: object) -> bool:
    """Returns whether a key that `value` lacks would be missing whatever the imports' values are."""
    return any(value is bindings.get(name, ...) for name in FIXED_KEYS)


def line_mark(file: str, line: int) -> str:
    """Returns a mark for a template's literal text, by which a line of output can be traced back."""
    return f"\ue002{file}:{line}\ue003"


def literal_lines(output: str, marked_output: str) -> str:
    """Returns the output without the lines that hold no text of the template itself."""
    pairs = zip(output.split("\n"), marked_output.split("\n"), strict=False)
    return "\n".join(line for line, marked in pairs if _LINE_MARK.search(marked))


def failure_in_output(
    template: Template, problem: str, line: int, output: str, marked_output: str, code: str
) -> BadInput:
    """Returns an error that names the template's line and shows the output around the problem."""
    lines = output.split("\n")
    broken = min(line, len(output.rstrip("\n").split("\n")))
    marked = marked_output.split("\n")[:broken]
    marks = _LINE_MARK.findall(marked[-1])[:1] or _LINE_MARK.findall("".join(marked))[-1:]
    place = "{}:{}".format(*marks[0]) if marks else template.place(1)
    first = max(1, broken - _CONTEXT_LINES)
    excerpt = [
        f"{'>' if number == broken else ' '} {number:4} | {shortened(text, 200)}"
        for number, text in enumerate(lines[first - 1 : broken + _CONTEXT_LINES], first)
    ]
    return BadInput("\n".join([f"{place}: {problem}", *excerpt]), code=code)
