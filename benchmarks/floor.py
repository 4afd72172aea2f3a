"""The floor: a bare client that makes only the writes that no implementation can avoid.

Creating an Installation takes nine, and a link of a chain two more. Updating and deleting take eight each.
"""

from benchmarks.objects import MANIFEST_TYPE, ours
from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.data import DataObject
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Kind
from landscaper.base.tasks import concurrently
from landscaper.kube.client import Client, key_of

_HELD, _RELEASED = ({"metadata": {"finalizers": each}} for each in ([names.FINALIZER], list[str]()))


class Floor:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def create(self, objects: list[Json], chained: bool = False) -> None:
        client = self._client

        async def one(given: Json) -> None:
            await client.create(Installation.kind, given)
            owner = await self._status(
                Installation.kind,
                await client.patch(Installation.kind, key_of(given), _HELD),
                phase="Progressing",
            )
            item = ours("DeployItem", *key_of(given), spec=_item_spec(given))
            item = await client.create(
                DeployItem.kind, item | {"metadata": item["metadata"] | _HELD["metadata"]}
            )
            await self._job(owner, item, given, chained)

        await concurrently(one, objects, at_once=1 if chained else 32)

    async def update(self, objects: list[Json]) -> None:
        client = self._client

        async def one(given: Json) -> None:
            owner = await client.patch(
                Installation.kind, key_of(given), {"spec": {"values": given["spec"]["values"]}}
            )
            owner = await self._status(Installation.kind, owner, phase="Progressing")
            await self._job(
                owner,
                await client.patch(DeployItem.kind, key_of(given), {"spec": _item_spec(given)}),
                given,
                False,
            )

        await concurrently(one, objects, at_once=32)

    async def delete(self, objects: list[Json]) -> None:
        client = self._client

        async def one(given: Json) -> None:
            key = key_of(given)
            await self._status(
                Installation.kind, await client.delete(Installation.kind, key) or {}, phase="Deleting"
            )
            item = await self._status(
                DeployItem.kind, await client.delete(DeployItem.kind, key) or {}, jobID="delete"
            )
            await self._status(DeployItem.kind, item, jobID="delete", phase="Deleting")
            await client.delete(ConfigMap.kind, key)
            await client.patch(DeployItem.kind, key, _RELEASED)
            await client.patch(Installation.kind, key, _RELEASED)

        await concurrently(one, objects, at_once=32)

    async def _job(self, owner: Json, item: Json, given: Json, chained: bool) -> None:
        key, job = key_of(given), str(item["metadata"]["generation"])
        item = await self._status(DeployItem.kind, item, jobID=job)
        item = await self._status(DeployItem.kind, item, jobID=job, phase="Progressing")
        await self._client.apply(ConfigMap.kind, _config_map(given))
        if chained:
            await self._client.create(
                Secret.kind, {"metadata": key._asdict(), "stringData": {"config": "{}"}}
            )
        await self._status(DeployItem.kind, item, jobID=job, jobIDFinished=job, phase="Succeeded")
        if chained:
            await self._client.create(DataObject.kind, ours("DataObject", *key, data=key.name))
        await self._status(Installation.kind, owner, phase="Succeeded")

    async def _status(self, kind: Kind, obj: Json, **status: str) -> Json:
        return await self._client.set_status(kind, key_of(obj), obj["metadata"]["resourceVersion"], status)


def _config_map(given: Json) -> Json:
    data = given["spec"].get("values", {"value": "any"})
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": key_of(given)._asdict(), "data": data}


def _item_spec(given: Json) -> Json:
    return {"type": MANIFEST_TYPE, "config": {"manifests": [{"manifest": _config_map(given)}]}}
