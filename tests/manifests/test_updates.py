"""Tests that an update gets from the live object to the manifest, whoever has made or changed the object."""

import base64
import json
import ssl
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.apply.operations.write import Write
from landscaper.kube.client import Client
from tests.builders import (
    as_file,
    blueprint,
    claim,
    config_map,
    crd,
    installation,
    item,
    kube,
    unplaced,
    workload,
)
from tests.remotes import serving

ADMISSION = "admissionregistration.k8s.io/v1"
WEBHOOKS = f"{ADMISSION}:ValidatingWebhookConfiguration"
FLUX = "kustomize.toolkit.fluxcd.io"
FROM_FIELD = {"valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}


def app(*objects, **config):
    config = {"readinessChecks": {"disableDefault": True}, **config}
    main = item("main", config_map("canary", alive="yes"), *objects, **config)
    return installation("app", blueprint(main), prune="always")


def deployment(name="it", container=None, pod=None, **spec):
    obj = workload(name, **spec)
    obj["spec"]["template"]["spec"]["containers"][0].update(container or {})
    obj["spec"]["template"]["spec"].update(pod or {})
    return obj


def container_of(obj):
    return obj["spec"]["template"]["spec"]["containers"][0]


def marked(obj, section="annotations", **marks):
    return obj | {"metadata": obj["metadata"] | {section: {f"{FLUX}/{k}": v for k, v in marks.items()}}}


def webhooks(name, url="https://127.0.0.1:1/", certificate="", resources=("unused",), **fields):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": list(resources)}
    webhook = {
        "name": "check.example.com",
        "clientConfig": {"url": url, "caBundle": certificate},
        "rules": [rule],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return unplaced(kube(ADMISSION, "ValidatingWebhookConfiguration", name, webhooks=[webhook | fields]))


async def made_by(tenant, manager, obj, applies=False):
    kind, key = await tenant.locate(f"{obj['apiVersion']}:{obj['kind']}", obj["metadata"]["name"])
    write = tenant.client.apply if applies else tenant.client.create
    return await write(kind, obj | {"metadata": obj["metadata"] | key._asdict()}, manager)


async def after_drift_check(tenant):
    await tenant.patch("ConfigMap", "canary", {"data": {"alive": "no"}})
    await tenant.holds("canary", alive="yes")


async def forced_run(tenant):
    [runs] = await tenant.runs("app")
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.until("Installation", "app", lambda obj: obj["status"]["run"]["number"] > runs)
    await tenant.succeeded("app")


async def planned(tenant, root):
    ran = await tenant.cli("plan", "-f", "-", "-o", "json", stdin=as_file(root))
    assert ran.status in (0, 2), ran.out + ran.err
    items = [one for each in json.loads(ran.out)["installations"] for one in each["items"]]
    return [(change["action"], change["subject"].split()[0]) for one in items for change in one["changes"]]


async def test_a_default_that_excludes_a_new_field_goes_in_the_same_write(tenant):
    await tenant.deploy(app(deployment(container={"image": "app"}, pod={"serviceAccountName": "default"})))
    before = await tenant.get("Deployment", "it")
    new = app(deployment(container={"image": "app:1"}, strategy={"type": "Recreate"}))
    assert await planned(tenant, new) == [("update", "Deployment")]
    await tenant.deploy(new)
    after = await tenant.get("Deployment", "it")
    assert after["spec"]["strategy"] == {"type": "Recreate"}
    assert container_of(after)["imagePullPolicy"] == "IfNotPresent"
    assert "serviceAccountName" not in after["spec"]["template"]["spec"]
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    rolled_out = await tenant.until(
        "Deployment",
        "it",
        lambda obj: obj["status"].get("observedGeneration") == obj["metadata"]["generation"],
    )
    assert rolled_out["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2"


async def test_a_field_of_another_tool_goes_if_it_excludes_ours(tenant):
    tools = ("kubectl-create", "some-other-tool")
    theirs = {"env": [{"name": "A", "value": "x"}], "ports": [{"name": "http", "containerPort": 80}]}
    ours = {
        "env": [{"name": "A"} | FROM_FIELD],
        "ports": [{"name": "http", "containerPort": 81, "protocol": "TCP"}],
    }
    made = [await made_by(tenant, tool, deployment(tool, theirs, minReadySeconds=1)) for tool in tools]
    await tenant.deploy(app(*(deployment(tool, ours) for tool in tools)))
    adopted = [await tenant.get("Deployment", tool) for tool in tools]
    assert all(container_of(each).items() >= ours.items() for each in adopted)
    assert [each["metadata"]["uid"] for each in adopted] == [each["metadata"]["uid"] for each in made]
    assert [each["spec"].get("minReadySeconds") for each in adopted] == [None, 1]

    edit = [{"op": "replace", "path": "/spec/template/spec/containers/0/env", "value": theirs["env"]}]
    for tool in tools:
        await tenant.patch("Deployment", tool, edit, manager=tool)
        await tenant.until("Deployment", tool, lambda obj: container_of(obj)["env"] == ours["env"])


async def test_an_object_without_managed_fields_is_adopted_while_its_controller_reacts(tenant):
    await made_by(tenant, "backup", deployment(minReadySeconds=1))
    await tenant.until("Deployment", "it", lambda obj: obj["metadata"].get("annotations"))
    await tenant.patch("Deployment", "it", {"metadata": {"managedFields": [{}]}})
    await tenant.deploy(app(deployment(container={"resources": {"limits": {"cpu": "1000m"}}})))
    adopted = await tenant.get("Deployment", "it")
    assert "minReadySeconds" not in adopted["spec"]
    assert "before-first-apply" not in [each["manager"] for each in adopted["metadata"]["managedFields"]]


async def test_a_controllers_lock_in_a_custom_resource_is_not_removed(tenant):
    group = f"{tenant.namespace}.example.com"
    definition = crd(group, size={"type": "integer"}, lock={"type": "string"})
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    schema["x-kubernetes-validations"] = [{"rule": "!has(self.lock) || self.size == 1", "message": "locked"}]
    await tenant.deploy(app(definition, kube(f"{group}/v1", "Widget", "it", spec={"size": 1})))
    await tenant.patch(f"{group}/v1:Widget", "it", {"spec": {"lock": "backup"}}, manager="operator")
    await tenant.put(app(definition, kube(f"{group}/v1", "Widget", "it", spec={"size": 2})))
    await tenant.fails("app", "locked")
    assert (await tenant.get(f"{group}/v1:Widget", "it"))["spec"] == {"size": 1, "lock": "backup"}


async def test_a_key_that_is_listed_twice_is_applied_as_kubectl_does(tenant):
    twice = [{"name": "PATH", "value": "/a"}, {"name": "PATH", "value": "$(PATH):/b"}]
    for variables in (twice, [*twice, {"name": "B", "value": "x"}], twice[:1], twice):
        await tenant.deploy(app(deployment(container={"env": variables}, replicas=0)))
        assert container_of(await tenant.get("Deployment", "it"))["env"] == variables
    await tenant.patch("Deployment", "it", {"spec": {"replicas": 1}}, manager="kubectl-edit")
    await tenant.until("Deployment", "it", lambda obj: obj["spec"]["replicas"] == 0)


async def test_a_controllers_field_stays_on_a_restored_object_with_a_key_listed_twice(tenant):
    twice = {"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}
    await made_by(tenant, "backup", deployment(container=twice, replicas=0))
    await tenant.patch("Deployment", "it", {"metadata": {"managedFields": [{}]}})
    await tenant.deploy(app(deployment(container=twice, replicas=0)))
    await tenant.patch("Deployment", "it", {"spec": {"minReadySeconds": 1}}, manager="operator")
    await forced_run(tenant)
    assert (await tenant.get("Deployment", "it"))["spec"]["minReadySeconds"] == 1


async def test_an_edit_during_an_update_is_not_returned_as_its_result(tenant):
    class Overtaken(Client):
        async def apply(self, *arguments, **options):
            applied = await super().apply(*arguments, **options)
            await tenant.patch("ConfigMap", "it", {"data": {"a": "edited"}}, manager="kubectl-edit")
            return applied

    live = await made_by(tenant, "kubectl-create", config_map("it", old="1"))
    kind, key = await tenant.locate("ConfigMap", "it")
    body = config_map("it", a="1") | {"metadata": key._asdict()}
    async with Overtaken(tenant.client.connection) as client:
        write = Write(client, kind, body, "landscaper:it", removes_leftovers=True, adopts=True)
        assert (await write.over(live, if_unchanged=True))["data"] == {"a": "1"}


async def test_an_edit_that_server_side_apply_cannot_read_is_repaired(tenant):
    await tenant.deploy(app(kube("v1", "ServiceAccount", "it", secrets=[{"name": "a"}])))
    await tenant.patch("ServiceAccount", "it", {"secrets": [{}]}, manager="kubectl-edit")
    await tenant.until("ServiceAccount", "it", lambda obj: obj["secrets"] == [{"name": "a"}])


async def test_a_misspelt_field_is_still_refused_and_the_secret_is_not_quoted(tenant):
    await made_by(tenant, "kubectl-create", kube("v1", "Secret", "it", data={"old": "aHVudGVyMg=="}))
    await tenant.put(app(kube("v1", "Secret", "it", data={"old": "aHVudGVyMg=="}, tpye="Opaque")))
    assert "aHVudGVyMg" not in await tenant.fails("app", "tpye")
    await tenant.put(app(kube("v1", "Secret", "new", data={"old": "aHVudGVyMg=="}, tpye="Opaque")))
    assert "aHVudGVyMg" not in await tenant.fails("app", "/new")


async def test_what_a_controller_fills_in_stays_through_repairs_and_runs(tenant):
    name, roles = tenant.namespace, "rbac.authorization.k8s.io/v1"
    selectors = [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]
    role = kube(roles, "ClusterRole", name, aggregationRule={"clusterRoleSelectors": selectors}, rules=[])
    storage = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/tmp"}}
    volume = kube(
        "v1", "PersistentVolume", name, spec=storage | {"claimRef": {"namespace": name, "name": "c"}}
    )
    exported = deployment(replicas=0)
    exported["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": "0"}
    objects = webhooks(name), webhooks(f"{name}-2", certificate="Cg=="), role, volume, exported

    def version(value):
        return app(*objects, config_map("filled", token="", own=value))

    await tenant.deploy(version("1"))
    injection = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]
    filled = [
        await tenant.patch(WEBHOOKS, name, injection, manager="cainjector"),
        await tenant.patch(WEBHOOKS, f"{name}-2", injection, manager="kubectl-patch"),
        await tenant.until(f"{roles}:ClusterRole", name, lambda obj: obj["rules"]),
        await tenant.patch("PersistentVolume", name, {"spec": {"claimRef": {"uid": "1"}}}, manager="binder"),
        await tenant.until(
            "Deployment", "it", lambda obj: "0" not in obj["metadata"]["annotations"].values()
        ),
    ]
    await tenant.patch(
        "ConfigMap", "filled", {"data": {"token": "issued", "own": "edited"}}, manager="issuer"
    )
    await tenant.holds("filled", token="issued", own="1")
    await after_drift_check(tenant)
    assert await planned(tenant, version("2")) == [("update", "ConfigMap")]
    await tenant.deploy(version("2"))
    assert await tenant.data("filled") == {"token": "issued", "own": "2"}
    for before in filled:
        after = await tenant.get(f"{before['apiVersion']}:{before['kind']}", before["metadata"]["name"])
        for field in ("webhooks", "rules", "spec"):
            assert after.get(field) == before.get(field)
        assert after["metadata"]["annotations"] == before["metadata"]["annotations"]
        assert after["metadata"].get("generation") == before["metadata"].get("generation")


async def test_what_others_put_into_a_secret_outlasts_repairs_runs_and_adoption(tenant):
    def shipped(name, **data):
        return kube("v1", "Secret", name, **{"data": data} if data else {})

    filled = {"key": "c2VjcmV0"}
    secrets = {
        "argocd-server": shipped("argo", own="MQ=="),
        "kubectl-patch": shipped("blank", own="MQ==", key=""),
        "kubectl-client-side-apply": shipped("adopted", own="MQ=="),
        "operator": shipped("restored", key=""),
    }
    await made_by(tenant, "helm", shipped("adopted", own="MQ==", dropped="MQ=="))
    await tenant.patch("Secret", "adopted", {"data": filled}, manager="kubectl-client-side-apply")
    await tenant.deploy(app(*secrets.values()))
    assert await tenant.data("adopted", "Secret") == {"own": "MQ=="} | filled
    for manager, obj in secrets.items():
        await tenant.patch("Secret", obj["metadata"]["name"], {"data": filled}, manager=manager)
    await tenant.patch("Secret", "restored", {"metadata": {"managedFields": [{}]}})
    await tenant.patch("Secret", "blank", {"data": {"own": "Mg=="}}, manager="kubectl-edit")
    await tenant.until("Secret", "blank", lambda obj: obj["data"]["own"] == "MQ==")
    for _ in range(2):
        await forced_run(tenant)
    for obj in secrets.values():
        assert await tenant.data(obj["metadata"]["name"], "Secret") == obj.get("data", {}) | filled


@pytest.mark.parametrize("restorer", ["no manager", "kubectl-create"])
async def test_a_restored_object_keeps_what_controllers_had_set_and_can_still_drop_a_field(tenant, restorer):
    await tenant.deploy(app(deployment(paused=True, minReadySeconds=1), drift="ignore"))
    copy = await tenant.patch("Deployment", "it", {"spec": {"replicas": 3}}, manager="scaler")
    if restorer == "no manager":
        await tenant.patch("Deployment", "it", {"metadata": {"managedFields": [{}]}})
    else:
        await tenant.delete("it", "Deployment")
        metadata = {name: copy["metadata"][name] for name in ("name", "labels", "annotations")}
        await made_by(tenant, restorer, copy | {"metadata": metadata})
    await forced_run(tenant)
    await tenant.deploy(app(deployment(paused=True), drift="ignore"))
    spec = (await tenant.get("Deployment", "it"))["spec"]
    assert (spec["replicas"], spec.get("minReadySeconds")) == (3, None)


async def test_a_finalizer_from_admission_is_there_throughout_an_adoption(tenant):
    await made_by(tenant, "kubectl-create", claim("it"))
    ours = claim("it")
    ours["metadata"]["finalizers"] = ["example.com/own"]
    async with tenant.history("PersistentVolumeClaim") as changes:
        await tenant.deploy(app(ours))
    finalizers = [obj["metadata"]["finalizers"] for _, obj in changes]
    assert "example.com/own" in finalizers[-1]
    assert all("kubernetes.io/pvc-protection" in each for each in finalizers)


async def test_a_controllers_keys_are_not_removed_to_make_room_in_a_secret(tenant):
    await made_by(tenant, "operator", kube("v1", "Secret", "it", stringData={"theirs": "x" * (2**20 - 10)}))
    await tenant.put(app(kube("v1", "Secret", "it", stringData={"ours": "x" * 20})))
    await tenant.fails("app", "Too long")
    assert list(await tenant.data("it", "Secret")) == ["theirs"]


@pytest.mark.parametrize("way", ["mergeOverwrite", "patchAfterDeployment", "patchBeforeDelete"])
async def test_a_refused_patch_does_not_quote_the_secret(tenant, way):
    await made_by(tenant, "operator", kube("v1", "Secret", "it", data={"theirs": "aHVudGVyMg=="}))
    obj, mistake = kube("v1", "Secret", "it"), {"data": {"ours": "plain text!"}}
    if way == "mergeOverwrite":
        await tenant.put(app(obj | mistake, updateStrategy=way))
    elif way == "patchAfterDeployment":
        await tenant.put(app({"manifest": obj, way: mistake}))
    else:
        await tenant.deploy(app({"manifest": obj, way: mistake}))
        await tenant.delete("app")
    assert "aHVudGVyMg" not in await tenant.says("app", "illegal base64")


async def test_a_webhook_that_its_controller_has_made_binding_stays_so(tenant):
    injected, edited = tenant.namespace, f"{tenant.namespace}-2"
    await tenant.deploy(app(*(webhooks(name, failurePolicy="Ignore") for name in (injected, edited))))
    binding = {"op": "add", "path": "/webhooks/0/failurePolicy", "value": "Fail"}
    injection = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}
    before = await tenant.patch(WEBHOOKS, injected, [injection, binding], manager="pilot-discovery")
    await tenant.patch(WEBHOOKS, edited, [binding], manager="dashboard")
    await tenant.until(WEBHOOKS, edited, lambda obj: obj["webhooks"][0]["failurePolicy"] == "Ignore")
    await forced_run(tenant)
    assert await tenant.get(WEBHOOKS, injected) == before


async def test_filling_in_by_hand_or_granting_access_is_drift(tenant):
    policy = kube("networking.k8s.io/v1", "NetworkPolicy", "it", spec={"podSelector": {}, "ingress": []})
    policy["metadata"]["finalizers"] = ["example.com/own"]
    await tenant.deploy(app(policy, config_map("it", a="")))
    await tenant.patch("ConfigMap", "it", {"data": {"a": "by hand"}}, manager="kubectl-edit")
    await tenant.holds("it", a="")
    policies = "networking.k8s.io/v1:NetworkPolicy"
    await tenant.patch(policies, "it", {"spec": {"ingress": [{}]}}, manager="dashboard")
    await tenant.until(policies, "it", lambda obj: not obj["spec"].get("ingress"))
    await tenant.patch(policies, "it", {"metadata": {"finalizers": None}})
    await tenant.until(policies, "it", lambda obj: obj["metadata"].get("finalizers"))


async def test_terms_that_the_cluster_adds_to_a_selector_stay_and_our_own_still_change(tenant):
    def terms(*keys):
        return [{"key": key, "operator": "DoesNotExist"} for key in keys]

    def version(*keys):
        selector = {"namespaceSelector": {"matchExpressions": terms(*keys)}} if keys else {}
        return app(webhooks(tenant.namespace, **selector))

    def selected(obj):
        selector = obj["webhooks"][0]["namespaceSelector"]
        return [each["key"] for each in selector.get("matchExpressions", ())] + [
            *selector.get("matchLabels", ())
        ]

    async def select(manager, *keys):
        value = {"matchExpressions": terms(*keys), "matchLabels": {"added-by": manager}}
        patch = [{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": value}]
        return await tenant.patch(WEBHOOKS, tenant.namespace, patch, manager=manager)

    await tenant.deploy(version("a", "b"))
    enforced = await select("admissionsenforcer", "a", "b", "control-plane")
    await after_drift_check(tenant)
    await forced_run(tenant)
    assert (await tenant.get(WEBHOOKS, tenant.namespace))["metadata"]["generation"] == enforced["metadata"][
        "generation"
    ]
    for keys in (("a", "c"), ()):
        await tenant.deploy(version(*keys))
        await after_drift_check(tenant)
        assert selected(await tenant.get(WEBHOOKS, tenant.namespace)) == [*keys, "control-plane", "added-by"]
    await tenant.deploy(version("a"))
    await select("kubectl-edit", "a", "by-hand")
    await tenant.until(WEBHOOKS, tenant.namespace, lambda obj: selected(obj) == ["a"])


async def test_replicas_are_ours_again_once_the_autoscaler_is_dropped(tenant):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "it"}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 2}
    autoscaler = kube("autoscaling/v2", "HorizontalPodAutoscaler", "it", spec=spec)
    await tenant.deploy(app(deployment(replicas=1), autoscaler))
    await tenant.until("Deployment", "it", lambda obj: obj["spec"]["replicas"] == 2)
    await forced_run(tenant)
    assert (await tenant.get("Deployment", "it"))["spec"]["replicas"] == 2
    await tenant.deploy(app(deployment(replicas=0)))
    await tenant.until("Deployment", "it", lambda obj: obj["spec"]["replicas"] == 0)


async def test_an_object_moves_to_an_api_version_with_a_new_default(tenant):
    group, number = f"{tenant.namespace}.example.com", {"type": "integer"}
    old = crd(group, size=number, depth=number)
    newer = crd(group, size=number, depth=number, mode={"type": "string", "default": "fast"})
    v1, v2 = old["spec"]["versions"][0] | {"storage": False}, newer["spec"]["versions"][0] | {"name": "v2"}
    both = old | {"spec": old["spec"] | {"versions": [v1, v2]}}

    def widget(version, **spec):
        return kube(f"{group}/{version}", "Widget", "it", spec=spec)

    async def write_as_an_old_controller(value):
        labels = {"metadata": {"labels": {"seen": value}}}
        await tenant.patch(f"{group}/v1:Widget", "it", labels, manager="operator")

    await tenant.deploy(app(old, widget("v1", size=1, depth=1)))
    uid = await tenant.uid(f"{group}/v1:Widget", "it")
    for spec in ({"size": 2, "depth": 1}, {"size": 3, "depth": 2}, {"size": 4}):
        await write_as_an_old_controller(str(spec["size"]))
        await tenant.deploy(app(both, widget("v2", **spec)))
        stored = await tenant.get(f"{group}/v2:Widget", "it")
        assert (stored["spec"], stored["metadata"]["uid"]) == (spec | {"mode": "fast"}, uid)
    await write_as_an_old_controller("last")
    assert await planned(tenant, app(both, widget("v2", size=5))) == [("update", "Widget")]
    await tenant.patch(f"{group}/v1:Widget", "it", {"spec": {"size": 9}}, manager="kubectl-edit")
    await tenant.until(f"{group}/v2:Widget", "it", lambda obj: obj["spec"]["size"] == 4)


async def test_a_field_may_change_its_type_together_with_its_crd(tenant):
    group = f"{tenant.namespace}.example.com"
    for kind, spec in (
        ("integer", {"size": 1, "old": 1}),
        ("string", {"size": "big"}),
        ("string", {"old": 2}),
    ):
        definition = crd(group, size={"type": kind}, old={"type": "integer"})
        await tenant.deploy(app(definition, kube(f"{group}/v1", "Widget", "it", spec=spec)))
        assert (await tenant.get(f"{group}/v1:Widget", "it"))["spec"] == spec


@asynccontextmanager
async def admission_server(tenant):
    """Yields its URL and CA. It denies what is sent to /deny, and allows the rest."""

    async def review(request):
        response = {"uid": (await request.json())["request"]["uid"], "allowed": request.path != "/deny"}
        answer = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.json_response(answer)

    pki, tls = tenant.plane.folder / "pki", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    async with serving(review, tls) as port:
        yield f"https://127.0.0.1:{port}", base64.b64encode((pki / "ca.crt").read_bytes()).decode()


@pytest.mark.parametrize("fix", ["changed", "dropped"])
async def test_a_refusal_by_the_items_own_webhook_does_not_block_its_fix(tenant, fix):
    async with admission_server(tenant) as (url, certificate):

        def webhook(path):
            selector = {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}}
            return webhooks(
                tenant.namespace, url + path, certificate, ["configmaps"], namespaceSelector=selector
            )

        await tenant.deploy(app(config_map("it", a="1"), webhook("/deny")))
        await tenant.refuses("ConfigMap", "it")
        fixed = [webhook("/allow")] if fix == "changed" else []
        await tenant.deploy(app(config_map("it", a="2"), *fixed))
        assert await tenant.data("it") == {"a": "2"}
        await tenant.delete("app")
        await tenant.gone("app")


async def test_a_policy_that_is_fixed_and_a_quota_that_is_dropped_do_not_block_their_version(tenant):
    def policy(expression):
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["UPDATE"],
            "resources": ["configmaps"],
        }
        selector = {"matchLabels": {"kubernetes.io/metadata.name": name}}
        spec = {
            "matchConstraints": {"namespaceSelector": selector, "resourceRules": [rule]},
            "validations": [{"expression": expression}],
        }
        binding = {"policyName": name, "validationActions": ["Deny"]}
        return (
            kube(ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec),
            kube(ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
        )

    name, quota = (
        tenant.namespace,
        kube("v1", "ResourceQuota", "it", spec={"hard": {"count/serviceaccounts": "1"}}),
    )
    await tenant.deploy(app(config_map("it", a="1"), *policy("false"), quota))
    await tenant.refuses("ConfigMap", "it")
    await tenant.until(
        "ResourceQuota", "it", lambda obj: obj["status"].get("used") == {"count/serviceaccounts": "1"}
    )
    await tenant.deploy(app(config_map("it", a="2"), kube("v1", "ServiceAccount", "second"), *policy("true")))
    assert await tenant.data("it") == {"a": "2"}


async def test_an_invalid_object_holds_back_the_later_stages(tenant):
    await tenant.put(app(config_map("it", **{"bad key": "x"}), deployment()))
    await tenant.fails("app", "a valid config key")
    assert await tenant.get("Deployment", "it") is None


async def test_fields_that_flux_or_argo_cd_applied_go_when_a_version_drops_them(tenant):
    tools = {"kustomize-controller": True, "helm-controller": False, "argocd-controller": True}
    tools["argocd-application-controller"] = False
    for tool, applies in tools.items():
        metadata = {"labels": {"tracked-by": tool}, "finalizers": ["example.com/theirs"]}
        await made_by(
            tenant, tool, kube("v1", "ConfigMap", tool, metadata=metadata, data={"a": "1", "b": "1"}), applies
        )
    await tenant.deploy(app(*(config_map(tool, a="1", b="1") for tool in tools)))
    await tenant.deploy(app(*(config_map(tool, a="1") for tool in tools)))
    for tool in tools:
        stored = await tenant.get("ConfigMap", tool)
        assert (stored["data"], list(stored["metadata"]["labels"])) == ({"a": "1"}, [names.MANAGED])
        assert stored["metadata"]["finalizers"] == ["example.com/theirs"]


async def test_flux_marks_say_how_an_object_is_applied(tenant):
    def version(value):
        return app(
            marked(config_map("once", a=value), ssa="IfNotPresent"),
            marked(config_map("disabled", a=value), reconcile="disabled"),
            marked(config_map("ignored", a=value), "labels", ssa="Ignore"),
            marked(config_map("merged", a=value), ssa="Merge"),
            marked(config_map("forced", a=value) | {"immutable": True}, force="enabled"),
            config_map("paused", a=value),
        )

    await tenant.deploy(version("1"))
    await tenant.annotate("paused", f"{FLUX}/reconcile", "disabled", "ConfigMap")
    for name in ("once", "merged", "paused"):
        edit = {"data": {"b" if name == "merged" else "a": "edited"}}
        await tenant.patch("ConfigMap", name, edit, manager="kubectl-edit")
    await after_drift_check(tenant)
    assert sorted(await planned(tenant, version("2"))) == [("replace", "ConfigMap"), ("update", "ConfigMap")]
    await tenant.deploy(version("2"))
    found = {obj["metadata"]["name"]: obj["data"] for obj in await tenant.all("ConfigMap")}
    assert {name: data for name, data in found.items() if "a" in data} == {
        "once": {"a": "edited"},
        "merged": {"a": "2", "b": "edited"},
        "forced": {"a": "2"},
        "paused": {"a": "edited"},
    }
    await tenant.annotate("paused", f"{FLUX}/reconcile", None, "ConfigMap")
    await tenant.holds("paused", a="2")
    await tenant.delete("once", "ConfigMap")
    await tenant.holds("once", a="2")
