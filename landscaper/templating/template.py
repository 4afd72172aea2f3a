"""A template with its place in a blueprint, and the error for output that is not YAML."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from landscaper.formats.errors import BadInput, shortened
from landscaper.formats.folders import Folder
from landscaper.formats.yaml import YamlError

_LINE_MARK = re.compile("\ue002([^\ue002\ue003]*):(\\d+)\ue003")
_CONTEXT_LINES = 2


@dataclass(frozen=True)
class Template:
    text: str
    file: str
    first_line: int = 1
    """Where the text begins in that file."""

    def place(self, line: int) -> str:
        return f"{self.file}:{self.first_line + line - 1}"


@dataclass(frozen=True)
class Surroundings:
    """All that a template can reach."""

    bindings: Mapping[str, Any]
    files: Folder
    folder_name: str = ""
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    sealed: bool = False
    """Some binding is sensitive, so errors must not show what was put in."""

    def file_name(self, path: str) -> str:
        return f"{self.folder_name}/{path}" if self.folder_name else path


def with_line_marks(text: str, file: str, line: int) -> str:
    """Marks each line of literal template text, so that a line of output can be traced back."""
    return "\n".join(f"\ue002{file}:{line + i}\ue003{part}" for i, part in enumerate(text.split("\n")))


def invalid_output(template: Template, error: YamlError, output: str, marked_output: str) -> BadInput:
    lines = output.split("\n")
    broken = min(error.line, len(output.rstrip("\n").split("\n")))
    marked = marked_output.split("\n")[:broken]
    marks = _LINE_MARK.findall(marked[-1])[:1] or _LINE_MARK.findall("".join(marked))[-1:]
    place = "{}:{}".format(*marks[0]) if marks else template.place(1)
    first = max(1, broken - _CONTEXT_LINES)
    excerpt = [
        f"{'>' if number == broken else ' '} {number:4} | {shortened(line, 200)}"
        for number, line in enumerate(lines[first - 1 : broken + _CONTEXT_LINES], first)
    ]
    return BadInput("\n".join([f"{place}: the rendered text is not valid YAML: {error.problem}", *excerpt]))
