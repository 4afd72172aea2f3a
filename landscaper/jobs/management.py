"""A job's access to its own namespace in the management cluster, for tools that keep their state there."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from landscaper.api import names
from landscaper.api.builtin import LEASE
from landscaper.api.meta.base import Json, Key
from landscaper.jobs.storage import secrets_of_item
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict
from landscaper.runtime.backoff import backoff
from landscaper.runtime.leases import Election

T = TypeVar("T")

_LOCK_SECONDS = 15
_RELEASE_ATTEMPTS = 6


class Management:
    def __init__(self, client: Client, item: Key) -> None:
        self._client = client
        self._item = item

    async def read_secret(self, name: str) -> dict[str, bytes] | None:
        return await secrets_of_item(self._client, self._item).read(name)

    async def keep_secret(self, name: str, initial: Mapping[str, bytes], labels: Mapping[str, str]) -> None:
        """Creates the Secret if it is missing, and adds a finalizer to it.

        The Secret then outlives a namespace deletion and `delete-without-uninstall`.
        """
        secrets = secrets_of_item(self._client, self._item, {**labels, names.RETAIN: "true"})
        await secrets.keep(name, initial)

    async def discard_secret(self, name: str) -> None:
        await secrets_of_item(self._client, self._item).delete(name)

    async def with_lease(
        self,
        name: str,
        annotations: Callable[[str], dict[str, str]],
        on_wait: Callable[[Json], None],
        work: Callable[[], Coroutine[Any, Any, T]],
        through_outages: bool = False,
    ) -> T:
        """Runs `work` while holding a Lease, whose `annotations` are made from the holder's identity.

        It takes over from a deployer that has stopped renewing, and waits for any other holder. It cancels
        `work` if the Lease cannot be renewed, or with `through_outages` only once it has been taken away.
        """
        election, started = Election(self._client, self._key(name), _LOCK_SECONDS, through_outages), False
        election.metadata, election.on_wait = {"annotations": annotations(election.identity)}, on_wait

        async def start() -> T:
            nonlocal started
            started = True
            return await work()

        try:
            result = cast(T, await election.lead(start))
            await self._ensure_released(name, election.identity)
            return result
        except ApiError as error:
            # In a namespace that is being deleted nobody can make a Lease, and the uninstall must go on.
            if started or not error.has_cause("NamespaceTerminating"):
                raise
        return await work()

    async def discard_lease(self, name: str) -> None:
        """Deletes the Lease, unless somebody holds it."""
        key = self._key(name)
        while (lease := await self._client.get(LEASE, key)) and not _holder(lease):
            with suppress(Conflict):
                await self._client.delete(LEASE, key, version=lease["metadata"]["resourceVersion"])
                return

    async def _ensure_released(self, name: str, identity: str) -> None:
        """An election tries only once, and a lock that outlives its job would block `landscaper move`."""
        key = self._key(name)
        for attempt in range(1, _RELEASE_ATTEMPTS + 1):
            try:
                if (lease := await self._client.get(LEASE, key)) and _holder(lease) == identity:
                    await self._client.replace(
                        LEASE, lease | {"spec": lease["spec"] | {"holderIdentity": None}}
                    )
                return
            except ApiError:
                if attempt == _RELEASE_ATTEMPTS:
                    raise
                await asyncio.sleep(backoff(attempt))

    def _key(self, name: str) -> Key:
        return Key(self._item.namespace, name)


def _holder(lease: Json) -> str | None:
    return cast(str | None, lease.get("spec", {}).get("holderIdentity"))
