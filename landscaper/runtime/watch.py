"""The one way to wait for a cluster: look at once, and look again after each change.

`wait_until` serves most callers. It is built on a `Watch`, which runs informers, and on `Changes`, which
wakes those who wait. A change that comes while somebody is looking is never lost, and many changes in that
time cost only one more look.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.api.meta.causes import Cause
from landscaper.base.tasks import stop, until_first
from landscaper.kube.client import Client
from landscaper.runtime.informer import Informer, OnChange

Located = tuple[Kind, Key]
Progress = Callable[[str], None]
# A check returns what is still missing, or None when the wait is over.
Check = Callable[[Mapping[Located, Json]], str | Awaitable[str | None] | None]

_WATCHED_SINGLY = 3


@dataclass(frozen=True)
class Selection:
    kind: Kind
    namespace: str = ""
    selector: tuple[tuple[str, str], ...] = ()


class Changes:
    """Counts changes, and wakes all who wait for one."""

    def __init__(self) -> None:
        self.count = 0
        self._event = asyncio.Event()

    def notify(self) -> None:
        self.count += 1
        self._event.set()
        self._event.clear()

    async def since(self, count: int, timeout: float | None = None) -> bool:
        """Waits until there are more changes than `count`. It returns False if the time runs out first."""
        if self.count == count:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._event.wait()
        return self.count != count

    async def __aiter__(self) -> AsyncIterator[int]:
        """Yields the count at once, and again whenever it has grown."""
        while True:
            count = self.count
            yield count
            await self.since(count)


class Watch:
    """Runs informers until its context ends, and reports what they see to `changes`."""

    def __init__(self, client: Client, changes: Changes | None = None) -> None:
        self.changes = changes or Changes()
        self.objects: dict[Located, Json] = {}
        self.informers: dict[Informer, asyncio.Task[Any]] = {}
        self._client = client
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await stop(self.informers.values())

    async def __aiter__(self) -> AsyncIterator[int]:
        """Works like `changes`, but raises the error of an informer that gives up after its first list."""
        async for count in self.changes:
            if self._failure:
                raise self._failure
            yield count

    def start(self, selection: Selection, on_change: OnChange | None = None, **options: Any) -> Informer:
        """Starts an informer with these options. Its objects go to `on_change`, or else into `objects`."""

        def observe(key: Key, obj: Json | None) -> None:
            if on_change:
                on_change(key, obj)
            elif obj:
                self.objects[selection.kind, key] = obj
            else:
                del self.objects[selection.kind, key]
            self.changes.notify()

        def on_end(task: asyncio.Task[Any]) -> None:
            if not task.cancelled() and informer.synced.is_set():
                self._failure = task.exception()
                self.changes.notify()

        selector = dict(selection.selector)
        informer = Informer(self._client, selection.kind, observe, selection.namespace, selector, **options)
        self.informers[informer] = asyncio.create_task(informer.run())
        self.informers[informer].add_done_callback(on_end)
        return informer

    async def until_listed(self, informer: Informer, progress: Progress | None = None) -> None:
        """Waits for the first list, and tells `progress` why it is late. Raises if the informer gives up."""

        async def report() -> None:
            while True:
                await asyncio.sleep(1)
                if progress and informer.problem:
                    progress(informer.problem)

        if not informer.synced.is_set():
            await until_first(informer.synced.wait(), self.until_failure(informer), report())

    async def until_failure(self, informer: Informer) -> None:
        """Raises the informer's error once it has given up."""
        await asyncio.shield(self.informers[informer])


def selections_for(objects: Iterable[Located]) -> list[Selection]:
    """Returns the watches for these objects: one for each object if a kind has few, or else one for each
    namespace.
    """
    keys_by_kind: defaultdict[Kind, list[Key]] = defaultdict(list)
    for kind, key in objects:
        keys_by_kind[kind].append(key)
    selections = []
    for kind, keys in keys_by_kind.items():
        if len(keys) > _WATCHED_SINGLY:
            selections += [Selection(kind, namespace) for namespace in {key.namespace for key in keys}]
        else:
            selections += [
                Selection(kind, key.namespace, (("fieldSelector", _by_name(key)),)) for key in keys
            ]
    return selections


async def wait_until(
    client: Client, selections: list[Selection], check: Check, progress: Progress | None = None
) -> None:
    """Runs `check` after each change until it returns None.

    Anything else that it returns goes to `progress`.
    """
    async with Watch(client) as watch:
        for informer in [watch.start(selection) for selection in selections]:
            await watch.until_listed(informer, progress)
        async for _ in watch:
            result = check(watch.objects)
            missing = await result if isinstance(result, Awaitable) else result
            if not missing:
                return
            if progress:
                progress(missing)


async def wait_until_gone(client: Client, uids: Mapping[Located, str], progress: Progress) -> None:
    def check(seen: Mapping[Located, Json]) -> str | None:
        for (kind, key), uid in uids.items():
            if (obj := seen.get((kind, key))) and obj["metadata"]["uid"] == uid:
                return f"waiting for {kind.name} {key} to be gone{_what_holds(kind, obj)}"
        return None

    if uids:
        await wait_until(client, selections_for(uids), check, progress)


def _what_holds(kind: Kind, obj: Json) -> str:
    cause = obj.get("status", {}).get("cause") if kind.group == names.GROUP else None
    if cause:
        return f": {Cause.model_validate(cause).text}"
    held = ", ".join(obj["metadata"].get("finalizers") or [])
    return held and f"; its finalizers are {held}"


def _by_name(key: Key) -> str:
    return "metadata.name=" + key.name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
