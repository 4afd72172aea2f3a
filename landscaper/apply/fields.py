"""Who owns which fields of an object, and what follows for an update."""

from typing import Any

from landscaper.api.base import Json

_BY_HAND_OR_BEFORE_US = ("kubectl", "helm", "before-first-apply", "landscaper:")
# Undoing `kubectl rollout restart` would restart the pods again.
_LEFT_ALONE = ("kubectl-rollout",)


def absorbed(live: Json, manager: str) -> list[Json] | None:
    """managedFields in which `manager` also owns what people or earlier tools set, so that its next apply
    removes that. None if there is nothing to take."""
    entries = live["metadata"].get("managedFields") or []
    ours = next(
        (each for each in entries if (each["manager"], each["operation"]) == (manager, "Apply")), None
    )
    if not ours:
        return None
    fields, others = ours["fieldsV1"], []
    taken = False
    for entry in (each for each in entries if each is not ours):
        name, owned = entry.get("manager", ""), entry.get("fieldsV1") or {}
        foreign = name.startswith(_BY_HAND_OR_BEFORE_US) and not name.startswith((*_LEFT_ALONE, manager))
        # Finalizers are promises to somebody else.
        if foreign and not entry.get("subresource") and "f:finalizers" not in owned.get("f:metadata", {}):
            fields, taken = _union(fields, owned), True
        else:
            others.append(entry)
    return [ours | {"fieldsV1": fields}, *others] if taken else None


def without_autoscaled_replicas(body: Json, live: Json) -> Json:
    scalers = (
        each for each in live["metadata"].get("managedFields") or [] if each.get("subresource") == "scale"
    )
    if not isinstance(body.get("spec"), dict) or all(
        each["manager"].startswith("kubectl") for each in scalers
    ):
        return body
    return body | {"spec": {name: value for name, value in body["spec"].items() if name != "replicas"}}


def missing_from(live: Any, body: Json) -> Json:
    """The part of `body` for which `live` has no value yet."""
    missing = {}
    for name, value in body.items():
        if live.get(name) is None:
            missing[name] = value
        elif (
            isinstance(value, dict)
            and isinstance(live[name], dict)
            and (inner := missing_from(live[name], value))
        ):
            missing[name] = inner
    return missing


def _union(left: Json, right: Json) -> Json:
    return {name: _union(left.get(name, {}), right.get(name, {})) for name in left | right}
