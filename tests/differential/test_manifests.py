"""Compares updated and repaired objects with the same manifests freshly created in a second cluster."""

import asyncio
import json
import os
import random
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

import pytest

from landscaper.api import names
from landscaper.base.tasks import concurrently
from landscaper.formats.diff import differences
from landscaper.kube.client import path_of
from landscaper.kube.errors import ApiError, Invalid
from tests.builders import as_file, blueprint, config_map, installation, item
from tests.differential.manifests import KINDS, versions
from tests.manifests.test_updates import after_drift_check
from tests.tenant import PATIENCE

PAIRS = int(os.environ.get("LANDSCAPER_PAIRS", "42"))
SEED = os.environ.get("LANDSCAPER_PAIR_SEED", "1")
AT_ONCE = 2 * len(KINDS)
# Who has made the old version: the field manager, and whether it uses server-side apply.
TOOLS = {
    "kubectl-create": False,
    "helm": False,
    "argocd-controller": False,
    "kubectl": True,
    "kustomize-controller": True,
    "restored from a backup": False,
}
# Annotations that controllers keep. The last is how autoscaling/v1 shows a part of the status.
KEPT_BY_CONTROLLERS = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "autoscaling.alpha.kubernetes.io/conditions",
)


@dataclass
class Pair:
    number: int
    old: dict
    new: dict
    edited: dict
    made_by: str

    @property
    def place(self):
        return f"{self.new['apiVersion']}:{self.new['kind']}", self.new["metadata"]["name"]


def pair_for(number, namespace):
    old, new, edited = versions(SEED, number, f"{namespace}-{number}", 3)
    made_by = random.Random(f"{SEED}/{number}").choice([*TOOLS, *["us"] * len(TOOLS)])
    return Pair(number, old, new, edited, made_by)


def comparable(obj, manifest):
    """Returns an object without our marks, and without what the cluster allocates or counts."""
    obj, metadata = deepcopy(obj), obj["metadata"]
    obj["metadata"] = {
        section: {key: value for key, value in metadata.get(section, {}).items() if key not in unwanted}
        for section, unwanted in (
            ("labels", [names.MANAGED]),
            ("annotations", [names.ITEM, *KEPT_BY_CONTROLLERS]),
        )
    }
    obj.pop("status", None)
    if obj["kind"] == "Service":
        spec = obj["spec"]
        for part in (spec, *spec.get("ports", ())):
            for name in part.keys() & {"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"}:
                part[name] = part[name] if part[name] in ("None", ["None"]) else "allocated"
        # On an update the server keeps the address families, unless the manifest names a policy.
        spec.pop("ipFamilies", None)
        if "ipFamilyPolicy" not in manifest["spec"]:
            spec.pop("ipFamilyPolicy", None)
    # A certificate that the manifest leaves out may have been injected with kubectl, and stays.
    for webhook, wanted in zip(obj.get("webhooks", ()), manifest.get("webhooks", ()), strict=False):
        if not wanted["clientConfig"].get("caBundle"):
            webhook["clientConfig"].pop("caBundle", None)
    # The server writes out this default only if a StatefulSet's manifest does not name the type.
    if obj["kind"] == "StatefulSet" and obj["spec"]["updateStrategy"].get("rollingUpdate") == {
        "partition": 0
    }:
        del obj["spec"]["updateStrategy"]["rollingUpdate"]
    # The two clusters' controllers may collect the rules of an aggregated role in another order.
    if "aggregationRule" in obj:
        obj["rules"] = sorted(map(json.dumps, obj["rules"] or ()))
    return obj


async def create(tenant, obj, manager, applies=False):
    kind, key = await tenant.locate(f"{obj['apiVersion']}:{obj['kind']}", obj["metadata"]["name"])
    obj = obj | {"metadata": obj["metadata"] | key._asdict()}
    # Server-side apply refuses a list that has a key twice.
    with suppress(Invalid):
        if applies:
            return await tenant.client.apply(kind, obj, manager)
    return await tenant.client.create(kind, obj, manager)


async def create_old(tenant, pair):
    if "stringData" in pair.old:
        # Nobody owns what `stringData` sets through an apply, which is a listed limit.
        return await create(tenant, pair.old, "kubectl-create")
    await create(tenant, pair.old, pair.made_by, TOOLS[pair.made_by])
    if pair.made_by == "restored from a backup":
        await tenant.patch(*pair.place, {"metadata": {"managedFields": [{}]}})
    return None


async def assert_all_equal_fresh(tenant, remote, pairs, after):
    """Waits, because controllers fill in some fields, and a repair takes a moment."""

    async def unexplained(pair):
        ours, fresh = [await one.get(*pair.place) for one in (tenant, remote)]
        found = (
            list(differences(comparable(fresh, pair.new), comparable(ours, pair.new)))
            if ours
            else ["it is missing"]
        )
        return found and f"{pair.number}, a {pair.new['kind']} made by {pair.made_by}: {found}"

    deadline = asyncio.get_running_loop().time() + PATIENCE
    while True:
        found = await concurrently(unexplained, pairs)
        if not (pairs := [pair for pair, problem in zip(pairs, found, strict=True) if problem]):
            return
        if asyncio.get_running_loop().time() > deadline:
            pytest.fail(f"after {after}, as (path, fresh, ours):\n" + "\n".join(filter(None, found)))
        # The objects are of twenty kinds in two clusters, and would need a watch for each.
        await asyncio.sleep(0.3)


