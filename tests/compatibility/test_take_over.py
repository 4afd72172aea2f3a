"""Takes over the landscape that Gardener Landscaper's own controller has left in a cluster."""

import base64
import json
from contextlib import suppress

import pytest

from landscaper.api import names
from landscaper.api.builtin import CRD
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.apply.wait.readiness import wait_until_ready
from landscaper.base.tasks import until_first
from landscaper.formats import yaml
from landscaper.jobs.archives import Archives
from landscaper.jobs.storage import State
from landscaper.kube.client import key_of
from landscaper.kube.errors import NotFound
from landscaper.operations.take_over import conversion, survey
from landscaper.sandbox.components import components
from landscaper_deployers.container.deployer import Record
from tests.builders import crd, kube, pod
from tests.tenant import Tenant

KEY = "MagLBCkbpFph"
DEPLOYED = ("app", "extra", "key", "web")
THIRD_PARTY = {"anything": "of its own"}


def with_uids(value, uids):
    if isinstance(value, dict):
        return {
            name: uids.get(each, each) if name == "uid" else with_uids(each, uids)
            for name, each in value.items()
        }
    return [with_uids(each, uids) for each in value] if isinstance(value, list) else value


async def install_gardeners_kinds(client, corpus):
    executions = crd(names.GROUP, "Execution")
    del executions["metadata"]["namespace"]
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    executions["spec"]["versions"][0] |= {"name": names.VERSION, "schema": {"openAPIV3Schema": anything}}
    executions["spec"]["versions"][0]["subresources"] = {"status": {}}
    files = sorted((corpus / "landscaper-crds").iterdir())
    stored = [
        await client.create(CRD, each) for each in (executions, *(yaml.load(f.read_text()) for f in files))
    ]
    await wait_until_ready(client, {(CRD, key_of(each)): each for each in stored}, lambda _: None)


async def load(tenant, objects):
    """Creates each object after those whose UIDs it names, under the field manager that made it."""
    order = ("ConfigMap", "Installation", "Execution", "DeployItem")
    present, uids = {each["metadata"]["uid"] for each in objects}, {}

    def rank(obj):
        return (order.index(obj["kind"]) if obj["kind"] in order else 9), "ownerReferences" in obj["metadata"]

    for original in sorted(objects, key=rank):
        if any(each["uid"] not in present for each in original["metadata"].get("ownerReferences", ())):
            continue
        obj, (kind, key) = with_uids(original, uids), await locate(tenant, original)
        manager = (obj["metadata"].pop("managedFields", None) or [{"manager": "landscaper-controller"}])[0][
            "manager"
        ]
        for field in ("uid", "resourceVersion", "generateName"):
            obj["metadata"].pop(field, None)
        made = await tenant.client.create(kind, obj, manager)
        uids[original["metadata"]["uid"]] = made["metadata"]["uid"]
        if status := obj.get("status"):
            status |= {"observedGeneration": 1} if status.get("observedGeneration") else {}
            await tenant.client.patch(kind, key, {"status": status}, "status")


async def locate(tenant, obj):
    return await tenant.locate(f"{obj['apiVersion']}:{obj['kind']}", obj["metadata"]["name"])


@pytest.fixture
async def gardeners(corpus, new_plane):
    async with new_plane(with_crds=False) as plane:
        tenant = Tenant(plane, "default")
        text = (corpus / "gardener-stored/objects.json").read_text()
        text = text.replace("${kubeconfig}", json.dumps(plane.kubeconfig.read_text())[1:-1])
        await install_gardeners_kinds(plane.client, corpus)
        await load(tenant, json.loads(text)["items"])
        yield tenant


async def take_over(tenant, tmp_path, *flags):
    return await tenant.cli("init", "--crds-only", "--take-over", "--backup-dir", tmp_path, *flags)


async def uids_of(tenant, *kinds):
    found = [obj for kind in kinds for obj in await tenant.all(kind)]
    return {(obj["kind"], obj["metadata"]["name"]): obj["metadata"]["uid"] for obj in found}


async def assert_nothing_is_left(tenant):
    for name in ("app", "platform"):
        await tenant.uninstall(name)
    for kind in ("Secret", "DataObject", "DeployItem", "Installation"):
        for obj in await tenant.all(kind):
            await tenant.gone(obj["metadata"]["name"], kind)
    assert [each["metadata"]["name"] for each in await tenant.all("Target")] == ["cluster"]
    assert [each["metadata"]["name"] for each in await tenant.all("ConfigMap")] == ["kube-root-ca.crt"]


