"""Knows which ServiceAccounts let Landscaper exchange their tokens.

An account is read at its first use, and the answer holds until a watch on it ends. Any event ends the watch,
and so do an error and a time limit. An account that nobody uses is therefore soon forgotten.
"""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from landscaper.api import names
from landscaper.api.builtin import SERVICE_ACCOUNT
from landscaper.api.meta.base import Json, Key
from landscaper.base.advice import annotating
from landscaper.identity.errors import Refused
from landscaper.kube.client import Client, path_of
from landscaper.kube.errors import ApiError, Forbidden

_WATCH_SECONDS = 120
_RETRY_SECONDS = 1
NO_RIGHTS = "Landscaper's processes get this right from the chart's value serviceAccountTargets"


@dataclass(frozen=True)
class _Seen:
    metadata: Json | None
    watch: asyncio.Task[None]


class Consents:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._seen: dict[Key, _Seen] = {}
        self._reading: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()

    async def given(self, key: Key) -> str:
        """Returns the UID of the ServiceAccount. Raises Refused unless it consents."""
        return _consenting_uid(key, (await self._current(key)).metadata)

    async def withdrawn(self, key: Key) -> None:
        """Returns once the ServiceAccount no longer consents, or that cannot be told."""
        with suppress(ApiError, Refused):
            while True:
                seen = await self._current(key)
                _consenting_uid(key, seen.metadata)
                await asyncio.wait([seen.watch])

    async def _current(self, key: Key) -> _Seen:
        async with self._reading.setdefault(key, asyncio.Lock()):
            if key not in self._seen:
                selector = {"fieldSelector": f"metadata.name={key.name}"}
                try:
                    found = await self._client.request(
                        "GET", path_of(SERVICE_ACCOUNT, Key(key.namespace, "")), params=selector
                    )
                except Forbidden as error:
                    raise Refused(
                        f'cannot read the ServiceAccount "{key.name}": {error}; {NO_RIGHTS}'
                    ) from None
                watch = asyncio.create_task(self._watch(key, selector, found["metadata"]["resourceVersion"]))
                self._seen[key] = _Seen(found["items"][0]["metadata"] if found["items"] else None, watch)
            return self._seen[key]

    async def _watch(self, key: Key, selector: dict[str, str], version: str) -> None:
        watch = self._client.watch(SERVICE_ACCOUNT, key.namespace, selector, version, _WATCH_SECONDS)
        try:
            async with aclosing(watch) as events:
                async for event, _ in events:
                    if event != "BOOKMARK":
                        return
        # aiohttp raises RuntimeError if a command has closed its client meanwhile.
        except (ApiError, RuntimeError):
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            del self._seen[key]


def _consenting_uid(key: Key, metadata: Json | None) -> str:
    account = f'the ServiceAccount "{key.name}"'
    # A finalizer keeps a deleted account in place.
    if not metadata or metadata.get("deletionTimestamp"):
        raise Refused(f'{account} does not exist in the namespace "{key.namespace}"')
    is_labelled = metadata.get("labels", {}).get("app.kubernetes.io/name") == "landscaper"
    if is_labelled and key.name.startswith("landscaper-"):
        raise Refused(f"{account} is Landscaper's own, and is never used as an identity; create another")
    if metadata.get("annotations", {}).get(names.ALLOW_IDENTITY) != "true":
        allow = annotating(key.namespace, "serviceaccount", key.name, names.ALLOW_IDENTITY)
        raise Refused(f"{account} does not allow its use as an identity; run {allow}")
    return str(metadata["uid"])
