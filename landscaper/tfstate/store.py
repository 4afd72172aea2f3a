"""Reads and writes an item's Terraform state in the management cluster, and takes its lock.

A write first creates the parts that it needs. It then replaces the main Secret, on condition that nobody has
changed it, and finally deletes the parts that are no longer listed. So a crash at any point leaves either the
old state or the new one.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Self, TypeVar

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret
from landscaper.api.meta.base import Json, Key, utc_now
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, TryAgain, located
from landscaper.formats.compression import gzipped
from landscaper.jobs.job import Job
from landscaper.jobs.management import Management
from landscaper.jobs.storage import secrets_of_item
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, Forbidden
from landscaper.kube.fairness import unfenced
from landscaper.kube.secrets import Parts
from landscaper.tfstate import layout
from landscaper.tfstate.layout import MainSecret, Version
from landscaper.tfstate.state_file import StateFile, check_successor

T = TypeVar("T")

_VERSIONS_KEPT = 3
_LOCK_INFO = "app.terraform.io/lock-info"


class StateNotStored(TryAgain):
    """The API server did not answer a write of the state, or refused it."""

    def __init__(self, error: ApiError) -> None:
        super().__init__(f"cannot store the state: {error}")
        refused = 400 <= error.status < 500 and error.status not in (408, 409, 429)
        self.cause: Literal["outage", "refused", "terminating"] = (
            "terminating" if error.has_cause("NamespaceTerminating") else "refused" if refused else "outage"
        )
        """With `terminating`, the namespace is being deleted, and takes no new Secrets."""


class TerraformState:
    """The Terraform state of one item, with its last few versions. Hold the lock to change it."""

    def __init__(self, client: Client, item: Key) -> None:
        self._client = client
        self._management = Management(client, item)
        suffix = layout.suffix_of(item.name)
        retained, selector = {names.RETAIN: "true"}, {names.STATE_PART: suffix}
        self._secrets = secrets_of_item(client, item, layout.backend_labels(suffix) | retained)
        of_parts = secrets_of_item(client, item, selector | retained)
        self._parts = Parts(of_parts, f"tfstate-part-{suffix}", selector)
        self.secret = f"tfstate-default-{suffix}"
        """The name of the main Secret."""
        self.id = digest([client.connection.server, *item], 32)
        """Tells this state from those of other items, namespaces and clusters."""
        self._lease = f"lock-{self.secret}"

    @classmethod
    def of(cls, job: Job[Any]) -> Self:
        return cls(job.services.client, Key(job.namespace, job.name))

    async def locked(self, work: Callable[[], Coroutine[Any, Any, T]], on_wait: Callable[[str], None]) -> T:
        """Runs `work` under the lock of Terraform's `kubernetes` backend.

        Terraform never renews that lock, so nobody could tell a crashed run from a slow one. This does.
        """

        def annotations(holder: str) -> dict[str, str]:
            info = {
                "ID": holder,
                "Operation": "OperationTypeApply",
                "Who": holder,
                "Created": utc_now().isoformat(),
            }
            return {_LOCK_INFO: json.dumps(info)}

        def waiting(lease: Json) -> None:
            holder = lease["spec"]["holderIdentity"]
            with suppress(KeyError, TypeError, ValueError):
                holder = f"{json.loads(lease['metadata']['annotations'][_LOCK_INFO])['Who']} (ID {holder})"
            on_wait(f'the state is locked by {holder}; if that run is dead, delete the Lease "{self._lease}"')

        return await self._management.with_lease(
            self._lease, annotations, waiting, work, through_outages=True
        )

    async def prepare(self) -> None:
        """Creates an empty state if there is none, and gives each Secret its finalizer."""
        await self._keep_main_secret()
        await self._parts.keep()

    async def exists(self) -> bool:
        return await self._secrets.get(self.secret) is not None

    async def salt(self) -> str:
        """Returns a lasting text that only those know who may read the state, or "" before `prepare`."""
        main = await self._secrets.get(self.secret)
        return str(main["metadata"]["uid"]) if main else ""

    async def read(self, version: int | None = None) -> StateFile | None:
        """Returns the current state or a kept version. None means that the Secrets hold no current state."""
        while True:
            main = await self._main()
            if version is not None:
                if not (found := [kept for kept in main.versions if kept.number == version]):
                    numbers = ", ".join(str(kept.number) for kept in main.versions) or "none"
                    raise BadInput(f"there is no version {version} of the state; these are kept: {numbers}")
                wanted = MainSecret(parts=found[0].parts)
            try:
                return await self._file_in(main if version is None else wanted)
            except BadInput:
                # Without the lock, a write may have deleted the parts in the meantime.
                if await self._main() == main:
                    raise

    async def versions(self) -> Sequence[Version]:
        """Returns the kept versions, oldest first."""
        return (await self._main()).versions

    async def backend(self) -> Json | None:
        """Returns what `move_out` has recorded, or None if the state is in the Secrets."""
        return (await self._main()).backend

    async def save(self, file: StateFile, ancestors: Sequence[str]) -> bool:
        """Stores what a run has written. Returns False if somebody else has replaced the state meanwhile.

        `ancestors` has the digest of the state that the run started from, which is kept as a version, and
        then those of all that the run has tried to save.
        """
        saved = False

        async def change(main: MainSecret, over: Json) -> MainSecret | None:
            nonlocal saved
            current = await self._file_in(main)
            saved = current is not None and current.digest in (file.digest, *ancestors)
            if not current or not saved or current.digest == file.digest:
                return None
            if current.digest == ancestors[0]:
                # Where no Secret can be added, as under a quota, the new state matters more than the old.
                with suppress(Forbidden):
                    main = await self._set_aside(main, current, over)
            return await self._holding(main, file, over)

        await self._write_unfenced(change)
        return saved

    async def keep_unsaved(self, file: StateFile) -> None:
        """Keeps a state that could not become the current one, as a version that is marked `unsaved`."""

        async def change(main: MainSecret, over: Json) -> MainSecret | None:
            if any(kept.unsaved and kept.digest == file.digest for kept in main.versions):
                return None
            parts = await self._create_parts(await _packed(file), over)
            return _with_version(main, file, parts, unsaved=True)

        await self._write_unfenced(change)

    async def push(self, file: StateFile, force: bool = False) -> None:
        """Replaces the state, with Terraform's checks unless `force` is set, and clears `unsaved` marks."""

        async def change(main: MainSecret, over: Json) -> MainSecret:
            try:
                current = await self._file_in(main)
            except BadInput:
                if not force:
                    raise
                current = None
            if current and not force:
                check_successor(file, current)
            main = _unmarked(main)
            if current and current.digest == file.digest:
                return main
            return await self._holding(await self._set_aside(main, current, over), file, over)

        await self._write(change)

    async def move_out(self, backend: Json) -> None:
        """Records that another backend holds the state. A state in the Secrets becomes a kept version.

        An empty description says that it is not known which backend that is.
        """

        async def change(main: MainSecret, over: Json) -> MainSecret:
            main = await self._set_aside(main, await self._file_in(main), over)
            return MainSecret(backend=backend, versions=main.versions)

        await self._write(change)

    async def clear_unsaved(self) -> None:
        """Makes ordinary versions of those that are marked `unsaved`."""

        async def change(main: MainSecret, _: Json) -> MainSecret:
            return _unmarked(main)

        await self._write(change)

    async def discard(self) -> None:
        """Deletes the state, its versions and its lock."""
        await self._parts.delete(await self._parts.listed())
        await self._secrets.delete(self.secret)
        await self.discard_lock()

    async def discard_lock(self) -> None:
        """Deletes the lock's Lease, unless somebody holds it."""
        await self._management.discard_lease(self._lease)

    async def _write_unfenced(
        self, change: Callable[[MainSecret, Json], Awaitable[MainSecret | None]]
    ) -> None:
        """Writes even if this process has lost its Leases: nobody else has what Terraform has written."""
        try:
            with unfenced():
                await self._write(change)
        except ApiError as error:
            raise StateNotStored(error) from None

    async def _write(self, change: Callable[[MainSecret, Json], Awaitable[MainSecret | None]]) -> None:
        """Passes the main Secret and its metadata to `change`, and stores the result."""
        while True:
            if not (secret := await self._secrets.get(self.secret)):
                with suppress(Conflict):
                    await self._keep_main_secret()
                continue
            before = MainSecret.parse(secret)
            after = await change(before, secret["metadata"])
            if after is None or after == before:
                return
            # Listed before the switch, so that the list has no part that a later write is about to use.
            stale = await self._parts.listed() - after.all_parts
            with suppress(Conflict):
                await self._client.replace(Secret.kind, after.written_to(secret))
                break
        # The next write deletes whatever is left now.
        with suppress(ApiError):
            await self._parts.delete(stale)

    async def _holding(self, main: MainSecret, file: StateFile, over: Json) -> MainSecret:
        packed = await _packed(file)
        if len(packed) <= SECRET_SIZE_LIMIT:
            return MainSecret(packed, versions=main.versions)
        return MainSecret(parts=await self._create_parts(packed, over), versions=main.versions)

    async def _set_aside(self, main: MainSecret, current: StateFile | None, over: Json) -> MainSecret:
        if not current or current.is_empty:
            return main
        return _with_version(main, current, main.parts or await self._create_parts(main.packed, over))

    async def _create_parts(self, packed: bytes, over: Json) -> tuple[str, ...]:
        # Another try of a write finds its parts again. A write over a later version of the main Secret makes
        # its own, so it never relies on a part that somebody else is about to delete.
        salt = over["resourceVersion"]
        # Once the item has gone without an uninstall, nobody would remove a finalizer any more.
        with_finalizer = names.SECRET_FINALIZER in over.get("finalizers", ())
        return tuple(await self._parts.store(packed, salt, with_finalizer))

    async def _file_in(self, main: MainSecret) -> StateFile | None:
        if not (main.packed or main.parts):
            return None
        with located(f'the state in the Secret "{self.secret}"'):
            packed = main.packed or await self._parts.load(main.parts)
            return await asyncio.to_thread(layout.unpack, packed)

    async def _main(self) -> MainSecret:
        secret = await self._secrets.get(self.secret)
        return MainSecret.parse(secret) if secret else MainSecret()

    async def _keep_main_secret(self) -> None:
        await self._secrets.keep(self.secret, {"tfstate": gzipped(StateFile.new().content)})


async def _packed(file: StateFile) -> bytes:
    if len(file.content) > layout.LARGEST_STORED:
        raise BadInput(f"a state of {len(file.content) // 2**20} MiB is too large to store")
    return await asyncio.to_thread(gzipped, file.content)


def _with_version(
    main: MainSecret, file: StateFile, parts: tuple[str, ...], unsaved: bool = False
) -> MainSecret:
    new = Version(
        number=max((kept.number for kept in main.versions), default=0) + 1,
        time=utc_now(),
        digest=file.digest,
        lineage=file.lineage,
        serial=file.serial,
        resources=file.resources,
        parts=parts,
        unsaved=unsaved,
    )
    versions = (*main.versions, new)
    expired = [version for version in versions if not version.unsaved][:-_VERSIONS_KEPT]
    return replace(main, versions=tuple(version for version in versions if version not in expired))


def _unmarked(main: MainSecret) -> MainSecret:
    return replace(main, versions=tuple(kept.model_copy(update={"unsaved": False}) for kept in main.versions))
