"""Reads and writes the Secrets that hold an item's deployer state and its exports."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, content_of
from landscaper.api.kinds.deployitem import (
    CONFIG_KEY,
    DEPLOYER_STATE,
    SENSITIVE_KEY,
    STATE_KEY,
    DeployItem,
    state_secret,
)
from landscaper.api.meta.base import Json, Key, ObjectReference, Resource
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.formats.compression import packed, unpacked
from landscaper.kube.client import Client
from landscaper.kube.secrets import SecretStore, owned_by

HELD_INPUTS = "held-inputs"


def secrets_of_item(client: Client, item: Key, labels: Mapping[str, str] = {}) -> SecretStore:
    return SecretStore(client, item.namespace, {**labels, names.ITEM: names.label_value(item.name)})


class State:
    """One JSON value that a deployer keeps from job to job.

    It also survives the item, if that is deleted while its Installation still needs it.
    """

    def __init__(self, client: Client, item: Key, part: str = DEPLOYER_STATE) -> None:
        self._secrets = secrets_of_item(client, item)
        self._name = state_secret(item, part).name
        self._secret: Json | None = None
        self._loaded = False

    async def load(self) -> Any:
        """Reads the value from the cluster. It returns None if nothing has been saved."""
        self._secret, self._loaded = await self._secrets.get(self._name), True
        return await self.load_cached()

    async def load_cached(self) -> Any:
        """Returns the value as it was last loaded or saved, and loads it only the first time."""
        if not self._loaded:
            return await self.load()
        try:
            return unpacked(content_of(self._secret)[STATE_KEY]) if self._secret else None
        except (KeyError, ValueError):
            raise BadInput(f'the Secret "{self._name}" holds no deployer state; restore it') from None

    async def save(self, value: Any) -> None:
        """Stores the value. If somebody else has saved since `load`, this fails and the job is retried."""
        content = packed(value)
        if len(content) > SECRET_SIZE_LIMIT:
            raise BadInput("the item's state takes more than 1 MiB compressed; split it into several items")
        if not self._loaded:
            await self.load()
        self._secret = await self._secrets.save(self._name, {STATE_KEY: content}, self._secret)


async def discard_state(client: Client, item: Key, part: str = DEPLOYER_STATE) -> None:
    await secrets_of_item(client, item).delete(state_secret(item, part).name)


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
    store = secrets_of_item(client, item.key)
    data = {CONFIG_KEY: content} | ({SENSITIVE_KEY: orjson.dumps(sensitive)} if sensitive else {})
    suffix = digest([item.metadata.uid, exports], 10)
    if sensitive or (isinstance(item, DeployItem) and item.spec.config_ref):
        # A digest would confirm a guess of the content.
        suffix = secrets.token_hex(5)
        last = item.status.export_ref if isinstance(item, DeployItem) else None
        if last and await store.read(last.name) == data:
            return last
    name = names.part_name(item.name, f"exports-{suffix}")
    await store.add(name, data, ownerReferences=[owned_by(item.kind, item.name, item.metadata.uid)])
    return ObjectReference(name=name, namespace=item.key.namespace)
