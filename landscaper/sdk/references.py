"""Reads the ConfigMaps and Secrets that an item's configuration names, and notices when they change."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any, Literal, Self, cast

from pydantic import model_validator

from landscaper.api.builtin import ConfigMap, Secret, content_of
from landscaper.api.meta.base import Config, Key, Kind, Name
from landscaper.apply.drift.shared_watches import Connect, Watch
from landscaper.formats.digests import digest
from landscaper.kube.client import Client
from landscaper.sdk.deployer import TryAgain
from landscaper.sdk.job import Job
from landscaper.sdk.objects import Cluster

Content = dict[str, bytes]

_NOTE = "references"


class Reference(Config):
    kind: Literal["ConfigMap", "Secret"]
    """The object's kind."""
    name: Name
    """The object's name."""
    namespace: str = ""
    """A namespace of the target cluster to read from. Without one, the object is in the Installation's
    namespace of the management cluster."""
    target_name: str = ""
    """With `namespace`, a Target to look in, in place of the item's own."""
    optional: bool = False
    """Goes on without the object if it does not exist. Otherwise the job waits for it."""

    @model_validator(mode="after")
    def _has_place(self) -> Self:
        if self.target_name and not self.namespace:
            raise ValueError("targetName needs a namespace")
        return self

    def __str__(self) -> str:
        return f'the {self.kind} "{Key(self.namespace, self.name)}"'


_Place = tuple[Client, Kind, Key]


class References:
    """The content of the objects that an item names, as one job has read it. A Secret's values are masked."""

    def __init__(self, job: Job[Any], wanted: Sequence[Reference]) -> None:
        self._job = job
        self._wanted = wanted
        self._places: dict[tuple[str, ...], _Place] = {}
        self._connects: dict[Client, Connect] = {}
        self._contents: dict[_Place, Content | None] = {}

    @classmethod
    async def read(cls, job: Job[Any], wanted: Sequence[Reference]) -> Self:
        references = cls(job, wanted)
        for reference in wanted:
            place = references._places[_identity(reference)] = await references._locate(reference)
            if place not in references._contents:
                content = references._contents[place] = await _content_at(place)
                if content and reference.kind == "Secret":
                    job.mask([value.decode(errors="replace").strip() for value in content.values()])
                    job._channel.has_read_secrets = True
        return references

    def __getitem__(self, reference: Reference) -> Content | None:
        """Returns the content by key, or None for an optional object that is missing."""
        content = self._contents[self._places[_identity(reference)]]
        if content is None and not reference.optional:
            raise TryAgain(f"{reference} does not exist")
        return content

    def note_in(self, cluster: Cluster) -> None:
        """Has the cluster's next save record what was read, for `changed`."""
        cluster.notes.pop(_NOTE, None)
        cluster.notes |= {_NOTE: self._digest} if self._wanted else {}

    def differ_from(self, cluster: Cluster) -> bool:
        """Whether the last job has read something else."""
        return bool(self._wanted) and cluster.notes.get(_NOTE) != self._digest

    async def changed(self) -> None:
        """Returns once an object no longer has the content that was read."""
        touched, woken, watches = set(self._contents), asyncio.Event(), list[Watch]()

        def on_change(place: _Place, _watch: Watch, _key: Key) -> None:
            touched.add(place)
            woken.set()

        with ExitStack() as subscriptions:
            for place in self._contents:
                (client, kind, key), listener = place, partial(on_change, place)
                watch = await self._job._services.watches.get(
                    client, kind, "", key.namespace, self._connects[client]
                )
                watch.add_listener(key, listener)
                subscriptions.callback(watch.remove_listener, key, listener)
                watches.append(watch)
            while True:
                if problem := next((watch.problem for watch in watches if watch.problem), None):
                    raise problem
                woken.clear()
                while touched:
                    place = touched.pop()
                    if await _content_at(place) != self._contents[place]:
                        return
                await woken.wait()

    @property
    def _digest(self) -> str:
        contents = self._contents.values()
        return digest([each and {key: value.hex() for key, value in each.items()} for each in contents], 32)

    async def _locate(self, reference: Reference) -> _Place:
        job, kind = self._job, Secret.kind if reference.kind == "Secret" else ConfigMap.kind
        client = job._services.client
        connect = cast(Connect, partial(nullcontext, client))
        if reference.namespace:
            # As in Flux, the account that the item impersonates need not be able to read its inputs.
            name = reference.target_name or job.target.name
            connect = await job._connector(name)
            client = await job._resources.enter_async_context(connect())
        self._connects[client] = connect
        return client, kind, Key(reference.namespace or job.namespace, reference.name)


def _identity(reference: Reference) -> tuple[str, ...]:
    return reference.kind, reference.name, reference.namespace, reference.target_name


async def _content_at(place: _Place) -> Content | None:
    client, kind, key = place
    found = await client.get(kind, key)
    return content_of(found) if found else None
