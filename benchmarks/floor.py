"""The writes that no implementation can avoid: nine for an Installation, and two more for a link."""

from benchmarks.objects import MANIFEST_TYPE, ours
from landscaper.api import names
from landscaper.api.base import Json, Kind
from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.data import DataObject
from landscaper.api.deployitem import DeployItem
from landscaper.api.installation import Installation
from landscaper.kube.client import Client, key_of
from landscaper.runtime.tasks import each


async def run_floor(client: Client, namespace: str, objects: list[Json], chained: bool) -> None:
    async def set_status(kind: Kind, obj: Json, **status: str) -> Json:
        return await client.set_status(kind, key_of(obj), obj["metadata"]["resourceVersion"], status)

    async def one(given: Json) -> None:
        name = given["metadata"]["name"]
        metadata = {"name": name, "namespace": namespace}
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": name}}
        await client.create(Installation.kind, given)
        owner = await client.patch(
            Installation.kind, key_of(given), {"metadata": {"finalizers": [names.FINALIZER]}}
        )
        owner = await set_status(Installation.kind, owner, phase="Progressing")
        spec = {"type": MANIFEST_TYPE, "config": {"manifests": [{"manifest": config_map}]}}
        item = await client.create(DeployItem.kind, ours("DeployItem", namespace, name, spec=spec))
        item = await set_status(DeployItem.kind, item, jobID="1")
        item = await set_status(DeployItem.kind, item, jobID="1", phase="Progressing")
        await client.apply(ConfigMap.kind, config_map)
        if chained:
            await client.create(Secret.kind, {"metadata": metadata, "stringData": {"config": "{}"}})
        await set_status(DeployItem.kind, item, jobID="1", jobIDFinished="1", phase="Succeeded")
        if chained:
            await client.create(DataObject.kind, ours("DataObject", namespace, name, data=name))
        await set_status(Installation.kind, owner, phase="Succeeded")

    await each(one, objects, at_once=1 if chained else 32)
