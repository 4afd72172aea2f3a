"""Reads the ConfigMaps and Secrets that an item's configuration names, and notices when they change.

For a member of a Fleet, a change counts only once the member's wave has accepted it.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal, Self, cast

from pydantic import model_validator

from landscaper.api.builtin import ConfigMap, Secret, content_of, encoded_data
from landscaper.api.kinds.deployitem import ItemInput
from landscaper.api.meta.base import Config, Json, Key, Kind, Name
from landscaper.apply.drift.shared_watches import Connect, ObservedVersion
from landscaper.base.digests import digest
from landscaper.base.errors import TryAgain
from landscaper.base.masking import PLACEHOLDER
from landscaper.jobs.held_inputs import held_values, is_from_same_member
from landscaper.jobs.job import Job
from landscaper.kube.client import Client
from landscaper.sdk.cluster import Cluster
from landscaper.sdk.monitor_job import MonitorJob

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
        self._latest: dict[_Place, Json | None] = {}
        self._contents: dict[_Place, Content | None] = {}

    @classmethod
    async def read(cls, job: Job[Any], wanted: Sequence[Reference]) -> Self:
        references = cls(job, wanted)
        for reference in wanted:
            place = references._places[_identity(reference)] = await references._locate(reference)
            if place not in references._latest:
                client, kind, key = place
                references._latest[place] = await client.get(kind, key)
        references._contents = await references._to_deploy()
        for (_, kind, _), content in references._contents.items():
            if content and kind == Secret.kind:
                job.mask([value.decode(errors="replace").strip() for value in content.values()])
                job.channel.has_read_secrets = True
        return references

    def __getitem__(self, reference: Reference) -> Content | None:
        """Returns the content by key, or None for an optional object that is missing."""
        content = self._contents[self._places[_identity(reference)]]
        if content is None and not reference.optional:
            raise TryAgain(f"{reference} does not exist")
        if content and reference.kind == "Secret" and self._job.inputs.withholds_secrets:
            return dict.fromkeys(content, PLACEHOLDER.encode())
        return content

    def as_read(self, reference: Reference) -> Content:
        """Returns the real content even to a job that gets placeholders. The caller must put those in."""
        return self._contents[self._places[_identity(reference)]] or {}

    def note_in(self, cluster: Cluster) -> None:
        """Has the cluster's next save record what was read, for `differ_from`."""
        cluster.notes.pop(_NOTE, None)
        cluster.notes |= {_NOTE: self._digest} if self._wanted else {}

    def differ_from(self, cluster: Cluster) -> bool:
        """Whether the last job has read something else."""
        return bool(self._wanted) and cluster.notes.get(_NOTE) != self._digest

    async def watch(self, job: MonitorJob[Any]) -> None:
        """Has the deployer's `monitor` called again when an object is no longer as it was read."""
        wakeups = job.check.state.wakeups
        for (client, kind, key), obj in self._latest.items():
            watch = await job.services.watches.get(client, kind, "", key.namespace, self._connects[client])
            await wakeups.on_change(watch, [key])
            wakeups.saw(watch, key, ObservedVersion.of(obj))

    async def _to_deploy(self) -> dict[_Place, Content | None]:
        client, channel = self._job.services.client, self._job.channel
        contents = {place: content_of(obj) if obj else None for place, obj in self._latest.items()}
        if not channel.item.member:
            return contents
        required = {self._places[_identity(wanted)] for wanted in self._wanted if not wanted.optional}
        inputs: dict[_Place, tuple[ItemInput, Json | None]] = {}
        for place, obj in self._latest.items():
            if not obj or not await is_from_same_member(client, channel.item, obj):
                missing: Json | None = None if place in required else {}
                value = {"kind": "Secret", "data": encoded_data(content_of(obj))} if obj else missing
                inputs[place] = self._input(place, obj), value
        values = await held_values(client, channel, ("ConfigMap", "Secret"), list(inputs.values()))
        held = {place: values[latest.id] for place, (latest, _) in inputs.items()}
        return contents | {place: content_of(value) if value else None for place, value in held.items()}

    def _input(self, place: _Place, obj: Json | None) -> ItemInput:
        client, kind, key = place
        connection, is_here = client.connection, client is self._job.services.client
        cluster = None if is_here else [connection.server, connection.server_name, connection.proxy]
        identity = digest([cluster, kind.name, *key], 12)
        # Whoever reads the status does not know a Secret's UID, and so cannot confirm a guess of its content.
        content = obj and [obj["metadata"]["uid"], encoded_data(content_of(obj))]
        return ItemInput(
            kind=kind.name,
            name=key.name if is_here else str(key),
            id=identity,
            digest=digest([identity, content], 12),
            resource_version=(obj["metadata"]["resourceVersion"] if obj else "") if is_here else None,
        )

    @property
    def _digest(self) -> str:
        contents = self._contents.values()
        return digest([data and {key: value.hex() for key, value in data.items()} for data in contents], 32)

    async def _locate(self, reference: Reference) -> _Place:
        job, kind = self._job, Secret.kind if reference.kind == "Secret" else ConfigMap.kind
        client = job.services.client
        connect = cast(Connect, partial(nullcontext, client))
        if reference.namespace:
            # As in Flux, the account that the item impersonates need not be able to read its inputs.
            name = reference.target_name or job.target.name
            connect = await job.connector(name)
            client = await job.resources.enter_async_context(connect())
        self._connects[client] = connect
        return client, kind, Key(reference.namespace or job.namespace, reference.name)


def _identity(reference: Reference) -> tuple[str, ...]:
    return reference.kind, reference.name, reference.namespace, reference.target_name
