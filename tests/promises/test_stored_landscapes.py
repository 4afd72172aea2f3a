import json

import pytest

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.deployer.loading import installed_deployers
from landscaper.formats.compression import unpacked
from landscaper.sandbox.components import components
from tests.builders import admin_account, kube
from tests.promises.record import LANDSCAPES, NAMESPACE
from tests.tenant import Tenant


def runs_and_jobs(objects):
    return {
        obj["metadata"]["name"]: (obj["status"].get("run", {}).get("number"), obj["status"].get("jobID"))
        for obj in objects
        if obj["kind"] in ("Installation", "DeployItem")
    }


def secrets_of(objects):
    return {obj["metadata"]["name"]: obj["data"] for obj in objects if obj["kind"] == "Secret"}


@pytest.mark.parametrize("folder", sorted(LANDSCAPES.iterdir()), ids=lambda folder: folder.name)
async def test_what_a_release_has_stored_is_converged_and_whole(folder, new_plane):
    stored = json.loads((folder / "landscape.json").read_text())["objects"]
    by_name = {(obj["kind"], obj["metadata"]["name"]): obj for obj in stored}
    (state,) = (obj for (_, name), obj in by_name.items() if name.startswith("tfstate-"))
    password = unpacked(content_of(state)["tfstate"])["outputs"]["password"]["value"]
    (salt,) = (
        obj["data"] for obj in stored if obj["kind"] == "DataObject" and isinstance(obj.get("data"), str)
    )

    async with new_plane() as plane, components(plane, installed_deployers()):
        tenant = Tenant(plane, NAMESPACE)
        await tenant.put(kube("v1", "Namespace", NAMESPACE), *admin_account(NAMESPACE, "deployer"))
        restored = await tenant.cli("move", "--from-dir", folder)
        assert restored.status == 0, restored.err
        # Each inventory knows that its objects are in the cluster of the recording.
        for path in ("shop/app/main", "shop/app/chart"):
            await tenant.says(path, "now points at another cluster", "Succeeded", "DeployItem")
        # Its server has gone too.
        await tenant.until("Source", "main", lambda obj: obj["status"]["phase"] == "Failed")
        await tenant.succeeded("shop", "fetched")
        await tenant.succeeded("fleet", kind="Fleet")
        await tenant.succeeded("tool", kind="Module")
        await tenant.at_rest()
        live = [obj for kind in ("Installation", "DeployItem", "Secret") for obj in await tenant.all(kind)]
        assert runs_and_jobs(live) == runs_and_jobs(stored)
        assert secrets_of(live) == secrets_of(stored)

        await tenant.patch("Installation", "shop", {"spec": {"revision": 1}})
        await approve_the_new_cluster(tenant, "shop/app/main")
        await tenant.succeeded("shop")
        await tenant.annotate("shop", names.OPERATION, "reconcile")
        await approve_the_new_cluster(tenant, "shop/app/chart")
        await tenant.succeeded("shop")
        assert await tenant.data("app") == {
            "password": password,
            "salt": salt,
            "size": "1",
            "token": "hush",
        }

        deleted = await tenant.cli("delete", "--approve", "shop", "fetched", "fleet", "tool")
        assert deleted.status == 0, deleted.err
        assert await tenant.all("DeployItem") == []


async def approve_the_new_cluster(tenant, path):
    item = await tenant.until("DeployItem", path, lambda obj: "pendingApproval" in obj["status"])
    approval = item["status"]["pendingApproval"]
    assert "leaves 1 objects behind" in approval["summary"]
    await tenant.annotate(path, names.APPROVE, approval["id"], "DeployItem")
