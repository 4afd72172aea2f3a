"""Undoes the deletion of a root Installation, a Fleet or a Module that has been applied again.

Kubernetes cannot take a deletion back, so the object is replaced:

1. Whoever applies it finds it terminating, and sets the annotation `restore`.
2. The object goes as with the policy `orphan`, but leaves its exports, its snapshots and a Secret with its
   status and its pin.
3. Whoever applied it creates it again, and the new object takes the content of that Secret over.
"""

from collections.abc import Mapping

from landscaper.api import names
from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput
from landscaper.engine.core.landscape import TopLevel, View
from landscaper.engine.core.requests import IsTerminating
from landscaper.engine.core.writes import Change, Create, Delete, SetStatus, Write, annotate
from landscaper.formats.compression import packed, unpacked

_VERSION = 1
_KEY = "restore"
# People set these with commands, so the files that are applied again do not have them.
_CONTROLS = ("revision", "suspend")
_OF_THE_OLD_OBJECT = (
    *("conditions", "phase", "observedGeneration", "cause", "lastError", "jobID", "jobIDFinished"),
    *("pendingApproval", "deletionApproved", "deletionChecked", "resolvedGeneration"),
    *("run", "interrupted", "automaticReconcileStatus", "pendingPrune", "pruneWaitsFor"),
)


def is_restored(view: View, subject: TopLevel) -> bool:
    """Whether a deleted object makes way for its successor. A namespace that is being deleted takes none."""
    if not subject.flag(names.RESTORE):
        return False
    return not view.request(IsTerminating(subject.key, subject.metadata.uid, namespace_only=True))


def remove_by_owner(installation: Installation) -> list[Write]:
    """Deletes an Installation that its Fleet or Module no longer wants."""
    if installation.deleting:
        return annotate(installation, names.RESTORE, None)
    return [*annotate(installation, names.REMOVED, "true"), Delete(installation)]


def restore_by_owner(installation: Installation) -> list[Write]:
    """Undoes `remove_by_owner`. A deletion by a person goes on, and is followed by a new install."""
    is_removed = installation.deleting and installation.flag(names.REMOVED)
    return annotate(installation, names.RESTORE, "true") if is_removed else []


def save_for_successor(view: View, subject: TopLevel) -> list[Write]:
    status = {
        name: value for name, value in subject.status.to_json().items() if name not in _OF_THE_OLD_OBJECT
    }
    if isinstance(subject, Installation) and (installed := subject.status.installed):
        status["installed"] = installed.before_deletion().to_json()
    spec = subject.spec.to_json()
    controls = {name: spec[name] for name in _CONTROLS if spec.get(name)}
    fields = {"data": encoded_data({_KEY: packed({"version": _VERSION, "status": status, "spec": controls})})}
    key = _key_of(subject)
    secret = view.get(Secret, key)
    return [Change(secret, fields) if secret else Create(Secret, key, fields, {})]


def take_from_predecessor(view: View, subject: TopLevel) -> list[Write]:
    """Returns the writes that a new object must make before anything else, if it replaces a deleted one."""
    if subject.status.observed_generation > 0 or not (secret := view.get(Secret, _key_of(subject))):
        return []
    if not (content := view.content(Secret, secret.key)):
        return []
    saved, spec = content.parsed(_decoded, secret.name), subject.spec.to_json()
    controls = {name: value for name, value in saved["spec"].items() if name not in spec}
    writes: list[Write] = [Change(subject, in_spec=controls)] if controls else []
    return [*writes, SetStatus(subject, subject.status.model_validate(saved["status"])), Delete(secret)]


def _key_of(subject: TopLevel) -> Key:
    return Key(subject.key.namespace, names.part_name(subject.name, f"restore-{subject.kind.name.lower()}"))


def _decoded(keys: Mapping[str, bytes], name: str) -> Json:
    try:
        stored = unpacked(keys[_KEY])
        return {"status": dict(stored["status"]), "spec": dict(stored["spec"])}
    except (KeyError, TypeError, ValueError):
        raise BadInput(f'the Secret "{name}" holds no status to restore; delete it') from None
