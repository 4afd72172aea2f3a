"""The example, with workloads that talk to each other, and the causes that a real kubelet reports."""

import shutil

from e2e import images
from e2e.pods import printed, running, running_pod, shell
from tests.builders import blueprint, claim, installation, item, job, secret, workload
from tests.tenant import Tenant


async def test_the_shop_serves_a_page_from_its_database_and_names_a_wrong_image(system, tmp_path):
    tenant, shop = Tenant(system.plane, "default"), Tenant(system.plane, "shop")
    files = shutil.copytree(images.ROOT / "examples/shop", tmp_path / "shop")
    ran = await tenant.cli("apply", "-f", files, "--wait", "--timeout=5m")
    assert ran.status == 0, ran.out + ran.err
    url = (await tenant.get("DataObject", "shop-url"))["data"].removeprefix("http://")
    fetch = f"bash -c 'exec 3<>/dev/tcp/{url}/80; printf \"GET / HTTP/1.0\\r\\n\\r\\n\" >&3; cat <&3'"
    assert "The shop is open at" in (await shell(shop, await running_pod(shop, "app=database"), fetch)).out
    assert "random_password.database: Creation complete" in (await tenant.cli("logs", "shop/password")).out

    template = files / "blueprint/application/deploy.yaml.j2"
    template.write_text(template.read_text().replace("nginx:1.29", "nginx:no-such-tag"))
    assert (await tenant.cli("apply", "-f", files, "--no-wait")).status == 0
    said = await tenant.says("shop", 'container "storefront" cannot pull the image "nginx:no-such-tag": ')
    assert "failed to resolve reference" in said
    assert "nginx:no-such-tag" in (await tenant.cli("explain", "shop")).out
    await tenant.delete("shop")
    await tenant.says("shop", "random_password.database")
    assert await running_pod(shop, "app=database")
    await tenant.uninstall("shop")
    await tenant.gone("shop", "Namespace")


async def test_each_kind_of_problem_reaches_the_root(tenant):
    login = {"envFrom": [{"secretRef": {"name": "login"}}]}
    crash = "echo starting; echo cannot log in with $PASSWORD >&2; exit 3"
    unbound, stored = claim("data"), running(workload("stored"), "sleep 600")
    unbound["spec"]["storageClassName"] = "absent"
    stored["spec"]["template"]["spec"]["volumes"] = [
        {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
    ]
    probe = {"readinessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 1}}
    # Without a probe, a container counts as ready for the moment before it crashes.
    starting = {"readinessProbe": {"exec": {"command": ["true"]}, "initialDelaySeconds": 600}}
    cases = {
        "loop": ([running(workload("loop"), crash, **login, **starting)], "has exited with code 3"),
        "once": ([running(job("once"), crash, **login)], "code 3; `landscaper logs once-"),
        "large": (
            [running(workload("large"), "true", resources={"requests": {"cpu": "999"}})],
            "Insufficient cpu",
        ),
        "stored": ([unbound, stored], 'the claim "data" is not bound: storageclass.storage.k8s.io "absent"'),
        "probe": ([running(workload("probe"), "sleep 600", **probe)], "Readiness probe failed"),
        "unset": (
            [running(workload("unset"), "true", envFrom=[{"secretRef": {"name": "no"}}])],
            'secret "no" not found',
        ),
        "refused": ([job("refused")], "violates PodSecurity"),
    }
    await tenant.put(secret("login", PASSWORD="hunter2-hunter2"))
    for name, (objects, _) in cases.items():
        await tenant.put(installation(name, blueprint(item("main", *objects))))
    for name, (_, cause) in cases.items():
        assert "hunter2" not in await tenant.says(name, cause)
    for name in ("loop", "once"):
        await printed(tenant, f"{name}/main", "cannot log in with ***")
    for name in cases:
        await tenant.delete(name)