def places_in(value, live):
    """Yields the container and the key of each part of `live` that the manifest sets."""
    if isinstance(value, dict) and isinstance(live, dict):
        keys = [key for key in value if key in live]
    elif isinstance(value, list) and isinstance(live, list) and len(value) == len(live):
        keys = range(len(value))
    else:
        return
    for key in keys:
        yield live, key
        yield from places_in(value[key], live[key])


def edit_one_field(pair, live, chance):
    """Removes, changes or reorders one thing that the manifest sets."""
    manifest = {name: value for name, value in pair.new.items() if name not in ("apiVersion", "kind")}
    manifest["metadata"] = {name: value for name, value in pair.new["metadata"].items() if name != "name"}
    parent, key = chance.choice([place for place in places_in(manifest, live) if place[1] != "metadata"])
    value = parent[key]
    if isinstance(value, list) and len(value) > 1 and chance.random() < 0.5:
        value.reverse()
    elif isinstance(value, dict | list) or not value or chance.random() < 0.5:
        del parent[key]
    else:
        parent[key] = not value if isinstance(value, bool) else value + (1 if isinstance(value, int) else "x")
    return live


def edit_everything(pair, live, chance):
    """Replaces the object with a third version, as `kubectl replace` does."""
    versioned = {
        name: live["metadata"][name]
        for name in live["metadata"].keys() & {"namespace", "resourceVersion", "finalizers"}
    }
    return pair.edited | {"metadata": pair.edited["metadata"] | versioned}


async def edit(tenant, pair, how):
    """Returns whether the server has accepted one of a few tries."""
    chance = random.Random(f"{SEED}/{pair.number}/edit")
    for _ in range(8):
        # The server refuses some edits, a duplicate node port even with status 500.
        with suppress(ApiError):
            edited = how(pair, await tenant.get(*pair.place), chance)
            kind, key = await tenant.locate(f"{edited['apiVersion']}:{edited['kind']}", pair.place[1])
            path = path_of(kind, key)
            await tenant.client.request("PUT", path, edited, {"fieldManager": "kubectl-edit"})
            return True
    return False


async def own_writes(tenant, pairs):
    """Returns what changes with any write of ours that has an effect, and not with a status."""

    async def of(pair):
        obj = await tenant.get(*pair.place)
        entries = [each for each in obj["metadata"]["managedFields"] if "landscaper:" in each["manager"]]
        return pair.number, obj["metadata"]["uid"], obj["metadata"].get("generation"), entries

    return await concurrently(of, pairs)


@pytest.mark.parametrize("first", range(0, PAIRS, AT_ONCE))
async def test_an_update_and_a_repair_leave_what_a_fresh_create_does(tenant, remote, first):
    def app(objects):
        config = {"namespace": tenant.namespace, "readinessChecks": {"disableDefault": True}}
        main = item("main", config_map("canary", alive="yes"), *objects, **config)
        return installation("app", blueprint(main), prune="always")

    pairs = [pair_for(number, tenant.namespace) for number in range(first, min(first + AT_ONCE, PAIRS))]
    await concurrently(lambda pair: create(remote, pair.new, "fresh"), pairs)
    await concurrently(
        lambda pair: create_old(tenant, pair), [pair for pair in pairs if pair.made_by != "us"]
    )
    await tenant.deploy(app(pair.old for pair in pairs if pair.made_by == "us"))
    uids = [await tenant.uid(*pair.place) for pair in pairs]

    new = app(pair.new for pair in pairs)
    planned = await tenant.cli("plan", "-f", "-", stdin=as_file(new))
    assert planned.status == 2, planned.out + planned.err
    await tenant.put(new)
    ended = await tenant.until(
        "Installation",
        "app",
        lambda obj: (
            obj["status"]["observedGeneration"] == 2 and obj["status"]["phase"] in ("Succeeded", "Failed")
        ),
    )
    assert ended["status"]["phase"] == "Succeeded", ended["status"]
    await assert_all_equal_fresh(tenant, remote, pairs, "the update")

    for how in (edit_one_field, edit_everything):
        accepted = await concurrently(lambda pair, how=how: edit(tenant, pair, how), pairs)
        assert sum(accepted) > len(pairs) * 0.8
        await assert_all_equal_fresh(tenant, remote, pairs, how.__name__)
        # A repair restores the content first, and then settles who owns it.
        await after_drift_check(tenant)

    before = await own_writes(tenant, pairs)
    assert [uid for _, uid, *_ in before] == uids
    # Another controller's label has each object checked for drift again.
    for value in ("yes", None):
        touch = {"metadata": {"labels": {"seen": value}}}
        await concurrently(
            lambda pair, touch=touch: tenant.patch(*pair.place, touch, manager="operator"), pairs
        )
        await after_drift_check(tenant)
    assert await own_writes(tenant, pairs) == before

    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.until("Installation", "app", lambda obj: obj["status"]["run"]["number"] == 3)
    await tenant.succeeded("app")
    await assert_all_equal_fresh(tenant, remote, pairs, "a forced run")
    assert [each[:3] for each in await own_writes(tenant, pairs)] == [each[:3] for each in before]

    await tenant.delete("app")
    await tenant.approve_deletion("app")
    await concurrently(lambda pair: remote.delete(pair.place[1], pair.place[0]), pairs)
    await tenant.gone("app")
