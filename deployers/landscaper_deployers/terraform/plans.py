"""Reads a saved plan. A summary names resources and never a value."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, Self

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
_LINES_SHOWN = 25


@dataclass(frozen=True)
class Plan:
    changes: list[tuple[str, str]]
    """The verb and the resource address of each change, with the destructive ones first."""
    fingerprint: str
    variables: list[str]
    """The input variables that the module declares."""
    preview: Preview

    @classmethod
    def parse(cls, shown: bytes) -> Self:
        whole = json.loads(shown)
        variables = list(whole.get("configuration", {}).get("root_module", {}).get("variables", {}))
        planned: list[Any] = whole.get("resource_changes") or []
        real = [each for each in planned if _verb(each) not in ("no-op", "read")]
        changes = [(_verb(each), each["address"]) for each in real]
        fingerprint = hashlib.sha256(json.dumps(real, sort_keys=True).encode()).hexdigest()[:12]
        return cls(
            sorted(changes, key=lambda change: (change[0] not in _DESTRUCTIVE, change)),
            fingerprint,
            variables,
            Preview([_change(each) for each in real], _outputs(whole)),
        )

    @property
    def destructive(self) -> bool:
        return any(verb in _DESTRUCTIVE for verb, _ in self.changes)

    @property
    def summary(self) -> str:
        """The text that a person approves.

        Its fingerprint ties the approval to these changes, in case they are planned again after a restart.
        """
        counts = ", ".join(
            f"{count} to {verb}" for verb, count in Counter(verb for verb, _ in self.changes).items()
        )
        lines = [f"  {verb} {address}" for verb, address in self.changes[:_LINES_SHOWN]]
        more = [f"  and {len(self.changes) - _LINES_SHOWN} more"] * (len(self.changes) > _LINES_SHOWN)
        return "\n".join([f"plan {self.fingerprint}: {counts}", *lines, *more])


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
    hidden = (
        *_sensitive_paths(change.get("before_sensitive")),
        *_sensitive_paths(change.get("after_sensitive")),
    )
    return Change(action, subject, change.get("before"), after, hidden)


def _outputs(whole: Any) -> dict[str, Any]:
    return {
        name: _with_unknowns(change.get("after"), change.get("after_unknown"))
        for name, change in (whole.get("output_changes") or {}).items()
        if change["actions"] != ["delete"]
    }


def _with_unknowns(value: Any, unknown: Any) -> Any:
    """Puts UNKNOWN into `value` wherever `unknown`, which has the same shape, holds true."""
    if isinstance(unknown, dict) and isinstance(value, dict):
        return value | {name: _with_unknowns(value.get(name), each) for name, each in unknown.items()}
    if isinstance(unknown, list) and isinstance(value, list):
        return [_with_unknowns(*pair) for pair in zip_longest(value, unknown)]
    return UNKNOWN if unknown is True else value


def _sensitive_paths(sensitive: Any) -> list[str]:
    """Returns the paths of the attributes to hide. One with any sensitive part is hidden whole."""
    if isinstance(sensitive, dict):
        return [f".{name}" for name, each in sensitive.items() if _has_sensitive_part(each)]
    return [""] if _has_sensitive_part(sensitive) else []


def _has_sensitive_part(sensitive: Any) -> bool:
    if isinstance(sensitive, dict | list):
        return any(map(_has_sensitive_part, sensitive.values() if isinstance(sensitive, dict) else sensitive))
    return sensitive is True
