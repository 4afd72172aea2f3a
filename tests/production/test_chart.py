"""Tests of the Helm chart: sharding, failover, RBAC, metrics, alerts and upgrades."""

import asyncio
import json
import os
import re
import shutil
import signal
from contextlib import suppress

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from landscaper.api.builtin import WEBHOOKS
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.runtime.bundled import HOME_NAMESPACE
from landscaper.runtime.shards import Shard
from landscaper.sandbox.components import kubeconfig_of, write_kubeconfig
from landscaper.sandbox.processes import free_port
from landscaper.sandbox.tools import fetch_tools
from tests.builders import blueprint, crd, installation, kube, relay, target, typed_item
from tests.pages import ROOT
from tests.production.pods import Pod
from tests.remotes import listening, needs
from tests.tenant import PATIENCE, Tenant, landscaper, run

CHART = ROOT / "deploy" / "chart"
MONITORING = CHART / "monitoring"
UI = (
    "--set=ui.enabled=true,ui.url=https://view.example.com/,"
    "ui.oidc.issuer=https://127.0.0.1:1,ui.oidc.clientID=view,ui.oidc.secretName=oidc"
)
NAMESPACES = [next(name for n in range(99) if Shard(index, 2).has(name := f"team-{n}")) for index in range(2)]
QUICK = ["--lease-duration=4s"]
VALUES = {
    "defaults": {"replicas": 1},
    "controller": {"shards": 2, "replicas": 2, "extraArgs": QUICK},
    "deployers": {
        "manifest": {"shards": 2, "targetLabels": "!zone"},
        "terraform": {"namespaces": NAMESPACES[:1]},
        "fenced": {"entryPoint": "manifest", "targetLabels": "zone=fenced", "external": True},
    },
    "identity": {"hosts": {"gcp": ["*.example.com"]}},
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True},
    "healthRules": [{"objects": [{"apiVersion": "example.com/v1", "kind": "Ruled"}], "ready": "status.ok"}],
}


async def init(plane, *arguments, values=None):
    ran = await landscaper(
        "init",
        f"--kubeconfig={plane.kubeconfig}",
        *arguments,
        "--values=-",
        stdin=yaml.dump(values or {}).encode(),
    )
    assert ran.status == 0, ran.err


async def eventually(holds):
    """For what has no watch: an HTTP endpoint."""
    async with asyncio.timeout(PATIENCE):
        while True:
            with suppress(aiohttp.ClientError):
                if found := await holds():
                    return found
            await asyncio.sleep(0.2)


async def fetch(url, **params):
    async with (
        aiohttp.ClientSession(raise_for_status=True) as session,
        session.get(url, params=params) as answer,
    ):
        return await answer.text()


async def metric(pod, name, **labels):
    families = text_string_to_metric_families(await fetch(f"http://{pod.metrics}/metrics"))
    return sum(
        each.value
        for family in families
        for each in family.samples
        if each.name == name and labels.items() <= each.labels.items()
    )


@pytest.fixture(scope="module")
async def installed(new_plane):
    """The control plane, and a process for each pod that it has admitted."""
    async with new_plane(with_crds=False) as plane:
        home, anything = Tenant(plane, HOME_NAMESPACE), {"x-kubernetes-preserve-unknown-fields": True}
        for kind in ("ServiceMonitor", "PrometheusRule"):
            await home.put(
                crd("monitoring.coreos.com", kind, selector=anything, endpoints=anything, groups=anything)
            )
        for name in NAMESPACES:
            await home.put(kube("v1", "Namespace", name))
        await init(plane, "--image=example.com/landscaper:1", values=VALUES)
        pods = [await Pod.of(plane, pod) for pod in await home.all("Pod")]
        try:
            for pod in pods:
                await pod.start()
            for pod in pods:
                await eventually(lambda pod=pod: fetch(f"http://{pod.metrics}/readyz"))
            for name in NAMESPACES:
                await Tenant(plane, name).put(target("cluster", {"kubeconfig": plane.kubeconfig.read_text()}))
            yield plane, pods
        finally:
            await asyncio.gather(*(pod.stop() for pod in pods))
        logs = (pod.log.read_text() for pod in pods if "helm" not in pod.job)
        assert not [line for log in logs for line in log.splitlines() if "is forbidden" in line]


def of_job(pods, job):
    return [pod for pod in pods if pod.job == f"landscaper-{job}"]


