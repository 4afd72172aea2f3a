"""Tests that no resource is forgotten, whether Terraform runs in pods or beside the deployer."""

import pytest

from tests.builders import blueprint, installation
from tests.production.faults.accounting import check_accounts
from tests.production.faults.chaos import SPARE_NAMESPACE, TERRAFORM, chaos_in
from tests.production.faults.cloud import RESOURCES
from tests.production.faults.node import can_run_pods
from tests.tenant import Tenant


@pytest.fixture(scope="module", params=["pod", "deployer"])
async def chaos(request, new_plane, tmp_path_factory):
    if request.param == "pod" and not can_run_pods():
        pytest.skip("`unshare` cannot make the namespaces for a pod")
    async with chaos_in(new_plane, tmp_path_factory.mktemp("runners"), 1, False, request.param) as started:
        yield started


async def kill_during_an_apply(chaos, namespace):
    """Returns the tenant and the resources, which no state lists yet, once the next deployer waits."""
    tenant, cloud = await chaos.tenant(namespace), chaos.cloud
    files = blueprint(cloud.item(tenant, "main", 1))
    cloud.hold(tenant)
    await tenant.put(installation("app", files))
    await cloud.until_held(tenant)
    created = cloud.resources(tenant)
    assert len(created) == RESOURCES
    await chaos.kill(TERRAFORM)
    await tenant.says("app", "waiting for an earlier run")
    return tenant, created


async def test_an_apply_outlives_its_deployer_and_creates_nothing_twice(chaos):
    tenant, created = await kill_during_an_apply(chaos, "killed")
    chaos.cloud.release(tenant)
    await tenant.succeeded("app")
    assert chaos.cloud.resources(tenant) == created
    await check_accounts(chaos.cloud, tenant)


async def test_an_apply_that_has_outlived_its_deployer_is_stopped_and_stored_by_a_shutdown(chaos):
    tenant, created = await kill_during_an_apply(chaos, "stopped")
    await chaos.processes[TERRAFORM].stop()
    await chaos.cloud.until_no_apply_runs()
    assert chaos.cloud.resources(tenant) == created
    await check_accounts(chaos.cloud, tenant)
    chaos.cloud.release(tenant)


async def test_a_deletion_after_a_kill_destroys_what_the_apply_has_made(chaos):
    tenant, _ = await kill_during_an_apply(chaos, "deleted")
    await tenant.delete("app")
    chaos.cloud.release(tenant)
    await tenant.uninstall("app")
    assert not chaos.cloud.resources(tenant)


async def test_the_resources_of_a_deleted_namespace_are_destroyed(chaos):
    tenant, spare = await chaos.tenant("ending"), Tenant(chaos.plane, SPARE_NAMESPACE)
    await tenant.deploy(installation("app", blueprint(chaos.cloud.item(tenant, "main", 1))))
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.approve_deletion("app")
    await tenant.gone(tenant.namespace, "Namespace")
    assert not chaos.cloud.resources(tenant)
    assert await spare.all("Job") == []


async def test_a_deletion_lists_the_resources_although_a_request_of_its_preview_fails(chaos):
    tenant = await chaos.tenant("previewed")
    await tenant.deploy(installation("app", blueprint(chaos.cloud.item(tenant, "main", 1))))
    chaos.proxy.aimed.append(("PATCH", "/deployitempreviews/"))
    await tenant.delete("app")
    await tenant.says("app", "destroy local_file.it")
    assert not chaos.proxy.aimed
