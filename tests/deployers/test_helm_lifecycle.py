"""Tests of a release's revisions, hook timing and options, where `helm` has no equal to compare with."""

import json

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.api.meta.base import Key
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.jobs.storage import State
from landscaper.sources.build.checkouts import write_folder
from tests.builders import (
    as_file,
    blueprint,
    chart,
    claim,
    config_map,
    crd,
    hook,
    installation,
    job,
    kube,
    pod,
    typed_item,
    unplaced,
    workload,
)
from tests.differential.releases import helm
from tests.tenant import Tenant

SIMULATE = f"{names.GROUP}/simulate"
STEP = "{{ if .Release.IsInstall }}install{{ else }}upgrade{{ end }}"
NUMBERED = unplaced(config_map("{{ .Release.Name }}-{{ .Release.Revision }}", step=STEP))
WEB = unplaced(workload("web", simulate="{{ .Values.web }}"))
ATOMIC = {"install": {"atomic": True}, "upgrade": {"atomic": True}}


def app(files, values=None, options=None, timeout=None, **config):
    config = {"name": "release", "namespace": "{{ installation.namespace }}", "values": values or {}} | config
    config |= {"helmDeploymentConfig": options} if options else {}
    item = typed_item("helm", source={"path": "chart"}, timeout=timeout) | {"config": config}
    return installation("app", blueprint(item, files={"chart": files}))


def trace(phase):
    """A hook that leaves a ConfigMap behind."""
    return hook(config_map(f"{phase}.{{{{ .Release.Name }}}}.{{{{ .Release.Revision }}}}"), phase)


async def config_maps(place):
    return {each["metadata"]["name"] for each in await place.all("ConfigMap")} - {"kube-root-ca.crt"}


async def force(tenant):
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")


async def let_web_get_ready(tenant):
    await tenant.until("Deployment", "web", lambda obj: obj and obj["status"].get("replicas"))
    (name,) = (
        each["metadata"]["name"] for each in await tenant.all("Pod") if "web" in each["metadata"]["name"]
    )
    await tenant.annotate(name, SIMULATE, None, "Pod")
    return name


async def test_a_workload_may_need_one_post_hook_while_another_needs_the_workload(tenant):
    files = chart(
        web=WEB,
        account=hook(kube("v1", "ServiceAccount", "hooks"), "post-install", -1, "hook-succeeded"),
        migrate=hook(job("migrate"), "post-install"),
        smoke=hook(pod("smoke", "hang"), "post-install", 1),
    )
    await tenant.put(app(files, {"web": "hang"}))
    early = await tenant.until("Pod", "smoke")
    migration = await tenant.get("Job", "migrate")
    assert migration["status"]["succeeded"]
    assert not (await tenant.get("Deployment", "web"))["status"].get("readyReplicas")
    await tenant.annotate("smoke", SIMULATE, "fail", "Pod")
    message = await tenant.says("app", "It runs again once the objects are ready; waiting for Deployment")
    assert f"post-install hook: Pod {tenant.namespace}/smoke has failed" in message

    await let_web_get_ready(tenant)
    await tenant.until("Pod", "smoke", lambda obj: obj and obj["metadata"]["uid"] != early["metadata"]["uid"])
    assert (await tenant.get("Deployment", "web"))["status"]["readyReplicas"]
    assert await tenant.get("ServiceAccount", "hooks")
    await tenant.annotate("smoke", SIMULATE, None, "Pod")
    await tenant.succeeded("app")
    assert await tenant.uid("Job", "migrate") == migration["metadata"]["uid"]


async def test_with_wait_the_post_hooks_start_once_the_objects_are_ready(tenant):
    files = chart(web=WEB, after=trace("post-install"))
    await tenant.put(app(files, {"web": "hang"}, {"install": {"wait": True}}))
    name = await let_web_get_ready(tenant)
    await tenant.succeeded("app")
    web, after = await tenant.get("Pod", name), await tenant.get("ConfigMap", "post-install.release.1")
    assert int(after["metadata"]["resourceVersion"]) > int(web["metadata"]["resourceVersion"])