async def leader_and_standby(pods):
    async def led():
        flags = [await metric(pod, "landscaper_leader") for pod in pods]
        return sum(flags) == 1 and (pods if flags[0] else pods[::-1])

    return await eventually(led)


async def test_restricted_pods_are_admitted_and_two_shards_share_the_work(installed):
    plane, pods = installed
    assert len(pods) == 9
    for name in NAMESPACES:
        await Tenant(plane, name).deploy(*(installation(f"app-{n}", relay(f"app-{n}")) for n in range(6)))
    for index in range(2):
        leader, standby = await leader_and_standby(of_job(pods, f"controller-{index}-of-2"))
        assert await metric(leader, "landscaper_objects", kind="Installation") == 6
        assert await metric(standby, "landscaper_reconciles_total") == 0
    jobs = [
        await metric(*of_job(pods, f"deployer-manifest-{index}-of-2"), "landscaper_jobs_total")
        for index in range(2)
    ]
    assert sum(jobs) == 12
    assert min(jobs) > 0


async def test_a_standby_takes_over_after_kill_9_and_a_stalled_leader_writes_nothing(installed):
    plane, pods = installed
    tenant = Tenant(plane, NAMESPACES[0])
    leader, standby = await leader_and_standby(of_job(pods, "controller-0-of-2"))
    await leader.stop(grace=0)
    await tenant.deploy(installation("after-kill", relay("after-kill")))
    await leader.start()
    await eventually(lambda: fetch(f"http://{leader.metrics}/readyz"))

    os.kill(standby.pid, signal.SIGSTOP)
    await tenant.deploy(installation("after-stall", relay("after-stall")))
    await leader.stop()
    # Only the stalled one could act on this now.
    await tenant.put(installation("bait", relay("bait")))
    os.kill(standby.pid, signal.SIGCONT)
    with pytest.raises(BadInput, match="ended with status 1"):
        await standby.fail_when_ended()
    assert "finalizers" not in (await tenant.get("Installation", "bait"))["metadata"]
    for pod in (leader, standby):
        await pod.start()
    await tenant.succeeded("bait")


async def test_each_identity_has_its_own_rights_and_no_more(installed):
    plane, _ = installed
    inside, outside = NAMESPACES

    async def may(account, verb, resource, namespace):
        who = f"--as=system:serviceaccount:{HOME_NAMESPACE}:landscaper-{account}"
        return (await Tenant(plane, namespace).kubectl("auth", "can-i", who, verb, resource)).status == 0

    assert await may("deployer-terraform", "get", "secrets", inside)
    assert not await may("deployer-terraform", "get", "secrets", outside)
    assert await may("deployer-terraform", "create", "jobs", inside)
    assert not await may("deployer-terraform", "create", "jobs", outside)
    assert await may("deployer-terraform", "create", "jobs", f"{HOME_NAMESPACE}-terraform")
    assert not await may("deployer-terraform", "create", "jobs", HOME_NAMESPACE)
    assert not await may("deployer-helm", "create", "jobs", inside)
    assert not await may("deployer-helm", "create", "installations", inside)
    assert await may("deployer-terraform", "update", "deployerschemas", inside)
    assert not await may("deployer-terraform", "update", "deployerschemas", outside)
    assert not await may("deployer-terraform", "create", "clusterdeployerschemas", inside)
    assert await may("deployer-fenced", "create", "clusterdeployerschemas", inside)
    assert await may("anybody", "list", "clusterdeployerschemas", inside)
    assert not await may("controller", "create", "deployments", inside)
    assert not await may("webhook", "patch", "installations", inside)
    module = typed_item("terraform", files={"main.tf": 'resource "terraform_data" "it" {}'})
    await Tenant(plane, inside).deploy(installation("state", blueprint(module)))
    assert (await plane.client.get(WEBHOOKS, Key("", "landscaper-webhook")))["webhooks"]


async def test_modules_run_in_pods_by_default(installed):
    plane, _ = installed
    deployer = await Tenant(plane, HOME_NAMESPACE).get("Deployment", "landscaper-deployer-terraform")
    (container,) = deployer["spec"]["template"]["spec"]["containers"]
    assert {"name": "LANDSCAPER_TERRAFORM_RUNNER", "value": "pod"} in container["env"]


