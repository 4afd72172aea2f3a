"""Stores values in Secrets, including values that are too large for one.

A state is replaced only on condition that nobody else has changed it, by `SecretStore.save`. A large value is
split over immutable Secrets, by `Parts`. Its owner first stores the new parts, then saves their names, and
only then deletes the old parts. So a crash at any point leaves either the old value or the new one.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import Secret, content_of, encoded_data, joined_parts, split_into_parts
from landscaper.api.meta.base import Json, Key, Kind, Resource
from landscaper.base.tasks import concurrently
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import Conflict, NotFound

_PARTS_AT_ONCE = 4


class SecretStore:
    """The Secrets of one namespace, by name. Those that it writes get the `labels`."""

    def __init__(self, client: Client, namespace: str, labels: Mapping[str, str] = {}) -> None:
        self._client = client
        self._namespace = namespace
        self._labels = dict(labels)

    async def get(self, name: str) -> Json | None:
        return await self._client.get(Secret.kind, Key(self._namespace, name))

    async def read(self, name: str) -> dict[str, bytes] | None:
        """Returns the content by key, or None if there is no such Secret."""
        secret = await self.get(name)
        return content_of(secret) if secret else None

    async def metadata_of(self, labels: Mapping[str, str]) -> list[Json]:
        """Returns the metadata of the Secrets that have these labels."""
        selector = {"labelSelector": ",".join(f"{name}={value}" for name, value in labels.items())}
        pages = self._client.pages(Secret.kind, self._namespace, selector, metadata_only=True)
        return [secret["metadata"] async for page in pages for secret in page["items"]]

    async def add(self, name: str, content: Mapping[str, bytes], **metadata: Any) -> None:
        """Creates an immutable Secret, unless it exists. The name must never be used for other content."""
        try:
            await self._client.create(Secret.kind, self._new(name, content, metadata) | {"immutable": True})
        except Conflict as error:
            # A ResourceQuota under contention answers with the same status, and creates nothing.
            if error.reason != "AlreadyExists":
                raise

    async def put(self, name: str, content: Mapping[str, bytes], **metadata: Any) -> None:
        """Creates or overwrites a Secret, whoever has written it last. That is not safe for a state."""
        await self._client.apply(Secret.kind, self._new(name, content, metadata))

    async def save(self, name: str, content: Mapping[str, bytes], over: Json | None) -> Json:
        """Stores a state in place of `over`, the Secret as it was last read or saved, and returns the Secret.

        It raises Conflict if somebody else has written since. A finalizer keeps the Secret through a deletion
        of its namespace, because the uninstall needs it.
        """
        if not over:
            secret = self._new(name, content, {"finalizers": [names.SECRET_FINALIZER]})
            return await self._client.create(Secret.kind, secret)
        metadata = over["metadata"]
        if _needs_finalizer(metadata):
            metadata = metadata | {
                "labels": metadata.get("labels", {}) | self._labels,
                "finalizers": [*metadata.get("finalizers", ()), names.SECRET_FINALIZER],
            }
        changed = over | {"metadata": metadata, "data": encoded_data(content)}
        return over if changed == over else await self._client.replace(Secret.kind, changed)

    async def keep(self, name: str, initial: Mapping[str, bytes]) -> None:
        """Saves the Secret if it is missing, or else makes sure that it has the finalizer."""
        secret = await self.get(name)
        if not secret or _needs_finalizer(secret["metadata"]):
            await self.save(name, content_of(secret) if secret else initial, secret)

    async def delete(self, name: str) -> None:
        """Deletes the Secret in spite of Landscaper's finalizers."""
        if lingering := await self._client.delete(Secret.kind, Key(self._namespace, name)):
            await remove_finalizer(self._client, Secret, lingering)

    def _new(self, name: str, content: Mapping[str, bytes], metadata: Json) -> Json:
        metadata = {"name": name, "namespace": self._namespace, "labels": self._labels, **metadata}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded_data(content)}


class Parts:
    """The immutable Secrets over which the large values of one owner are split.

    Their names start with `prefix`. The labels in `selector` must be among the store's, and tell these parts
    from those of other owners.
    """

    def __init__(self, secrets: SecretStore, prefix: str, selector: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._prefix = prefix
        self._selector = selector

    async def store(self, content: bytes, salt: str = "", with_finalizer: bool = True) -> list[str]:
        """Creates the parts that are missing, and returns the names of all. `salt` goes into the names."""
        order, parts = split_into_parts(content, self._prefix, salt)
        missing = parts.keys() - await self.listed() if parts else set()
        finalizers = [names.SECRET_FINALIZER] if with_finalizer else []
        await concurrently(
            lambda name: self._secrets.add(name, parts[name], finalizers=finalizers), missing, _PARTS_AT_ONCE
        )
        return order

    async def load(self, order: Sequence[str]) -> bytes:
        contents = await concurrently(self._secrets.read, order, _PARTS_AT_ONCE)
        return joined_parts(order, dict(zip(order, contents, strict=True)))

    async def listed(self) -> set[str]:
        """Returns the name of every part, including those that a crashed write has left."""
        return {metadata["name"] for metadata in await self._secrets.metadata_of(self._selector)}

    async def keep(self) -> None:
        """Gives each part the finalizer, if it lacks that."""
        for metadata in filter(_needs_finalizer, await self._secrets.metadata_of(self._selector)):
            await self._secrets.keep(metadata["name"], {})

    async def delete(self, parts: Iterable[str]) -> None:
        await concurrently(self._secrets.delete, parts, _PARTS_AT_ONCE)


def _needs_finalizer(metadata: Json) -> bool:
    # Kubernetes accepts no new finalizer on an object that is being deleted.
    return (
        names.SECRET_FINALIZER not in metadata.get("finalizers", ()) and "deletionTimestamp" not in metadata
    )


async def remove_finalizer(client: Client, model: type[Resource], obj: Json) -> None:
    """Removes Landscaper's finalizers from the object, provided that it has not changed since it was read."""
    metadata = obj["metadata"]
    kept = [name for name in metadata.get("finalizers", ()) if name not in names.OUR_FINALIZERS]
    patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": kept}}
    with suppress(NotFound):
        await client.patch(model.kind, key_of(obj), patch)


def owned_by(kind: Kind, name: str, uid: str) -> Json:
    """Returns an owner reference, by which the garbage collector deletes a Secret with that object."""
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid}