async def test_an_install_is_repeated_until_its_hooks_have_run(tenant):
    gate = hook(pod("gate", "{{ .Values.gate }}"), "post-install")
    files = chart(it=NUMBERED, web=WEB, gate=gate, before=trace("pre-upgrade"))
    await tenant.put(app(files, {"gate": "fail", "web": "ok"}))
    await tenant.fails("app", "post-install hook")
    await tenant.put(app(files, {"gate": "ok", "web": "hang"}))
    await tenant.until("Pod", "gate", lambda obj: obj and obj["status"]["phase"] == "Succeeded")
    await tenant.says("app", "waiting for Deployment")
    assert await tenant.data("release-2") == {"step": "install"}
    await tenant.deploy(app(files, {"gate": "ok", "web": "ok"}))
    assert await config_maps(tenant) == {"release-3", "pre-upgrade.release.3"}


async def test_a_change_counts_as_a_revision_and_a_new_name_or_namespace_as_an_install(tenant):
    phases = "pre-install", "pre-upgrade", "pre-delete"
    refuse = hook(pod("refuse", '{{ if eq .Release.Name "bad" }}fail{{ end }}'), "pre-install", -1)
    files = chart(it=NUMBERED, refuse=refuse, **{phase: trace(phase) for phase in phases})
    await tenant.deploy(app(files, {"n": 1}))
    assert await tenant.data("release-1") == {"step": "install"}
    await tenant.deploy(app(files, {"n": 2}))
    await force(tenant)
    hooks = {"pre-install.release.1", "pre-upgrade.release.2"}
    assert await config_maps(tenant) == {"release-2", *hooks}

    await tenant.put(app(files, {"n": 2}, name="bad"))
    await tenant.fails("app", "pre-install hook")
    await tenant.deploy(app(files, {"n": 2}))
    assert await tenant.data("release-3") == {"step": "upgrade"}

    await tenant.deploy(app(files, {"n": 2}, name="new"))
    hooks |= {"pre-upgrade.release.3", "pre-install.new.1"}
    assert await config_maps(tenant) == {"new-1", *hooks}
    there = Tenant(tenant.plane, f"{tenant.namespace}-there")
    await there.put(kube("v1", "Namespace", there.namespace))
    await there.until("ServiceAccount", "default")
    await tenant.deploy(app(files, {"n": 2}, name="new", namespace=there.namespace))
    assert (await config_maps(tenant), await config_maps(there)) == (hooks, {"new-1", "pre-install.new.1"})


async def test_a_release_of_helm_is_continued_and_can_be_rolled_back_to(tenant, tmp_path):
    gate = hook(pod("gate", "{{ .Values.gate }}"), "post-upgrade")
    files = chart(it=NUMBERED, gate=gate, back=trace("post-rollback"), files={"values.yaml": "gate: ok"})
    write_folder(Folder.from_inline(files), tmp_path / "chart")
    await tenant.until("ServiceAccount", "default")
    for verb in ("install", "upgrade"):
        ran = await helm(tenant.plane, tmp_path, verb, "release", "./chart", "-n", tenant.namespace)
        assert ran.status == 0, ran.err
    uid = await tenant.uid("ConfigMap", "release-2")
    await tenant.put(app(files, {"gate": "fail"}, ATOMIC))
    await tenant.fails("app", "the release was rolled back to revision 2")
    assert await config_maps(tenant) == {"release-2", "post-rollback.release.2"}
    assert await tenant.uid("ConfigMap", "release-2") == uid
    await tenant.deploy(app(files))
    assert await config_maps(tenant) == {"release-5", "post-rollback.release.2"}


async def test_what_an_earlier_version_has_stored_keeps_its_revision_and_runs_no_hook(tenant):
    files = chart(it=NUMBERED, both=hook(config_map("both"), "post-install,test"), up=trace("pre-upgrade"))
    await tenant.deploy(app(files))
    await tenant.delete("both", "ConfigMap")
    state = State(tenant.client, Key(tenant.namespace, names.part_name("app", "main")))
    stored = await state.load()
    release = stored["notes"]["release"]
    # Version 0.2.0 stored these fields, and left out every hook that is also a test.
    stored["notes"]["release"] = {
        key: release[key] for key in ("inputs", "namespace", "upgrade", "installed")
    }
    stored["notes"]["release"]["objects"] = [obj for obj in release["objects"] if "test" not in str(obj)]
    await state.save(stored)
    await force(tenant)
    assert await config_maps(tenant) == {"release-1"}
    await tenant.deploy(app(files, {"n": 2}))
    assert await config_maps(tenant) == {"release-2", "pre-upgrade.release.2"}