@pytest.mark.parametrize(("role", "edits"), [("viewer", False), ("editor", True)])
async def test_a_viewer_sees_the_status_and_an_editor_can_plan_and_apply(installed, role, edits):
    plane, _ = installed
    tenant, rbac = Tenant(plane, NAMESPACES[1]), "rbac.authorization.k8s.io"
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": f"landscaper-{role}"},
        "subjects": [{"kind": "ServiceAccount", "name": role}],
    }
    await tenant.put(kube("v1", "ServiceAccount", role), kube(f"{rbac}/v1", "RoleBinding", role, **binding))
    await tenant.deploy(installation("seen", relay("seen")))
    await write_kubeconfig(plane, Key(tenant.namespace, role), file := kubeconfig_of(plane, role))
    assert (await landscaper(f"--kubeconfig={file}", "wait", "seen")).status == 0
    new = yaml.dump(installation("edited", relay("edited"))).encode()
    statuses = [
        (await landscaper(f"--kubeconfig={file}", command, "-f", "-", stdin=new)).status
        for command in ("plan", "apply")
    ]
    assert statuses == ([2, 0] if edits else [1, 1])


async def test_a_deployer_alone_in_a_firewalled_cluster_serves_its_targets(installed, remote_plane):
    plane, _ = installed
    values = {
        "managementKubeconfigSecret": "management",
        "defaults": {"replicas": 1},
        **{name: {"enabled": False} for name in ("controller", "webhook")},
        "deployers": {"helm": {"enabled": False}, "manifest": {"targetLabels": "zone=fenced"}},
    }
    await init(remote_plane, "--image=example.com/landscaper:1", values=values)
    (described,) = await Tenant(remote_plane, HOME_NAMESPACE).all("Pod")
    await write_kubeconfig(
        plane, Key(HOME_NAMESPACE, "landscaper-deployer-fenced"), file := kubeconfig_of(plane, "fenced")
    )
    pod = await Pod.of(
        remote_plane, described, {"--kubeconfig=/management/kubeconfig": f"--kubeconfig={file}"}
    )
    tenant, there = Tenant(plane, NAMESPACES[1]), Tenant(remote_plane, NAMESPACES[1])
    await there.put(kube("v1", "Namespace", there.namespace))
    fenced = target("fenced", {"kubeconfig": remote_plane.kubeconfig.read_text()})
    await pod.start()
    try:
        await tenant.deploy(
            fenced | {"metadata": {"name": "fenced", "labels": {"zone": "fenced"}}},
            installation("far", relay("far"), target="fenced"),
        )
        assert await there.get("ConfigMap", "far")
        assert await metric(pod, "landscaper_jobs_total") == 1
    finally:
        await pod.stop()


