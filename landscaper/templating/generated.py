"""Notes the values that templates draw at random. Any of them may be a password, so all are sensitive."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, is_dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_values: ContextVar[list[Any] | None] = ContextVar("generated", default=None)


@contextmanager
def recording() -> Iterator[list[Any]]:
    """Yields a list that collects what is generated within the block."""
    values: list[Any] = []
    token = _values.set(values)
    try:
        yield values
    finally:
        _values.reset(token)


def generated(value: T) -> T:
    if (values := _values.get()) is not None:
        values.append(asdict(value) if is_dataclass(value) and not isinstance(value, type) else value)
    return value


def has_generated() -> bool:
    return bool(_values.get())
