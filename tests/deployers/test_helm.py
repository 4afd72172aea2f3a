"""Tests of the Helm deployer, with the real `helm` program."""

import base64
import hashlib
import json
import os

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.formats import yaml
from landscaper.formats.archives import unpack
from landscaper.formats.folders import Folder
from landscaper.sources.build.checkouts import write_folder
from tests.builders import (
    blueprint,
    chart,
    config_map,
    crd,
    hook,
    installation,
    job,
    kube,
    ours,
    secret,
    typed_item,
    unplaced,
)
from tests.remotes import BASIC, archive, serving
from tests.tenant import run

VERSION = unplaced(config_map("it", version="{{ .Chart.Version }}"))


def app(files=None, exports=None, wired=None, **config):
    config = {"name": "release", "namespace": "{{ installation.namespace }}"} | config
    helm = typed_item("helm", source={"path": "chart"} if files else None) | {"config": config}
    wired = wired or {}
    content = blueprint(
        helm,
        exports=exports,
        files={"chart": files} if files else None,
        imports=list(wired.get("imports", ())),
    )
    return installation("app", content, exports={name: name for name in exports or ()}, **wired)


def inline(packed):
    return {"archive": {"raw": base64.b64encode(packed).decode()}}


async def helm(tenant, home, *arguments):
    environment = {"HOME": str(home), "KUBECONFIG": str(tenant.plane.kubeconfig), "PATH": os.defpath}
    ran = await run(tenant.plane.tools / "helm", *arguments, cwd=home, env=environment)
    assert ran.status == 0, ran.err


async def force(tenant):
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")


async def test_each_hook_runs_once_in_its_phase_by_weight(tenant):
    hooks = {
        "a": hook(job("a-late"), "pre-install", 10),
        "b": hook(job("b-both"), "pre-install, pre-upgrade", -5),
        "c": hook(job("c-after"), "post-install", policy="hook-succeeded"),
        "d": hook(job("d-after"), "post-upgrade"),
        "e": hook(job("e-before"), "pre-delete"),
        "f": hook(job("f-after"), "post-delete"),
        "g": hook(job("g-test"), "test"),
    }
    async with tenant.history("Job") as jobs, tenant.history("ConfigMap") as config_maps:
        await tenant.deploy(app(chart("1.0.0", it=VERSION, **hooks)))
        assert await tenant.get("Job", "c-after") is None
        await force(tenant)
        await tenant.deploy(app(chart("1.1.0", it=VERSION, **hooks)))
        await tenant.uninstall("app")
    events = {}
    for name, obj in jobs + [(name, obj) for name, obj in config_maps if name == "it"]:
        if obj:
            step = (
                obj["data"]["version"]
                if name == "it"
                else "ended"
                if obj["status"].get("succeeded")
                else "began"
            )
            events.setdefault(
                (obj["metadata"]["uid"], f"{name} {step}"), int(obj["metadata"]["resourceVersion"])
            )

    def ran(*hook_names):
        return [f"{name} {step}" for name in hook_names for step in ("began", "ended")]

    assert [event for _, event in sorted(events, key=events.get)] == [
        *ran("b-both", "a-late"),
        "it 1.0.0",
        *ran("c-after", "b-both"),
        "it 1.1.0",
        *ran("d-after", "e-before", "f-after"),
    ]


async def test_a_failed_hook_stops_the_install_and_finished_ones_are_not_repeated(tenant):
    hooks = {
        "a": hook(job("fine"), "pre-install"),
        "b": hook(job("bad", simulate="fail"), "pre-install", 1, "hook-failed"),
    }
    await tenant.put(app(chart(it=VERSION, **hooks)))
    await tenant.fails("app", f"pre-install hook: Job {tenant.namespace}/bad has failed")
    uid = await tenant.uid("Job", "fine")
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.at_rest()
    assert await tenant.runs("app") == [2]
    assert [each["metadata"]["uid"] for each in await tenant.all("Job")] == [uid]
    assert await tenant.get("ConfigMap", "it") is None


async def test_a_renamed_item_takes_over_without_running_delete_hooks(tenant):
    files = {"chart": chart(it=VERSION, bye=hook(job("bye"), "pre-delete,post-delete"))}
    for name in ("old", "new"):
        named = typed_item("helm", name, {"path": "chart"}, namespace=tenant.namespace)
        named["config"]["name"] = "release"
        await tenant.deploy(installation("app", blueprint(named, files=files)))
    assert await tenant.get("ConfigMap", "it")
    assert await tenant.all("Job") == []


RANDOM = "{{ randAlphaNum 20 | b64enc }}"
LOOKED_UP = '{{ dig "data" "p" (randAlphaNum 20 | b64enc) (lookup "v1" "Secret" .Release.Namespace "it") }}'


