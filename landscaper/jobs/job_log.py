"""Keeps the output of an item's last jobs in a Secret, for `landscaper logs`.

Output is a help and no state, so a write that fails never fails a job.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Literal, NoReturn

import structlog

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Model, utc_now
from landscaper.base.masking import masked
from landscaper.base.tasks import stop
from landscaper.formats.compression import packed, unpacked
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.kube.secrets import SecretStore, owned_by

log = structlog.get_logger()

_JOBS_KEPT = 5
_BYTES_KEPT = 128 * 2**10
_KEY = "logs"
_PAUSE_SECONDS = 2
_WRITE_SECONDS = 10


class JobOutput(Model):
    id: str
    action: Literal["apply", "uninstall"]
    started: datetime
    dropped: int = 0
    """How many lines came before those that are kept."""
    lines: tuple[str, ...] = ()


class StoredLogs(Model):
    version: Literal[1] = 1
    item: str = ""
    """The item's name in its blueprint."""
    jobs: tuple[JobOutput, ...] = ()

    @classmethod
    def of(cls, secret: Json | None) -> "StoredLogs":
        """Returns what the Secret holds. A Secret that is missing or damaged holds no jobs."""
        with suppress(KeyError, ValueError):
            return cls.model_validate(unpacked(content_of(secret or {})[_KEY]))
        return cls()


def logs_key(item: Key) -> Key:
    return Key(item.namespace, names.part_name(item.name, "logs"))


class JobLog:
    def __init__(
        self, client: Client, item: DeployItem, uninstalls: bool, secrets: Callable[[], list[str]]
    ) -> None:
        self._client = client
        self._item = item
        self._store = SecretStore(client, item.key.namespace, {names.LOGS: item.installation or ""})
        self._uninstalls = uninstalls
        self._secrets = secrets
        self._started = utc_now()
        self._owners: list[Json] = []
        self._stored: StoredLogs | None = None
        # Lines are masked when they are stored, since the job may learn of a secret after it was printed.
        self._lines: deque[str] = deque()
        self._size = self._dropped = 0
        self._unsaved = asyncio.Event()
        self._saving: asyncio.Task[NoReturn] | None = None

    def add(self, text: str) -> None:
        for line in text.removesuffix("\n").split("\n") if text else ():
            self._lines.append(line)
            self._size += len(line) + 1
            self._unsaved.set()
        while self._size > _BYTES_KEPT:
            self._size -= len(self._lines.popleft()) + 1
            self._dropped += 1
        if self._unsaved.is_set() and not self._saving:
            self._saving = asyncio.create_task(self._keep_saving())

    async def flush(self) -> None:
        """Stores the rest. It comes before a status write, so that a reader of that finds all output."""
        await self.stop()
        if self._unsaved.is_set():
            await self._save()

    async def stop(self) -> None:
        if self._saving:
            saving, self._saving = self._saving, None
            await stop([saving])

    async def _keep_saving(self) -> NoReturn:
        while True:
            await self._unsaved.wait()
            await asyncio.sleep(_PAUSE_SECONDS)
            await self._save()

    async def _save(self) -> None:
        name = logs_key(self._item.key).name
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                if not self._stored:
                    self._owners = await _owners_of(self._client, self._item)
                    self._stored = StoredLogs.of(await self._store.get(name))
                count = self._dropped + len(self._lines)
                content = packed(self._with_own(self._stored).model_dump(mode="json"))
                await self._store.put(name, {_KEY: content}, ownerReferences=self._owners)
            if count == self._dropped + len(self._lines):
                self._unsaved.clear()
        except (ApiError, TimeoutError) as error:
            log.warning("cannot store a job's output", item=str(self._item.key), error=str(error))
            if isinstance(error, ApiError) and error.refused:
                self._unsaved.clear()

    def _with_own(self, stored: StoredLogs) -> StoredLogs:
        item, job_id = self._item, self._item.status.job_id
        action: Literal["apply", "uninstall"] = "uninstall" if self._uninstalls else "apply"
        # Another process may have begun this job.
        begun = next((job for job in stored.jobs if job.id == job_id), None)
        own = begun or JobOutput(id=job_id, action=action, started=self._started)
        new = masked("\n".join(self._lines), self._secrets()).split("\n")
        kept = _last_that_fit(new if self._dropped else [*own.lines, *new])
        dropped = own.dropped + len(own.lines) + self._dropped + len(new) - len(kept)
        jobs = [*(job for job in stored.jobs if job is not begun), own.replace(dropped=dropped, lines=kept)]
        return StoredLogs(item=item.short_name, jobs=tuple(jobs[-_JOBS_KEPT:]))


def _last_that_fit(lines: list[str]) -> tuple[str, ...]:
    size = 0
    for index in reversed(range(len(lines))):
        if (size := size + len(lines[index].encode()) + 1) > _BYTES_KEPT:
            return tuple(lines[index + 1 :])
    return tuple(lines)


async def _owners_of(client: Client, item: DeployItem) -> list[Json]:
    """The item of a hook is deleted once it has run, so its output belongs to its Installation too."""
    owners = [owned_by(item.kind, item.name, item.metadata.uid)]
    if item.installation and names.HOOK in item.metadata.annotations:
        found = await client.get(Installation.kind, Key(item.key.namespace, item.installation))
        if found:
            owners.append(owned_by(Installation.kind, item.installation, found["metadata"]["uid"]))
    return owners
