"""A workload's problem reaches the root's message down to the container, and its output `landscaper logs`."""

import asyncio

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.sandbox.components import write_kubeconfig
from landscaper.sandbox.simulated_pods import OUTPUT, SIMULATE
from tests.builders import (
    blueprint,
    chart,
    child,
    claim,
    hook,
    installation,
    item,
    job,
    kube,
    pod,
    secret,
    target,
    typed_item,
    workload,
)
from tests.tenant import advised


def printing(obj, output, secret_name=None):
    template = obj["spec"]["template"]
    template["metadata"]["annotations"][OUTPUT] = output
    if secret_name:
        template["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": secret_name}}]
    return obj


def nested(*objects, timeout=None, **wired):
    inner = blueprint(item("main", *objects, timeout=timeout))
    return installation("shop", blueprint(subinstallations=[child("web", inner)]), **wired)


async def limited_target(tenant, tmp_path, *resources):
    rules = [{"apiGroups": ["", "apps", "batch"], "resources": list(resources), "verbs": ["*"]}]
    rbac = "rbac.authorization.k8s.io"
    await tenant.put(
        kube("v1", "ServiceAccount", "limited"),
        kube(f"{rbac}/v1", "Role", "limited", rules=rules),
        kube(
            f"{rbac}/v1",
            "RoleBinding",
            "limited",
            roleRef={"apiGroup": rbac, "kind": "Role", "name": "limited"},
            subjects=[{"kind": "ServiceAccount", "name": "limited"}],
        ),
    )
    await write_kubeconfig(tenant.plane, Key(tenant.namespace, "limited"), tmp_path / "kubeconfig")
    await tenant.put(target("limited", {"kubeconfig": (tmp_path / "kubeconfig").read_text()}))


@pytest.mark.parametrize(
    ("kind", "problem", "cause"),
    [
        ("Deployment", "pull-error", 'container "main" cannot pull the image "example": not found'),
        ("StatefulSet", "oom", 'container "main" has run out of memory (OOMKilled)'),
        ("DaemonSet", "crash", "has exited with code 1; `landscaper logs shop-web-"),
        ("Deployment", "unschedulable", "cannot be scheduled: 0/1 nodes are available"),
    ],
)
async def test_the_root_names_the_problem_of_a_pod(tenant, kind, problem, cause):
    await tenant.put(nested(workload("slow", simulate="hang"), workload("web", kind, simulate=problem)))
    assert f"waiting for {kind} {tenant.namespace}/web" in await tenant.says("shop", cause)
    assert cause in (await tenant.cli("explain", "shop")).out


async def test_a_timeout_keeps_the_cause_and_a_fix_ends_it(tenant):
    await tenant.put(nested(workload("web", simulate="crash"), timeout="8s"))
    said = await tenant.fails("shop", "has exited with code 1")
    assert "timed out" in said
    assert "crashed, as" in (await tenant.follow(advised(said)[0])).out
    assert "landscaper logs shop/web" in (await tenant.cli("explain", "shop")).out
    assert "crashed, as" in (await tenant.cli("logs", "shop")).out
    await tenant.deploy(nested(workload("web")))
    await tenant.delete("shop")
    await tenant.gone("shop")


