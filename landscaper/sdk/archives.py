"""Keeps content that is too large for `job.state` in immutable Secrets, which a pod can mount."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any, Self

from landscaper.api import names
from landscaper.api.builtin import SECRET_SIZE_LIMIT, Secret, content_of, encoded_data
from landscaper.api.meta.base import Key
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.tasks import each
from landscaper.sdk._pods.manifest import PART_KEY
from landscaper.sdk.job import Job
from landscaper.sdk.storage import discard_secret

_AT_ONCE = 4


class Archives:
    """Record the names that `store` returns in `job.state`, and only then call `keep_only`."""

    def __init__(self, client: Client, item: Key) -> None:
        self._client = client
        self._item = item
        self._labels = {names.ITEM: names.label_value(item.name), names.ARCHIVE_PART: "true"}

    @classmethod
    def of(cls, job: Job[Any]) -> Self:
        return cls(job._services.client, Key(job.namespace, job.name))

    async def store(self, content: bytes) -> list[str]:
        """Returns the names of the Secrets with its parts. The same content always gets the same names."""
        parts = [
            content[start : start + SECRET_SIZE_LIMIT] for start in range(0, len(content), SECRET_SIZE_LIMIT)
        ]
        return await each(self._create, parts, _AT_ONCE)

    async def load(self, secrets: Sequence[str]) -> bytes:
        async def read(name: str) -> bytes:
            if not (secret := await self._client.get(Secret.kind, Key(self._item.namespace, name))):
                raise BadInput(f'the Secret "{name}" with a part of its state is missing; restore it')
            return content_of(secret)[PART_KEY]

        return b"".join(await each(read, secrets, _AT_ONCE))

    async def keep_only(self, secrets: Collection[str]) -> None:
        selector = {"labelSelector": ",".join(f"{name}={value}" for name, value in self._labels.items())}
        pages = self._client.pages(Secret.kind, self._item.namespace, selector, metadata_only=True)
        stored = {part["metadata"]["name"] async for page in pages for part in page["items"]}
        stale = [Key(self._item.namespace, name) for name in stored - set(secrets)]
        await each(lambda key: discard_secret(self._client, key), stale, _AT_ONCE)

    async def _create(self, part: bytes) -> str:
        name = f"{names.part_name(self._item.name, 'part')}-{hashlib.sha256(part).hexdigest()[:32]}"
        metadata = Key(self._item.namespace, name)._asdict()
        metadata |= {"labels": self._labels, "finalizers": [names.SECRET_FINALIZER]}
        try:
            data = encoded_data({PART_KEY: part})
            await self._client.create(Secret.kind, {"metadata": metadata, "immutable": True, "data": data})
        except ApiError as error:
            if error.has_cause("NamespaceTerminating"):
                raise BadInput("it needs a new Secret, but the namespace is being deleted") from None
            if error.reason != "AlreadyExists":
                raise
        return name
