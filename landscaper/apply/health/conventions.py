"""Judges custom objects by the habits that operators share, so that unknown operators work.

Each habit yields verdicts, and the worst one counts. A Healthy verdict is evidence that the object works.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.api.meta.health import HealthState
from landscaper.apply.health.conditions import Conditions
from landscaper.apply.health.verdict import (
    HEALTHY,
    NOT_SEEN,
    Verdict,
    degraded,
    maps_in,
    number_at,
    progressing,
    unknown,
)
from landscaper.apply.health.words import Meaning, meaning_of_state, words_of
from landscaper.base.errors import shortened
from landscaper.base.values import as_text, map_at

_STATE_FIELDS = ("phase", "state", "status", "health")
_READY_FLAGS = ("ready", "readyToUse", "available", "healthy")
_ERROR_FIELDS = ("failureMessage", "failureReason", "errorMessage", "error", "errors")
# Fields with these words in their names are not about the present.
_OTHER_TIMES = frozenset({"deprecated", "desired", "events", "history", "previous", "spec", "target"})
# Kinds whose names end like this run to completion, so Running means "not done yet".
_RUNS = ("run", "job", "workflow", "experiment", "restore", "migration")
_RATIO = re.compile(r"(\d{1,9})/(\d{1,9})")
_DEEPEST, _MOST_PARTS = 3, 500


def by_conventions(obj: Json) -> Verdict | None:
    """Returns None if nothing in the status says how the object is."""
    status = map_at(obj, "status")
    conditions = Conditions(status.get("conditions"))
    parts = list(islice(_parts(status, "status", _DEEPEST), _MOST_PARTS))
    if _is_stale(obj, conditions, parts):
        return NOT_SEEN
    states = list(_by_states(status, "status", words_of(obj["kind"])[-1:], conditions.vouch))
    verdicts = [
        *conditions.verdicts(),
        *states,
        *_by_flags(status, conditions.vouch),
        *_by_ratios(status),
        *_by_counts(map_at(obj, "spec"), status),
    ]
    generation = number_at(map_at(obj, "metadata"), "generation")
    for path, part in parts if not conditions.vouch else ():
        observed = _generations(maps_in(part.get("conditions")))
        if observed and max(observed) < generation:
            continue  # It is left over from an earlier version, as for a route's former parent.
        verdicts += _by_ratios(part)
        verdicts += Conditions(part.get("conditions")).verdicts()
        # A part's phase may be history, such as a step that was retried. The whole's phase knows better.
        only_health = HEALTHY in states
        fields = {name: value for name, value in part.items() if name == "health" or not only_health}
        verdicts += [one for one in _by_states(fields, path) if one.state != HealthState.UNKNOWN]
    return min(verdicts, key=_rank, default=None)


def is_paused(obj: Json) -> bool:
    metadata, spec, status = map_at(obj, "metadata"), map_at(obj, "spec"), map_at(obj, "status")
    annotations = map_at(metadata, "annotations")
    marks = (value for name, value in annotations.items() if str(name).endswith("/paused"))
    states = (status.get(field) for field in ("phase", "state", "status", "printableStatus"))
    return (
        any(spec.get(field) is True for field in ("pause", "paused", "suspend", "suspended"))
        or any(value != "false" for value in marks)
        or any(meaning_of_state(state) == Meaning.AT_REST for state in states)
        or Conditions(status.get("conditions")).say_paused
    )


def _rank(verdict: Verdict) -> tuple[bool, int]:
    # A word that we do not know weighs less than any that we do.
    order = (HealthState.DEGRADED, HealthState.PROGRESSING, HealthState.HEALTHY, HealthState.UNKNOWN)
    return not verdict.is_final, order.index(verdict.state)


def _parts(parent: Json, path: str, depth: int) -> Iterator[tuple[str, Json]]:
    """Yields the maps inside a status, such as a Gateway's listeners, each with its path."""
    for name, value in parent.items():
        if name == "conditions" or not _OTHER_TIMES.isdisjoint(words_of(name)):
            continue
        for part in [value] if isinstance(value, dict) else maps_in(value):
            yield f"{path}.{name}", part
            if depth > 1:
                yield from _parts(part, f"{path}.{name}", depth - 1)