@pytest.mark.parametrize("password", [RANDOM, LOOKED_UP], ids=["random", "lookup"])
async def test_a_random_password_stays_the_same(tenant, password):
    text = f"apiVersion: v1\nkind: Secret\nmetadata: {{name: it}}\ndata:\n  p: {password}\n"
    await tenant.deploy(app(chart(it=text)))
    first = await tenant.data("it", "Secret")
    await tenant.plane.processes["deployer-helm"].stop()
    await tenant.plane.processes["deployer-helm"].start()
    await force(tenant)
    assert await tenant.data("it", "Secret") == first
    await tenant.delete("it", "Secret")
    await force(tenant)
    assert await tenant.data("it", "Secret") == first
    await tenant.deploy(app(chart("2.0.0", it=text)))
    assert (await tenant.data("it", "Secret") == first) == (password == LOOKED_UP)


async def test_capabilities_are_those_of_the_target(tenant, remote):
    group = f"{tenant.namespace}.example.com"
    apis = {"own": f"{group}/v1/Widget", "dropped": "policy/v1beta1"}
    data = {key: f'{{{{ .Capabilities.APIVersions.Has "{api}" }}}}' for key, api in apis.items()}
    files = chart(it=unplaced(config_map("it", minor="{{ .Capabilities.KubeVersion.Minor }}", **data)))
    await tenant.put(crd(group))
    await tenant.deploy(app(files, wired={"target": "remote"}))
    minor = json.loads(await remote.client.text("/version"))["minor"]
    assert await remote.data("it") == {"own": "false", "dropped": "false", "minor": minor}
    await remote.put(crd(group))
    await remote.until(
        "CustomResourceDefinition", f"widgets.{group}", lambda obj: "Established" in str(obj["status"])
    )
    await force(tenant)
    assert (await remote.data("it"))["own"] == "true"


async def test_crds_are_applied_first_and_uninstall_leaves_crds_namespace_and_kept_objects(tenant):
    group, namespace = f"{tenant.namespace}.example.com", f"{tenant.namespace}-new"
    kept = kube("v1", "ConfigMap", "kept", metadata={"annotations": {"helm.sh/resource-policy": "keep"}})
    files = chart(
        files={"crds": {"widget.yaml": yaml.dump(unplaced(crd(group)))}},
        widget=unplaced(kube(f"{group}/v1", "Widget", "w")),
        kept=unplaced(kept),
    )
    await tenant.deploy(app(files, namespace=namespace, createNamespace=True))
    there = type(tenant)(tenant.plane, namespace)
    assert await there.get(f"{group}/v1:Widget", "w")
    await tenant.uninstall("app")
    assert await there.all(f"{group}/v1:Widget") == []
    assert await there.get("ConfigMap", "kept")
    assert await tenant.get("CustomResourceDefinition", f"widgets.{group}")


async def test_values_stay_text_and_exports_come_from_values_and_objects(tenant):
    values = {"a": "no", "b": "--set=x,y=$(z) 🙂\x7f"}
    copy = unplaced(config_map("it", a="{{ .Values.a }}")) | {"binaryData": {"b": "{{ .Values.b | b64enc }}"}}
    packed = archive({"app": chart(it=copy, files={"values.yaml": "port: 80"})})
    from_object = {
        "key": "a",
        "jsonPath": ".data.a",
        "fromResource": {"apiVersion": "v1", "kind": "ConfigMap", "name": "it"},
    }
    wanted = [{"key": "port", "jsonPath": ".Values.port"}, from_object]
    wired = {"imports": {"v": "v"}}
    await tenant.put(ours("DataObject", "v", data=values))
    await tenant.deploy(
        app(
            None,
            {"out": "{{ deployitems.main }}"},
            wired,
            chart=inline(packed),
            values="{{ imports.v }}",
            exportsFromManifests=wanted,
        )
    )
    assert await tenant.data("out", "DataObject") == {"port": 80, "a": "no"}
    assert base64.b64decode((await tenant.get("ConfigMap", "it"))["binaryData"]["b"]).decode() == values["b"]


async def test_objects_of_a_helm_release_are_adopted_as_an_upgrade(tenant, tmp_path):
    write_folder(
        Folder.from_inline(chart(it=unplaced(config_map("it", version="1", old="x")))), tmp_path / "chart"
    )
    await helm(tenant, tmp_path, "install", "release", "./chart", "-n", tenant.namespace)
    uid = await tenant.uid("ConfigMap", "it")
    await tenant.deploy(
        app(
            chart(
                "2.0.0",
                it=VERSION,
                a=hook(job("install"), "pre-install"),
                b=hook(job("upgrade"), "pre-upgrade"),
            )
        )
    )
    assert (await tenant.uid("ConfigMap", "it"), await tenant.data("it")) == (uid, {"version": "2.0.0"})
    assert [each["metadata"]["name"] for each in await tenant.all("Job")] == ["upgrade"]