async def test_an_unscheduled_pod_names_its_unbound_claim(tenant):
    unbound, web = claim("data"), workload("web", simulate="unschedulable")
    unbound["metadata"]["annotations"] = {SIMULATE: "unbound"}
    web["spec"]["template"]["spec"]["volumes"] = [
        {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
    ]
    await tenant.put(nested(unbound, web))
    await tenant.says("shop", 'the claim "data" is not bound')
    about = {"kind": "PersistentVolumeClaim", "namespace": tenant.namespace, "name": "data"}
    about["uid"] = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.put(kube("v1", "Event", "e", involvedObject=about, type="Warning", message="no such class"))
    await tenant.says("shop", 'the claim "data" is not bound: no such class')


@pytest.mark.parametrize("subject", [job("once"), workload("web", "StatefulSet"), workload("web")])
async def test_a_pod_that_admission_refuses_is_the_cause(tenant, subject):
    await tenant.put(kube("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    await tenant.until("ResourceQuota", "none", lambda quota: quota["status"].get("used"))
    await tenant.put(nested(subject))
    await tenant.says("shop", "exceeded quota: none")


async def test_what_a_probes_command_prints_goes_only_to_the_log(tenant):
    probed = pod("web", "hang")
    probed["spec"]["containers"][0]["readinessProbe"] = {"exec": {"command": ["check"]}}
    await tenant.put(nested(probed))
    metadata = (await tenant.until("Pod", "web"))["metadata"]
    subject = {"kind": "Pod"} | {name: metadata[name] for name in ("name", "namespace", "uid")}
    fields = {"type": "Warning", "reason": "Unhealthy", "message": "Readiness probe failed: private words"}
    await tenant.put(kube("v1", "Event", "probe", involvedObject=subject, **fields))
    assert "private" not in await tenant.says("shop", "Readiness probe failed; `landscaper logs shop-web-")
    await tenant.annotate("shop", names.OPERATION, "interrupt")
    await tenant.fails("shop", "interrupted")
    assert "private words" in (await tenant.cli("logs", "shop")).out


async def test_a_failed_job_gives_its_exit_code_to_all_and_its_output_only_to_the_log(tenant):
    await tenant.put(secret("login", password="hunter2-hunter2"))
    output = "".join(f"step {number}\n" for number in range(30)) + "\x1b[2Jcannot log in with hunter2-hunter2"
    await tenant.put(nested(printing(job("migrate", "crash"), output, "login")))
    said = await tenant.fails("shop", 'container "main" has exited with code 1')
    assert "cannot log in" not in said
    for kind in ("Installation", "DeployItem", "Event"):
        assert "cannot log in" not in str([obj.get("status") or obj for obj in await tenant.all(kind)])
    for name in ("shop", "shop/web", "shop/web/main"):
        shown = (await tenant.cli("logs", name)).out
        assert shown.startswith("==> shop/web/main: apply, ")
        assert shown.count("step 3\n") == 1
        assert shown.endswith("\n [2Jcannot log in with ***\n")


@pytest.mark.parametrize(
    ("readable", "said"),
    [((), "cannot look for the cause: pods is forbidden"), (("pods", "pods/log"), "output cannot be shown")],
)
async def test_a_missing_right_is_named_and_does_not_stop_the_wait(tenant, tmp_path, readable, said):
    await limited_target(tenant, tmp_path, "deployments", *readable)
    await tenant.put(secret("login", password="hunter2-hunter2"))
    web = printing(workload("web", simulate="crash"), "hunter2-hunter2", "login")
    await tenant.put(nested(web, target="limited"))
    assert "hunter2" not in await tenant.says("shop", said, "Progressing")
    await tenant.deploy(nested(workload("web"), target="limited"))


async def test_the_last_jobs_keep_the_end_of_their_output(tenant):
    for number in range(7):
        output = f"run {number}\n" + ("x" * 99 + "\n") * (1500 * (number == 6)) + f"end {number}\n"
        await tenant.deploy(nested(printing(job(f"run-{number}"), output), prune="always"))
    shown = (await tenant.cli("logs", "shop")).out
    assert [line for line in shown.splitlines() if line.startswith("end")] == [
        f"end {n}" for n in range(2, 7)
    ]
    assert "run 6" not in shown
    assert "lines are left out]" in shown
    assert len(shown) < 140_000


async def test_a_pod_that_has_ended_before_the_job_looks_at_it_gives_its_output(tenant):
    once = pod("once")
    once["metadata"]["annotations"] = {OUTPUT: "all done\n"}
    await tenant.put(once | {"metadata": once["metadata"] | {"namespace": tenant.namespace}})
    await tenant.until("Pod", "once", lambda obj: obj and obj["status"]["phase"] == "Succeeded")
    await tenant.deploy(nested(once))
    assert "all done" in (await tenant.cli("logs", "shop")).out


async def test_follow_prints_a_running_job_and_ends_with_the_run(tenant):
    await tenant.put(nested(printing(job("first", "hang"), "still at work\n")))
    await tenant.until("DeployItem", "shop/web/main")
    following = asyncio.create_task(tenant.cli("logs", "shop", "-f"))
    await tenant.until("Secret", "shop/web/main/logs")
    assert not following.done()
    await tenant.put(nested(printing(job("second"), "done\n"), prune="always"))
    lines = [line for line in (await following).out.splitlines() if not line.startswith(("==>", "---"))]
    assert lines == ["still at work", "done"]


async def test_the_output_of_hooks_outlives_their_jobs(tenant):
    helm_hook = hook(printing(job("charted"), "from the chart\n"), "pre-install", policy="hook-succeeded")
    release = typed_item("helm", source={"path": "chart"}) | {
        "config": {"name": "it", "namespace": tenant.namespace}
    }
    own_hook = item("before", printing(job("own"), "from the blueprint\n")) | {"hook": {"when": "preInstall"}}
    await tenant.deploy(
        installation("app", blueprint(release, own_hook, files={"chart": chart(it=helm_hook)}))
    )
    await tenant.gone("charted", "Job")
    lines = [line for line in (await tenant.cli("logs", "app")).out.splitlines() if line.startswith("from")]
    assert lines == ["from the blueprint", "from the chart"]
    await tenant.delete("app")
    for name in ("main", "before"):
        await tenant.gone(f"app/{name}/logs", "Secret")


async def test_terraform_logs_its_plan_and_no_sensitive_value(tenant):
    await tenant.put(secret("login", password="hunter2-hunter2"))
    module = 'resource "terraform_data" "it" {\n provisioner "local-exec" { command = "echo with $KEY" }\n}\n'
    module += 'output "it" {\n value = "only-in-the-state"\n sensitive = true\n}'
    env = [{"name": "KEY", "secretRef": {"name": "login", "key": "password"}}]
    await tenant.deploy(
        installation("app", blueprint(typed_item("terraform", files={"main.tf": module}, env=env)))
    )
    shown = (await tenant.cli("logs", "app")).out
    assert "Plan: 1 to add" in shown
    assert "(local-exec): with ***" in shown
    assert "only-in-the-state" not in shown


@pytest.mark.parametrize(
    "needs_pod",
    [typed_item("container", image="example"), typed_item("terraform", files={"main.tf": ""}, runner="pod")],
)
async def test_an_item_that_needs_a_real_pod_says_so_and_can_be_deleted(tenant, needs_pod):
    await tenant.put(installation("app", blueprint(needs_pod)))
    await tenant.fails("app", "this deployer cannot start pods")
    await tenant.delete("app")
    await tenant.gone("app")


async def test_logs_says_when_there_is_nothing_to_show(tenant):
    await tenant.deploy(nested(workload("web")))
    ran = await tenant.cli("logs", "shop", "-f")
    assert (ran.status, ran.out, ran.err) == (0, "", "No job of shop has had any output.\n")
    assert 'no Installation "shp"' in (await tenant.cli("logs", "shp")).err
