"""One watch for all the previews that are open in a namespace. A watch each would cost a connection each."""

import asyncio
from collections.abc import AsyncGenerator

from landscaper.api.kinds.preview import DeployItemPreview
from landscaper.api.meta.base import Json, Key
from landscaper.kube.client import Client, key_of
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import stop


class PreviewWatch:
    def __init__(self, client: Client, namespace: str) -> None:
        self._seen: dict[Key, Json] = {}
        self._changed: dict[Key, asyncio.Event] = {}
        self._informer = Informer(client, DeployItemPreview.kind, self._on_change, namespace)
        self._task: asyncio.Task[None] | None = None

    async def states(self, created: Json) -> AsyncGenerator[DeployItemPreview, None]:
        """Yields a new preview after each change, until it is deleted. The watch ends with its last user."""
        key = key_of(created)
        changed = self._changed[key] = asyncio.Event()
        self._task = self._task or asyncio.create_task(self._informer.run())
        self._informer.wrote(created)
        try:
            while key in self._seen:
                changed.clear()
                yield DeployItemPreview.model_validate(self._seen[key])
                await changed.wait()
        finally:
            del self._changed[key]
            if not self._changed:
                task, self._task = self._task, None
                await stop([task])

    def _on_change(self, key: Key, obj: Json | None) -> None:
        if obj:
            self._seen[key] = obj
        else:
            self._seen.pop(key, None)
        if key in self._changed:
            self._changed[key].set()