async def test_a_chart_from_a_registry_with_the_contexts_pull_secret(tenant, registry, tmp_path):
    (tmp_path / "app.tgz").write_bytes(archive({"app": chart("1.0.0+build", it=VERSION)}))
    await helm(
        tenant, tmp_path, "push", "app.tgz", f"oci://{registry.host}/{tenant.namespace}", "--plain-http"
    )
    await tenant.put(
        secret("pull", **registry.pull_secret),
        ours("Context", "private", registryPullSecrets=[{"name": "pull"}]),
    )
    reference = f"{registry.guarded}/{tenant.namespace}/app"
    await tenant.put(app(chart={"ref": f"{reference}:1.0.0+build"}))
    await tenant.fails("app", "wrong or missing credentials")
    await tenant.put(app(wired={"context": "private"}, chart={"ref": f"{reference}:9.9.9"}))
    await tenant.fails("app", "app:9.9.9: not found (404, manifest unknown)")
    await tenant.deploy(app(wired={"context": "private"}, chart={"ref": f"{reference}:1.0.0+build"}))
    assert await tenant.data("it") == {"version": "1.0.0+build"}


async def test_a_chart_repository_gets_the_contexts_credentials_and_other_hosts_do_not(tenant):
    packed, headers_elsewhere = archive({"app": chart("1.2.0", it=VERSION)}), []
    entries = [
        {"version": "1.2.0", "urls": ["app.tgz"], "digest": hashlib.sha256(packed).hexdigest()},
        {"version": "1.1.0", "urls": ["app.tgz"], "digest": "0" * 63 + "a"},
    ]

    async def storage(request):
        headers_elsewhere.append(request.headers.get("Authorization"))
        return web.Response(body=packed)

    async def index(request):
        if request.headers.get("Authorization") != BASIC:
            return web.Response(status=401)
        if request.path == "/charts/index.yaml":
            return web.Response(text=yaml.dump({"entries": {"app": entries}}))
        return web.Response(status=302, headers={"Location": f"http://127.0.0.1:{storage_port}/"})

    def listed(version, name="app"):
        return app(
            chart={
                "helmChartRepo": {"helmChartRepoUrl": url, "helmChartName": name, "helmChartVersion": version}
            }
        )

    async with serving(storage) as storage_port, serving(index) as port:
        url = f"http://127.0.0.1:{port}/charts"
        auths = [{"url": url, "secretRef": {"name": "auth"}}]
        await tenant.put(
            secret("auth", authHeader=BASIC),
            ours("Context", "default", configurations={"helmChartRepoCredentials": {"auths": auths}}),
        )
        for wanted, cause in (
            (listed("1", "ap"), 'did you mean "app"'),
            (listed("3.0.0"), "there are 1.2.0, 1.1.0"),
            (listed("1.1.0"), "does not match"),
        ):
            await tenant.put(wanted)
            await tenant.fails("app", cause)
        await tenant.deploy(listed("^1"))
    assert set(headers_elsewhere) == {None}


async def test_helms_own_error_reaches_the_root_with_secrets_masked(tenant):
    wired = {"imports": {"p": {"secretRef": {"name": "s", "key": "p"}}}}
    await tenant.put(secret("s", p="hunter22"))
    await tenant.put(
        app(
            chart(it='{{ fail (print "bad password " .Values.p) }}'),
            wired=wired,
            values={"p": "{{ imports.p }}"},
        )
    )
    assert (
        await tenant.fails("app", "helm")
        == "app/main: helm: execution error at (app/templates/it.yaml:1:3): bad password ***"
    )
    await tenant.put(app(chart(), name="--post-renderer=x"))
    await tenant.fails("app", "config.name")


async def test_the_metrics_server_chart_installs_upgrades_and_uninstalls(tenant, remote, corpus):
    def addon(version):
        (packed,) = (corpus / "cluster-stacks" / f"docker-ferrol-1-27-{version}").glob(
            "*-cluster-addon-*.tgz"
        )
        files = unpack(packed.read_bytes()).subfolder(
            "docker-ferrol-1-27-cluster-addon/charts/metrics-server"
        )
        return app(
            files.to_inline(),
            wired={"target": "remote"},
            name="metrics-server",
            values={"replicas": int(version[1])},
        )

    service = "apiregistration.k8s.io/v1:APIService", "v1beta1.metrics.k8s.io"
    await tenant.deploy(addon("v1"))
    assert await remote.get(*service)
    await tenant.deploy(addon("v2"))
    assert (await remote.get("Deployment", "metrics-server"))["status"]["readyReplicas"] == 2
    await tenant.uninstall("app")
    assert await remote.get(*service) is None
    assert await remote.all("Deployment") == await remote.all("Service") == []