def _is_stale(obj: Json, conditions: Conditions, parts: list[tuple[str, Json]]) -> bool:
    """The status's own observedGeneration counts, or else the summary's, or else the newest of all."""
    nested = [found for _, part in parts for found in maps_in(part.get("conditions"))]
    for places in (
        [map_at(obj, "status")],
        [conditions.summary or {}],
        [*conditions.by_type.values(), *nested],
    ):
        if observed := _generations(places):
            return max(observed) < number_at(map_at(obj, "metadata"), "generation")
    return False


def _generations(places: list[Json]) -> list[int]:
    return [number for place in places if (number := _generation(place.get("observedGeneration")))]


def _generation(value: Any) -> int:
    """Some operators write it as text. Zero is what Go writes for a field that is never set."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return value if isinstance(value, int) else 0


def _by_states(
    parent: Json, path: str, kind_ending: tuple[str, ...] = (), is_vouched: bool = False
) -> Iterator[Verdict]:
    for name, value in parent.items():
        words = words_of(name)
        if not (value and isinstance(value, str) and words and words[-1] in _STATE_FIELDS):
            continue
        if not _OTHER_TIMES.isdisjoint(words) or words[0] == "last" or (is_vouched and len(words) > 1):
            continue
        meaning = meaning_of_state(value)
        if kind_ending and kind_ending[0] in _RUNS and value.lower() == "running":
            meaning = Meaning.BUSY
        detail = parent.get("message") or parent.get("reason")
        message = f"{path}.{name} is {shortened(value, 200)}" + (
            f": {detail}" if isinstance(detail, str) else ""
        )
        if meaning == Meaning.BAD:
            yield degraded(message)
        elif meaning == Meaning.BUSY:
            yield progressing(message)
        else:
            yield unknown(message) if meaning == Meaning.NONE else HEALTHY


def _by_flags(status: Json, is_vouched: bool) -> Iterator[Verdict]:
    for field in () if is_vouched else _ERROR_FIELDS:
        error = status.get(field)
        if error and isinstance(error, str | list | dict):
            yield degraded(as_text(map_at(error).get("message") or error))
    for field in _READY_FLAGS:
        if isinstance(status.get(field), bool):
            yield HEALTHY if status[field] else progressing(f"status.{field} is false")


def _by_ratios(parent: Json) -> Iterator[Verdict]:
    for name, value in parent.items():
        ratio = _RATIO.fullmatch(value) if isinstance(value, str) else None
        if ratio and not {"ready", "replicas"}.isdisjoint(words_of(name)) and int(ratio[1]) < int(ratio[2]):
            yield progressing(f"{ratio[1]} of {ratio[2]} replicas are ready")


def _by_counts(spec: Json, status: Json) -> Iterator[Verdict]:
    existing = number_at(status, "replicas")
    wanted = number_at(status, "desiredReplicas", number_at(spec, "replicas", existing))
    counts = {word: status.get(f"{word}Replicas") for word in ("updated", "ready", "available")}
    if counts["updated"] and counts["ready"] is None and counts["available"] is None:
        counts["ready"] = 0  # Go leaves a zero out.
    for word, count in counts.items():
        if isinstance(count, int):
            yield HEALTHY if count >= wanted else progressing(f"{count} of {wanted} replicas are {word}")
    old = existing - number_at(status, "updatedReplicas", existing)
    if old > 0:
        yield progressing(f"{old} old replicas have yet to end")
    if number_at(status, "desiredNumberScheduled") > number_at(status, "numberReady"):
        yield progressing(
            f"{number_at(status, 'numberReady')} of {status['desiredNumberScheduled']} pods are ready"
        )
