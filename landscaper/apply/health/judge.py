"""Judges one object by our own rules and by conventions. Nothing here reads a cluster."""

import re
from dataclasses import replace

from landscaper.api.meta.base import Json, Kind
from landscaper.api.meta.causes import Reason
from landscaper.apply.health import builtin
from landscaper.apply.health.conditions import Conditions
from landscaper.apply.health.conventions import by_conventions, is_paused
from landscaper.apply.health.rules import Rule, rule_of
from landscaper.apply.health.verdict import (
    HEALTHY,
    NOT_SEEN,
    Verdict,
    maps_in,
    number_at,
    progressing,
    unknown,
)
from landscaper.base.errors import BadInput
from landscaper.base.values import map_at

_READS_READY = re.compile(r"""^\.status\.conditions\[.*type *== *["']Ready["']""")


def has_health(kind: Kind) -> bool:
    """Returns False for the kinds that are healthy as long as they exist, such as ConfigMaps."""
    return kind.group not in builtin.GROUPS or (kind.group, kind.name) in builtin.RULES


def group_and_kind(obj: Json) -> tuple[str, str]:
    return obj["apiVersion"].rpartition("/")[0], obj["kind"]


def judge(obj: Json, crd: Json | None = None, use_rules: bool = True) -> Verdict:
    """Without `use_rules`, custom kinds are judged by conventions alone."""
    if map_at(obj, "metadata").get("deletionTimestamp"):
        return progressing("it is being deleted")
    group, kind = group_and_kind(obj)
    if group in builtin.GROUPS:
        return _judge_builtin(obj)
    if isinstance(obj.get("status"), str):
        obj = {**obj, "status": {"status": obj["status"]}}
    rule = rule_of(group, kind) if use_rules else None
    verdict = _judge_custom(obj, crd, rule)
    if not verdict.is_healthy and (is_paused(obj) or (rule and rule.optional)):
        return replace(verdict, is_excused=True, is_final=False)
    return verdict


def _judge_builtin(obj: Json) -> Verdict:
    rule, status = builtin.RULES.get(group_and_kind(obj)), map_at(obj, "status")
    if not rule:
        return HEALTHY
    generation = number_at(map_at(obj, "metadata"), "generation")
    if rule in builtin.NEED_OBSERVED_GENERATION and number_at(status, "observedGeneration") < generation:
        return NOT_SEEN
    return rule(map_at(obj, "spec"), status) or HEALTHY


def _judge_custom(obj: Json, crd: Json | None, rule: Rule | None) -> Verdict:
    status = map_at(obj, "status")
    verdict = by_conventions(obj)
    if rule and (ruled := rule.verdict(obj, is_stale=verdict is NOT_SEEN)):
        return ruled
    if verdict and verdict.holds_job:
        return verdict
    if rule and rule.silent:
        return verdict or HEALTHY
    version = _version_of(crd, obj)
    columns = _status_columns(version)
    if not verdict and _is_blank(status, columns):
        # A CRD without a status overrules what we know of a kind by that name.
        if columns or (rule and (not crd or "status" in map_at(version, "subresources"))):
            return progressing("its operator has not reported on it yet")
        return HEALTHY if crd else unknown("it has no status, and its CRD is not known")
    needed = "Ready" if any(map(_READS_READY.search, columns)) and not status.get("phase") else ""
    needed = (rule and rule.needs) or needed
    if needed and needed not in Conditions(status.get("conditions")).by_type:
        return progressing(f"it has no condition {needed} yet")
    return verdict or HEALTHY


def _is_blank(status: Json, columns: list[str]) -> bool:
    """Zeros may be the schema's defaults. Where a column shows one, it is taken for a report."""
    shown = (value for name, value in status.items() if f".status.{name}" in columns)
    return not any(status.values()) and all(value in (None, "") for value in shown)


def _version_of(crd: Json | None, obj: Json) -> Json:
    name, versions = obj["apiVersion"].rpartition("/")[2], maps_in(map_at(crd, "spec").get("versions"))
    return next((version for version in versions if version.get("name") == name), {})


def _status_columns(version: Json) -> list[str]:
    """Returns the paths of the columns that promise a report. A date, as of a last run, may never come."""
    columns = maps_in(version.get("additionalPrinterColumns"))
    paths = (str(column.get("jsonPath")) for column in columns if column.get("type") != "date")
    return [path for path in paths if path.startswith(".status")]


def waits_for(verdict: Verdict) -> str | None:
    """Returns what a job still waits for, or None. Raises BadInput if the object has failed for good."""
    if verdict.is_final:
        raise BadInput(verdict.message, code=Reason.TIMEOUT if verdict.is_timeout else "")
    return verdict.message if verdict.holds_job else None


def is_ready(obj: Json) -> bool:
    """For built-in kinds. A custom object needs its CRD, and so an `ItemJudge`."""
    return not judge(obj).holds_job
