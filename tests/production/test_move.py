"""Tests of `landscaper move`, which moves, backs up and restores a landscape."""

import asyncio
import sys
from contextlib import suppress

import pytest

from landscaper.api import names
from landscaper.sandbox.components import components
from tests.builders import (
    blueprint,
    child,
    config_map,
    data_object,
    installation,
    item,
    kube,
    ours,
    relay,
    secret,
    source,
    target,
    typed_item,
)
from tests.tenant import Tenant

PASSWORD = """
terraform {
  required_providers { random = { source = "hashicorp/random" } }
}
resource "random_password" "it" { length = 12 }
output "password" {
  value = random_password.it.result
  sensitive = true
}
"""


@pytest.fixture(scope="module")
async def second(new_plane):
    async with (
        new_plane() as plane,
        components(plane, ["manifest", "terraform"], "--lease-duration=2m"),
    ):
        yield plane


@pytest.fixture
async def landscape(tenant, remote, repository):
    """With history, a sealed value, Terraform state, a Fleet, a Module and a pause."""
    await repository.commit({"lib/1.0.0": relay("lib")})
    terraform = typed_item("terraform", files={"main.tf": PASSWORD})
    password = blueprint(terraform, exports={"out": "{{ deployitems.main.password }}"})
    parts = [
        child("password", password, exports={"out": "password"}),
        child(
            "app",
            relay("app", "password", "size", "token"),
            imports={name: name for name in ("password", "size", "token")},
        ),
    ]
    imports = {"size": "size", "token": {"secretRef": {"name": "token", "key": "value"}}}
    member = {
        "blueprint": {"inline": {"filesystem": relay("member")}},
        "imports": {"targets": [{"name": "cluster", "target": "remote"}]},
    }
    await tenant.deploy(
        secret("token", value="hush"),
        secret("unrelated", value="stays"),
        data_object("size", 1),
        source("main", git={"url": str(repository.folder)}),
        installation(
            "shop", blueprint(imports=list(imports), subinstallations=parts), imports=imports, target="remote"
        ),
        installation("idle", relay("idle"), target="remote"),
        ours("Fleet", "fleet", spec={"members": [{"name": "a"}], "template": member}),
        ours("Module", "lib", spec={"catalog": "main", "name": "lib", "target": "remote"}),
    )
    await tenant.put(data_object("size", 2))
    await tenant.succeeded("shop")
    await tenant.annotate("idle", names.PAUSED, "true")
    await tenant.at_rest()


async def runs_and_jobs(tenant):
    runs = {
        obj["metadata"]["name"]: obj["status"]["run"]["number"] for obj in await tenant.all("Installation")
    }
    return runs, {obj["metadata"]["name"]: obj["status"]["jobID"] for obj in await tenant.all("DeployItem")}


async def check_it_still_works(there, remote, before):
    await there.succeeded("shop")
    await there.succeeded("fleet", kind="Fleet")
    await there.succeeded("lib", kind="Module")
    await there.at_rest()
    assert await runs_and_jobs(there) == before
    paused = [
        obj["metadata"]["name"]
        for obj in await there.all("Installation")
        if obj["metadata"].get("annotations", {}).keys() & {names.PAUSED, names.MOVING}
    ]
    assert paused == ["idle"]
    assert not await there.get("Secret", "unrelated")
    deployed = await remote.data("app")
    await remote.delete("app", "ConfigMap")
    await remote.holds("app", **deployed)
    assert (await there.cli("rollback", "shop", "--wait")).status == 0
    assert (await there.cli("reconcile", "shop", "--wait")).status == 0
    assert await remote.data("app") == deployed | {"size": "1"}
    assert (await there.cli("delete", "--approve", "shop")).status == 0
    assert not await remote.get("ConfigMap", "app")


async def test_a_move_that_is_killed_again_and_again_ends_with_nothing_rerun(
    tenant, remote, second, landscape
):
    there, before = Tenant(second, tenant.namespace), await runs_and_jobs(tenant)
    command = (
        "-m",
        "landscaper",
        "move",
        f"--kubeconfig={tenant.plane.kubeconfig}",
        "-n",
        tenant.namespace,
        f"--to-kubeconfig={second.kubeconfig}",
    )

    async def active(side):
        roots = [
            obj["metadata"]
            for obj in await side.all("Installation")
            if names.PARENT not in obj["metadata"].get("labels", {})
        ]
        return [each["name"] for each in roots if names.PAUSED not in each.get("annotations", {})]

    for moment in (
        lambda: tenant.until(
            "Installation", "shop", lambda obj: names.MOVING in obj["metadata"].get("annotations", {})
        ),
        lambda: there.until("Installation", "shop"),
        lambda: tenant.gone("shop/app/main", "DeployItem"),
    ):
        process = await asyncio.create_subprocess_exec(sys.executable, *command)
        await moment()
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        assert not (await active(tenant) and await active(there))
    ran = await tenant.cli("move", f"--to-kubeconfig={second.kubeconfig}")
    assert ran.status == 0, ran.err
    assert (
        await tenant.all("Installation") == await tenant.all("DeployItem") == await tenant.all("Fleet") == []
    )
    assert {obj["metadata"]["name"] for obj in await tenant.all("Secret")} == {"remote", "token", "unrelated"}
    assert await tenant.all("Lease") == []
    await check_it_still_works(there, remote, before)


async def test_a_backup_is_restored_in_another_cluster(tenant, remote, second, landscape, tmp_path):
    there, before, folder = Tenant(second, tenant.namespace), await runs_and_jobs(tenant), tmp_path / "backup"
    assert (await tenant.cli("move", "--to-dir", folder)).status == 0
    assert (folder / "landscape.json").stat().st_mode & 0o077 == 0
    assert "has other objects of these names" in (await tenant.cli("move", "--from-dir", folder)).err
    for kind, name in (
        ("Fleet", "fleet"),
        ("Module", "lib"),
        *(("Installation", each) for each in ("shop", "fleet-a", "lib-remote")),
    ):
        await tenant.annotate(name, names.PAUSED, "true", kind)
    ran = await there.cli("move", "--from-dir", folder)
    assert ran.status == 0, ran.err
    await check_it_still_works(there, remote, before)


async def test_what_would_go_wrong_is_refused_before_anything_is_paused(tenant, second):
    there, away = Tenant(second, tenant.namespace), f"--to-kubeconfig={second.kubeconfig}"
    await tenant.deploy(
        installation("app", blueprint(item("main", config_map("it")))), data_object("size", 1)
    )
    assert "the same cluster" in (await tenant.cli("move", f"--to-kubeconfig={tenant.plane.kubeconfig}")).err
    await there.put(kube("v1", "Namespace", there.namespace), data_object("size", 2))
    assert (
        f"other objects of these names: DataObject {there.namespace}/size"
        in (await tenant.cli("move", away)).err
    )
    await tenant.put(target("self", {"selfConfig": {"serviceAccount": {"name": "default"}}}))
    assert "has selfConfig" in (await tenant.cli("move", away)).err
    assert names.PAUSED not in (await tenant.get("Installation", "app"))["metadata"].get("annotations", {})
