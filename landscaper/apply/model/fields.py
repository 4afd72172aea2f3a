"""Reads an object's managedFields to decide which fields an update sets, keeps or removes."""

import json
from collections.abc import Iterable
from copy import deepcopy
from functools import reduce
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.apply.model.keep import marked_fields
from landscaper.apply.model.options import IgnoredField
from landscaper.formats import jsonpath
from landscaper.formats.digests import digest

SHARED_MANAGER = "landscaper-shared"
"""The field manager of the objects that items put into a cluster without managing them."""

_OUR_MANAGERS = ("landscaper:", SHARED_MANAGER)
_ADOPTED_MANAGERS = ("kubectl", "helm", "before-first-apply", *_OUR_MANAGERS)
# Undoing `kubectl rollout restart` would restart the pods again.
_NEVER_ADOPTED = ("kubectl-rollout",)


def adopt_managed_fields(live: Json, manager: str) -> list[Json] | None:
    """Returns managedFields in which `manager` takes over what kubectl, Helm or another item has set.

    The manager's next apply then removes those fields. Returns None if there is nothing to take over.
    A keep mark that was set by hand is not taken over, so it outlasts the apply.
    """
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
        foreign = name.startswith(_ADOPTED_MANAGERS) and not name.startswith((*_NEVER_ADOPTED, manager))
        # An entry with finalizers is left alone, because another controller relies on them.
        if foreign and not entry.get("subresource") and "f:finalizers" not in owned.get("f:metadata", {}):
            marks = {} if name.startswith(_OUR_MANAGERS) else _marks_in(live, owned, ours["fieldsV1"])
            fields, taken = _union(fields, _difference(owned, marks)), taken or owned != marks
            others += [entry | {"fieldsV1": marks}] if marks else []
        else:
            others.append(entry)
    return [ours | {"fieldsV1": fields}, *others] if taken else None


def _marks_in(live: Json, owned: Json, ours: Json) -> Json:
    """Returns the keep marks that are in the field set `owned`, and not in `ours`."""
    marks: Json = {}
    for section, key in marked_fields(live):
        theirs, own = (each.get("f:metadata", {}).get(f"f:{section}", {}) for each in (owned, ours))
        if f"f:{key}" in theirs and f"f:{key}" not in own:
            marks = _union(marks, {"f:metadata": {f"f:{section}": {f"f:{key}": {}}}})
    return marks


def without_ignored_fields(body: Json, live: Json, ignored: Iterable[IgnoredField]) -> Json:
    """Returns `body` with the live value of each ignored field, and without autoscaled replicas."""
    given, budget = body, jsonpath.new_budget()
    for field in ignored:
        if field.kind in ("", body["kind"]) and field.name in ("", body["metadata"]["name"]):
            body = deepcopy(body) if body is given else body
            path, name = jsonpath.split_at_last_name(field.json_path)
            for ours, theirs in zip(
                jsonpath.find_all(path, body, budget), jsonpath.find_all(path, live, budget), strict=False
            ):
                if isinstance(ours, dict) and isinstance(theirs, dict) and name in ours:
                    ours.update({name: theirs[name]}) if name in theirs else ours.pop(name)
    return _without_autoscaled_replicas(body, live)


def last_editor(live: Json, manager: str) -> str:
    """Returns the field manager, other than `manager`, that last changed anything but the status."""
    others = [
        each
        for each in live["metadata"].get("managedFields") or []
        if each.get("subresource") != "status" and each.get("manager") != manager
    ]
    return str(max(others, key=lambda each: each.get("time", "")).get("manager", "")) if others else ""


def without_adopted_fields(live: Json, manager: str) -> Json | None:
    """Returns the object as it will be once the fields that `adopt_managed_fields` takes are removed.

    Returns None if there are no such fields.
    """
    if (after := adopt_managed_fields(live, manager)) is None:
        return None
    kept = [*after[1:], *(each for each in live["metadata"]["managedFields"] if each["manager"] == manager)]
    needed: Json = reduce(_union, (each.get("fieldsV1") or {} for each in kept), {})
    return dict(_without(live, after[0]["fieldsV1"], needed))


def _without(value: Any, to_delete: Json, needed: Json) -> Any:
    """Returns `value` without the fields in `to_delete` that are not `needed`. Both are FieldsV1 sets."""
    if isinstance(value, dict):
        members = [(f"f:{name}", each) for name, each in value.items()]
    elif isinstance(value, list):
        members = list(zip(_steps_to(value, to_delete), value, strict=True))
    else:
        return value
    left = [
        (step, _without(each, to_delete[step], needed.get(step, {})) if step in to_delete else each)
        for step, each in members
        if step not in to_delete or step in needed or (to_delete[step] and "." not in to_delete[step])
    ]
    return {step[2:]: each for step, each in left} if isinstance(value, dict) else [each for _, each in left]


def _steps_to(members: list[Any], steps: Iterable[str]) -> list[str]:
    """Returns the step that selects each member of a list, or "". An index keeps long lists quick."""
    index = {(step[:2], digest(json.loads(step[2:]))): step for step in steps if step[:2] in ("k:", "v:")}
    key_names = dict.fromkeys(tuple(json.loads(step[2:])) for step in index.values() if step[:2] == "k:")

    def step_to(member: Any) -> str:
        keys = key_names if isinstance(member, dict) else {}
        tried = [("k:", digest({name: member.get(name) for name in names})) for names in keys]
        return next((index[each] for each in (*tried, ("v:", digest(member))) if each in index), "")

    return list(map(step_to, members))


def _without_autoscaled_replicas(body: Json, live: Json) -> Json:
    scalers = (
        each for each in live["metadata"].get("managedFields") or [] if each.get("subresource") == "scale"
    )
    if not isinstance(body.get("spec"), dict) or all(
        each["manager"].startswith("kubectl") for each in scalers
    ):
        return body
    return body | {"spec": {name: value for name, value in body["spec"].items() if name != "replicas"}}


def missing_from(live: Any, body: Json) -> Json:
    """Returns the part of `body` for which `live` has no value yet."""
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


def _difference(left: Json, right: Json) -> Json:
    rest = {name: _difference(value, right[name]) if name in right else value for name, value in left.items()}
    return {name: value for name, value in rest.items() if value or name not in right}


def _union(left: Json, right: Json) -> Json:
    return {name: _union(left.get(name, {}), right.get(name, {})) for name in left | right}
