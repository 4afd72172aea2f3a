"""Keeps content that is too large for `job.state` in immutable Secrets, which a pod can mount."""

from collections.abc import Collection, Sequence
from typing import Any, Self

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.jobs.job import Job
from landscaper.jobs.storage import secrets_of_item
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.kube.secrets import Parts


class Archives:
    """Record the names that `store` returns in `job.state`, and only then call `keep_only`."""

    def __init__(self, client: Client, item: Key) -> None:
        selector = {names.ITEM: names.label_value(item.name), names.ARCHIVE_PART: "true"}
        prefix = names.part_name(item.name, "part")
        self._parts = Parts(secrets_of_item(client, item, selector), prefix, selector)

    @classmethod
    def of(cls, job: Job[Any]) -> Self:
        return cls(job.services.client, Key(job.namespace, job.name))

    async def store(self, content: bytes) -> list[str]:
        """Returns the names of the Secrets with its parts. The same content always gets the same names."""
        try:
            return await self._parts.store(content)
        except ApiError as error:
            if error.has_cause("NamespaceTerminating"):
                raise BadInput("it needs a new Secret, but the namespace is being deleted") from None
            raise

    async def load(self, secrets: Sequence[str]) -> bytes:
        return await self._parts.load(secrets)

    async def keep_only(self, secrets: Collection[str]) -> None:
        await self._parts.delete(await self._parts.listed() - set(secrets))
