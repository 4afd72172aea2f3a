"""Judges a list of conditions by the polarity of their types."""

from collections.abc import Iterator
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.apply.health.verdict import HEALTHY, Verdict, degraded, maps_in, message_of, progressing
from landscaper.apply.health.words import (
    Meaning,
    is_bad,
    is_unwanted,
    meaning_of_state,
    meaning_of_type,
    words_of,
)

# The first of these that an object has sums up its other conditions.
_SUMMARIES = ("Ready", "Available", "Healthy", "Succeeded")
# These count even if the summary is true: it may be about the last version that could be applied.
_VITAL = frozenset(
    {*_SUMMARIES, "Synced", "Reconciled", "Accepted", "Programmed", "ResolvedRefs", "Installed"}
)
_MOST_CONDITIONS = 200


class Conditions:
    def __init__(self, given: Any) -> None:
        if isinstance(given, dict):
            given = [{"type": name, **entry} for name, entry in given.items() if isinstance(entry, dict)]
        # Some operators append to the list and never remove, so the newest of each type counts.
        entries = sorted(maps_in(given)[-_MOST_CONDITIONS:], key=_time_of)
        self.by_type: dict[str, Json] = {}
        for entry in entries:
            if isinstance(entry.get("type"), str) and "status" in entry:
                self.by_type.pop(entry["type"], None)
                self.by_type[entry["type"]] = {**entry, "status": str(entry["status"]).capitalize()}
        self.summary = next((self.by_type[name] for name in _SUMMARIES if name in self.by_type), None)

    @property
    def vouch(self) -> bool:
        """Whether the operator says in so many words that the object works."""
        return bool(self.summary and self.summary["status"] == "True")

    @property
    def say_paused(self) -> bool:
        true = (name for name, found in self.by_type.items() if found["status"] == "True")
        return any(meaning_of_type(name) == Meaning.AT_REST for name in true)

    def verdicts(self) -> Iterator[Verdict]:
        """Yields one for each condition that says something, the summary's first."""
        for found in sorted(self.by_type.values(), key=lambda found: found is not self.summary):
            verdict = self._if_true(found) if found["status"] == "True" else self._if_not_true(found)
            if verdict:
                yield verdict

    def _if_true(self, found: Json) -> Verdict | None:
        name, reason, message = found["type"], found.get("reason"), message_of(found)
        if name == "Stalled":
            return degraded(message, is_final=True)
        if name == "Reconciling":
            return progressing(message)
        meaning = meaning_of_type(name)
        if meaning == Meaning.GOOD:
            # A run can be complete and have failed.
            has_failed = words_of(reason)[-1:] == ("failed",) and is_bad(reason)
            return degraded(message) if has_failed and not self.vouch else HEALTHY
        if name != "Degraded" and self._is_overtaken(found):
            return None
        if meaning == Meaning.BAD:
            return degraded(message)
        # As on a Deployment, Progressing may stay true, with a reason such as NewReplicaSetAvailable.
        is_over = name == "Progressing" and (self._is_ready or _says_done(reason))
        return progressing(message) if meaning == Meaning.BUSY and not is_over else None

    def _if_not_true(self, found: Json) -> Verdict | None:
        name, reason, message = found["type"], found.get("reason"), message_of(found)
        meaning = meaning_of_type(name)
        if meaning in (Meaning.BAD, Meaning.AT_REST):
            return HEALTHY if meaning == Meaning.BAD and found["status"] == "False" else None
        has_failed = is_bad(reason) or is_bad(found["status"]) or found.get("severity") == "Error"
        if found is not self.summary:
            if found.get("severity") == "Info" or is_unwanted(reason):
                return None
            if self.vouch and name not in _VITAL and not (name == "Progressing" and has_failed):
                return None
        if has_failed:
            return degraded(message)
        return progressing(message) if meaning == Meaning.GOOD else None

    @property
    def _is_ready(self) -> bool:
        return self.vouch and "Ready" in self.by_type

    def _is_overtaken(self, found: Json) -> bool:
        """Whether the object has become ready since, and its operator has left the condition standing."""
        if not self._is_ready:
            return False
        # NotReady or PartiallyReady cannot hold together with Ready, so even without times the later counts.
        names = list(self.by_type)
        if found["type"] in ("NotReady", "PartiallyReady"):
            return names.index(found["type"]) < names.index("Ready")
        return "" < _time_of(found) < _time_of(self.by_type["Ready"])


def _says_done(reason: object) -> bool:
    # A Deployment's reasons ReplicaSetUpdated and NewReplicaSetCreated mean that a rollout is under way.
    return meaning_of_state(reason) == Meaning.GOOD and words_of(reason)[-1] not in ("created", "updated")


def _time_of(found: Json) -> str:
    return str(found.get("lastTransitionTime") or "")
