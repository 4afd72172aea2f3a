"""Tests of what becomes of objects and Helm releases that were there before their item."""

import json

from landscaper.formats.folders import Folder
from landscaper.sources.build.checkouts import write_folder
from tests.builders import (
    as_file,
    blueprint,
    chart,
    config_map,
    hook,
    installation,
    item,
    job,
    pod,
    secret,
    unplaced,
    workload,
)
from tests.deployers.test_helm_lifecycle import ATOMIC, app, config_maps, force
from tests.differential.releases import helm

GATE = hook(pod("gate", "{{ .Values.gate }}"), "post-install,post-upgrade")


def content(obj):
    return obj["data"], *(obj["metadata"].get(each) for each in ("uid", "labels", "annotations"))


def maps(*names):
    return {name: unplaced(config_map(name)) for name in names}


async def by_helm(tenant, folder, verb, files, *flags, status=0):
    write_folder(Folder.from_inline(files), folder / verb)
    await tenant.until("ServiceAccount", "default")
    ran = await helm(tenant.plane, folder, verb, "release", f"./{verb}", "-n", tenant.namespace, *flags)
    assert ran.status == status, ran.err


async def test_a_failed_atomic_install_or_upgrade_leaves_what_was_there_as_it_was(tenant):
    theirs = [await tenant.put(secret(name, password="theirs")) for name in ("first", "second")]
    first, second = (unplaced(secret(name, password="ours")) for name in ("first", "second"))
    await tenant.put(app(chart(first=first, gate=GATE, **maps("new")), {"gate": "fail"}, ATOMIC))
    await tenant.fails("app", "the release was uninstalled")
    assert await config_maps(tenant) == set()
    assert content(await tenant.get("Secret", "first")) == content(theirs[0])

    await tenant.deploy(app(chart(first=first, gate=GATE), {"gate": "ok"}, ATOMIC))
    await tenant.put(app(chart(first=first, second=second, gate=GATE), {"gate": "fail"}, ATOMIC))
    await tenant.fails("app", "the release was rolled back")
    assert content(await tenant.get("Secret", "second")) == content(theirs[1])

    await tenant.delete("app")
    await tenant.gone("app")
    assert await tenant.get("Secret", "first") is None
    assert content(await tenant.get("Secret", "second")) == content(theirs[1])


async def test_a_failed_atomic_install_gives_an_object_back_to_the_item_that_it_came_from(tenant):
    await tenant.deploy(installation("app", blueprint(item("old", config_map("it", by="old")))))
    before = await tenant.get("ConfigMap", "it")
    files = chart(it=unplaced(config_map("it", by="chart")), gate=GATE)
    await tenant.put(app(files, {"gate": "fail"}, ATOMIC))
    await tenant.fails("app", "the release was uninstalled")
    assert content(await tenant.get("ConfigMap", "it")) == content(before)


async def test_what_only_a_failed_run_has_adopted_outlasts_the_rollback_and_the_uninstall(tenant):
    def root(*objects):
        return installation("app", blueprint(item("main", *objects)), rollback={"onFailure": True})

    await tenant.put(config_map("first"), config_map("second"))
    await tenant.put(root(config_map("first"), config_map("new"), job("broken", "fail")))
    await tenant.fails("app", "has failed")
    await tenant.delete("app")
    await tenant.gone("app")
    assert await config_maps(tenant) == {"first", "second"}

    await tenant.deploy(root(config_map("own")))
    await tenant.put(root(config_map("second"), config_map("new"), job("broken", "fail")))
    await tenant.fails("app", "rolled back to revision 1")
    assert await config_maps(tenant) == {"first", "second", "own"}


async def test_the_first_upgrade_of_a_helm_release_prunes_what_it_drops(tenant, tmp_path):
    kept = unplaced(config_map("kept"))
    kept["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    old = maps("stays", "dropped", "moved") | {"kept": kept, "hook": hook(config_map("hook"), "pre-install")}
    await by_helm(tenant, tmp_path, "install", chart(**old))
    broken = chart(**old, **maps("of-failed"), refused=hook(config_map("Invalid"), "post-upgrade"))
    await by_helm(tenant, tmp_path, "upgrade", broken, status=1)
    await tenant.annotate("moved", "meta.helm.sh/release-name", "other", "ConfigMap")
    everything, files = await config_maps(tenant), chart(gate=GATE, **maps("stays"))

    await tenant.put(app(files, {"gate": "fail"}))
    await tenant.fails("app", "post-upgrade hook")
    await tenant.delete("app")
    await tenant.gone("app")
    assert await config_maps(tenant) == everything

    root = app(files, {"gate": "ok"})
    ran = await tenant.cli("plan", "-f", "-", "-o", "json", stdin=as_file(root))
    (planned,) = json.loads(ran.out)["installations"][0]["items"]
    deleted = {
        each["subject"].rpartition("/")[2] for each in planned["changes"] if each["action"] == "delete"
    }
    await tenant.deploy(root)
    assert everything - await config_maps(tenant) == deleted == {"dropped", "of-failed"}


async def test_atomic_does_not_uninstall_what_helm_has_failed_to_install(tenant, tmp_path):
    refused = hook(config_map("Invalid"), "post-install")
    await by_helm(tenant, tmp_path, "install", chart(refused=refused, **maps("it")), status=1)
    await tenant.put(app(chart(gate=GATE, **maps("it")), {"gate": "fail"}, ATOMIC))
    await tenant.fails("app", "post-install hook")
    assert await config_maps(tenant) == {"it"}


async def test_no_pod_restarts_for_the_digest_that_flux_has_added_to_a_charts_version(tenant, tmp_path):
    web = unplaced(workload("web"))
    web["spec"]["template"]["metadata"]["labels"]["chart"] = 'app-{{ .Chart.Version | replace "+" "_" }}'

    async def pod_template():
        return (await tenant.get("Deployment", "web"))["spec"]["template"]

    await by_helm(tenant, tmp_path, "install", chart("1.0.0+0123456789ab", web=web))
    before = await pod_template()
    async with tenant.history("Deployment") as changes:
        await tenant.deploy(app(chart("1.0.0", web=web)))
        await tenant.delete("sh.helm.release.v1.release.v1", "Secret")
        await force(tenant)
        await tenant.deploy(app(chart("1.0.0", web=web), {"unrelated": 1}))
    assert all(obj["spec"]["template"] == before for _, obj in changes)
    await tenant.deploy(app(chart("1.0.1", web=web)))
    assert (await pod_template())["metadata"]["labels"]["chart"] == "app-1.0.1"
