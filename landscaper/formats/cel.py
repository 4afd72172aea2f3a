"""Evaluates the Common Expression Language (CEL). Expressions from tenants must run in a worker process."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from landscaper.base.errors import BadInput
from landscaper.base.imports import lazy_module

if TYPE_CHECKING:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings
else:
    cel = lazy_module("cel_expr_python.cel")
    ext_optional = lazy_module("cel_expr_python.ext.ext_optional")
    ext_strings = lazy_module("cel_expr_python.ext.ext_strings")


class EvaluationError(NamedTuple):
    """The result of an expression that fails on its data, for example because a field is missing."""

    cause: str


def evaluate(expression: str, variables: Mapping[str, Any]) -> Any:
    try:
        result = _compiled(expression, tuple(sorted(variables))).eval(data=dict(variables))
    except RuntimeError as error:
        raise BadInput(_plain(str(error))) from None
    return EvaluationError(_plain(str(result.value()))) if result.type() == cel.Type.ERROR else result.value()


def contains_match(pattern: str, text: str) -> bool:
    """Returns whether the regular expression matches. It uses Go's syntax, and takes linear time."""
    found = evaluate("text.matches(pattern)", {"text": text, "pattern": pattern})
    if isinstance(found, EvaluationError):
        raise BadInput(f'"{pattern}" is no regular expression')
    return bool(found)


@lru_cache(256)
def _compiled(expression: str, names: tuple[str, ...]) -> Any:
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN), extensions=extensions).compile(expression)


def _plain(message: str) -> str:
    """Strips the status codes from an error message of the CEL library."""
    return (
        message.partition(": ")[2].removeprefix("ERROR: <input>:").rpartition(" [")[0]
        or message.partition(": ")[2]
    )
