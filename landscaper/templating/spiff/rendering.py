"""Renders and checks Spiff executions and data mappings."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.formats.yaml import KeyPath
from landscaper.templating.spiff.documents import Cell, Failure, Scope, plain, state_in
from landscaper.templating.spiff.evaluation import SPECIAL_FUNCTIONS, Evaluator
from landscaper.templating.spiff.functions import FUNCTIONS
from landscaper.templating.spiff.syntax import expression_in, scalars_in, unsupported
from landscaper.templating.spiff.values import ABSENT, UNDEFINED, Opaque
from landscaper.templating.template import MARKED_STATE, Template, TemplateContext, has_fixed_keys

Locate = Callable[[KeyPath], str]


def render(template: Template, context: TemplateContext) -> Any:
    result, state = _evaluated(_document(template), context, _locator(template))
    return result | {MARKED_STATE: state} if state and isinstance(result, dict) else result


def check_syntax(template: Template, functions: Iterable[str]) -> None:
    check(_document(template), functions, _locator(template))


def evaluated(
    document: Any, bindings: Mapping[str, Any], functions: Mapping[str, Any], locate: Locate
) -> Any:
    """Returns the document's value, which is UNDEFINED if the whole document evaluates to that."""
    return _evaluated(document, TemplateContext(bindings, Folder({}), functions=functions), locate)[0]


def _evaluated(document: Any, context: TemplateContext, locate: Locate) -> tuple[Any, Any]:
    functions, stub = {**FUNCTIONS, **context.functions}, context.marked_state or ABSENT
    evaluator = Evaluator(functions, partial(has_fixed_keys, context.bindings), context.files)
    try:
        value = Cell(document, Scope(context.bindings, None, evaluator, stub, stub, stub), []).value()
        return _as_data(plain(value)), _as_data(state_in(value))
    except Failure as failure:
        raise failure.reworded(f"{locate(failure.path)}: {failure}") from None
    except RecursionError:
        raise BadInput(f"{locate([])}: lambdas or templates call each other too deeply") from None


def check(document: Any, functions: Iterable[str], locate: Locate) -> None:
    """Raises BadInput that lists every invalid or unsupported expression, even where `||` would hide it."""
    places = list(scalars_in(document, []))
    # A field can be called if it holds a lambda.
    callable_names = {*FUNCTIONS, *SPECIAL_FUNCTIONS, *functions, "_"} | {
        str(path[-1])
        for path, value in places
        if path and isinstance(value, str) and any(sign in value for sign in ("->", "*(", "lambda "))
    }
    problems = []
    for path, value in places:
        try:
            if control := next((key for key in map(str, path) if re.match("<<[a-z]", key)), None):
                raise unsupported(f"the control structure {control}")
            expression = expression_in(value)
            nodes = list(expression.body.walk()) if expression and expression.body else []
            parameters = {name for node in nodes if node.kind == "function" for name in node.value.names}
            called = {
                node.parts[0].value for node in nodes if node.kind == "call" and node.parts[0].kind == "name"
            }
            if unknown := sorted(called - callable_names - parameters):
                raise unsupported(f"the function {unknown[0]}()")
        except BadInput as error:
            problems.append(f"{locate(path)}: {error}")
    if problems:
        raise BadInput("\n".join(dict.fromkeys(problems)))


def _as_data(value: Any) -> Any:
    """Removes templates and lambdas, which help to compute a result but are not part of it."""
    if isinstance(value, Opaque | Scope):
        return UNDEFINED
    if isinstance(value, dict):
        return {key: data for key, member in value.items() if (data := _as_data(member)) is not UNDEFINED}
    if isinstance(value, list):
        return [data for member in value if (data := _as_data(member)) is not UNDEFINED]
    return value


def _document(template: Template) -> Any:
    try:
        document = yaml.load(template.text)
    except yaml.YamlError as error:
        raise BadInput(f"{template.place(error.line)}: {error.problem}") from None
    for step in template.within:
        document = document[step]
    return document


def _locator(template: Template) -> Locate:
    return lambda path: template.place(yaml.line_of(template.text, [*template.within, *path]))
