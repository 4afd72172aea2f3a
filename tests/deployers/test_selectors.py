"""Tests that a deployer serves only the namespaces and Targets that it is configured for."""

from landscaper.testing import running
from tests.builders import blueprint, installation, kube, target, typed_item
from tests.tenant import Tenant


async def served_by(tenant, name):
    return (await tenant.get("DeployItem", f"{name}/main"))["status"].get("deployer", {}).get("identity")


async def test_each_deployer_serves_only_its_namespaces_and_targets(control_plane, namespace):
    tenant, other_tenant = Tenant(control_plane, namespace), Tenant(control_plane, f"{namespace}-other")
    await other_tenant.put(kube("v1", "Namespace", other_tenant.namespace), target("open", {"a": 1}))
    labels = {"open": {}, "fenced": {"zone": "fenced"}, "nobodys": {"zone": "typo"}}
    await tenant.put(
        *(target(name, {"a": 1}) | {"metadata": {"name": name, "labels": labels[name]}} for name in labels)
    )
    files = blueprint(typed_item("mock", providerStatus={"shown": 1}))
    only_here = "deployer", "mock", f"--namespaces={namespace}"
    async with (
        running(control_plane, "controller"),
        running(control_plane, *only_here, "--target-labels=!zone"),
        running(control_plane, *only_here, "--target-labels=zone=fenced"),
    ):
        for waiting, name in ((other_tenant, "open"), (tenant, "nobodys")):
            await waiting.put(installation(name, files, target=name))
            await waiting.until("DeployItem", f"{name}/main", lambda obj: obj and "status" in obj)
        await tenant.deploy(
            installation("open", files, target="open"), installation("fenced", files, target="fenced")
        )
        assert await served_by(tenant, "open") != await served_by(tenant, "fenced")
        assert (await served_by(other_tenant, "open"), await served_by(tenant, "nobodys")) == (None, None)

        await tenant.patch("Target", "nobodys", {"metadata": {"labels": labels["fenced"]}})
        await tenant.succeeded("nobodys")
        assert await served_by(tenant, "nobodys") == await served_by(tenant, "fenced")
        assert (await tenant.get("DeployItem", "open/main"))["status"]["providerStatus"] == {"shown": 1}

        await tenant.delete("fenced", "Target")
        await tenant.gone("fenced", "Target")
        await tenant.delete("fenced")
        await tenant.gone("fenced")
