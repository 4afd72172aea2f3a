"""Renders and checks Spiff executions and data mappings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from landscaper.formats.yaml import KeyPath
from landscaper.templating.spiff.documents import UNDEFINED, Cell, Failure, Scope, Unevaluated, plain
from landscaper.templating.spiff.evaluation import PROBES, Evaluator, Lambda
from landscaper.templating.spiff.operations import FUNCTIONS
from landscaper.templating.spiff.syntax import expression_in, unsupported
from landscaper.templating.template import Template, TemplateContext, has_fixed_keys

Locate = Callable[[KeyPath], str]


def render(template: Template, context: TemplateContext) -> Any:
    return evaluated(_document(template), context.bindings, context.functions, _locator(template))


def check_syntax(template: Template, functions: Iterable[str]) -> None:
    check(_document(template), functions, _locator(template))


def evaluated(
    document: Any, bindings: Mapping[str, Any], functions: Mapping[str, Any], locate: Locate
) -> Any:
    """Returns the document's value, which is UNDEFINED if the whole document evaluates to that."""
    try:
        evaluator = Evaluator({**FUNCTIONS, **functions}, partial(has_fixed_keys, bindings))
        result = plain(Cell(document, Scope(bindings, None, evaluator), []).value())
        return _as_data(result)
    except Failure as failure:
        raise failure.reworded(f"{locate(failure.path)}: {failure}") from None


def check(document: Any, functions: Iterable[str], locate: Locate) -> None:
    """Raises BadInput that lists every invalid or unsupported expression, even where `||` would hide it."""
    places = list(_values(document, []))
    callable_names = {*FUNCTIONS, *PROBES, *functions}
    # A field can be called if it holds a lambda.
    callable_names |= {
        str(path[-1]) for path, value in places if path and isinstance(value, str) and "->" in value
    }
    problems = []
    for path, value in places:
        try:
            expression = expression_in(value)
            nodes = list(expression.body.walk()) if expression and expression.body else []
            parameters = {name for node in nodes if node.kind == "function" for name in node.value}
            called = {
                node.parts[0].value for node in nodes if node.kind == "call" and node.parts[0].kind == "name"
            }
            if unknown := sorted(called - callable_names - parameters):
                raise unsupported(f"the function {unknown[0]}()")
        except BadInput as error:
            problems.append(f"{locate(path)}: {error}")
    if problems:
        raise BadInput("\n".join(problems))


def has_expressions(document: Any) -> bool:
    return any(expression_in(value) for _, value in _values(document, []))


def _values(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if not isinstance(node, dict | list):
        yield path, node
        return
    for key, member in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _values(member, [*path, key])


def _as_data(value: Any) -> Any:
    """Removes templates and lambdas, which help to compute a result but are not part of it."""
    if isinstance(value, Unevaluated | Lambda):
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
