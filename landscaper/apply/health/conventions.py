"""Judges custom objects by the habits that operators share."""

from landscaper.api.meta.base import Json
from landscaper.apply.health.verdict import HEALTHY, Verdict, condition, degraded, message_of, progressing
from landscaper.base.values import map_at


def by_conventions(obj: Json) -> Verdict:
    status = map_at(obj, "status")
    if stalled := condition(status, "Stalled", "True"):
        return degraded(message_of(stalled), is_final=True)
    for name, value in (("Reconciling", "True"), ("Ready", "False"), ("Ready", "Unknown")):
        if found := condition(status, name, value):
            return progressing(message_of(found))
    return HEALTHY
