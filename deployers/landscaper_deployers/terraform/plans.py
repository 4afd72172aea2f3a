"""Reads a saved plan. A summary names resources and attributes, and never a value."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, Self

from landscaper.sdk import UNKNOWN, Change, Preview

_VERBS = {
    ("create",): "create",
    ("update",): "update",
    ("delete",): "destroy",
    ("delete", "create"): "replace",
    ("create", "delete"): "replace",
    ("forget",): "forget",
}
_ACTIONS: dict[str, Literal["create", "replace", "delete", "update"]] = {
    "create": "create",
    "replace": "replace",
    "destroy": "delete",
    "forget": "delete",
}
_IN_STATE_ONLY = {"forget": " (from the state only)", "import": " (imported)", "move": " (moved here)"}
_DESTRUCTIVE = ("destroy", "replace")
_REPLACED_BECAUSE = {
    "replace_because_tainted": " (tainted)",
    "replace_by_triggers": " (forced by replace_triggered_by)",
}
_LINES_SHOWN = 25
# The status has room for 3,000 characters. Resources that would go may take these, whatever their number.
_CHARACTERS_SHOWN = 2400
_TYPES_SHOWN = 5


class Step(NamedTuple):
    """What a plan does to one resource."""

    verb: str
    address: str
    type: str
    why: str


@dataclass(frozen=True)
class Plan:
    changes: list[Step]
    """The changes, with the destructive ones first."""
    fingerprint: str
    variables: list[str]
    """The input variables that the module declares."""
    preview: Preview
    growth: int
    """About how many bytes the state would grow by. Values that are known after apply are not counted."""
    sensitive_outputs: list[str]

    @classmethod
    def parse(cls, shown: bytes) -> Self:
        whole = json.loads(shown)
        variables = list(whole.get("configuration", {}).get("root_module", {}).get("variables", {}))
        planned: list[Any] = whole.get("resource_changes") or []
        # Every run opens the ephemeral resources anew, and stores nothing of them.
        lasting = [item for item in planned if item.get("mode") != "ephemeral"]
        real = [item for item in lasting if _verb(item) not in ("no-op", "read")]
        changes = [Step(_verb(item), item["address"], item["type"], _why(item)) for item in real]
        fingerprint = hashlib.sha256(json.dumps(real, sort_keys=True).encode()).hexdigest()[:12]
        outputs = whole.get("planned_values", {}).get("outputs") or {}
        return cls(
            sorted(
                changes, key=lambda change: (change.verb not in _DESTRUCTIVE, change.verb != "forget", change)
            ),
            fingerprint,
            variables,
            Preview([_change(item) for item in real], _outputs(whole)),
            sum(_growth(item["change"]) for item in real)
            + sum(map(_growth, (whole.get("output_changes") or {}).values())),
            [name for name, output in outputs.items() if output.get("sensitive")],
        )

    def salted(self, salt: str) -> Self:
        """The fingerprint covers sensitive values and stands in statuses, where it would confirm guesses."""
        return replace(
            self, fingerprint=hashlib.sha256(f"{salt}{self.fingerprint}".encode()).hexdigest()[:12]
        )

    @property
    def destructive(self) -> list[str]:
        return [f"{step.verb} {step.address}{step.why}" for step in self.changes if step.verb in _DESTRUCTIVE]

    def changed_outputs(self, exports: dict[str, Any]) -> list[str]:
        """Returns the names of the outputs that would differ from `exports`.

        What is known only after apply does not count, or an output with `timestamp()` would never be at rest.
        """
        outputs = self.preview.exports or {}
        return sorted(name for name in outputs | exports if _differs(exports.get(name), outputs.get(name)))

    @property
    def summary(self) -> str:
        """The text that a person approves.

        Its fingerprint ties the approval to these changes, in case they are planned again after a restart.
        """
        verbs = Counter(change.verb for change in self.changes)
        counts = ", ".join(f"{count} to {verb}" for verb, count in verbs.items())
        lines: list[str] = []
        for change in self.changes:
            line = f"  {change.verb} {change.address}{change.why}"
            enough = len(lines) >= _LINES_SHOWN and change.verb not in _DESTRUCTIVE
            if enough or sum(map(len, lines)) + len(lines) + len(line) > _CHARACTERS_SHOWN:
                lines.append(_rest(self.changes[len(lines) :]))
                break
            lines.append(line)
        return "\n".join([f"plan {self.fingerprint}: {counts}", *lines])


def _rest(changes: list[Step]) -> str:
    """Returns the line for the changes that have no room. It counts the resources that would go by type."""
    going = Counter(change.type for change in changes if change.verb in _DESTRUCTIVE)
    types = [f"{count} {name}" for name, count in going.most_common(_TYPES_SHOWN)]
    if len(going) > _TYPES_SHOWN:
        types.append("...")
    return f"  and {len(changes)} more" + (f", of which these would go: {', '.join(types)}" if going else "")


def _why(planned: Any) -> str:
    """Says what forces a replacement."""
    change = planned["change"]
    hidden = set(_hidden_paths(change))
    if forcing := sorted({_attribute(path, hidden) for path in change.get("replace_paths") or () if path}):
        return f" (forced by {', '.join(forcing)})"
    return _REPLACED_BECAUSE.get(planned.get("action_reason", ""), "")


def _attribute(path: list[Any], hidden: set[str]) -> str:
    """Names the attribute at a path, down through nested blocks such as `disk[0].size`.

    Any other step can be the key of a map or a member of a set, which are values.
    """
    name, rest = str(path[0]), path[1:]
    if hidden.isdisjoint(("", f".{name}")):
        while len(rest) >= 2 and type(rest[0]) is int and isinstance(rest[1], str):
            name, rest = f"{name}[{rest[0]}].{rest[1]}", rest[2:]
    return name


def _growth(change: Any) -> int:
    before = None if "importing" in change else change.get("before")
    after, before = (len(json.dumps(side, separators=(",", ":"))) for side in (change.get("after"), before))
    return after - before


def _verb(planned: Any) -> str:
    actions = planned["change"]["actions"]
    # An import and a move change the state, but have no action of their own.
    if actions == ["no-op"] and "importing" in planned["change"]:
        return "import"
    if actions == ["no-op"] and planned.get("previous_address", planned["address"]) != planned["address"]:
        return "move"
    return _VERBS.get(tuple(actions), "replace" if "delete" in actions else " and ".join(actions))


def _change(planned: Any) -> Change:
    change, verb = planned["change"], _verb(planned)
    action = _ACTIONS.get(verb, "update")
    subject = planned["address"] + _IN_STATE_ONLY.get(verb, "")
    if action == "delete":
        return Change(action, subject)
    after = _with_unknowns(change.get("after"), change.get("after_unknown"))
    return Change(action, subject, change.get("before"), after, _hidden_paths(change))


def _outputs(whole: Any) -> dict[str, Any]:
    return {
        name: _with_unknowns(change.get("after"), change.get("after_unknown"))
        for name, change in (whole.get("output_changes") or {}).items()
        if change["actions"] != ["delete"]
    }


def _differs(known: Any, planned: Any) -> bool:
    if isinstance(known, dict) and isinstance(planned, dict):
        return known.keys() != planned.keys() or any(_differs(known[name], planned[name]) for name in known)
    # The members of a set have no order yet while one of them is unknown.
    if isinstance(planned, list | str) and UNKNOWN in json.dumps(planned):
        return False
    return bool(known != planned)


def _with_unknowns(value: Any, unknown: Any) -> Any:
    """Puts UNKNOWN into `value` wherever `unknown`, which has the same shape, holds true."""
    if isinstance(unknown, dict) and isinstance(value, dict):
        return value | {name: _with_unknowns(value.get(name), inner) for name, inner in unknown.items()}
    if isinstance(unknown, list) and isinstance(value, list):
        return [_with_unknowns(*pair) for pair in zip_longest(value, unknown)]
    return UNKNOWN if unknown is True else value


def _hidden_paths(change: Any) -> tuple[str, ...]:
    return *_sensitive_paths(change.get("before_sensitive")), *_sensitive_paths(change.get("after_sensitive"))


def _sensitive_paths(sensitive: Any) -> list[str]:
    """Returns the paths of the attributes to hide. One with any sensitive part is hidden whole."""
    if isinstance(sensitive, dict):
        return [f".{name}" for name, inner in sensitive.items() if _has_sensitive_part(inner)]
    return [""] if _has_sensitive_part(sensitive) else []


def _has_sensitive_part(sensitive: Any) -> bool:
    if isinstance(sensitive, dict | list):
        return any(map(_has_sensitive_part, sensitive.values() if isinstance(sensitive, dict) else sensitive))
    return sensitive is True
