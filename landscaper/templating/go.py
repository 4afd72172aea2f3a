"""Renders GoTemplate executions. This is the only module that imports gotpl."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from landscaper.api.meta.causes import Reason
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import inner_path
from landscaper.formats.imports import lazy_module
from landscaper.formats.values import exact_as_float, whole_as_int
from landscaper.templating.template import (
    FIXED_KEYS,
    AnyKeys,
    Template,
    TemplateContext,
    failure_in_output,
    line_mark,
    literal_lines,
)

if TYPE_CHECKING:
    import gotpl
    from gotpl.funcs import sprig
else:
    gotpl = lazy_module("gotpl")
    sprig = lazy_module("gotpl.funcs.sprig")

_NO_VALUE = "<no value>"
# This is how Go prints an `AnyKeys`.
_EMPTY_MAP = "map[]"
_HOST_FUNCTIONS = ("env", "expandenv", "getHostByName")
_BUILT_IN = ("include", "readFile", "readDir", "toYaml", "fromYaml")
# Templates may use these fields and methods of sprig's certificates, versions and times, and of readDir's
# results.
_FIELDS = ("Cert", "Key", "Major", "Minor", "Patch")
_METHODS = (
    *("Major", "Minor", "Patch", "Prerelease", "Metadata", "Original", "String", "Compare", "Equal"),
    *("LessThan", "GreaterThan", "IncMajor", "IncMinor", "IncPatch", "Name", "IsDir", "Size"),
)
_ACTION = re.compile(
    r"""(\{\{(?:-\s)?/\*.*?\*/(?:\s-)?\}\}|\{\{(?:"(?:\\.|[^"\\\n])*"|`[^`]*`|[^"`])*?\}\})""", re.DOTALL
)
_INCLUDE_DEPTH = 50


def render(template: Template, context: TemplateContext) -> Any:
    # Functions such as `set` change their argument, so each rendering gets a copy of the bindings.
    try:
        output = _Rendering(context, marks=False).text(template, exact_as_float(dict(context.bindings)))
    except BadInput as error:
        if _with_all_variables(template, context) is not None:
            error.code = Reason.UNDEFINED_VARIABLE
        raise
    missing = _NO_VALUE in output and not context.tolerates_missing
    if missing:
        line = output[: output.index(_NO_VALUE)].count("\n") + 1
        problem = f"a value is missing: it rendered as {_NO_VALUE}"
    else:
        try:
            return whole_as_int(yaml.load(output))
        except yaml.YamlError as error:
            line, problem = error.line, f"the rendered text is not valid YAML: {error.problem}"
    marked = _Rendering(context, marks=True).text(template, exact_as_float(dict(context.bindings)))
    code = _code_for_missing(template, context, output) if missing else _code_for_invalid(output, marked)
    shown = _literals_only(output, template) if context.sealed else output
    raise failure_in_output(template, problem, line, shown, marked, code)


def _with_all_variables(template: Template, context: TemplateContext) -> str | None:
    """Renders as if every variable were defined, and returns None if that fails too.

    Go does not say which name was missing. If this rendering does better, it was a variable.
    """
    bindings = AnyKeys(exact_as_float(dict(context.bindings)))
    for name in bindings.keys() & set(FIXED_KEYS):
        bindings[name] = AnyKeys(bindings[name])
    try:
        return _Rendering(context, marks=False).text(template, bindings)
    except BadInput:
        return None


def _code_for_missing(template: Template, context: TemplateContext, output: str) -> str:
    better = _with_all_variables(template, context)
    fewer = better is not None and better.count(_NO_VALUE) < output.count(_NO_VALUE)
    return Reason.UNDEFINED_VARIABLE if fewer else ""


def _code_for_invalid(output: str, marked: str) -> str:
    """Returns INVALID_YAML if the template's own lines are invalid, since a value can break YAML too."""
    try:
        yaml.load(literal_lines(output, marked).replace(_EMPTY_MAP, "x"))
    except yaml.YamlError:
        return Reason.INVALID_YAML
    return ""


def check_syntax(template: Template, functions: Iterable[str]) -> None:
    _parsed(template, template.text, dict.fromkeys((*_BUILT_IN, *functions), _any_arguments))


def _any_arguments(*_: object) -> None:
    pass


@cache
def _sprig() -> dict[str, Callable[..., object]]:
    return {name: function for name, function in sprig.text_func_map().items() if name not in _HOST_FUNCTIONS}


def _parsed(template: Template, text: str, more: Mapping[str, Callable[..., object]]) -> Any:
    functions = _sprig() | dict(more)
    policy = gotpl.SandboxPolicy(
        allow_attributes=_FIELDS,
        allow_methods=_METHODS,
        allow_functions=functions,
        max_template_chars=len(text),
        # The worker's limits bound time and memory.
        default_budget=gotpl.ExecutionBudget(max_template_depth=1000),
    )
    try:
        return gotpl.Template(
            text, name=template.file, functions=functions, missing_key="zero", sandbox=policy
        )
    except gotpl.TemplateSyntaxError as error:
        raise BadInput(f"{template.place(error.line)}: {str(error).partition(': ')[2]}") from None


@dataclass(frozen=True)
class _FileInfo:
    name: str
    size: int | None

    def Name(self) -> str:  # noqa: N802
        return self.name

    def IsDir(self) -> bool:  # noqa: N802
        return self.size is None

    def Size(self) -> int:  # noqa: N802
        return self.size or 0


@dataclass
class _Rendering:
    context: TemplateContext
    marks: bool
    depth: int = 0

    def text(self, template: Template, dot: Any) -> str:
        files = self.context.files
        own: dict[str, Callable[..., object]] = {
            "include": self._include,
            "readFile": lambda path: files.read(path),
            "readDir": self._read_dir,
            "toYaml": lambda value: yaml.dump(_plain(value), sort_keys=True).removesuffix("\n"),
            "fromYaml": lambda text: exact_as_float(
                yaml.load(text.decode() if isinstance(text, bytes) else text)
            ),
        }
        shared = {name: _adapted(function) for name, function in self.context.functions.items()}
        try:
            return str(
                _parsed(template, _marked(template) if self.marks else template.text, own | shared).render(
                    dot
                )
            )
        except gotpl.TemplateExecutionError as error:
            if isinstance(error.__cause__, MemoryError):
                raise MemoryError from None
            cause = error.__cause__ if isinstance(error.__cause__, BadInput) else error.message
            raise BadInput(
                f"{template.place(error.line or 1)}: {cause}", code=getattr(cause, "code", "")
            ) from None

    def _include(self, path: str, dot: object) -> str:
        if self.depth >= _INCLUDE_DEPTH:
            raise RecursionError("it includes itself without end")
        self.depth += 1
        try:
            name = self.context.file_name(inner_path(path))
            return self.text(Template(self.context.files.text(path), name), dot)
        finally:
            self.depth -= 1

    def _read_dir(self, path: str) -> list[_FileInfo]:
        files = self.context.files.subfolder(path).files
        entries = {
            name.partition("/")[0]: None if "/" in name else len(content) for name, content in files.items()
        }
        return [_FileInfo(name, entries[name]) for name in sorted(entries)]


def _adapted(function: Callable[..., Any]) -> Callable[..., object]:
    def call(*arguments: object) -> object:
        return exact_as_float(function(*_plain(arguments)))

    return call


def _plain(value: Any) -> Any:
    """Converts a value that gotpl passes to a function into a JSON value."""
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(member) for member in value]
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, str | int | float):
        return whole_as_int(value)
    if value is None or repr(value) in ("INVALID", "UNTYPED_NIL"):
        return None
    return _plain(asdict(value)) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _marked(template: Template) -> str:
    """Returns the template's text with a line mark in each line of literal text.

    The mark goes before the first visible character, where it does not change what `{{-` trims.
    """
    pieces, line = [], template.first_line
    for index, piece in enumerate(_ACTION.split(template.text)):
        lines = piece.split("\n")
        if index % 2 == 0:
            for offset, text in enumerate(lines):
                if visible := text.lstrip():
                    lines[offset] = (
                        text.removesuffix(visible) + line_mark(template.file, line + offset) + visible
                    )
        pieces.append("\n".join(lines))
        line += len(lines) - 1
    return "".join(pieces)


def _literals_only(output: str, template: Template) -> str:
    """Masks each word that is not in the template, since it may be derived from a sensitive value."""
    known = {*re.findall(r"\w+", template.text), "no", "value"}
    return re.sub(r"\w+", lambda word: word[0] if word[0] in known else "***", output)
