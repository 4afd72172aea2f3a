"""Deployers report health after a job, from their watches, and go on with jobs whose objects were late."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

import pytest

from landscaper.api.meta.base import utc_now
from landscaper.api.names import HOLD_REPAIR
from landscaper.base.tasks import stop
from landscaper.formats import yaml
from landscaper.sandbox.simulated_pods import SIMULATE
from tests.builders import (
    blueprint,
    chart,
    config_map,
    hook,
    installation,
    item,
    job,
    pod,
    secret,
    target,
    typed_item,
    unplaced,
    workload,
)
from tests.tenant import Tenant

DEPLOYERS = ("deployer-manifest", "deployer-helm", "deployer-mock")


@pytest.fixture(scope="module", autouse=True)
async def _short_grace(plane):
    async def restart(change):
        for name in DEPLOYERS:
            plane.processes[name].command = change(plane.processes[name].command)
        await asyncio.gather(*map(Tenant(plane, "default").restart, DEPLOYERS))

    await restart(lambda command: [*command, "--health-grace=3s"])
    yield
    await restart(lambda command: command[:-1])


def health(obj):
    return (obj or {}).get("status", {}).get("health", {})


async def turns(tenant, state, name="shop/main", kind="DeployItem"):
    return await tenant.until(kind, name, lambda obj: health(obj).get("state") == state)


async def simulate(tenant, app, problem):
    for one in await tenant.all("Pod"):
        if one["metadata"].get("labels", {}).get("app") == app:
            await tenant.annotate(one["metadata"]["name"], SIMULATE, problem, "Pod")


async def test_a_crash_loop_is_degraded_through_a_restart_until_it_is_mended(tenant):
    main = item("main", workload("web"), job("once"), drift="ignore")
    await tenant.deploy(installation("shop", blueprint(main)))
    assert health(await tenant.get("DeployItem", "shop/main"))["state"] == "Healthy"
    await tenant.delete("once", "Job")
    async with tenant.history("DeployItem") as changes:
        await simulate(tenant, "web", "crash")
        root = await turns(tenant, "Degraded", "shop", "Installation")
        assert health(root)["cause"]["detail"].endswith('container "main" has exited with code 1')
        for problem in (None, "crash", None, "crash"):
            await simulate(tenant, "web", problem)
            ready = None if problem else 1
            await tenant.until(
                "Deployment", "web", lambda obj, n=ready: obj["status"].get("readyReplicas") == n
            )
        await tenant.restart("deployer-manifest")
        await tenant.deploy(installation("other", blueprint(item("main", config_map("other")))))
        await simulate(tenant, "web", None)
        mended = await turns(tenant, "Healthy")
    states = [health(obj)["state"] for name, obj in changes if name == mended["metadata"]["name"]]
    assert states == ["Healthy", "Progressing", "Degraded", "Healthy"]
    assert "unhealthyResources" not in mended["status"]["providerStatus"]


async def test_a_missing_workload_is_trouble_while_suspended_unless_nothing_is_checked(tenant):
    unchecked = item("unchecked", workload("free"), readinessChecks={"disableDefault": True})
    mock = typed_item("mock", "mock", problems=["it is on fire"])
    await tenant.deploy(installation("shop", blueprint(item("main", workload("web")), unchecked, mock)))
    assert not health(await tenant.get("DeployItem", "shop/unchecked"))
    assert "it is on fire" in health(await turns(tenant, "Degraded", "shop/mock"))["cause"]["detail"]
    await tenant.patch("Installation", "shop", {"spec": {"suspend": True}})
    await tenant.until("DeployItem", "shop/main", lambda obj: HOLD_REPAIR in obj["metadata"]["annotations"])
    await tenant.delete("web", "Deployment")
    (listed,) = (await turns(tenant, "Degraded"))["status"]["providerStatus"]["unhealthyResources"]
    assert (listed["resource"]["name"], listed["message"]) == ("web", "it does not exist")


async def test_the_listed_pods_follow_a_workload_and_no_value_of_an_item_with_secrets_is_listed(tenant):
    def listed(obj, field):
        return obj["status"]["providerStatus"].get(field, [])

    def pod_names(obj):
        return [pod["name"] for entry in listed(obj, "resourcePods") for pod in entry["pods"]]

    settings = config_map("it", word="{{ .Values.word | upper }}")
    files = {"chart": chart(it=unplaced(settings), web=unplaced(workload("web", replicas=1)))}
    main = typed_item("helm", source={"path": "chart"}, valuesFrom=[{"kind": "Secret", "name": "values"}])
    main["config"] |= {"name": "app", "namespace": tenant.namespace, "drift": "report"}
    await tenant.put(secret("values", **{"values.yaml": "word: swordfish"}))
    await tenant.deploy(installation("shop", blueprint(main, files=files)))
    (first,) = pod_names(await tenant.get("DeployItem", "shop/main"))
    await tenant.delete(first, "Pod")
    await tenant.patch("Deployment", "web", {"spec": {"replicas": 2}})
    await tenant.patch("ConfigMap", "it", {"data": {"word": "SWORDFISH!"}})
    stored = await tenant.until(
        "DeployItem",
        "shop/main",
        lambda obj: len({*pod_names(obj)} - {first}) == len(listed(obj, "resourceDifferences")) == 2,
    )
    assert [entry["fields"] for entry in listed(stored, "resourceDifferences")] == [
        [{"path": ".spec.replicas", "wanted": "1", "found": "2"}],
        [{"path": ".data.word", "wanted": "***", "found": "***"}],
    ]


async def test_the_checks_of_the_item_come_first(tenant):
    flag = {"apiVersion": "v1", "kind": "ConfigMap", "name": "flag", "namespace": tenant.namespace}
    checks = {"cel": [{"objects": [flag], "ready": "self.data.up == 'yes'", "message": "'it is down'"}]}
    await tenant.put(config_map("flag", up="yes"))
    await tenant.deploy(
        installation("shop", blueprint(item("main", config_map("it"), readinessChecks=checks)))
    )
    await tenant.put(config_map("flag", up="no"))
    assert health(await turns(tenant, "Degraded"))["cause"]["detail"].endswith("flag: it is down")


@asynccontextmanager
async def relay_to(server):
    """Yields a port on loopback, and an event that lets bytes pass while it is set."""
    is_open, pumps = asyncio.Event(), []
    is_open.set()

    async def pump(reader, writer):
        try:
            while data := await reader.read(2**16):
                await is_open.wait()
                writer.write(data)
        except ConnectionError:
            pass
        finally:
            writer.close()

    async def connect(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", int(server.rpartition(":")[2]))
        pumps.extend(map(asyncio.create_task, (pump(reader, requests), pump(answers, writer))))

    listener = await asyncio.start_server(connect, "127.0.0.1", 0)
    try:
        yield listener.sockets[0].getsockname()[1], is_open
    finally:
        listener.close()
        await stop(pumps)


async def test_a_silent_target_is_unknown_and_keeps_its_trouble_until_it_answers_again(tenant):
    kubeconfig = yaml.load(tenant.plane.kubeconfig.read_text())
    cluster = kubeconfig["clusters"][0]["cluster"]
    async with relay_to(cluster["server"]) as (port, is_open):
        cluster["server"] = f"https://127.0.0.1:{port}"
        await tenant.put(target("far", {"kubeconfig": yaml.dump(kubeconfig)}))
        plain = item("main", config_map("it"), drift="ignore")
        await tenant.deploy(
            installation(
                "shop", blueprint(plain, item("web", workload("web"), workload("api"))), target="far"
            )
        )
        await simulate(tenant, "web", "crash")
        await turns(tenant, "Degraded", "shop/web")
        is_open.clear()
        assert 'Target "far"' in health(await turns(tenant, "Unknown"))["cause"]["detail"]
        await turns(tenant, "Unknown", "shop/web")
        rows = {
            row["name"]: row for row in json.loads((await tenant.cli("health", "shop", "-o", "json")).out)
        }
        assert [rows[name]["health"] for name in ("web", "api", "it")] == ["Degraded", "Unknown", "Unknown"]
        assert rows["web"]["message"].startswith("when last seen, 0 of 1 pods are ready")
        is_open.set()
        await turns(tenant, "Healthy")
        await tenant.uninstall("shop")


def late_release(tenant, name, **config):
    files = chart(
        web=unplaced(workload(name, simulate="hang")), hook=hook(pod(f"{name}-hook"), "pre-install")
    )
    main = typed_item("helm", source={"path": "chart"}, timeout="8s", namespace=tenant.namespace, **config)
    main["config"]["name"] = name
    return installation(name, blueprint(main, files={"chart": files}))


async def test_a_job_whose_objects_were_late_goes_on_without_repeating_hooks(tenant):
    stuck = item("main", workload("stuck", simulate="hang", progressDeadlineSeconds=1))
    await tenant.put(
        late_release(tenant, "late"),
        late_release(tenant, "atomic", helmDeploymentConfig={"install": {"atomic": True}}),
        installation(
            "stuck", blueprint(stuck, item("after", pod("after")) | {"hook": {"when": "postInstall"}})
        ),
        installation("broken", blueprint(item("main", job("broken", "fail")))),
    )
    await tenant.fails("late", "timed out")
    await tenant.fails("stuck", "has timed out progressing")
    await tenant.fails("atomic", "was uninstalled")
    await tenant.fails("broken", "has failed")
    for name in ("atomic", "broken"):
        assert "unready" not in (await tenant.get("DeployItem", f"{name}/main"))["status"]
    await turns(tenant, "Degraded", "late/main")
    uid = await tenant.uid("Pod", "late-hook")
    await tenant.restart("deployer-helm")
    await tenant.patch("Installation", "late", {"spec": {"suspend": True}})
    for name in ("late", "stuck"):
        await simulate(tenant, name, None)
    await tenant.succeeded("stuck")
    await tenant.until("DeployItem", "late/main", lambda obj: obj["status"].get("jobWanted"))
    await tenant.patch("Installation", "late", {"spec": {"suspend": False}})
    await tenant.succeeded("late")
    assert await tenant.uid("Pod", "late-hook") == uid


async def test_commands_and_an_event_tell_what_is_degraded(tenant):
    await tenant.deploy(installation("shop", blueprint(item("main", config_map("it"), workload("web")))))
    await simulate(tenant, "web", "crash")
    await turns(tenant, "Degraded", "shop", "Installation")
    cause = 'container "main" has exited with code 1'
    listed, waited, explained = await asyncio.gather(
        tenant.cli("health", "shop", "-o", "json"), tenant.cli("wait", "shop"), tenant.cli("explain", "shop")
    )
    rows = json.loads(listed.out)
    assert [(row["name"], row["health"]) for row in rows] == [("web", "Degraded"), ("it", "Healthy")]
    assert (listed.status, cause in rows[0]["message"]) == (1, True)
    assert [(pod["reason"], pod["exitCode"]) for pod in rows[0]["pods"]] == [("CrashLoopBackOff", 1)]
    assert (waited.status, cause in waited.err, "timed out" in waited.err) == (1, True, False)
    assert explained.out.startswith("shop is Degraded\n└ its item shop/main is Degraded\n")
    assert cause in explained.out

    early = await tenant.cli("wait", "shop", "--healthy-for=1s", "--timeout=1s")
    assert early.err.startswith("error: timed out\nshop: its health is Degraded: shop/main: ")
    await simulate(tenant, "web", None)
    assert (await tenant.cli("wait", "shop", "--healthy-for=2s")).status == 0
    since = health(await tenant.get("Installation", "shop"))["since"]
    assert utc_now() - datetime.fromisoformat(since) >= timedelta(seconds=2)
    events = [event for event in await tenant.all("Event") if event["reason"] == "Degraded"]
    assert [event["involvedObject"]["name"] for event in events] == ["shop"]


async def test_a_cause_hides_a_fetched_secret_after_a_restart(tenant):
    flag = {"apiVersion": "v1", "kind": "ConfigMap", "name": "it"}
    checks = {"cel": [{"objects": [flag], "ready": "!has(self.data.down)", "message": "self.data.word"}]}
    files = {"chart": chart(it=unplaced(config_map("it", word="{{ .Values.word }}")))}
    values = [{"kind": "Secret", "name": "values"}]
    main = typed_item("helm", source={"path": "chart"}, valuesFrom=values, readinessChecks=checks)
    main["config"] |= {"name": "app", "namespace": tenant.namespace}
    await tenant.put(secret("values", **{"values.yaml": "word: swordfish"}))
    await tenant.deploy(installation("shop", blueprint(main, files=files)))
    await tenant.restart("deployer-helm")
    await tenant.patch("ConfigMap", "it", {"data": {"down": "yes"}})
    assert health(await turns(tenant, "Degraded"))["cause"]["detail"].endswith("/it: ***")
