"""Split Terraform state, renamed parts, orphaned state and shared objects open in every later release."""

import json

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.apply.model.inventory import Inventory
from landscaper.jobs.storage import State
from landscaper.sandbox.components import components
from tests.builders import admin_account, kube
from tests.promises.record_formats import FORMATS, NAMESPACE, orphan, state_of
from tests.promises.test_stored_landscapes import runs_and_jobs, secrets_of
from tests.tenant import Tenant


async def resource_id(state, version=None):
    return json.loads((await state.read(version)).content)["outputs"]["id"]["value"]


@pytest.mark.parametrize("folder", sorted(FORMATS.iterdir()), ids=lambda folder: folder.name)
async def test_each_stored_format_opens_whole(folder, new_plane):
    stored = json.loads((folder / "landscape.json").read_text())["objects"]
    assert any("parts" in data for data in secrets_of(stored).values())
    async with new_plane() as plane, components(plane, ["terraform"]):
        tenant = Tenant(plane, NAMESPACE)
        await tenant.put(kube("v1", "Namespace", NAMESPACE), *admin_account(NAMESPACE, "deployer"))
        restored = await tenant.cli("move", "--from-dir", folder)
        assert restored.status == 0, restored.err
        await tenant.succeeded("store", "elsewhere", "shared")
        await tenant.at_rest()
        live = [obj for kind in ("Installation", "DeployItem", "Secret") for obj in await tenant.all(kind)]
        assert runs_and_jobs(live) == runs_and_jobs(stored)
        assert secrets_of(live) == secrets_of(stored)

        exported = await tenant.data("id", "DataObject")
        pulled = await tenant.cli("state", "pull", "store/database/state")
        assert json.loads(pulled.out)["outputs"]["id"]["value"] == exported
        split = state_of(tenant, "shop", "db", "main")
        assert [await resource_id(split, each.number) for each in await split.versions()] == [exported]
        assert await state_of(tenant, "elsewhere", "main").backend()
        helm_item = Key(NAMESPACE, names.part_name("shared", "main"))
        inventory = Inventory.from_stored(await State(tenant.client, helm_item).load())
        assert ("", "Namespace", "", "created") in inventory.shared

        orphaned = await resource_id(state_of(tenant, "orphan", "main"))
        await tenant.annotate("store", names.OPERATION, "reconcile")
        await tenant.deploy(orphan("adopter", movedFrom="orphan"))
        await tenant.succeeded("store")
        assert await tenant.data("orphan-id", "DataObject") == orphaned
        assert await tenant.data("id", "DataObject") == exported
