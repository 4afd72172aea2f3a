"""A run's inputs and what they were rendered to, stored in one immutable Secret."""

from collections.abc import Mapping
from functools import cached_property

from pydantic import Field, ValidationError

from landscaper.api import names
from landscaper.api.base import Json, Key, Model
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret
from landscaper.api.deployitem import DeployItemSpec
from landscaper.api.installation import InstallationSpec
from landscaper.api.wiring import Wiring
from landscaper.engine.landscape import View
from landscaper.formats.compression import packed, unpacked
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder

VERSION = 1
SNAPSHOT_KEY = "snapshot"


class PlannedItem(Model):
    name: str
    digest: str
    spec: DeployItemSpec
    labels: dict[str, str] = Field(default_factory=dict)
    depends_on: tuple[str, ...] = ()
    sealed: bool = False


class PlannedChild(Model):
    name: str
    spec: InstallationSpec
    sealed: bool = False


class Snapshot(Model):
    version: int
    run: int
    tree_force: str = ""
    """Changes when this Installation or an ancestor forces its whole tree."""
    files: Json
    folder_name: str = ""
    """Where the blueprint is, as its author would say it."""
    wiring: Wiring
    data: Json = Field(default_factory=dict)
    targets: Json = Field(default_factory=dict)
    sensitive: tuple[str, ...] = ()
    """The imports that are sensitive."""
    mask: tuple[str, ...] = ()
    """Texts that no message may show."""
    sealed: bool = False
    items: tuple[PlannedItem, ...] = ()
    """Each after those that it depends on; so are the children."""
    children: tuple[PlannedChild, ...] = ()

    @cached_property
    def folder(self) -> Folder:
        return Folder.from_inline(self.files)

    def encoded(self) -> bytes:
        content = packed(self.to_json())
        if len(content) > SECRET_SIZE_LIMIT:
            raise BadInput(
                f"the blueprint, its imports and what they render to take {len(content) // 1024} KiB "
                "compressed, and the limit is 1024 KiB; split it into several Installations"
            )
        return content


def snapshot_name(owner: str, content: bytes) -> str:
    return names.part_name(owner, f"run-{digest(content.hex(), 10)}")


def stored_snapshot(view: View, key: Key) -> Snapshot | None:
    content = view.content(Secret, key)
    return content.parsed(_decoded, key.name) if content else None


def _decoded(keys: Mapping[str, bytes], name: str) -> Snapshot:
    try:
        raw = unpacked(keys[SNAPSHOT_KEY])
        if raw["version"] > VERSION:
            raise BadInput(f'the snapshot "{name}" was written by a newer Landscaper; upgrade the controller')
        return Snapshot.model_validate(raw)
    except (KeyError, TypeError, ValidationError, ValueError):
        raise BadInput(f'the Secret "{name}" holds no snapshot; delete it to start a new run') from None