async def test_a_forced_run_keeps_what_a_chart_renders_only_while_it_is_missing(tenant):
    missing = '{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "NAME") }}'
    once = f"{missing.replace('NAME', 'once')}\n{yaml.dump(unplaced(config_map('once')))}{{{{ end }}}}"
    guard = missing.replace("NAME", "taken") + '{{ else }}{{ fail "it is installed already" }}{{ end }}'
    await tenant.deploy(app(chart(once=once, guard=guard)))
    await force(tenant)
    await tenant.put(config_map("taken"))
    await force(tenant)
    assert await config_maps(tenant) == {"once", "taken"}


async def test_atomic_rolls_back_after_a_timeout_and_asks_before_it_deletes_data(tenant):
    data = f"{{{{ if .Release.IsUpgrade }}}}\n{yaml.dump(unplaced(claim('data')))}{{{{ end }}}}"
    files = chart(it=NUMBERED, web=WEB, data=data)
    await tenant.deploy(app(files, {"web": "ok"}, ATOMIC))
    await tenant.put(app(files, {"web": "hang"}, ATOMIC, timeout="15s"))
    message = await tenant.says(
        "app", f"deleting PersistentVolumeClaim {tenant.namespace}/data would destroy"
    )
    assert "rolling back after this failure: timed out after 15s" in message
    web = await tenant.get("Deployment", "web")
    assert web["spec"]["template"]["metadata"]["annotations"][SIMULATE] == "ok"
    assert "deletionTimestamp" not in (await tenant.get("PersistentVolumeClaim", "data"))["metadata"]
    await tenant.approve("app")
    assert "timed out after 15s" in await tenant.fails("app", "the release was rolled back to revision 1")
    assert (await config_maps(tenant), await tenant.all("PersistentVolumeClaim")) == ({"release-1"}, [])


async def test_a_rollback_that_fails_or_has_no_revision_to_go_to_says_so(tenant):
    refused = hook(config_map("{{ .Values.hook }}"), "post-upgrade")
    files = chart(it=NUMBERED, refused=refused, back=hook(config_map("Invalid"), "pre-rollback"))
    await tenant.deploy(app(files, {"hook": "valid"}))
    await tenant.put(app(files, {"hook": "Invalid"}, ATOMIC))
    assert "post-upgrade hook" in await tenant.fails("app", "the rollback has failed too: pre-rollback hook")
    await tenant.put(app(files, {"hook": "Invalid-too"}))
    await tenant.fails("app", "Invalid-too")
    await tenant.put(app(files, {"hook": "Invalid"}, ATOMIC))
    await tenant.fails("app", "no revision that has succeeded is stored to roll back to")
    assert "release-1" in await config_maps(tenant)


async def test_force_recreates_an_object_and_asks_if_it_holds_data(tenant):
    fixed = unplaced(config_map("fixed", v="{{ .Values.v }}")) | {"immutable": True}
    data = unplaced(claim("data"))
    data["spec"]["storageClassName"] = "{{ .Values.class }}"
    files, forced = chart(fixed=fixed, data=data), {"upgrade": {"force": True}}
    await tenant.deploy(app(files, {"v": "a", "class": "a"}))
    await tenant.put(app(files, {"v": "b", "class": "a"}, {"install": {"force": True}}))
    await tenant.fails("app", "immutable")
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.put(app(files, {"v": "b", "class": "b"}, forced))
    await tenant.says("app", f"replacing PersistentVolumeClaim {tenant.namespace}/data would destroy data")
    assert await tenant.data("fixed") == {"v": "b"}
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid


