"""Tests of objects that move from one root Installation to another."""

from datetime import timedelta

import pytest

from landscaper.api import names
from landscaper.api.meta.base import utc_now
from tests.builders import as_file, blueprint, config_map, data_object, installation, item, kube, target


def giver(*kept, **wired):
    files = blueprint(item("main", *map(config_map, kept)), exports={"out": len(kept)})
    return installation("giver", files, exports={"out": "given"}, **wired)


def receiver(*wanted, needs=None, **wired):
    files = blueprint(item("main", *map(config_map, wanted)), imports=["x"] if needs else [])
    return installation("receiver", files, imports={"x": needs} if needs else None, **wired)


async def assert_moved(tenant, uid):
    stored = await tenant.get("ConfigMap", "moved")
    assert stored["metadata"]["uid"] == uid
    assert "/receiver-" in stored["metadata"]["annotations"][names.ITEM]
    assert await tenant.get("ConfigMap", "dropped") is None


@pytest.fixture
async def uid(tenant):
    await tenant.deploy(giver("moved", "dropped"))
    return await tenant.uid("ConfigMap", "moved")


@pytest.mark.parametrize("first", ["giver", "receiver"])
async def test_an_object_moves_in_one_apply_whichever_root_runs_first(tenant, uid, first):
    if first == "giver":
        roots = giver(), receiver("moved", needs="given")
    else:
        roots = receiver("moved"), giver(dependsOn=["receiver"])
    async with tenant.history("ConfigMap") as changes:
        ran = await tenant.cli("apply", "-f", "-", "--wait", stdin=as_file(*roots))
    assert ran.status == 0, ran.err
    await assert_moved(tenant, uid)
    assert [bool(obj) for name, obj in changes if name == names.APPLY_MARKER] == [True, False]


async def test_nothing_is_pruned_until_an_apply_has_written_all_its_roots(tenant, uid):
    def marker(minutes):
        annotations = {names.EXPIRES: (utc_now() + timedelta(minutes=minutes)).isoformat()}
        return kube("v1", "ConfigMap", names.APPLY_MARKER, metadata={"annotations": annotations})

    await tenant.put(marker(5), giver())
    await tenant.says("giver", "pruning waits for a `landscaper apply` to finish", "Succeeded")
    await tenant.deploy(receiver("moved"))
    await tenant.put(marker(-1))
    await tenant.succeeded("giver")
    await assert_moved(tenant, uid)


@pytest.mark.parametrize("what", ["pruning", "deletion"])
async def test_the_giver_names_a_receiver_that_cannot_run_yet_and_then_goes_on(tenant, uid, what):
    await tenant.put(receiver("moved", needs="late"))
    await (tenant.deploy(giver()) if what == "pruning" else tenant.delete("giver"))
    await tenant.says("giver", f"{what} waits for receiver to deploy its latest change")
    await tenant.deploy(data_object("late", 1), receiver("moved", needs="late"))
    await (tenant.succeeded("giver") if what == "pruning" else tenant.gone("giver"))
    await assert_moved(tenant, uid)


@pytest.mark.usefixtures("uid")
async def test_the_command_in_the_message_ends_the_wait(tenant):
    await tenant.put(receiver(needs="never"), giver())
    said = await tenant.says("giver", "pruning waits for receiver")
    assert (await tenant.kubectl(*said.partition("kubectl ")[2].split())).status == 0
    await tenant.gone("dropped", "ConfigMap")


@pytest.mark.usefixtures("uid")
@pytest.mark.parametrize("unrelated", ["another Target", "broken for long"])
async def test_an_unrelated_root_holds_nobody_up(tenant, unrelated):
    await tenant.put(target("other", {"kubeconfig": tenant.plane.kubeconfig.read_text()}))
    await tenant.put(receiver(needs="never", target="other" if unrelated == "another Target" else "cluster"))
    await tenant.says("receiver", "never")
    if unrelated == "broken for long":
        earlier = {"lastChangeTime": (utc_now() - timedelta(hours=1)).isoformat()}
        await tenant.patch("Installation", "receiver", {"status": earlier}, subresource="status")
    await tenant.deploy(giver("moved"))
    assert await tenant.get("ConfigMap", "dropped") is None
    await tenant.delete("giver")
    await tenant.gone("giver")
