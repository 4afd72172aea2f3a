"""Sends the engine's writes to the API server, and puts each result into the caches at once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from prometheus_client import Counter

from landscaper.api.builtin import Secret
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Resource
from landscaper.api.meta.status import ReadyStatus
from landscaper.driver.responder import Responder
from landscaper.engine.core.landscape import TypedKey
from landscaper.engine.core.writes import (
    Change,
    Create,
    Delete,
    SetStatus,
    Write,
    owner_reference,
    written_object,
)
from landscaper.kube.client import Client
from landscaper.runtime.informer import Informer

_WRITES = Counter("landscaper_writes", "Writes of the core controller", ["kind", "verb"])


@dataclass(frozen=True)
class Writer:
    client: Client
    informers: Mapping[type[Resource], Informer]
    responder: Responder
    defer_status: Callable[[Installation, ReadyStatus], None]

    async def make(self, writes: list[Write]) -> None:
        versions: dict[TypedKey, str] = {}
        for write in writes:
            if isinstance(write, SetStatus) and write.deferred:
                self.defer_status(cast(Installation, write.subject), write.status)
                continue
            model, key = written_object(write)
            version = versions.get((model, key)) or _version_read(write)
            _WRITES.labels(model.kind.name, type(write).__name__).inc()
            if result := await self._send(write, model, version):
                versions[model, key] = result["metadata"]["resourceVersion"]
                if model is Secret:
                    self.responder.remember(model.kind, result)
                self.informers[model].wrote(result)
            else:
                self.informers[model].removed(key, int(version))

    async def _send(self, write: Write, model: type[Resource], version: str) -> Json | None:
        match write:
            case Create():
                return await self.client.create(model.kind, write.body)
            case Change(subject):
                return await self.client.patch(model.kind, subject.key, list(_operations(write, version)))
            case SetStatus(subject, status):
                return await self.client.set_status(model.kind, subject.key, version, status.to_json())
            case Delete(subject):
                return await self.client.delete(model.kind, subject.key, subject.metadata.uid)


def _version_read(write: Write) -> str:
    target = write if isinstance(write, Create) else write.subject
    return "" if isinstance(target, Create) else target.metadata.resource_version


def _operations(change: Change, version: str) -> Iterator[Json]:
    """Yields a JSON patch for the change. A merge patch could neither replace a map nor keep a null in it."""
    yield {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
    for name, value in change.fields.items():
        yield {"op": "add", "path": f"/{name}", "value": value}
        if value is None:
            yield {"op": "remove", "path": f"/{name}"}
    for name, value in change.in_spec.items():
        yield {"op": "add", "path": f"/spec/{name}", "value": value}
    if change.finalizers is not None:
        yield {"op": "add", "path": "/metadata/finalizers", "value": change.finalizers}
    if change.owner:
        yield {"op": "add", "path": "/metadata/ownerReferences", "value": [owner_reference(change.owner)]}
    if change.untracked:
        yield {"op": "add", "path": "/metadata/managedFields", "value": [{}]}
    metadata = change.subject.metadata
    for section, old, new in (
        ("labels", metadata.labels, change.labels),
        ("annotations", metadata.annotations, change.annotations),
    ):
        if new and not old:
            yield {"op": "add", "path": f"/metadata/{section}", "value": {}}
        for key, text in new.items():
            path = f"/metadata/{section}/{key.replace('~', '~0').replace('/', '~1')}"
            if text is not None or key in old:
                # Adding first makes a stale patch fail as a conflict, not as a missing path.
                yield {"op": "add", "path": path, "value": text or ""}
            if text is None and key in old:
                yield {"op": "remove", "path": path}
