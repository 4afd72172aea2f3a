"""Waits until the readiness checks that are written in CEL hold."""

from collections.abc import Collection, Mapping
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.apply.model.options import CelCheck
from landscaper.apply.wait.kstatus import why_not_ready
from landscaper.apply.wait.readiness import locate
from landscaper.base.errors import BadInput, OverLimit, located, shortened
from landscaper.formats.cel import EvaluationError, evaluate
from landscaper.kube.client import Client
from landscaper.runtime.watch import Located, Progress, selections_for, wait_until
from landscaper.runtime.workers import Workers

# Each object with its name in the expressions. The name is empty for an object that is checked as `self`.
Subjects = list[tuple[str, Located]]


async def subjects_of(
    client: Client, check: CelCheck, applied: Collection[Located], namespace: str
) -> Subjects:
    subjects: Subjects = []
    for wanted in check.objects:
        if wanted.name:
            subjects.append((wanted.key, await locate(client, wanted, namespace)))
        else:
            group = wanted.api_version.rpartition("/")[0]
            subjects += [
                ("", place) for place in applied if (place[0].group, place[0].name) == (group, wanted.kind)
            ]
    return subjects


async def wait_for_cel(
    client: Client, workers: Workers, check: CelCheck, subjects: Subjects, progress: Progress
) -> None:
    async def unmet(seen: Mapping[Located, Json]) -> str | None:
        for _, (kind, key) in subjects:
            if (kind, key) not in seen:
                return f"waiting for {kind.name} {key}: it does not exist"
        objects = [(name, f"{kind.name} {key}", seen[kind, key]) for name, (kind, key) in subjects]
        request = check, objects
        cause: str | BadInput | None = (
            await workers.call(_evaluate_check, request)
            if check.ready or check.failed
            else _evaluate_check(request)
        )
        if isinstance(cause, OverLimit):
            raise BadInput(cause.about("the expressions of a readiness check"))
        if isinstance(cause, BadInput):
            raise cause
        return cause

    places = [place for _, place in subjects]
    if places:
        await wait_until(client, selections_for(places), unmet, progress)


def _evaluate_check(request: tuple[CelCheck, list[tuple[str, str, Json]]]) -> str | None:
    """Returns what the check still waits for, or None. Raises BadInput if an object has failed."""
    check, objects = request
    named = {name: obj for name, _, obj in objects if name}
    rounds = [
        (
            label,
            [obj],
            named | {"self": obj} | {part: obj.get(part, {}) for part in ("metadata", "spec", "status")},
        )
        for name, label, obj in objects
        if not name
    ] or [(", ".join(label for _, label, _ in objects), list(named.values()), named)]
    causes = []
    for label, checked, variables in rounds:
        if _evaluate_condition("failed", check.failed or "false", variables) is True:
            raise BadInput(f"{label} has failed: {_message_of(check, variables) or _brief(check.failed)}")
        if not check.ready:
            with located(f"{label} has failed"):
                causes += [
                    f"waiting for {label}: {cause}" for cause in filter(None, map(why_not_ready, checked))
                ]
        elif (ready := _evaluate_condition("ready", check.ready, variables)) is not True:
            why = f" ({ready.cause})" if isinstance(ready, EvaluationError) else ""
            message = _message_of(check, variables) or f"not yet {_brief(check.ready)}{why}"
            causes.append(f"waiting for {label}: {message}")
    return next(iter(causes), None)


def _evaluate_condition(field: str, expression: str, variables: Json) -> bool | EvaluationError:
    with located(f"readinessChecks.cel: {field}"):
        result = expression != "false" and evaluate(expression, variables)
        if not isinstance(result, bool | EvaluationError):
            raise BadInput("it must give true or false")
    return result


def _message_of(check: CelCheck, variables: Json) -> str:
    with located("readinessChecks.cel: message"):
        text: Any = check.message and evaluate(check.message, variables)
    return shortened(text, 1000) if isinstance(text, str) else ""


def _brief(expression: str) -> str:
    return shortened(" ".join(expression.split()), 200)
