"""Defines the errors that every package raises, and the functions that word error messages."""

import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest
from itertools import islice

# Comparing two names closely takes cubic time at worst, so only a few short ones are compared.
_LONGEST_COMPARED = 100
_NAMES_SCANNED = 5000
_NAMES_COMPARED = 10
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class BadInput(Exception):
    """An error that ends the work at once. The message says where, what, and what to do.

    Code that must tell errors apart reads `code`, which is a `Reason`, and `subject`, which is the name that
    the error is about. Both survive the template worker.
    """

    def __init__(self, *args: object, code: str = "", subject: str = "") -> None:
        super().__init__(*args)
        self.code = code
        self.subject = subject

    def reworded(self, message: str) -> "BadInput":
        """Returns a plain BadInput or NotYet with the same cause and another message."""
        kind = NotYet if isinstance(self, NotYet) else BadInput
        return kind(message, code=self.code, subject=self.subject)


class NotYet(BadInput):
    """Either a mistake or something that has yet to come, such as a chart version that is not published.

    The job fails at once, so that nobody waits for a typo. The core starts another one later.
    """


class TryAgain(Exception):
    """An expected failure that may be temporary. Its message is shown while the job is retried."""


class Unreadable(Exception):
    """A stored object does not fit its model. Nothing that depends on the object can be decided."""


class OverLimit(BadInput):
    """Raised when a worker process runs out of time or memory.

    The argument continues a sentence with a plural subject, as in "need more than 1024 MiB of memory".
    """

    def __str__(self) -> str:
        return self.about("its templates")

    def about(self, subject: str) -> str:
        return f"{subject} {self.args[0]}"


@contextmanager
def located(where: str) -> Iterator[None]:
    """Puts `where` in front of the message of any BadInput that the block raises."""
    try:
        yield
    except BadInput as error:
        raise error.reworded(f"{where}: {error}") from None


def nearest(name: str, known: Iterable[str]) -> str:
    """Returns the known name that `name` may be a misspelling of, or an empty string."""
    if len(name) > _LONGEST_COMPARED:
        return ""
    matcher = SequenceMatcher(b=name)

    def shared_letters(other: str) -> float:
        matcher.set_seq1(other)
        return matcher.quick_ratio()

    short = [each for each in islice(known, _NAMES_SCANNED) if len(each) <= _LONGEST_COMPARED]
    return "".join(get_close_matches(name, nlargest(_NAMES_COMPARED, short, shared_letters), n=1))


def misspelt(name: str, known: Iterable[str]) -> str:
    """Like `nearest`, but only for a name so close that a slip is likely. Case, "_" and "-" do not count."""

    def folded(text: str) -> str:
        return text.lower().replace("_", "").replace("-", "")

    by_folded = {folded(each): each for each in known}
    closest = nearest(folded(name), by_folded)
    return by_folded[closest] if closest and get_close_matches(folded(name), [closest], cutoff=0.8) else ""


def suggestion(name: str, known: Iterable[str], phrase: str = "did you mean") -> str:
    return f' ({phrase} "{meant}"?)' if (meant := nearest(name, known)) else ""


def shortened(text: str, limit: int) -> str:
    """Shortens text by cutting its middle, since tools put the context first and the cause last."""
    if len(text) <= limit:
        return text
    kept = (limit - 40) // 2
    return f"{text[:kept]} [... {len(text) - 2 * kept} characters cut ...] {text[-kept:]}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def printable(text: str) -> str:
    """Messages quote text from tenants, which must not be able to send escape sequences to a terminal."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def describe_bug(error: Exception) -> str:
    """Names an unexpected exception and its place. Its text is left out, as it may hold a secret."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.name} ({frame.filename.rpartition('/')[2]}:{frame.lineno})"
    return f"an internal error occurred: {type(error).__name__} in {place}"


def listed_briefly(names: Sequence[str], limit: int = 10) -> str:
    listed = ", ".join(names[:limit])
    return f"{listed} and {len(names) - limit} more" if len(names) > limit else listed
