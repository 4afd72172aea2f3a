"""Evaluates the checks that users write: requirements on fields, and expressions in CEL."""

from collections.abc import Iterable
from typing import Any

from landscaper.api.meta.base import Json, Model
from landscaper.api.meta.parsing import parse
from landscaper.apply.health.judge import group_and_kind
from landscaper.apply.health.verdict import HEALTHY, Verdict, degraded, progressing
from landscaper.apply.model.options import CelCheck, CheckedObject, CustomCheck, Requirement
from landscaper.base.errors import BadInput, located, shortened
from landscaper.base.limits import Budget
from landscaper.base.values import as_text, map_at
from landscaper.formats import jsonpath, yaml
from landscaper.formats.cel import EvaluationError, evaluate


class _Values(Model):
    health_rules: tuple[CelCheck, ...]


def holds(requirement: Requirement, obj: Any, budget: Budget) -> bool:
    found = jsonpath.find_all(requirement.json_path, obj, budget)
    if requirement.operator in ("exists", "!"):
        return bool(found) == (requirement.operator == "exists")
    budget.spend(max(len(found), 1) * len(requirement.values))
    # In Python, True equals 1.
    allowed = [(listed.value, isinstance(listed.value, bool)) for listed in requirement.values]
    wanted = requirement.operator in ("=", "==", "in")
    return bool(found) and all(((value, isinstance(value, bool)) in allowed) == wanted for value in found)


def unmet_requirement(check: CustomCheck, obj: Json, budget: Budget) -> str | None:
    return next((_described(rule) for rule in check.requirements if not holds(rule, obj, budget)), None)


def _described(requirement: Requirement) -> str:
    values = ", ".join(as_text(allowed.value) for allowed in requirement.values)
    words = {"exists": "must exist", "!": "must be absent", "!=": "must not be", "notin": "must be none of"}
    verb = words.get(requirement.operator, "must be one of" if requirement.operator == "in" else "must be")
    return f"{requirement.json_path} {verb} {values}".strip()


def selects(wanted: CheckedObject, obj: Json, namespace: str = "") -> bool:
    """`namespace` is the default for a named object. Without one, a name matches in every namespace."""
    if (wanted.api_version.rpartition("/")[0], wanted.kind) != group_and_kind(obj):
        return False
    metadata, namespace = map_at(obj, "metadata"), wanted.namespace or namespace
    is_there = not namespace or metadata.get("namespace", namespace) == namespace
    return not wanted.name or (wanted.name == metadata.get("name") and is_there)


def parse_rules(text: str) -> tuple[CelCheck, ...]:
    """Reads the operator's rules from a list, or from the chart's values."""
    given, unknown = yaml.load_small(text), list[str]()
    listed = given.get("healthRules") if isinstance(given, dict) else given
    rules = parse(_Values, {"healthRules": listed}, unknown).health_rules
    if unknown:
        raise BadInput(unknown[0])
    if any(wanted.key for rule in rules for wanted in rule.objects):
        raise BadInput("a rule judges each object alone, so its objects take no key")
    return rules


def rule_for(obj: Json, rules: Iterable[CelCheck]) -> CelCheck | None:
    return next((rule for rule in rules if any(selects(wanted, obj) for wanted in rule.objects)), None)


def by_expressions(request: tuple[CelCheck, Json | None, dict[str, Json]]) -> Verdict | None:
    """Takes a check, the object that is `self`, and the objects that have keys.

    Returns None if the check leaves the verdict to the default rules. A tenant's check must run in a worker.
    """
    check, obj, variables = request
    if obj:
        variables = (
            variables | {"self": obj} | {part: obj.get(part, {}) for part in ("metadata", "spec", "status")}
        )
    if _evaluate_condition("failed", check.failed or "false", variables) is True:
        return degraded(_message_of(check, variables) or _brief(check.failed), is_final=True)
    if not check.ready:
        return None
    ready = _evaluate_condition("ready", check.ready, variables)
    if ready is True:
        return HEALTHY
    why = f" ({ready.cause})" if isinstance(ready, EvaluationError) else ""
    return progressing(_message_of(check, variables) or f"not yet {_brief(check.ready)}{why}")


def _evaluate_condition(field: str, expression: str, variables: Json) -> bool | EvaluationError:
    with located(field):
        result = expression != "false" and evaluate(expression, variables)
        if not isinstance(result, bool | EvaluationError):
            raise BadInput("it must give true or false")
    return result


def _message_of(check: CelCheck, variables: Json) -> str:
    with located("message"):
        text: Any = check.message and evaluate(check.message, variables)
    return text if isinstance(text, str) else ""


def _brief(expression: str) -> str:
    return shortened(" ".join(expression.split()), 200)
