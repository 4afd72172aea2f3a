"""The error for anything that a user wrote wrongly."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class BadInput(Exception):
    """Retrying will not help. The message says where, what, and what to do."""


class OverLimit(BadInput):
    """A worker ran out of time or memory on it. The argument goes on from a subject in the plural."""

    def __str__(self) -> str:
        return self.about("its templates")

    def about(self, subject: str) -> str:
        return f"{subject} {self.args[0]}"


@contextmanager
def located(where: str) -> Iterator[None]:
    """Puts a place in front of any BadInput raised inside."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name, list(known), n=1)
    return f' (did you mean "{nearest[0]}"?)' if nearest else ""


def shortened(text: str, limit: int) -> str:
    """Cuts the middle: tools put the context first and the cause last."""
    if len(text) <= limit:
        return text
    kept = (limit - 40) // 2
    return f"{text[:kept]} [... {len(text) - 2 * kept} characters cut ...] {text[-kept:]}"


def listed_briefly(names: Sequence[str], limit: int = 10) -> str:
    return ", ".join(names[:limit]) + f" and {len(names) - limit} more" * (len(names) > limit)
