"""Computes the object that an update should leave, for the updates that server-side apply cannot make.

Server-side apply removes only the fields that the item itself has applied before. This merge also removes
other tools' leftovers, and the defaults that the API server derived from a field that now changes.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from landscaper.api.meta.base import Json
from landscaper.apply.model.field_sets import ListKeys

Path = tuple[str | int, ...]


def _default_pull_policy(container: Json) -> str:
    name, pinned, _ = str(container.get("image")).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or pinned) else "IfNotPresent"


# For each of these fields, the part of its parent that the API server derives its default from.
_DERIVED_FROM: dict[str, Callable[[Json], Any]] = {
    "imagePullPolicy": _default_pull_policy,
    "pullPolicy": lambda volume: _default_pull_policy({"image": volume.get("reference")}),
    "serviceAccount": lambda pod: pod.get("serviceAccountName"),
    "serviceAccountName": lambda pod: pod.get("serviceAccount"),
    "rollingUpdate": lambda strategy: strategy.get("type"),
    "policyTypes": lambda policy: bool(policy.get("egress")),
}
_GROUPS_WITH_DERIVED_DEFAULTS = ("", "apps", "batch", "networking.k8s.io")


class Extra(NamedTuple):
    """A field of the merged object that the manifest does not have."""

    path: Path
    has_owner: bool


@dataclass
class Merge:
    """The live object with the manifest's fields, and without the `going` ones that are not `staying` too."""

    live: Json
    body: Json
    going: Json
    staying: Json
    extras: list[Extra] = field(default_factory=list)
    resets_default: bool = False

    def __post_init__(self) -> None:
        self._derives = self.body["apiVersion"].rpartition("/")[0] in _GROUPS_WITH_DERIVED_DEFAULTS
        self.result: Json = self._map(self.live, self.body, self.going, self.staying, ())

    def _value(self, live: Any, ours: Any, going: Json | None, staying: Json | None, path: Path) -> Any:
        sets = going or {}, staying or {}
        owned_whole = (going is not None or staying is not None) and not any(sets)
        if isinstance(live, dict) and isinstance(ours, dict) and not owned_whole:
            return self._map(live, ours, *sets, path)
        if isinstance(live, list) and isinstance(ours, list) and (keys := ListKeys(*sets)):
            return self._list(live, ours, keys, *sets, path)
        # The finalizers that admission adds have no manager, so no field set shows that this list is merged.
        if path == ("metadata", "finalizers") and isinstance(live, list) and isinstance(ours, list):
            return live + [name for name in ours if name not in live]
        return ours

    def _map(self, live: Json, ours: Json, going: Json, staying: Json, path: Path) -> Json:
        result: Json = {}
        for name, value in (live | ours).items():
            sets = going.get(f"f:{name}"), staying.get(f"f:{name}")
            if name in ours:
                result[name] = self._value(live.get(name), value, *sets, (*path, name))
            elif sets[0] is None or sets[1] is not None:
                result[name] = _rest(value, *sets)
        for name in result.keys() - ours.keys():
            has_owner = f"f:{name}" in staying
            source = _DERIVED_FROM.get(name) if self._derives and not has_owner else None
            if source and source(live) != source(result):
                self.resets_default = True
                del result[name]
            else:
                self.extras.append(Extra((*path, name), has_owner))
        return result

    def _list(
        self, live: list[Any], ours: list[Any], keys: ListKeys, going: Json, staying: Json, path: Path
    ) -> list[Any]:
        wanted = [(keys.step_to(member), member) for member in ours]
        before = {step: deque[Any]() for step, _ in wanted}
        others = deque[tuple[int, Any]]()
        for index, member in enumerate(live):
            if (step := keys.step_to(member)) in before:
                before[step].append(member)
            elif _member_stays(going.get(step), staying.get(step)):
                others.append((index, _rest_of_member(member, keys, going.get(step), staying.get(step))))
        # Other managers' members keep their places, because the order of init containers matters.
        result, queue = list[Any](), deque(wanted)
        while queue or others:
            here = (*path, len(result))
            if others and (others[0][0] <= len(result) or not queue):
                result.append(others.popleft()[1])
                self.extras.append(Extra(here, keys.step_to(result[-1]) in staying))
            else:
                step, member = queue.popleft()
                old = before[step].popleft() if before[step] else None
                # A member that is listed twice is owned as a whole.
                sets = (_without_itself(fields.get(step)) for fields in (going, staying))
                result.append(self._value(old, member, next(sets), next(sets), here))
        return result


def _without_itself(fields: Json | None) -> Json | None:
    return fields and {step: inner for step, inner in fields.items() if step != "."}


def _member_stays(going: Json | None, staying: Json | None) -> bool:
    """A member goes with the manager that has added it, even if a controller has filled in a field."""
    added_by = [fields is not None and (not fields or "." in fields) for fields in (going, staying)]
    return not added_by[0] or added_by[1]


def _rest_of_member(member: Any, keys: ListKeys, going: Json | None, staying: Json | None) -> Any:
    return keys.key_of(member) | _rest(member, going, staying) if isinstance(member, dict) else member


def _rest(value: Any, going: Json | None, staying: Json | None) -> Any:
    """Returns what stays of a value that the manifest does not have."""
    if not going or staying == {}:
        return value
    staying = staying or {}
    if isinstance(value, dict):
        return {
            name: _rest(inner, going.get(f"f:{name}"), staying.get(f"f:{name}"))
            for name, inner in value.items()
            if f"f:{name}" not in going or f"f:{name}" in staying
        }
    if isinstance(value, list):
        keys = ListKeys(going, staying)
        return [
            _rest_of_member(member, keys, going.get(step), staying.get(step))
            for member, step in zip(value, map(keys.step_to, value), strict=True)
            if _member_stays(going.get(step), staying.get(step))
        ]
    return value


def without(value: Any, path: Path) -> Any:
    """Returns a copy of `value` without the field or member at `path`."""
    copy, (first, *rest) = value.copy(), path
    if rest:
        copy[first] = without(value[first], tuple(rest))
    else:
        del copy[first]
    return copy
