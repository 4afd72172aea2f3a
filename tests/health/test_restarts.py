"""Tests of what happens to pods when a job changes a ConfigMap or Secret that they read."""

import json

import pytest

from landscaper.api import names
from landscaper.api.meta.base import Key, Kind
from landscaper.apply.model.desired import Owner, desired_objects
from landscaper.apply.model.options import ApplyOptions, Manifest
from landscaper.apply.model.pod_config import with_checksums
from landscaper.base.values import map_at
from landscaper.formats.diff import UNKNOWN
from tests.builders import (
    blueprint,
    chart,
    child,
    config_map,
    installation,
    item,
    job,
    secret,
    typed_item,
    unplaced,
    workload,
)
from tests.tenant import message

ENV_FROM = {"envFrom": [{"secretRef": {"name": "login"}}]}
MOUNTED = {"volumes": [{"name": "it", "secret": {"secretName": "login"}}]}


def variable(key):
    return {"env": [{"name": "IT", "valueFrom": {"secretKeyRef": {"name": "login", "key": key}}}]}


def reading(obj, fields):
    spec = obj["spec"]["template"]["spec"]
    (spec if "volumes" in fields else spec["containers"][0]).update(fields)
    return obj


def checksum_of(obj):
    return map_at(obj, "spec", "template", "metadata", "annotations").get(names.CONFIG_CHECKSUM)


async def stamped(reader, word="one", salt="salt", is_preview=False, **options):
    class Discovery:
        async def kind(self, api_version, name):
            return Kind(api_version, name, f"{name.lower()}s")

    objects = reader, secret("login", word=word), config_map("settings", word=word)
    manifests = [Manifest(manifest=unplaced(obj)) for obj in objects]
    desired = await desired_objects(Discovery(), manifests, Owner(Key("tenant", "item")), "default")
    options = ApplyOptions.model_validate({"restartOnConfigChange": True} | options)
    return checksum_of(with_checksums(desired, options, salt, is_preview)[0].body)


@pytest.mark.parametrize(
    "fields",
    [
        ENV_FROM,
        MOUNTED,
        variable("word"),
        {"volumes": [{"name": "it", "configMap": {"name": "settings"}}]},
        {"volumes": [{"name": "it", "projected": {"sources": [{"secret": {"name": "login"}}]}}]},
    ],
)
async def test_the_checksum_follows_the_content_and_leaves_jobs_alone(fields):
    reader = reading(workload("web"), fields)
    assert await stamped(reader) == await stamped(reader) != await stamped(reader, "two")
    assert await stamped(reader, ignoreFields=[".data.word"]) == await stamped(
        reader, "two", ignoreFields=[".data.word"]
    )
    assert await stamped(reading(job("once"), fields)) is None


async def test_a_checksum_confirms_no_guess_and_a_plan_admits_what_it_does_not_know():
    reader = reading(workload("web"), ENV_FROM)
    assert (
        await stamped(reader) == await stamped(reader, is_preview=True) != await stamped(reader, salt="other")
    )
    assert await stamped(reader, salt="", is_preview=True) == UNKNOWN
    assert await stamped(reader, UNKNOWN, is_preview=True) == UNKNOWN
    assert await stamped(reading(workload("web"), {"envFrom": [{"secretRef": {"name": "foreign"}}]})) is None
    assert await stamped(reading(workload("web"), {"env": "nonsense", "envFrom": [1]})) is None


async def test_a_chart_restarts_its_workload_for_a_new_secret_and_for_nothing_else(tenant):
    def app(word):
        web = unplaced(reading(workload("web"), ENV_FROM))
        files = chart(web=web, login=unplaced(secret("login", word="is {{ .Values.word }}")))
        config = {"name": "release", "namespace": tenant.namespace, "values": {"word": word}}
        helm = typed_item("helm", source={"path": "chart"}, restartOnConfigChange=True, drift="report")
        helm["config"] |= config
        return installation("app", blueprint(helm, files={"chart": files}))

    async def checksum():
        return checksum_of(await tenant.get("Deployment", "web"))

    await tenant.deploy(app("one"))
    first = await checksum()
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")
    assert first
    assert await checksum() == first
    planned = await tenant.cli("plan", "-f", "-", stdin=json.dumps(app("one")).encode())
    assert (planned.status, "Deployment" in planned.out) == (0, False), planned

    await tenant.deploy(app("two"))
    assert await checksum() != first
    assert message(await tenant.get("Installation", "app")) == ""

    # The Deployment is compared along with the Secret, and has not drifted.
    await tenant.annotate("web", "note", "by hand", "Deployment")
    await tenant.patch("Secret", "login", {"stringData": {"word": "by hand"}})
    assert "Deployment" not in await tenant.says("app", "was changed")

    assert (await tenant.cli("rollback", "app", "--to", "1")).status == 0
    await tenant.until("Deployment", "web", lambda obj: checksum_of(obj) == first)


async def test_the_root_names_pods_on_old_values_until_they_are_replaced(tenant):
    def app(word):
        readers = {"web": ENV_FROM, "worker": variable("word"), "other": variable("same"), "files": MOUNTED}
        workloads = [reading(workload(name), fields) for name, fields in readers.items()]
        main = item("main", secret("login", word=word, same="same"), *workloads, drift="ignore")
        return installation("app", blueprint(subinstallations=[child("inner", blueprint(main))]))

    async def named():
        text = message(await tenant.get("Installation", "app"))
        pods = [pod["metadata"] for pod in await tenant.all("Pod")]
        return {pod["labels"]["app"] for pod in pods if pod["name"] in text}

    await tenant.deploy(app("one"))
    await tenant.deploy(app("two"))
    await tenant.says("app", f"kubectl -n {tenant.namespace} rollout restart deployment/web", "Succeeded")
    assert await named() == {"web", "worker"}
    assert (await tenant.cli("status", "app")).out.count("restartOnConfigChange") == 1

    assert (await tenant.kubectl("rollout", "restart", "deployment/web")).status == 0
    await tenant.until("Installation", "app", lambda obj: "deployment/web" not in message(obj))
    assert await named() == {"worker"}

    # The worker has the right value again, and the new pod has not.
    await tenant.deploy(app("one"))
    assert await named() == {"web"}
    assert (await tenant.kubectl("delete", "pod", "-l", "app=web")).status == 0
    await tenant.until("Installation", "app", lambda obj: message(obj) == "")
