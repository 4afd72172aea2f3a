"""Deletes DeployItemPreviews whose time to live has passed, such as those of a `plan` that was killed."""

import time

from landscaper.api.kinds.preview import DeployItemPreview
from landscaper.api.meta.base import Key
from landscaper.api.meta.store import Store
from landscaper.base.errors import BadInput
from landscaper.base.tasks import until_first
from landscaper.controller.loop import ReconcileLoop
from landscaper.formats.durations import parse_duration
from landscaper.kube.client import Client
from landscaper.runtime.informer import TypedInformer
from landscaper.runtime.shards import Shard

_LONGEST_SECONDS = 24 * 3600


class PreviewExpiry:
    def __init__(self, client: Client, shard: Shard) -> None:
        self._client = client
        self._previews: Store[DeployItemPreview] = Store()
        self._informer = TypedInformer(
            client, DeployItemPreview, self._observe, is_wanted=lambda key, _: shard.has(key.namespace)
        )
        self._loop = ReconcileLoop("previews", self._previews, self._expire)

    async def run(self) -> None:
        await until_first(self._loop.run(2), self._informer.run())

    def _observe(self, key: Key, preview: DeployItemPreview | None) -> None:
        self._previews.replace(key, preview)
        self._loop.add(key)

    async def _expire(self, preview: DeployItemPreview) -> float | None:
        assert preview.metadata.creation_timestamp
        seconds_left = preview.metadata.creation_timestamp.timestamp() + _lifetime(preview) - time.time()
        if seconds_left > 0:
            return seconds_left
        await self._client.delete(preview.kind, preview.key, preview.metadata.uid)
        return None


def _lifetime(preview: DeployItemPreview) -> float:
    try:
        return min(parse_duration(preview.spec.ttl).total_seconds() or _LONGEST_SECONDS, _LONGEST_SECONDS)
    except BadInput:
        return _LONGEST_SECONDS
