"""Reads a saved plan. A summary names resources and never a value."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

_VERBS = {
    ("create",): "create",
    ("update",): "update",
    ("delete",): "destroy",
    ("delete", "create"): "replace",
    ("create", "delete"): "replace",
    ("forget",): "forget",
}
_DESTRUCTIVE = ("destroy", "replace")
_LINES_SHOWN = 25


@dataclass(frozen=True)
class Plan:
    changes: list[tuple[str, str]]
    """A verb and an address, with the destructive ones first."""
    fingerprint: str
    variables: list[str]
    """Those that the module declares."""

    @classmethod
    def parse(cls, shown: bytes) -> Self:
        whole = json.loads(shown)
        variables = list(whole.get("configuration", {}).get("root_module", {}).get("variables", {}))
        planned: list[Any] = whole.get("resource_changes") or []
        real = [each for each in planned if each["change"]["actions"] not in (["no-op"], ["read"])]
        changes = [(_verb(each["change"]["actions"]), each["address"]) for each in real]
        fingerprint = hashlib.sha256(json.dumps(real, sort_keys=True).encode()).hexdigest()[:12]
        return cls(
            sorted(changes, key=lambda change: (change[0] not in _DESTRUCTIVE, change)),
            fingerprint,
            variables,
        )

    @property
    def destructive(self) -> bool:
        return any(verb in _DESTRUCTIVE for verb, _ in self.changes)

    @property
    def summary(self) -> str:
        """The fingerprint ties an approval to these changes, should they be planned again after a restart."""
        counts = ", ".join(
            f"{count} to {verb}" for verb, count in Counter(verb for verb, _ in self.changes).items()
        )
        lines = [f"  {verb} {address}" for verb, address in self.changes[:_LINES_SHOWN]]
        more = [f"  and {len(self.changes) - _LINES_SHOWN} more"] * (len(self.changes) > _LINES_SHOWN)
        return "\n".join([f"plan {self.fingerprint}: {counts}", *lines, *more])


def _verb(actions: list[str]) -> str:
    return _VERBS.get(tuple(actions), "replace" if "delete" in actions else " and ".join(actions))
