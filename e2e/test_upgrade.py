"""An upgrade from the first release, with the all-in-one image."""

import os
import sys

from e2e import images
from e2e.conftest import new_tenant
from landscaper.runtime.bundled import HOME_NAMESPACE
from tests.builders import blueprint, chart, config_map, installation, item, typed_item, unplaced
from tests.tenant import Tenant, run

MODULE = 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }'


def landscape(name, namespace, **data):
    files = blueprint(
        item("manifest", config_map(f"{name}-plain", **data)),
        typed_item("helm", "helm", {"path": "chart"}) | {"config": {"name": name, "namespace": namespace}},
        typed_item("terraform", "terraform", files={"main.tf": MODULE}),
        files={"chart": chart(it=unplaced(config_map(f"{name}-charted")))},
    )
    return installation(name, files)


async def test_an_upgrade_from_the_first_release_reruns_nothing(cluster):
    system = Tenant(cluster, HOME_NAMESPACE)
    assert not await system.get("Namespace", HOME_NAMESPACE), "these tests need a cluster without Landscaper"
    settings = "--set=defaults.replicas=1", "--set=deployers.terraform.namespaces=['*']", "--timeout=5m"
    environment = {"PYTHONPATH": str(images.FIRST_RELEASE_SOURCE), "PATH": f"{cluster.tools}:{os.defpath}"}
    old = sys.executable, "-m", "landscaper", "--kubeconfig", cluster.kubeconfig
    ran = await run(*old, "init", "--image", images.FIRST_RELEASE, *settings, env=environment, cwd="/")
    assert ran.status == 0, ran.err
    assert (
        await system.kubectl("exec", "deploy/landscaper-controller", "--", "landscaper", "--version")
    ).out == "0.1.0\n"
    tenant = await new_tenant(cluster)
    await tenant.deploy(landscape("app", tenant.namespace, v="1"))

    async def jobs():
        return [await tenant.job_id(f"app/{name}") for name in ("manifest", "helm", "terraform")]

    before, state = await jobs(), (await tenant.cli("state", "pull", "app/terraform")).out
    assert "terraform_data" in state
    ran = await system.cli("init", "--image", images.IMAGE, "--timeout=5m")
    assert ran.status == 0, ran.err
    for pod in await system.all("Pod"):
        if pod["spec"]["containers"][0]["image"] == images.FIRST_RELEASE:
            await system.gone(pod["metadata"]["name"], "Pod")
    # Once a later Installation has succeeded, the new processes have looked at the older one.
    await tenant.deploy(landscape("later", tenant.namespace))
    assert (await tenant.runs("app"), await jobs()) == ([1], before)

    await tenant.deploy(landscape("app", tenant.namespace, v="2"))
    assert await tenant.data("app-plain") == {"v": "2"}
    assert (await jobs())[1:] == before[1:]
    assert (await tenant.cli("state", "pull", "app/terraform")).out == state
    await tenant.uninstall("app")
    assert not await tenant.get("ConfigMap", "app-charted")
