"""Judges one object by our own rules and by conventions. Nothing here reads a cluster."""

from landscaper.api.meta.base import Json, Kind
from landscaper.api.meta.causes import Reason
from landscaper.apply.health import builtin
from landscaper.apply.health.conventions import by_conventions
from landscaper.apply.health.verdict import HEALTHY, Verdict, number_at, progressing
from landscaper.base.errors import BadInput
from landscaper.base.values import map_at


def has_health(kind: Kind) -> bool:
    """Returns False for the kinds that are healthy as long as they exist, such as ConfigMaps."""
    return kind.group not in builtin.GROUPS or (kind.group, kind.name) in builtin.RULES


def group_and_kind(obj: Json) -> tuple[str, str]:
    return obj["apiVersion"].rpartition("/")[0], obj["kind"]


def judge(obj: Json, crd: Json | None = None, use_rules: bool = True) -> Verdict:
    """Without `use_rules`, custom kinds are judged by conventions alone."""
    metadata, status = map_at(obj, "metadata"), map_at(obj, "status")
    if metadata.get("deletionTimestamp"):
        return progressing("it is being deleted")
    group, kind = group_and_kind(obj)
    rule = builtin.RULES.get((group, kind))
    generation = number_at(metadata, "generation")
    observed = number_at(
        status, "observedGeneration", 0 if rule in builtin.NEED_OBSERVED_GENERATION else generation
    )
    if observed < generation:
        return progressing("its controller has not seen this version yet")
    if group not in builtin.GROUPS:
        return by_conventions(obj)
    return (rule and rule(map_at(obj, "spec"), status)) or HEALTHY


def waits_for(verdict: Verdict) -> str | None:
    """Returns what a job still waits for, or None. Raises BadInput if the object has failed for good."""
    if verdict.is_final:
        raise BadInput(verdict.message, code=Reason.TIMEOUT if verdict.is_timeout else "")
    return verdict.message if verdict.holds_job else None


def is_ready(obj: Json) -> bool:
    """For built-in kinds. A custom object needs its CRD, and so an `ItemJudge`."""
    return not judge(obj).holds_job
