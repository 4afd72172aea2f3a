"""Sets of fields in the FieldsV1 form of an object's managedFields.

A set is a tree of maps whose keys are steps. `f:name` selects a field, `k:{...}` a member of a list by its
key, and `v:...` a member by its value. The step `.` says that the map or member itself is in the set.
"""

import json
from collections.abc import Iterable
from typing import Any

from landscaper.api.meta.base import Json

# The keys of Kubernetes' port lists include the protocol, which a manifest may leave out.
_DEFAULT_KEYS = {"protocol": "TCP"}


def union(*sets: Json) -> Json:
    names = dict.fromkeys(name for fields in sets for name in fields)
    return {name: union(*(fields[name] for fields in sets if name in fields)) for name in names}


def difference(left: Json, right: Json) -> Json:
    rest = {name: difference(value, right[name]) if name in right else value for name, value in left.items()}
    return {name: value for name, value in rest.items() if value or name not in right}


def intersection(left: Json, right: Json) -> Json:
    return difference(left, difference(left, right))


def below(fields: Json, path: tuple[str, ...]) -> Json:
    """Returns the part of the set that is at the path or below it."""
    if not path:
        return fields
    first, rest = path[0], path[1:]
    inner = below(fields.get(first, {}), rest)
    return {first: inner} if first in fields and (inner or not rest) else {}


def fields_of(entries: Iterable[Json]) -> Json:
    """Returns all the fields that these entries of managedFields own."""
    return union(*(entry.get("fieldsV1") or {} for entry in entries))


class ListKeys:
    """How the members of one list are told apart, as far as the field sets of that list show it."""

    def __init__(self, *sets: Json) -> None:
        steps = [step for fields in sets for step in fields if step[:2] in ("k:", "v:")]
        self._names = {name for step in steps if step[:2] == "k:" for name in json.loads(step[2:])}
        self._steps = {_canonical(self.key_of(json.loads(step[2:]))): step for step in steps}

    def __bool__(self) -> bool:
        """Is false for a list that is owned, and so replaced, as a whole."""
        return bool(self._steps)

    def key_of(self, member: Any) -> Any:
        if not self._names or not isinstance(member, dict):
            return member
        key = {name: member.get(name) or _DEFAULT_KEYS.get(name, member.get(name)) for name in self._names}
        return {name: value for name, value in key.items() if value not in (None, "")}

    def step_to(self, member: Any) -> str:
        """Returns the step that selects the member. Members with the same key have the same step."""
        key = _canonical(self.key_of(member))
        return self._steps.get(key, key)


def _canonical(key: Any) -> str:
    return json.dumps(key, sort_keys=True)
