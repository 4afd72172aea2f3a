"""Checks that each object and resource which exists is in exactly one inventory or state, and the reverse."""

from collections import Counter

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.apply.model.inventory import Inventory
from landscaper.jobs.storage import State
from landscaper.sdk import TerraformState
from tests.production.faults.cloud import listed_in
from tests.production.faults.node import runs_a_module

HOOK = "helm.sh/hook"


async def deployed(tenant):
    """Returns the objects by name. No inventory lists Helm's hooks, or the pods that run modules."""
    found = [*await tenant.all("ConfigMap"), *await tenant.all("Pod")]
    return {
        obj["metadata"]["name"]: obj
        for obj in found
        if obj["metadata"]["name"] != "kube-root-ca.crt"
        and HOOK not in obj["metadata"].get("annotations", {})
        and not runs_a_module(obj)
    }


async def check_accounts(cloud, tenant, *elsewhere):
    """`elsewhere` is the same namespace in other management clusters, which deploy to the tenant's."""
    entries, files = Counter(), Counter()
    for side in (tenant, *elsewhere):
        await _until_garbage_is_collected(side)
        types = {obj["metadata"]["name"]: obj["spec"]["type"] for obj in await side.all("DeployItem")}
        owners = {obj["metadata"].get("labels", {}).get(names.ITEM) for obj in await side.all("Secret")}
        assert owners - {None} <= types.keys(), "an inventory or a state has no item"
        for name, kind in types.items():
            key = Key(side.namespace, name)
            if kind == names.qualified_type("terraform"):
                files.update(listed_in(await TerraformState(side.client, key).read()))
            else:
                inventory = Inventory.from_stored(await State(side.client, key).load())
                entries.update((entry.kind, entry.name, entry.uid) for entry in inventory.entries)
    objects = (await deployed(tenant)).items()
    assert entries == Counter((obj["kind"], name, obj["metadata"]["uid"]) for name, obj in objects)
    assert files == Counter(cloud.resources(tenant))


async def check_nothing_is_left(cloud, tenant, *elsewhere):
    await check_accounts(cloud, tenant, *elsewhere)
    assert not await deployed(tenant)
    assert not cloud.resources(tenant)
    for side in (tenant, *elsewhere):
        for kind in ("Fleet", "Installation", "DeployItem", "Secret", "Lease"):
            assert await side.all(kind) == []
        assert {obj["metadata"]["name"] for obj in await side.all("DataObject")} <= {"version"}


async def _until_garbage_is_collected(tenant):
    """Kubernetes deletes an item's exports, and lags behind after its API server has been killed."""
    items = {obj["metadata"]["uid"] for obj in await tenant.all("DeployItem")}
    for secret in await tenant.all("Secret"):
        owners = secret["metadata"].get("ownerReferences", ())
        if any(owner["kind"] == "DeployItem" and owner["uid"] not in items for owner in owners):
            await tenant.gone(secret["metadata"]["name"], "Secret")