async def test_a_landscape_is_taken_over_updated_and_deleted(gardeners, corpus, tmp_path):
    tenant = gardeners
    before = await uids_of(tenant, "ConfigMap", "Installation", "DeployItem")
    refused = await tenant.cli("init", "--crds-only")
    assert (refused.status, "--take-over" in refused.err) == (1, True)
    listed = await take_over(tenant, tmp_path, "--dry-run")
    assert "would write the inventory of DeployItem default/key-8xvbq-main-dng5k: 2 objects" in listed.out
    assert (listed.status, list(tmp_path.glob("gardener-backup-*"))) == (0, [])

    # This is what a take-over leaves that dies after most of its steps.
    for step in list(conversion.conversion_steps(await survey.survey_of(tenant.client)))[:-3]:
        await step.run(tenant.client)
    ran = await take_over(tenant, tmp_path)
    assert "converted: 4 Installations, 3 DeployItems" in ran.out, ran.err
    (backup,) = tmp_path.glob("gardener-backup-*/landscape.json")
    assert {"Execution", "Secret"} < {each["kind"] for each in json.loads(backup.read_text())["objects"]}
    assert (await take_over(tenant, tmp_path)).status == 0
    await tenant.gone(f"executions.{names.GROUP}", "CustomResourceDefinition")

    async with components(tenant.plane, ["manifest", "helm"]):
        for name in ("platform", "app"):
            await tenant.until("Installation", name, lambda obj: "run" in obj["status"])
        await tenant.succeeded("platform", "app")
        await tenant.at_rest()
        assert await uids_of(tenant, "ConfigMap", "Installation", "DeployItem") == before
        assert [(await tenant.data(name))["v"] for name in DEPLOYED] == [KEY, "x", KEY, KEY]
        assert [each["metadata"]["name"] for each in await tenant.all("Target")] == ["cluster"]
        assert "platform/key/main" in (await tenant.cli("status")).out

        update = json.loads((corpus / "gardener-stored/next-version.json").read_text())
        await tenant.patch("Installation", "platform", update)
        await tenant.gone("extra", "ConfigMap")
        await tenant.succeeded("platform", "app")
        assert [(await tenant.data(name))["v"] for name in ("app", "key", "web")] == [KEY] * 3
        await assert_nothing_is_left(tenant)


async def test_a_landscape_can_be_deleted_before_any_job_has_run(gardeners, tmp_path):
    assert (await take_over(gardeners, tmp_path)).status == 0
    for name in ("app", "platform"):
        await gardeners.delete(name)
    async with components(gardeners.plane, ["manifest", "helm"]):
        await assert_nothing_is_left(gardeners)


async def test_each_obstacle_is_named_and_nothing_is_changed(gardeners, tmp_path):
    tenant, running = gardeners, pod("gardener", "hang")
    running["spec"]["containers"][0]["image"] = "example.test/images/landscaper-controller:v0.98.0"
    await tenant.until("ServiceAccount", "default")
    await tenant.put(running)
    await tenant.patch("DeployItem", "app-main-h66gz", {"status": {"jobID": "open"}}, subresource="status")
    await tenant.patch("Installation", "app", {"spec": {"context": "other"}})
    broken = {"deployExecutions": [{"name": "a", "type": "GoTemplate", "template": "{{ noSuchFunction }}"}]}
    files = {"blueprint": {"inline": {"filesystem": {"blueprint.yaml": yaml.dump(broken)}}}}
    await tenant.patch("Installation", "web-mkxsf", {"spec": files})
    await tenant.patch(
        "Installation", "web-mkxsf", {"status": {"observedGeneration": 2}}, subresource="status"
    )
    said = (await take_over(tenant, tmp_path)).err
    for problem in (
        "pod default/gardener",
        "h66gz has an open job",
        "default/app has changes",
        "noSuchFunction",
    ):
        assert problem in said

    await tenant.delete("gardener", "Pod")
    await tenant.patch(
        "DeployItem", "app-main-h66gz", {"status": {"jobIDFinished": "open"}}, subresource="status"
    )
    for name in ("app", "platform"):
        await tenant.annotate(name, names.PAUSED, "true")

    async def controller_elsewhere():
        since = (await tenant.get("Installation", "platform"))["metadata"]["resourceVersion"]
        async for _, obj in tenant.client.watch(Installation.kind, "default", {}, since, 600):
            with suppress(NotFound):
                await tenant.patch(
                    "Installation", key_of(obj).name, {"metadata": {"finalizers": [names.FINALIZER]}}
                )

    assert (
        "a controller is still working"
        in (await until_first(take_over(tenant, tmp_path), controller_elsewhere())).err
    )
    assert len(await survey.executions_in(tenant.client)) == 3
    assert not await tenant.get("CustomResourceDefinition", f"fleets.{names.GROUP}")


async def test_containers_keep_their_newest_state_and_other_deployers_their_status(gardeners, tmp_path):
    tenant, prefix, item = gardeners, f"container.deployer.{names.GROUP}", Key("default", "app-main-h66gz")
    await tenant.patch("DeployItem", item.name, {"spec": {"type": conversion.CONTAINER}})
    await tenant.patch("DeployItem", "web-mkxsf-main-pjftl", {"spec": {"type": "example.test/own"}})
    status = {"status": {"providerStatus": THIRD_PARTY}}
    await tenant.patch("DeployItem", "web-mkxsf-main-pjftl", status, subresource="status")
    labels = {f"{prefix}/type": "state"} | {f"deployitem.{prefix}/{k}": v for k, v in item._asdict().items()}
    for number, text in ((10, b"c"), (2, b"b"), (0, b"a")):
        metadata = {"labels": labels, "annotations": {f"{prefix}/uuid": "one", f"{prefix}/num": str(number)}}
        data = {"config": base64.b64encode(text).decode()}
        await Tenant(tenant.plane, "kube-public").put(
            kube("v1", "Secret", f"s{number}", metadata=metadata, data=data)
        )
    assert (await take_over(tenant, tmp_path)).status == 0
    record = Record.model_validate(await State(tenant.client, item).load())
    assert (record.has_run, await Archives(tenant.client, item).load(record.state)) == (True, b"abc")
    other = await tenant.get("DeployItem", "web-mkxsf-main-pjftl")
    assert other["status"]["providerStatus"].items() >= THIRD_PARTY.items()
    assert other["metadata"]["ownerReferences"][0]["kind"] == "Installation"
