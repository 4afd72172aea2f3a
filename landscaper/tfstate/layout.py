"""Describes the Secrets that hold an item's Terraform state.

The main Secret has the name and labels that Terraform's `kubernetes` backend gives it. Its data takes one of
three forms:

- `tfstate` alone is the gzipped state, as that backend stores it.
- `parts` lists the immutable Secrets over which the gzipped state is split.
- `backend` describes the module's own backend, which holds the state.

In the last two forms `tfstate` holds a note. Terraform cannot read the note, whereas it would take a missing
key for an empty state. Earlier versions are always stored in parts. They are listed in an annotation, because
the `kubernetes` backend replaces a Secret's data as a whole.
"""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import orjson
from pydantic import BaseModel

from landscaper.api import names
from landscaper.api.builtin import content_of, encoded_data
from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.formats.compression import gunzipped, gzipped
from landscaper.tfstate.state_file import StateFile

# An apply can grow a state by more than its plan has shown, and the result must be stored all the same.
LARGEST_STORED = 4 * StateFile.LIMIT

_VERSION = 1
_NOTE = b'{"note": "Landscaper keeps this state elsewhere. See `landscaper state --help`."}'


class Version(BaseModel, frozen=True):
    """A state that is kept beside the current one."""

    number: int
    time: datetime
    """When it was set aside."""
    digest: str
    lineage: str
    serial: int
    resources: int | None
    parts: tuple[str, ...]
    unsaved: bool = False
    """Whether Terraform wrote it, but it could not become the current state. Such a version never expires."""


@dataclass(frozen=True)
class MainSecret:
    """The content of the main Secret. At most one of `packed`, `parts` and `backend` is set."""

    packed: bytes = b""
    parts: tuple[str, ...] = ()
    backend: Json | None = None
    versions: tuple[Version, ...] = ()

    @classmethod
    def parse(cls, secret: Json) -> Self:
        data, metadata = content_of(secret), secret["metadata"]
        try:
            listed = (metadata.get("annotations") or {}).get(names.STATE_VERSIONS)
            index: Json = orjson.loads(listed) if listed else {"version": _VERSION, "kept": []}
            if index["version"] > _VERSION:
                raise BadInput(f'the Secret "{metadata["name"]}" was written by a newer Landscaper')
            versions = tuple(map(Version.model_validate, index["kept"]))
            if "parts" in data:
                return cls(parts=tuple(orjson.loads(data["parts"])), versions=versions)
            if "backend" in data:
                return cls(backend=dict(orjson.loads(data["backend"])), versions=versions)
            return cls(packed=data.get("tfstate", b""), versions=versions)
        except (KeyError, TypeError, ValueError):
            raise BadInput(f'the Secret "{metadata["name"]}" is damaged; restore it') from None

    @property
    def all_parts(self) -> set[str]:
        return {*self.parts, *(name for version in self.versions for name in version.parts)}

    def written_to(self, secret: Json) -> Json:
        data = {"tfstate": self.packed or gzipped(_NOTE)}
        if self.parts:
            data["parts"] = orjson.dumps(self.parts)
        if self.backend is not None:
            data["backend"] = orjson.dumps(self.backend)
        index = {"version": _VERSION, "kept": [kept.model_dump(mode="json") for kept in self.versions]}
        annotations = (secret["metadata"].get("annotations") or {}) | {
            names.STATE_VERSIONS: orjson.dumps(index).decode()
        }
        metadata = secret["metadata"] | {"annotations": annotations}
        return secret | {"metadata": metadata, "data": encoded_data(data)}


def suffix_of(item: str) -> str:
    # The suffix is a label value too, and Terraform reserves suffixes that end in a dash and a number.
    return f"{item[:50].rstrip('-.')}-s{hashlib.sha256(item.encode()).hexdigest()[:8]}"


def backend_labels(suffix: str) -> dict[str, str]:
    """Returns the labels of the main Secret. Parts must not have them: Terraform would read those too."""
    return {
        "app.kubernetes.io/managed-by": "terraform",
        "tfstate": "true",
        "tfstateSecretSuffix": suffix,
        "tfstateWorkspace": "default",
    }


def unpack(packed: bytes) -> StateFile:
    try:
        content = gunzipped(packed, LARGEST_STORED + 1)
    except ValueError:
        raise BadInput("it is damaged") from None
    return StateFile.parse(content)
