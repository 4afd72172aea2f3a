"""Reads and writes the Secrets that hold an item's deployer state and its exports."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret, content_of, encoded_data
from landscaper.api.kinds.deployitem import (
    CONFIG_KEY,
    DEPLOYER_STATE,
    SENSITIVE_KEY,
    STATE_KEY,
    DeployItem,
    state_secret,
)
from landscaper.api.meta.base import Json, Key, ObjectReference, Resource
from landscaper.formats.compression import packed, unpacked
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.errors import Conflict, NotFound

HELD_INPUTS = "held-inputs"


class State:
    """One JSON value that a deployer keeps from job to job.

    It also survives the item, if that is deleted while its Installation still needs it.
    """

    def __init__(self, client: Client, item: Key, part: str = DEPLOYER_STATE) -> None:
        self._client = client
        self._item = item
        self._key = state_secret(item, part)
        self._secret: Json | None = None
        self._loaded = False

    async def load(self) -> Any:
        """Reads the value from the cluster. It returns None if nothing has been saved."""
        self._secret, self._loaded = await self._client.get(Secret.kind, self._key), True
        return await self._load_cached()

    async def _load_cached(self) -> Any:
        """Returns the value as it was last loaded or saved, and loads it only the first time."""
        if not self._loaded:
            return await self.load()
        try:
            return unpacked(content_of(self._secret)[STATE_KEY]) if self._secret else None
        except (KeyError, ValueError):
            raise BadInput(f'the Secret "{self._key.name}" holds no deployer state; restore it') from None

    async def save(self, value: Any) -> None:
        """Stores the value. If somebody else has saved since `load`, this fails and the job is retried."""
        content = packed(value)
        if len(content) > SECRET_SIZE_LIMIT:
            raise BadInput("the item's state takes more than 1 MiB compressed; split it into several items")
        if not self._loaded:
            await self.load()
        data = encoded_data({STATE_KEY: content})
        if not self._secret:
            # The finalizer keeps the Secret through a namespace deletion, since the uninstall needs it.
            secret = _secret(self._item, self._key.name, data, finalizers=[names.SECRET_FINALIZER])
            self._secret = await self._client.create(Secret.kind, secret)
            return
        metadata = self._secret["metadata"]
        finalizers = metadata.get("finalizers") or []
        # Kubernetes accepts no new finalizer on an object that is being deleted.
        if names.SECRET_FINALIZER not in finalizers and "deletionTimestamp" not in metadata:
            metadata = metadata | {"finalizers": [*finalizers, names.SECRET_FINALIZER]}
        if (changed := self._secret | {"metadata": metadata, "data": data}) != self._secret:
            self._secret = await self._client.replace(Secret.kind, changed)


async def discard_state(client: Client, item: Key, part: str = DEPLOYER_STATE) -> None:
    await discard_secret(client, state_secret(item, part))


async def discard_secret(client: Client, key: Key) -> None:
    if lingering := await client.delete(Secret.kind, key):
        await remove_finalizer(client, Secret, lingering)


async def remove_finalizer(client: Client, model: type[Secret] | type[DeployItem], obj: Json) -> None:
    metadata = obj["metadata"]
    kept = [
        finalizer for finalizer in metadata.get("finalizers", []) if finalizer not in names.OUR_FINALIZERS
    ]
    patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": kept}}
    with suppress(NotFound):
        await client.patch(model.kind, Key(metadata["namespace"], metadata["name"]), patch)


async def store_exports(
    client: Client,
    item: Resource,
    exports: Json | None,
    sensitive: Sequence[str] = (),
    even_if_empty: bool = False,
) -> ObjectReference | None:
    """Stores exports in an immutable Secret, and returns a reference to it.

    The name changes with the content, so the core never mistakes one job's exports for another's.
    """
    if exports is None or not (exports or even_if_empty):
        return None
    try:
        content = orjson.dumps(exports, option=orjson.OPT_SORT_KEYS)
    except TypeError as error:
        raise BadInput(f"the deployer returned exports that are not JSON: {error}") from None
    if len(content) > SECRET_SIZE_LIMIT:
        raise BadInput("the item's exports are larger than 1 MiB")
    data = encoded_data(
        {CONFIG_KEY: content} | ({SENSITIVE_KEY: orjson.dumps(sensitive)} if sensitive else {})
    )
    suffix = digest([item.metadata.uid, exports], 10)
    if sensitive or (isinstance(item, DeployItem) and item.spec.config_ref):
        # A digest would confirm a guess of the content.
        suffix = secrets.token_hex(5)
        if isinstance(item, DeployItem) and (last := item.status.export_ref):
            stored = await client.get(Secret.kind, Key(item.key.namespace, last.name))
            if stored and stored.get("data") == data:
                return last
    name = names.part_name(item.name, f"exports-{suffix}")
    owner = {
        "apiVersion": names.API_VERSION,
        "kind": item.kind.name,
        "name": item.name,
        "uid": item.metadata.uid,
    }
    secret = _secret(item.key, name, data, ownerReferences=[owner])
    try:
        await client.create(Secret.kind, secret | {"immutable": True})
    except Conflict as error:
        # A ResourceQuota under contention answers with the same status, and creates nothing.
        if error.reason != "AlreadyExists":
            raise
    return ObjectReference(name=name, namespace=item.key.namespace)


def _secret(item: Key, name: str, data: dict[str, str], **metadata: Any) -> Json:
    metadata |= {
        "name": name,
        "namespace": item.namespace,
        "labels": {names.ITEM: names.label_value(item.name)},
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
