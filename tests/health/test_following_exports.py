"""Tests that an export follows the object that it is read from, without a job."""

import json

from tests.builders import (
    blueprint,
    chart,
    child,
    config_map,
    hook,
    installation,
    item,
    kube,
    relay,
    secret,
    typed_item,
    unplaced,
)

HERE = "{{ installation.namespace }}"


def read(key, path, kind, name, api_version="v1", **more):
    named = {"apiVersion": api_version, "kind": kind, "name": name, "namespace": HERE}
    return {"key": key, "jsonPath": path, "fromResource": named} | more


def exporter(*exports, objects=(), **config):
    main = item("main", config_map("own", edited="no"), *objects, exports={"exports": exports}, **config)
    keys = [export["key"] for export in exports]
    files = blueprint(main, exports={key: f"{{{{ deployitems.main.{key} }}}}" for key in keys})
    return installation("app", files, exports={key: key for key in keys})


async def exports(tenant, key, value):
    await tenant.until("DataObject", key, lambda obj: obj and obj.get("data") == value)


async def export_updates(tenant):
    return (await tenant.get("DeployItem", "app/main"))["status"].get("exportUpdates", 0)


async def test_an_address_in_a_status_reaches_importers_and_repairs_no_drift(tenant):
    async def assign(*addresses):
        status = {"loadBalancer": {"ingress": [{"ip": address} for address in addresses]}}
        await tenant.patch("networking.k8s.io/v1:Ingress", "front", {"status": status}, subresource="status")

    backend = {"service": {"name": "front", "port": {"number": 80}}}
    ingress = kube("networking.k8s.io/v1", "Ingress", "front", spec={"defaultBackend": backend})
    address = read("address", ".status.loadBalancer.ingress[0].ip", "Ingress", "front", ingress["apiVersion"])
    edited = read("edited", ".data.edited", "ConfigMap", "own")
    await tenant.put(exporter(address, edited, objects=[ingress], drift="report"))
    await tenant.until("networking.k8s.io/v1:Ingress", "front")
    await assign("192.0.2.1")
    await tenant.deploy(installation("dns", relay("dns", "address"), imports={"address": "address"}))
    job = await tenant.job_id("app/main")

    await assign()
    await tenant.patch("ConfigMap", "own", {"data": {"edited": "by hand"}})
    await exports(tenant, "edited", "by hand")
    assert (await tenant.exported("address"), await tenant.runs("dns")) == ("192.0.2.1", [1])

    await assign("192.0.2.2")
    await tenant.holds("dns", address="192.0.2.2")
    assert await tenant.data("own") == {"edited": "by hand"}
    assert (await tenant.job_id("app/main"), await export_updates(tenant)) == (job, 2)
    assert sum("-exports-" in one["metadata"]["name"] for one in await tenant.all("Secret")) == 1


async def test_a_secret_behind_a_reference_in_another_cluster_stays_sensitive(tenant, remote):
    await remote.put(config_map("pointer", to="first"), secret("first", word="one"))
    further = {"apiVersion": "v1", "kind": "Secret", "jsonPath": ".data.word"}
    word = read("word", ".data.to", "ConfigMap", "pointer", fromObjectRef=further, targetName="remote")
    await tenant.deploy(exporter(word, drift="ignore"))

    async def becomes(encoded):
        await tenant.until("DataObject", "word", lambda obj: obj["secretRef"] != sealed["secretRef"])
        assert await tenant.exported("word") == encoded
        await tenant.succeeded("app")
        public = [await tenant.all(kind) for kind in ("DataObject", "DeployItem", "Installation")]
        assert encoded not in json.dumps(public)

    sealed = await tenant.get("DataObject", "word")
    await remote.put(secret("second", word="swordfish"), config_map("pointer", to="second"))
    await becomes("c3dvcmRmaXNo")

    sealed = await tenant.get("DataObject", "word")
    await tenant.restart("deployer-manifest")
    await remote.put(secret("second", word="barracuda"))
    await becomes("YmFycmFjdWRh")


async def test_a_restless_value_causes_few_writes_and_its_last_value_arrives(tenant):
    await tenant.put(config_map("counter", count="0"))
    await tenant.deploy(exporter(read("count", ".data.count", "ConfigMap", "counter")))
    count = 0
    while await export_updates(tenant) < 2:
        count += 1
        await tenant.put(config_map("counter", count=str(count)))
    await exports(tenant, "count", str(count))
    assert await export_updates(tenant) <= 3 < count


async def test_a_suspended_installation_catches_up_when_it_is_resumed(tenant):
    await tenant.put(config_map("foreign", value="old"))
    inner = exporter(read("value", ".data.value", "ConfigMap", "foreign"))
    nested = child("db", inner["spec"]["blueprint"]["inline"]["filesystem"], exports={"value": "value"})
    files = blueprint(subinstallations=[nested], exports={"value": "{{ dataobjects.value }}"})
    await tenant.deploy(installation("app", files, exports={"value": "value"}))
    await tenant.patch("Installation", "app", {"spec": {"suspend": True}})
    await tenant.at_rest()
    await tenant.put(config_map("foreign", value="new"))
    await tenant.at_rest()
    assert await tenant.exported("value") == "old"
    await tenant.patch("Installation", "app", {"spec": {"suspend": False}})
    await exports(tenant, "value", "new")


async def test_a_pinned_chart_keeps_its_other_exports_and_runs_no_hook_again(tenant):
    await tenant.put(config_map("foreign", value="old"))
    files = chart(once=hook(unplaced(config_map("once")), "post-install, post-upgrade"))
    listed = [
        read("value", ".data.value", "ConfigMap", "foreign"),
        {"key": "port", "jsonPath": ".Values.port"},
    ]
    config = {"namespace": HERE, "values": {"port": 80}, "drift": "ignore", "exportsFromManifests": listed}
    helm = typed_item("helm", source={"path": "chart"}) | {"config": config | {"name": "release"}}
    both = {"both": "{{ deployitems.main.value }}:{{ deployitems.main.port }}"}
    content = blueprint(helm, exports=both, files={"chart": files})
    await tenant.deploy(installation("app", content, exports={"both": "both"}))
    await tenant.patch("Installation", "app", {"spec": {"revision": 1}})
    await tenant.says("app", "stays on revision 1", "Succeeded")
    hook_uid = await tenant.uid("ConfigMap", "once")
    await tenant.put(config_map("foreign", value="new"))
    await exports(tenant, "both", "new:80")
    assert await tenant.uid("ConfigMap", "once") == hook_uid
