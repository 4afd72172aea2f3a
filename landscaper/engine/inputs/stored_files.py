"""Stores the files of a large blueprint once, packed, in Secrets of their own.

These Secrets belong to the root, Fleet or sub-Installation that has brought the files in. Its snapshots refer
to them, and so do those of its children or members, and the Secrets with their items' files. Each Secret that
refers to them names them in an annotation, and their owner deletes them once none does.
"""

from collections.abc import Callable
from itertools import count

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret, encoded_data, joined_parts, split_into_parts
from landscaper.api.kinds.deployitem import MOST_PARTS, StoredFiles
from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput, OverLimit
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import Compute, Content
from landscaper.engine.core.writes import Change, Create, Write
from landscaper.formats.folders import Folder, PackedFolder

_PACKED_LIMIT = MOST_PARTS * SECRET_SIZE_LIMIT
_WAY_OUT = (
    "keep large files out of the blueprint's folder: give their item `source: {name: SOURCE, path: PATH}`, "
    "or take the chart from a repository"
)


class StoredFolder(PackedFolder):
    """A folder that is in the Secrets named `parts`, or is about to be."""

    def __init__(self, content: bytes, reference: StoredFiles) -> None:
        super().__init__(content, reference.path)
        self.parts = reference.parts

    @property
    def reference(self) -> StoredFiles:
        return StoredFiles(parts=self.parts, path=self.path)


def reference_to(folder: Folder) -> StoredFiles | None:
    """Returns what to store in place of the files. Few files are copied, so that they keep no Secret."""
    return folder.reference if isinstance(folder, StoredFolder) and folder.is_large else None


def needing(folder: Folder) -> Json:
    """Returns the metadata that a Secret must have if it holds the reference to this folder."""
    reference = reference_to(folder)
    return {"annotations": {names.NEEDS_SECRETS: ",".join(reference.parts)}} if reference else {}


def store_files(view: View, folder: Folder, owner: Key, label: str) -> tuple[Folder, list[Write]]:
    """Returns the folder with its place, and the writes that put it there. `label` names the owner's kind."""
    if isinstance(folder, StoredFolder) or not folder.is_large:
        return folder, []
    prefix = names.part_name(owner.name, "fleet-blueprint" if label == names.FLEET else "blueprint")
    content = _packed(view, folder)
    for attempt in count():
        order, parts = split_into_parts(content, prefix, str(attempt or ""))
        # A root that once had this name has taken its Secrets along, and will delete them.
        found = (view.get(Secret, Key(owner.namespace, name)) for name in order)
        if all(secret.metadata.labels.get(label) == owner.name for secret in found if secret):
            break
    # An uninstall needs the files, so a finalizer protects them from a namespace deletion.
    metadata = {"labels": {label: owner.name}, "finalizers": [names.SECRET_FINALIZER]}
    writes: list[Write] = [
        Create(Secret, Key(owner.namespace, name), {"immutable": True, "data": encoded_data(data)}, metadata)
        for name, data in parts.items()
        if not view.get(Secret, Key(owner.namespace, name))
    ]
    return StoredFolder(content, StoredFiles(parts=tuple(order))), writes


def _packed(view: View, folder: Folder) -> bytes:
    if isinstance(folder, PackedFolder) and not folder.path:
        return folder.content
    try:
        content: bytes | None = view.request(Compute(folder.digest, _pack, folder))
    except OverLimit:
        raise BadInput(f"the blueprint's files take too long to pack; {_WAY_OUT}") from None
    if content is None:
        raise BadInput(f"the blueprint takes more than {_PACKED_LIMIT // 2**20} MiB packed; {_WAY_OUT}")
    return content


def _pack(folder: Folder) -> bytes | None:
    return folder.packed(_PACKED_LIMIT)


def read_files(reference: StoredFiles, read: Callable[[str], Content | None]) -> StoredFolder:
    parts = {name: content.keys for name in reference.parts if (content := read(name))}
    return StoredFolder(joined_parts(reference.parts, parts), reference)


def is_complete(view: View, snapshot: Key) -> bool:
    """Whether the snapshot and its files exist. If not, a new run stores both again."""
    secret = view.get(Secret, snapshot)
    return bool(secret and all(view.get(Secret, Key(snapshot.namespace, name)) for name in secret.needs))


def is_needed(view: View, secret: Secret) -> bool:
    return view.has(Secret, "needs", *secret.key)


def keep_for_uninstall(secret: Secret) -> list[Write]:
    """Puts back the finalizer, which an owner removes when it makes way for its successor."""
    finalizers = secret.metadata.finalizers
    if names.SECRET_FINALIZER in finalizers or secret.deleting:
        return []
    return [Change(secret, finalizers=(*finalizers, names.SECRET_FINALIZER))]
