"""Reads what Landscaper must know about a Terraform state file. The bytes are stored as they are."""

import hashlib
import json
import uuid
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from landscaper.base.errors import BadInput

_FORMAT = 4


@dataclass(frozen=True)
class StateFile:
    """A whole Terraform state file."""

    LIMIT: ClassVar[int] = 64 * 2**20
    """The size that a state is meant to stay below."""

    content: bytes = field(repr=False)
    digest: str
    lineage: str
    serial: int
    resources: int | None
    """The number of resource instances, or None if OpenTofu has encrypted the state."""

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Raises BadInput for anything else, such as a file that is only partly written."""
        try:
            whole = json.loads(content.decode())
            lineage, serial, resources = whole["lineage"], whole["serial"], None
            if "encrypted_data" not in whole:
                if whole["version"] != _FORMAT:
                    raise BadInput(f"it is not a Terraform state of format version {_FORMAT}")
                resources = sum(len(resource["instances"]) for resource in whole.get("resources") or ())
        except (KeyError, TypeError, ValueError, RecursionError):
            raise BadInput("it is not a Terraform state, or it is damaged") from None
        if not isinstance(lineage, str) or type(serial) is not int:
            raise BadInput("it is not a Terraform state: its lineage or serial has the wrong type")
        return cls(content, hashlib.sha256(content).hexdigest(), lineage, serial, resources)

    @classmethod
    def new(cls) -> Self:
        """Returns an empty state with a lineage of its own."""
        empty = {
            "version": _FORMAT,
            "serial": 0,
            "lineage": str(uuid.uuid4()),
            "outputs": {},
            "resources": [],
        }
        return cls.parse(json.dumps(empty).encode())

    @property
    def is_empty(self) -> bool:
        return self.resources == 0

    @property
    def for_terraform(self) -> bytes:
        """The content for Terraform's own state file, which is empty if Terraform has not written one yet.

        A module with an `encryption` block refuses any state that is not encrypted, even that of `new`.
        """
        return b"" if self.is_empty and not self.serial else self.content

    def holds_the_same_as(self, other: "StateFile") -> bool:
        """Whether both have the same resources and outputs, whatever their lineages and serials are."""
        return self.digest == other.digest or _substance(self) == _substance(other)


def check_successor(new: StateFile, current: StateFile) -> None:
    """Raises BadInput where `terraform state push` would refuse to put `new` in the place of `current`."""
    if current.is_empty:
        return
    if new.lineage != current.lineage:
        raise BadInput(f'its lineage "{new.lineage}" is not that of the stored state, "{current.lineage}"')
    if new.serial < current.serial:
        raise BadInput(f"its serial {new.serial} is older than that of the stored state, {current.serial}")
    if new.serial == current.serial and not new.holds_the_same_as(current):
        raise BadInput(f"it differs from the stored state, but has the same serial, {new.serial}")


def _substance(file: StateFile) -> list[Any]:
    whole = json.loads(file.content)
    return [whole.get(name) or None for name in ("resources", "outputs", "encrypted_data")]
