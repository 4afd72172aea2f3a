"""Turns what people wrote into models, with errors and warnings that name the place."""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from landscaper.formats.errors import BadInput, nearest, shortened, suggestion
from landscaper.formats.yaml import KeyPath, as_text

M = TypeVar("M", bound=BaseModel)
Locate = Callable[[KeyPath], str]

_PROBLEMS = {
    "missing": "is missing",
    "model_type": "must be a map",
    "dict_type": "must be a map",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "string_too_short": "must not be empty",
}


class UnknownField(str):
    """The warning about a field that a model lacks, together with its facts."""

    path: KeyPath
    meant: str
    """The known field that it may be a misspelling of, or an empty string."""


def dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def parse(model: type[M], raw: Any, warnings: list[str] | list[UnknownField], locate: Locate = dotted) -> M:
    """As in Go, a null is a field left out. Fields that the model lacks add to `warnings`."""
    strays: list[UnknownField] = []
    try:
        parsed = model.model_validate(_cleaned(model, raw, (), strays, locate))
    except ValidationError as error:
        # A stray field is often the missing one, misspelt.
        raise BadInput("; ".join([_described(error, locate), *strays[:3]])) from None
    warnings.extend(strays)
    return parsed


def _described(error: ValidationError, locate: Locate) -> str:
    first = error.errors()[0]
    problem = _PROBLEMS.get(first["type"])
    if first["type"] == "value_error":
        problem = f"is invalid: {first['ctx']['error']}"
    elif first["type"] == "string_pattern_mismatch" and first["ctx"]["pattern"].startswith("^(none|"):
        problem = f"must be a duration like 90s, 5m or 1h30m, not {as_text(first['input'])}"
    elif first["type"] == "string_pattern_mismatch" and first["ctx"]["pattern"].startswith("^[a-z0-9]("):
        problem = f'must be a name of a-z, 0-9 and "-", not {shortened(as_text(first["input"]), 80)}'
    elif first["type"] == "string_type" and isinstance(first["input"], int | float):
        # What was typed is lost by now: 1.10 has become 1.1, and `no` false.
        problem = "must be text; quote it"
    elif problem is None:
        expected = first["msg"].replace("Input should", "must", 1).replace("a valid ", "a ")
        problem = f"{expected}, not {shortened(as_text(first['input']), 80)}"
    return f"{locate(first['loc']) or 'the document'} {problem}"


def _cleaned(shape: Any, raw: Any, path: KeyPath, strays: list[UnknownField], locate: Locate) -> Any:
    origin, arguments = get_origin(shape), get_args(shape)
    if origin is Annotated or (origin in (Union, UnionType) and arguments[1:] == (NoneType,)):
        return _cleaned(arguments[0], raw, path, strays, locate)
    if origin in (list, tuple) and isinstance(raw, list):
        return [_cleaned(arguments[0], each, (*path, i), strays, locate) for i, each in enumerate(raw)]
    if not (isinstance(raw, dict) and origin is None and isinstance(shape, type)):
        return raw
    if not issubclass(shape, BaseModel):
        return raw
    shape.model_rebuild()
    fields = {field.alias or name: field for name, field in shape.model_fields.items()}
    cleaned = {}
    for key, value in raw.items():
        if key not in fields:
            stray = UnknownField(f"{locate((*path, key))} is not a known field{suggestion(key, fields)}")
            stray.path, stray.meant = (*path, key), nearest(key, fields)
            strays.append(stray)
        elif value is not None:
            cleaned[key] = _cleaned(fields[key].annotation, value, (*path, key), strays, locate)
    return cleaned
