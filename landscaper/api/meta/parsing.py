"""Parses YAML data into models, with errors and warnings that name the field at fault."""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from landscaper.api.meta.base import Json, Resource
from landscaper.base.errors import BadInput, Unreadable, nearest, shortened, suggestion
from landscaper.base.masking import MASK
from landscaper.base.values import as_text
from landscaper.formats.yaml import KeyPath

M = TypeVar("M", bound=BaseModel)
R = TypeVar("R", bound=Resource)
Locate = Callable[[KeyPath], str]

_MAX_UNKNOWN = 1000
_PROBLEMS = {
    "missing": "is missing",
    "model_type": "must be a map",
    "dict_type": "must be a map",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "string_too_short": "must not be empty",
}


class UnknownField(str):
    """A warning about an unknown field. It is the text of the warning, and also carries the field's path."""

    path: KeyPath
    meant: str
    """The known field that was probably meant, or an empty string."""


def dotted(path: KeyPath) -> str:
    return "".join(
        f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in path
    ).removeprefix(".")


def parse(
    model: type[M],
    raw: Any,
    warnings: list[str] | list[UnknownField],
    locate: Locate = dotted,
    sensitive: bool = False,
) -> M:
    """Validates `raw` against the model, and raises BadInput if it does not fit.

    As in Go, a field that is null counts as left out. Each unknown field adds an entry to `warnings`. If
    `raw` is sensitive, an error does not quote the value at fault.
    """
    unknown: list[UnknownField] = []
    try:
        parsed = model.model_validate(_cleaned(model, raw, (), unknown, locate))
    except ValidationError as error:
        # An unknown field is often a misspelling of the missing one, so the error names both.
        raise BadInput("; ".join([_error_message(error, locate, sensitive), *unknown[:3]])) from None
    warnings.extend(unknown)
    return parsed


def read_stored(model: type[R], obj: Json) -> R:
    """The CRD may allow more than the model does, above all if a newer release has installed it."""
    try:
        return model.model_validate(obj)
    except ValidationError as error:
        # A Target or a DataObject may hold a secret, so the value is not shown.
        problem = _error_message(error, dotted, sensitive=True).removesuffix(f", not {MASK}")
        raise Unreadable(
            f'the {model.kind.name} "{obj["metadata"]["name"]}" cannot be read: {problem}. '
            "Correct it, or upgrade Landscaper if a newer release has written it"
        ) from None


def _error_message(error: ValidationError, locate: Locate, sensitive: bool) -> str:
    first = error.errors()[0]
    value = MASK if sensitive else shortened(as_text(first["input"]), 80)
    problem = _PROBLEMS.get(first["type"])
    if first["type"] == "value_error":
        problem = f"is invalid: {first['ctx']['error']}"
    elif first["type"] == "string_pattern_mismatch" and first["ctx"]["pattern"].startswith("^(none|"):
        problem = f"must be a duration like 90s, 5m or 1h30m, not {value}"
    elif first["type"] == "string_pattern_mismatch" and first["ctx"]["pattern"].startswith("^[a-z0-9]("):
        problem = f'must be a name of a-z, 0-9 and "-", not {value}'
    elif first["type"] == "string_type" and isinstance(first["input"], int | float):
        # The value is not shown, because YAML has already turned 1.10 into 1.1 and `no` into false.
        problem = "must be text; quote it"
    elif problem is None:
        expected = first["msg"].replace("Input should", "must", 1).replace("a valid ", "a ")
        problem = f"{expected}, not {value}"
    return f"{locate(first['loc']) or 'the document'} {problem}"


@cache
def _fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    model.model_rebuild()
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _cleaned(annotation: Any, raw: Any, path: KeyPath, unknown: list[UnknownField], locate: Locate) -> Any:
    """Returns `raw` without null and unknown fields, and collects a warning for each unknown one."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated or (origin in (Union, UnionType) and arguments[1:] == (NoneType,)):
        return _cleaned(arguments[0], raw, path, unknown, locate)
    if origin in (list, tuple) and isinstance(raw, list):
        return [_cleaned(arguments[0], each, (*path, i), unknown, locate) for i, each in enumerate(raw)]
    if not (isinstance(raw, dict) and origin is None and isinstance(annotation, type)):
        return raw
    if not issubclass(annotation, BaseModel):
        return raw
    fields, cleaned = _fields_of(annotation), {}
    for key, value in raw.items():
        if key not in fields:
            warning = UnknownField(f"{locate((*path, key))} is not a known field{suggestion(key, fields)}")
            warning.path, warning.meant = (*path, key), nearest(key, fields)
            unknown.append(warning)
            if len(unknown) > _MAX_UNKNOWN:
                raise BadInput(f"more than {_MAX_UNKNOWN:,} fields are unknown: {unknown[0]}")
        elif value is not None:
            cleaned[key] = _cleaned(fields[key].annotation, value, (*path, key), unknown, locate)
    return cleaned
