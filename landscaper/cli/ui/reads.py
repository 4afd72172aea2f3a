"""Reads what no watch delivers, such as logs and rights. Pages share a recent read."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from cachetools import TTLCache

from landscaper.api.meta.base import Resource
from landscaper.cli.ui.watched import Watched
from landscaper.kube.errors import ApiError, Unreachable
from landscaper.runtime.tasks import stop

T = TypeVar("T")
Read = Callable[[], Coroutine[Any, Any, T]]
_Tasks = TTLCache[Hashable, asyncio.Task[Any], float]

FRESH_SECONDS = 2
_RIGHTS_SECONDS = 30
_ANSWER_SECONDS = 15


class Reads:
    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._recent: _Tasks = TTLCache(256, FRESH_SECONDS)
        self._rights: _Tasks = TTLCache(256, _RIGHTS_SECONDS)
        self._slow: _Tasks = TTLCache(32, 3600)
        self._running: set[asyncio.Task[Any]] = set()

    async def recent(self, key: Hashable, read: Read[T]) -> T:
        return await self._answer(self._recent, key, read)

    def in_background(self, key: Hashable, read: Read[T]) -> asyncio.Task[T]:
        """Starts slow work, such as a plan, once for each key. Pages are woken when it ends."""
        is_new = key not in self._slow
        task = self._task(self._slow, key, read)
        if is_new:
            task.add_done_callback(lambda _: self._watched.notify())
        return task

    async def may_patch(self, subject: Resource) -> bool:
        """This only hides buttons. The API server checks each action itself."""
        kind = subject.kind
        attributes = {"verb": "patch", "group": kind.group, "resource": kind.plural} | subject.key._asdict()

        async def review() -> bool:
            path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
            answer = await self._watched.client.request(
                "POST", path, {"spec": {"resourceAttributes": attributes}}
            )
            return bool(answer["status"]["allowed"])

        try:
            return await self._answer(self._rights, (kind, subject.key), review)
        except ApiError:
            self._rights.pop((kind, subject.key), None)
            return False

    async def close(self) -> None:
        await stop(self._running)

    async def _answer(self, tasks: _Tasks, key: Hashable, read: Read[T]) -> T:
        async def limited() -> T:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    return await read()
            except TimeoutError:
                raise Unreachable("the cluster does not answer") from None

        if self._watched.problem:
            raise Unreachable("the cluster is out of reach")
        return await asyncio.shield(self._task(tasks, key, limited))

    def _task(self, tasks: _Tasks, key: Hashable, read: Read[T]) -> asyncio.Task[T]:
        if not (task := tasks.get(key)):
            task = tasks[key] = asyncio.create_task(read())
            self._running.add(task)
            task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # The page that asked may be gone, and asyncio would log the error then.