async def test_hooks_that_hold_data_share_a_name_or_come_in_a_list(tenant):
    there = Tenant(tenant.plane, f"{tenant.namespace}-there")
    await there.put(kube("v1", "Namespace", there.namespace))
    twin = hook(config_map("twin"), "pre-install")
    listed = {"apiVersion": "v1", "kind": "List", "items": [unplaced(config_map("listed"))]}
    files = chart(
        data=hook(claim("data"), "pre-install,pre-upgrade"),
        here=twin,
        there=twin | {"metadata": twin["metadata"] | {"namespace": there.namespace}},
        listed=listed | {"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}},
        member=listed | {"items": [hook(config_map("plain"), "pre-delete")]},
    )
    await tenant.deploy(app(files))
    assert (await config_maps(tenant), await config_maps(there)) == ({"twin", "plain"}, {"twin"})
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.deploy(app(files, {"n": 2}))
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid
    assert await config_maps(tenant) == {"twin", "plain", "listed"}


async def test_a_plan_counts_on_the_charts_crds_and_exports_see_the_values_of_subcharts(tenant):
    group = f"{tenant.namespace}.example.com"
    has = f'.Capabilities.APIVersions.Has "{group}/v1/Widget"'
    sub = chart(files={"values.yaml": "port: 80", "crds": {"a.yaml": yaml.dump(unplaced(crd(group)))}})
    files = chart(
        guard=f'{{{{ if not ({has}) }}}}{{{{ fail "no CRD" }}}}{{{{ end }}}}',
        files={"charts": {"sub": sub | {"Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}"}}},
    )
    root = app(files, exportsFromManifests=[{"key": "port", "jsonPath": ".Values.sub.port"}])
    ran = await tenant.cli("plan", "-f", "-", "-o", "json", stdin=as_file(root))
    (planned,) = json.loads(ran.out)["installations"][0]["items"]
    assert [each["subject"] for each in planned["changes"]] == [f"CustomResourceDefinition widgets.{group}"]
    await tenant.deploy(root)
    exports = (await tenant.get("DeployItem", "app/main"))["status"]["exportRef"]["name"]
    assert json.loads(content_of(await tenant.get("Secret", exports))["config"]) == {"port": 80}


async def test_an_upgrade_keeps_the_certificate_in_a_crd_and_gets_its_revision_past_helmignore(tenant):
    definition = unplaced(crd(f"{tenant.namespace}.example.com"))
    place = "CustomResourceDefinition", definition["metadata"]["name"]
    client = {"url": "https://127.0.0.1:1/", "caBundle": ""}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    others = {"crds": {"crd.yaml": yaml.dump(definition)}, ".helmignore": "landscaper*\n"}
    files = chart(numbered=NUMBERED, files=others)
    await tenant.deploy(app(files, {"n": 1}))
    (cluster,) = yaml.load(tenant.plane.kubeconfig.read_text())["clusters"]
    path = "/spec/conversion/webhook/clientConfig/caBundle"
    injection = {"op": "add", "path": path, "value": cluster["cluster"]["certificate-authority-data"]}
    injected = await tenant.patch(*place, [injection], manager="cainjector")
    await tenant.deploy(app(files, {"n": 2}))
    assert (await tenant.get(*place))["spec"] == injected["spec"]
    assert await config_maps(tenant) == {"release-2"}


async def test_a_forced_run_keeps_a_name_that_holds_the_time(tenant):
    await tenant.deploy(app(chart(stamped=unplaced(config_map("at-{{ now | unixEpoch }}")))))
    installed = await config_maps(tenant)
    # The first of these runs may fall into the second of the install.
    for _ in range(2):
        await force(tenant)
    assert await config_maps(tenant) == installed


async def test_an_older_copy_in_crds_does_not_take_fields_from_a_crd_that_others_use(tenant):
    def definition(kind, fields):
        properties = {name: {"type": "string"} for name in fields}
        return unplaced(crd(f"{tenant.namespace}.example.com", kind, **properties))

    def shipping(**fields):
        crds = {f"{kind}.yaml": yaml.dump(definition(kind, each)) for kind, each in fields.items()}
        return app(chart(numbered=NUMBERED, files={"crds": crds}))

    async def fields_of(kind):
        live = await tenant.get("CustomResourceDefinition", definition(kind, "")["metadata"]["name"])
        schema = live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        return "".join(schema["properties"]["spec"]["properties"])

    await tenant.put(definition("Foreign", "ab"))
    await tenant.deploy(shipping(Foreign="a", Own="ab"))
    assert await fields_of("Foreign") == "ab"
    await tenant.deploy(shipping(Foreign="abc", Own="a"))
    assert [await fields_of("Foreign"), await fields_of("Own")] == ["abc", "a"]
