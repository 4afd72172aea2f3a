"""Deletes DeployItemPreviews whose time to live has passed, such as those of a `plan` that was killed."""

import time
from datetime import datetime

from landscaper.api.kinds.preview import DeployItemPreview
from landscaper.api.meta.base import Json, Key
from landscaper.formats.durations import parse_duration
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.informer import Informer
from landscaper.runtime.shards import Shard
from landscaper.runtime.tasks import until_first
from landscaper.runtime.workqueue import Retry, WorkQueue

_LONGEST_SECONDS = 24 * 3600


class PreviewExpiry:
    def __init__(self, client: Client, shard: Shard) -> None:
        self._client = client
        self._shard = shard
        self._expiries: dict[Key, tuple[str, float]] = {}
        self._queue: WorkQueue[Key] = WorkQueue(self._expire, "previews")

    async def run(self) -> None:
        await until_first(
            self._queue.run(2), Informer(self._client, DeployItemPreview.kind, self._observe).run()
        )

    def _observe(self, key: Key, obj: Json | None) -> None:
        self._expiries.pop(key, None)
        if obj and self._shard.has(key.namespace):
            created = datetime.fromisoformat(obj["metadata"]["creationTimestamp"]).timestamp()
            self._expiries[key] = (
                obj["metadata"]["uid"],
                created + _lifetime(DeployItemPreview.model_validate(obj)),
            )
        self._queue.add(key)

    async def _expire(self, key: Key) -> float | None:
        if key not in self._expiries:
            return None
        uid, end = self._expiries[key]
        if time.time() < end:
            return end - time.time()
        try:
            await self._client.delete(DeployItemPreview.kind, key, uid)
        except ApiError:
            raise Retry from None
        return None


def _lifetime(preview: DeployItemPreview) -> float:
    try:
        return min(parse_duration(preview.spec.ttl).total_seconds() or _LONGEST_SECONDS, _LONGEST_SECONDS)
    except BadInput:
        return _LONGEST_SECONDS
