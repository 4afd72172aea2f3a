"""Runs the controller of Notifications on a cluster in memory, so that it talks only to its receivers."""

import asyncio
from contextlib import asynccontextmanager

from landscaper.api.builtin import Secret
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.notification import Notification
from landscaper.api.meta.base import Key
from landscaper.base.tasks import stop
from landscaper.controller.notifications import NotificationController
from landscaper.runtime.shards import Shard
from landscaper.sources.access import AccessPolicy
from tests.builders import ours
from tests.tenant import PATIENCE


class Notifier:
    """It stands in for the API server, and holds one Notification and its Secret."""

    access_policy = AccessPolicy()

    def __init__(self, in_memory, to, keys, status, ui_url):
        self.client, self.keys, self._namespace = self, keys, in_memory.namespace
        self._stored = ours(
            "Notification", "it", spec={"to": to | {"secretRef": {"name": "to"}}}, status=status
        )
        self._stored["metadata"] |= {"namespace": self._namespace, "generation": 1, "resourceVersion": "1"}
        self._written = asyncio.Event()
        self.controller = NotificationController(self, in_memory.cluster.landscape, Shard(), None, ui_url)
        self.controller._informer.wrote(self._stored)

    async def secret(self, namespace, name):
        return {key: value.encode() for key, value in self.keys.items()}

    async def set_status(self, kind, key, version, status):
        metadata = self._stored["metadata"] | {"resourceVersion": str(int(version) + 1)}
        self._stored = self._stored | {"metadata": metadata, "status": status}
        self._written.set()
        return self._stored

    @property
    def status(self):
        return Notification.model_validate(self._stored).status

    @property
    def progress(self):
        return self.controller._progress[Key(self._namespace, "it")]

    def notice(self, installation):
        self.controller.observe(Installation, Key(self._namespace, installation))

    def change_secret(self, **keys):
        self.keys |= keys
        self.controller.observe(Secret, Key(self._namespace, "to"))

    async def until(self, holds):
        async with asyncio.timeout(PATIENCE):
            while not holds(self.status):
                self._written.clear()
                await self._written.wait()
        return self.status


@asynccontextmanager
async def notifying(in_memory, to, keys, pending=(), ui_url=""):
    notifier = Notifier(in_memory, to, keys, {"pending": [message.to_json() for message in pending]}, ui_url)
    loops = notifier.controller._collecting, notifier.controller._sending
    tasks = [asyncio.create_task(loop.run(1)) for loop in loops]
    try:
        yield notifier
    finally:
        await stop(tasks)