async def test_an_older_release_gains_the_web_view_whose_secrets_are_only_its_sessions(installed, tmp_path):
    plane, _ = installed
    home, older = Tenant(plane, "view"), shutil.copytree(CHART, tmp_path / "older")
    values = yaml.load((CHART / "values.yaml").read_text())
    del values["ui"]
    values |= {"deployers": {}, "controller": {"enabled": False}, "webhook": {"enabled": False}}
    (older / "values.yaml").write_text(yaml.dump(values))
    restricted = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    await home.put(kube("v1", "Namespace", "view", metadata=restricted))
    helm = plane.tools / "helm", f"--kubeconfig={plane.kubeconfig}", "--namespace=view"
    assert (await run(*helm, "install", "view", older, "--set=image=none")).status == 0
    more = "ui.groups={shop},ui.ingress.enabled=true,ui.ingress.tlsSecretName=tls,ui.ingress.annotations.a=1"
    ran = await run(*helm, "upgrade", "view", CHART, "--reuse-values", "--wait", UI, f"--set={more}")
    assert "the redirect URI https://view.example.com/auth/callback\n" in ran.out, ran.err
    assert len(await home.all("Pod")) == 2
    ingress = (await home.get("networking.k8s.io/v1:Ingress", "landscaper-ui"))["spec"]
    assert ingress["tls"] == [{"hosts": [ingress["rules"][0]["host"]], "secretName": "tls"}]
    assert ingress["rules"][0]["host"] == "view.example.com"

    async def may(account, verb, resource, namespace="", name=""):
        asked = {"verb": verb, "resource": resource, "namespace": namespace, "name": name}
        review = {"spec": {"user": f"system:serviceaccount:{account}", "resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return (await plane.client.request("POST", path, review))["status"]["allowed"]

    view = "view:landscaper-ui"
    for verb in "get", "list", "create", "update":
        assert await may(view, verb, "secrets", "view-sessions")
        assert not await may(view, verb, "secrets", "view")
        assert not await may(view, verb, "secrets", NAMESPACES[0])
        terraform = f"{HOME_NAMESPACE}:landscaper-deployer-terraform"
        assert not await may(terraform, verb, "secrets", "view-sessions")
    assert await may(view, "impersonate", "groups", name="shop")
    assert not await may(view, "impersonate", "groups", name="system:masters")
    assert not await may(view, "impersonate", "serviceaccounts", "view")


async def test_the_web_view_runs_on_the_core_image_and_the_controller_links_to_it():
    helm = await fetch_tools() / "helm", "template", CHART, "--show-only=templates/deployments.yaml"
    more = "image=it:1,splitImages=true,allowedHosts={git.example.com},ui.oidc.groupsPrefix=$(sso):"
    ran = await run(*helm, UI, f"--set={more}")
    containers = {
        document.value["metadata"]["name"]: document.value["spec"]["template"]["spec"]["containers"][0]
        for document in yaml.documents(ran.out)
        if document.value["kind"] == "Deployment"
    }
    assert "--ui-url=https://view.example.com" in containers["landscaper-controller"]["args"]
    view = containers["landscaper-ui"]
    assert view["image"] == "it:1-core"
    assert {"--allowed-hosts=git.example.com", "--oidc-groups-prefix=$$(sso):"} < set(view["args"])


@pytest.mark.parametrize(
    "wrong",
    [
        "ui.enabled=no",
        "ui.url=",
        "ui.url=http://view.example.com",
        "ui.url=http://localhost.example.com",
        "ui.url=https://example.com/view",
        "ui.url=https://10.0.0.1,ui.ingress.enabled=true",
        "ui.oidc=null",
        "ui.oidc.issuer=",
        "ui.oidc.issuer=http://id.example.com",
        "ui.oidc.clientID=",
        "ui.oidc.clientID=123456789012345678",
        "ui.oidc.secretName=",
        "ui.oidc.groupsPrefix=system:",
        "ui.oidc.scopes=email",
        "ui.groups={system:masters}",
        "managementKubeconfigSecret=management",
    ],
)
async def test_a_wrong_value_of_the_web_view_is_refused_by_its_name(wrong):
    ran = await run(await fetch_tools() / "helm", "template", CHART, "--set=image=none", UI, f"--set={wrong}")
    assert "execution error" in ran.err
    assert wrong.partition("=")[0] in ran.err


async def test_the_alerts_fire_when_they_should():
    checked = await run(needs("promtool"), "test", "rules", ROOT / "tests" / "production" / "alerts.yaml")
    assert checked.status == 0, checked.out + checked.err


async def test_prometheus_scrapes_every_process_and_can_answer_the_dashboard(installed, tmp_path):
    _, pods = installed
    tools, port = await fetch_tools(("prometheus==2.34.0",)), free_port()
    scrapes = [
        {"job_name": pod.name, "static_configs": [{"targets": [pod.metrics], "labels": {"job": pod.job}}]}
        for pod in pods
    ]
    config = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": scrapes,
        "rule_files": [str(MONITORING / "alerts.yaml")],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.dump(config))

    async def query(expression):
        return json.loads(await fetch(f"http://127.0.0.1:{port}/api/v1/query", query=expression))["data"][
            "result"
        ]

    flags = (
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    async with listening("prometheus", [tools / "prometheus", *flags], tmp_path, port):
        await eventually(lambda: query(f"sum(up) == {len(pods)}"))
        for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
            await query(panel["targets"][0]["expr"])
    served = "".join([await fetch(f"http://{pod.metrics}/metrics") for pod in pods])
    used = set(re.findall(r"landscaper_\w+", "".join(file.read_text() for file in MONITORING.iterdir())))
    assert [name for name in used if f"# TYPE {name.removesuffix('_bucket')} " not in served] == []
    assert not any(name in served for name in NAMESPACES)


async def test_an_upgrade_keeps_the_values_and_removes_what_is_switched_off(installed):
    plane, _ = installed
    await init(plane, "--image=example.com/landscaper:2", "--no-wait", "--set=deployers.helm.enabled=false")
    deployments = {
        each["metadata"]["name"]: each for each in await Tenant(plane, HOME_NAMESPACE).all("Deployment")
    }
    assert "landscaper-deployer-helm" not in deployments
    assert deployments["landscaper-controller-1-of-2"]["spec"]["template"]["spec"]["containers"][0][
        "image"
    ].endswith(":2")
