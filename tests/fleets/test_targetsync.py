"""Tests of TargetSync, which creates Targets from Secrets."""

import asyncio
import base64
from collections import Counter
from datetime import datetime, timedelta

from aiohttp import web

from landscaper.api import names
from landscaper.api.builtin import content_of
from landscaper.api.meta.base import Key, utc_now
from landscaper.driver.kubeconfigs import request_token
from landscaper.formats import yaml
from landscaper.kube.connection import kubeconfig_with
from tests.builders import admin_account, blueprint, config_map, installation, item, ours, secret, target
from tests.remotes import serving


def labelled(obj, **labels):
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}


def own_labels(obj):
    return obj and {key: value for key, value in obj["metadata"]["labels"].items() if "/" not in key}


async def test_local_secrets_become_labelled_targets_that_stay_while_they_are_used(tenant):
    kubeconfig = tenant.plane.kubeconfig.read_text()
    spec = {
        "secretNameExpression": "-kubeconfig$",
        "secretSelector": {"matchLabels": {"sync": "on"}},
        "key": "value",
        "copyLabels": ["env"],
    }
    await tenant.put(
        *(
            labelled(secret(name, value=kubeconfig), sync="on", env="dev")
            for name in ("a-kubeconfig", "b-kubeconfig", "a-ca")
        ),
        secret("c-kubeconfig", value=kubeconfig),
        ours("TargetSync", "sync", spec=spec),
    )
    await tenant.until("TargetSync", "sync", lambda obj: obj["status"].get("targets") == 2)
    assert own_labels(await tenant.get("Target", "a-kubeconfig")) == {"env": "dev"}
    await tenant.deploy(installation("app", blueprint(item("main", config_map("it"))), target="a-kubeconfig"))

    for name in ("a-kubeconfig", "b-kubeconfig"):
        await tenant.patch("Secret", name, {"metadata": {"labels": {"sync": None}}})
    await tenant.gone("b-kubeconfig", "Target")
    await tenant.until("Target", "a-kubeconfig", lambda obj: own_labels(obj) == {})
    await tenant.delete("app")
    await tenant.gone("a-kubeconfig", "Target")
    assert not await tenant.get("ConfigMap", "it")


async def test_remote_secrets_are_copied_and_their_rotation_is_followed(tenant, remote):
    await remote.put(secret("one", kubeconfig="first"), secret("mine", kubeconfig="theirs"))
    spec = {
        "secretRef": {"name": "remote", "key": "kubeconfig"},
        "sourceNamespace": remote.namespace,
        "secretNameExpression": "*",
    }
    await tenant.put(target("mine", {"own": True}), ours("TargetSync", "sync", spec=spec))
    await tenant.fails("sync", "other objects have these names: mine", "TargetSync")
    assert (await tenant.get("Target", "mine"))["spec"]["config"] == {"own": True}
    assert (await tenant.get("Target", "one"))["spec"]["secretRef"] == {"name": "one", "key": "kubeconfig"}
    rotated = await remote.put(secret("one", kubeconfig="second"))
    await tenant.until("Secret", "one", lambda obj: obj["data"] == rotated["data"])

    await tenant.delete("sync", "TargetSync")
    await tenant.gone("sync", "TargetSync")
    assert [obj["metadata"]["name"] for obj in await tenant.all("Secret")] == ["remote"]
    assert await tenant.get("Target", "one") is None


async def test_another_namespace_and_a_bad_expression_are_refused(tenant):
    await tenant.put(
        ours("TargetSync", "nosy", spec={"sourceNamespace": "kube-system", "secretNameExpression": "*"}),
        ours("TargetSync", "odd", spec={"secretNameExpression": "("}),
    )
    await tenant.fails("nosy", "need secretRef", "TargetSync")
    await tenant.fails("odd", '"(" is no regular expression', "TargetSync")


async def test_gardeners_objects_are_adopted(tenant):
    theirs = labelled(target("one", secretRef={"name": "one"}), **{names.TARGET_SYNC: "ok"})
    sync = ours("TargetSync", "sync", spec={"secretNameExpression": "one"})
    await tenant.put(theirs, secret("one", kubeconfig="x"), sync)
    await tenant.until("Target", "one", lambda obj: obj["metadata"]["labels"][names.TARGET_SYNC] == "sync")


