"""Watches objects in a cluster until a check passes."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.api.meta.causes import Cause
from landscaper.kube.client import Client
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import until_first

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


async def wait_until(client: Client, selections: list[Selection], check: Check, progress: Progress) -> None:
    """Runs `check` after each change until it returns None.

    Anything else that it returns goes to `progress`.
    """
    seen: dict[Located, Json] = {}
    changed = asyncio.Event()

    def on_change(kind: Kind, key: Key, obj: Json | None) -> None:
        if obj:
            seen[kind, key] = obj
        else:
            seen.pop((kind, key), None)
        changed.set()

    informers = [
        Informer(client, each.kind, partial(on_change, each.kind), each.namespace, dict(each.selector))
        for each in selections
    ]

    async def check_until_done() -> None:
        for informer in informers:
            while not informer.synced.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await informer.synced.wait()
                if informer.problem:
                    progress(informer.problem)
        while True:
            changed.clear()
            result = check(seen)
            if not (missing := await result if isinstance(result, Awaitable) else result):
                return
            progress(missing)
            await changed.wait()

    await until_first(check_until_done(), *(informer.run() for informer in informers))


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
