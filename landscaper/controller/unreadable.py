"""Marks a stored object as failed if its model refuses it, as when a newer release has written it."""

from contextlib import suppress

from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind, utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase, ReadyStatus
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import Conflict, Invalid, NotFound
from landscaper.runtime.workqueue import WorkQueue


class UnreadableObjects:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._due: dict[tuple[Kind, Key], tuple[str, Json]] = {}
        """The status to write for each object, after the resource version that it is for."""
        self._queue: WorkQueue[tuple[Kind, Key]] = WorkQueue(
            self._write, "unreadable objects", lambda subject: subject[1].namespace
        )

    async def run(self) -> None:
        await self._queue.run(2)

    def report(self, kind: Kind, obj: Json, problem: str) -> None:
        """The rest of the status stays, so that the object goes on where it was once it can be read."""
        before, metadata = ReadyStatus(), obj["metadata"]
        with suppress(ValidationError):
            before = ReadyStatus.model_validate(obj.get("status", {}))
        phase = before.phase if before.phase and _is_phase_needed(obj) else Phase.FAILED
        status = before.with_condition(
            Phase.FAILED, Reason.UNREADABLE, problem, metadata["generation"], utc_now()
        ).replace(phase=phase)
        if status != before:
            # Readers prefer a cause to the conditions, and the stored one is about the last run.
            rest = {name: value for name, value in obj.get("status", {}).items() if name != "cause"}
            self._due[kind, key_of(obj)] = metadata["resourceVersion"], rest | status.to_json()
            self._queue.add((kind, key_of(obj)))

    async def _write(self, subject: tuple[Kind, Key]) -> None:
        due = self._due[subject]
        # After a conflict, the watch brings the newer version.
        with suppress(Conflict, Invalid, NotFound):
            await self._client.set_status(*subject, *due)
        if self._due[subject] is due:
            del self._due[subject]


def _is_phase_needed(obj: Json) -> bool:
    """A deletion or a suspended object could not get its phase back, and an owner might roll back for it."""
    metadata = obj["metadata"]
    has_owner = not {names.PARENT, names.FLEET}.isdisjoint(metadata.get("labels") or ())
    return has_owner or "deletionTimestamp" in metadata or bool(obj.get("spec", {}).get("suspend"))