async def test_a_token_is_renewed_once_and_the_sync_goes_on_with_the_new_one(tenant, remote):
    await remote.put(*admin_account(remote.namespace, "robot"))
    old = (await request_token(remote.client, Key(remote.namespace, "robot"), 600))["token"]
    text = "# kept\n" + yaml.dump(kubeconfig_with(remote.client.connection, {"token": old}, None))
    spec = {
        "sourceNamespace": remote.namespace,
        "secretNameExpression": "*",
        "tokenRotation": {"enabled": True},
    }
    await tenant.put(
        secret("robot", kubeconfig=text),
        ours("TargetSync", "sync", spec=spec | {"secretRef": {"name": "robot", "key": "kubeconfig"}}),
        ours(
            "TargetSync",
            "certificate",
            spec=spec | {"secretRef": {"name": "remote", "key": "kubeconfig"}, "secretNameExpression": "^$"},
        ),
    )
    await tenant.fails("certificate", "has no token of a service account", "TargetSync")
    await tenant.until("TargetSync", "sync", lambda obj: "lastTokenRotationTime" in obj["status"])
    renewed = await tenant.until(
        "Secret", "robot", lambda obj: names.RENEW_AT in obj["metadata"].get("annotations", {})
    )
    content = content_of(renewed)["kubeconfig"].decode()
    assert (content.startswith("# kept"), old in content) == (True, False)
    due = datetime.fromisoformat(renewed["metadata"]["annotations"][names.RENEW_AT])
    assert round((due - utc_now()) / timedelta(days=1)) == 60
    await remote.put(secret("one", kubeconfig="first"))
    await tenant.until("Target", "one")
    assert (await tenant.get("Secret", "robot"))["data"] == renewed["data"]


async def test_shoots_get_kubeconfigs_that_are_renewed_and_one_failure_holds_up_no_other(tenant):
    """Gardener's API server is not among the programs that tests can run, so a mock answers."""
    asked = Counter()

    async def garden(request):
        if request.query.get("watch"):
            await (await web.StreamResponse().prepare(request)).drain()
            await asyncio.Event().wait()
        if request.method == "GET":
            metadata = {"namespace": "garden-x", "resourceVersion": "1"}
            shoots = [{"metadata": metadata | {"name": name}} for name in ("a-new", "a-short", "a-long", "b")]
            return web.json_response({"metadata": metadata, "items": shoots})
        name = request.path.split("/")[-2]
        asked[name] += 1
        lifetime = timedelta(seconds=2 if (name, asked[name]) == ("a-short", 1) else 86400)
        status = {
            "kubeconfig": base64.b64encode(b"%d" % asked[name]).decode(),
            "expirationTimestamp": (utc_now() + lifetime).isoformat(),
        }
        return web.json_response({"status": status}, status=400 if name == "a-new" else 201)

    async with serving(garden, handler_cancellation=True) as port:
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}
        spec = {
            "secretRef": {"name": "garden", "key": "it"},
            "sourceNamespace": "garden-x",
            "shootNameExpression": "^a-",
        }
        await tenant.put(
            secret("garden", it=yaml.dump({"contexts": [{"name": "c"}], "clusters": [cluster]})),
            ours("TargetSync", "sync", spec=spec),
        )
        await tenant.until("Secret", "a-short", lambda obj: obj and content_of(obj) == {"kubeconfig": b"2"})
        await tenant.fails("sync", "Shoot a-new: ", "TargetSync")
        assert [each["metadata"]["name"] for each in await tenant.all("Target")] == [
            "a-long",
            "a-short",
            "cluster",
        ]
        assert asked == {"a-new": 1, "a-short": 2, "a-long": 1}
        await tenant.delete("sync", "TargetSync")
        await tenant.gone("a-long", "Secret")


async def test_a_failing_source_is_retried_and_an_edit_ends_the_wait_for_one_that_hangs(tenant):
    recovered, hanging = asyncio.Event(), asyncio.Event()

    async def source(request):
        if "/silent/" in request.path:
            hanging.set()
            await asyncio.Event().wait()
        if not recovered.is_set():
            return web.json_response({"message": "not today"}, status=403)
        if request.query.get("watch"):
            await (await web.StreamResponse().prepare(request)).drain()
            await asyncio.Event().wait()
        metadata = {"namespace": request.path.split("/")[-2], "resourceVersion": "1"}
        found = {"metadata": metadata | {"name": metadata["namespace"]}, "data": {"kubeconfig": "eA=="}}
        return web.json_response({"metadata": metadata, "items": [found]})

    async with serving(source, handler_cancellation=True) as port:
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}
        spec = {"secretRef": {"name": "source", "key": "it"}, "secretNameExpression": "*"}
        await tenant.put(
            secret("source", it=yaml.dump({"contexts": [{"name": "c"}], "clusters": [cluster]})),
            ours("TargetSync", "sync", spec=spec | {"sourceNamespace": "first"}),
        )
        await tenant.fails("sync", "not today", "TargetSync")
        recovered.set()
        await tenant.until("Target", "first")

        await tenant.patch("TargetSync", "sync", {"spec": {"sourceNamespace": "silent"}})
        await hanging.wait()
        await tenant.patch("TargetSync", "sync", {"spec": {"sourceNamespace": "second"}})
        await tenant.until("Target", "second")
        await tenant.gone("first", "Target")
        await tenant.delete("sync", "TargetSync")
        await tenant.gone("sync", "TargetSync")
