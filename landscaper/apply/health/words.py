"""The vocabulary of statuses: what a condition type, a reason or a phase says about an object.

These values are names that operators publish as part of their APIs. A condition's message is never read.
"""

import re
from enum import Enum, auto
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME = 200


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BAD = _set(
    """aborted backoff blocked broken cannot conflict conflicted crash crashed crashing critical dead degraded
    denied disconnected err error errored errors exceeded expired fail failed failing failure failures
    fallback fatal faulted faulty forbidden inconclusive insufficient invalid irrecoverable lost misconfigured
    mismatch missing offline red refused rejected stalled stuck terminal timedout timeout unable unauthorized
    unavailable unhealthy unreachable unready unrecoverable unresolved unschedulable unsuccessful
    unsupported"""
)
_BUSY = _set(
    """applying bootstrapping building configuring creating deleting deploying initialising initializing
    installing issuing migrating modifying pending preparing processing progress progressing provisioning
    queued reconciling recovering resizing restarting restoring retrying rolling scaling starting stopping
    terminating updating upgrading waiting"""
)
# As a phase these mean "not yet", but as the type of a condition they stay true afterwards.
_EARLY = _set("init new requested scheduled submitted unknown warn warning yellow")
_GOOD = _set(
    """accepted admitted applied approved attached available bootstrapped bound compliant complete completed
    configured connected created deployed established finished health healthy initialised initialized
    installed issued launched ok online operational programmed provisioned reachable ready reconciled
    registered resolved running succeeded success successful successfully synced synchronized updated uptodate
    valid validated verified"""
)
_STEADY = _set(
    """active current done existing green idle listening live monitoring normal passing replicating serving
    stable standby streaming true up watching working"""
)
_AT_REST = _set("disabled halted hibernated hibernating inactive paused stopped suspended")
_NEGATIONS = _set("no non not partial partially without")
# Phrases that are one word to a reader.
_PHRASES = {
    "up to date": "uptodate",
    "out of sync": "not synced",
    "out of date": "not updated",
    "in sync": "synced",
    "timed out": "timedout",
    "back off": "backoff",
    "not found": "missing",
}


class Meaning(Enum):
    BAD = auto()
    BUSY = auto()
    GOOD = auto()
    AT_REST = auto()
    NONE = auto()


def words_of(name: object) -> tuple[str, ...]:
    """Splits CamelCase, snake_case and plain text alike."""
    return _split(name[:_LONGEST_NAME]) if isinstance(name, str) else ()


@lru_cache(1024)
def _split(name: str) -> tuple[str, ...]:
    text = f" {' '.join(_WORD.findall(name)).lower()} "
    for phrase, word in _PHRASES.items():
        text = text.replace(f" {phrase} ", f" {word} ")
    return tuple(text.split())


def is_bad(name: object) -> bool:
    """True for ReconcileError, and false for NoErrors."""
    words = words_of(name)
    first = next((index for index, word in enumerate(words) if word in _BAD), None)
    return first is not None and _NEGATIONS.isdisjoint(words[:first])


def meaning_of_type(name: object) -> Meaning:
    """Returns what a condition of this type means while it is true. The last word weighs most."""
    words = words_of(name)
    if not words or words[-1] in _AT_REST:
        return Meaning.AT_REST if words and words[-1] in ("paused", "suspended") else Meaning.NONE
    is_negated = not _NEGATIONS.isdisjoint(words)
    if words[-1] in _GOOD:
        return Meaning.BAD if is_negated else Meaning.GOOD
    if not _BAD.isdisjoint(words):
        return Meaning.BAD if is_bad(name) else Meaning.GOOD
    if is_negated:
        return Meaning.NONE
    if words[-1] in _BUSY or (words[0] in _BUSY and words[-1] in ("up", "down", "out", "update")):
        return Meaning.BUSY
    return Meaning.GOOD if words[0] in _GOOD else Meaning.NONE


def meaning_of_state(value: object) -> Meaning:
    """Returns what a phase or a reason means."""
    words = words_of(value)
    if is_bad(value):
        return Meaning.BAD
    if not _AT_REST.isdisjoint(words):
        return Meaning.AT_REST
    if not _NEGATIONS.isdisjoint(words):
        return Meaning.BUSY if _BAD.isdisjoint(words) else Meaning.GOOD
    if words and (words[-1] in _GOOD or words[-1] in _STEADY) and not words[0].endswith("ing"):
        return Meaning.GOOD  # But not "Waiting for pods to be ready".
    if (
        len(words) == 2 and words[-1] in _GOOD and words[0] not in ("waiting", "awaiting", "pending")
    ):  # ProvisioningComplete
        return Meaning.GOOD
    if any(word in _BUSY or word in _EARLY or _is_activity(word) for word in words):
        return Meaning.BUSY
    is_good = any(word in _GOOD or word in _STEADY or word.endswith("ed") for word in words)
    return Meaning.GOOD if is_good else Meaning.NONE


def _is_activity(word: str) -> bool:
    return word.endswith("ing") and word not in _GOOD and word not in _STEADY


def is_unwanted(reason: object) -> bool:
    """Whether a reason says that a condition is false only because nobody has asked for the feature."""
    words = words_of(reason)
    is_negated = not _NEGATIONS.isdisjoint(words)
    is_optional = is_negated and words[-1] in ("applicable", "enabled", "needed", "requested", "required")
    return is_optional or "skipped" in words or not _AT_REST.isdisjoint(words)
