"""Tests of objects that move from one root Installation to another."""

from datetime import timedelta

import pytest

from landscaper.api import names
from landscaper.api.meta.base import utc_now
from tests.builders import (
    as_file,
    blueprint,
    claim,
    config_map,
    data_object,
    gate,
    installation,
    item,
    jinja,
    kube,
    ours,
    target,
    template,
    typed_item,
)
from tests.tenant import advised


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
    await tenant.put(receiver("dropped", needs="never"), giver())
    said = await tenant.says("giver", f"which may take over the ConfigMap {tenant.namespace}/dropped")
    for command in advised(said):
        await tenant.follow(command)
    await tenant.gone("dropped", "ConfigMap")


UNRELATED = {
    "a missing import": (receiver("other", needs="never"), "never"),
    "a broken template": (
        installation("receiver", blueprint(deployExecutions=jinja("{{ nothing }}"))),
        "nothing",
    ),
    "a refused object": (installation("receiver", blueprint(item("main", config_map("Upper")))), "Upper"),
    "a missing chart": (
        installation(
            "receiver",
            blueprint(typed_item("helm", source={"path": "c"}, namespace="a"), files={"c": {"x": ""}}),
        ),
        "receiver/main",
    ),
    "a suspension": (receiver("other", suspend=True), "suspended"),
    "an item that is not ready": (
        installation(
            "receiver",
            blueprint(
                item("a", config_map("a"), **gate("never")), item("b", config_map("b"), depends_on=["a"])
            ),
        ),
        "never",
    ),
}


@pytest.mark.usefixtures("uid")
@pytest.mark.parametrize("trouble", UNRELATED)
async def test_an_unrelated_root_on_the_same_target_holds_nobody_up(tenant, trouble):
    other, text = UNRELATED[trouble]
    await tenant.put(other)
    await tenant.says("receiver", text)
    await tenant.deploy(giver("moved"))
    await tenant.gone("dropped", "ConfigMap")
    await tenant.delete("giver")
    await tenant.gone("giver")


@pytest.mark.usefixtures("uid")
async def test_an_object_of_the_same_name_in_another_cluster_holds_nobody_up(tenant, remote):
    await tenant.put(receiver("moved", needs="never", target="remote"))
    await tenant.says("receiver", "never")
    await tenant.delete("giver")
    await tenant.gone("giver")


async def test_a_second_target_of_the_same_cluster_gets_the_object(tenant, uid):
    await tenant.put(target("other", {"kubeconfig": tenant.plane.kubeconfig.read_text()}))
    roots = giver(), receiver("moved", needs="given", target="other")
    assert (await tenant.cli("apply", "-f", "-", "--wait", stdin=as_file(*roots))).status == 0
    await assert_moved(tenant, uid)


@pytest.mark.parametrize("how", ["an update", "a dropped item", "a deletion", "an update that waits for it"])
async def test_a_root_that_was_refused_an_object_gets_it_once_it_is_given_up(tenant, uid, how):
    await tenant.put(receiver("moved"))
    await tenant.fails("receiver", "manages it too")
    if how == "a deletion":
        await tenant.delete("giver")
    elif how == "a dropped item":
        await tenant.put(installation("giver", blueprint(item("other"))))
    else:
        await tenant.put(giver(dependsOn=["receiver"] if how != "an update" else []))
    await tenant.succeeded("receiver")
    await tenant.gone("dropped", "ConfigMap")
    await assert_moved(tenant, uid)


async def test_a_suspended_root_that_was_refused_an_object_is_waited_for(tenant, uid):
    await tenant.put(receiver("moved"))
    await tenant.fails("receiver", "manages it too")
    await tenant.patch("Installation", "receiver", {"spec": {"suspend": True}})
    await tenant.delete("giver")
    await tenant.says("giver", "deletion waits for receiver to deploy its latest change, which was refused")
    await tenant.patch("Installation", "receiver", {"spec": {"suspend": False}})
    await tenant.gone("giver")
    await assert_moved(tenant, uid)


async def test_a_root_that_was_refused_an_object_does_not_get_one_that_is_still_wanted(tenant, uid):
    await tenant.put(receiver("moved"))
    await tenant.fails("receiver", "manages it too")
    failed = await tenant.job_id("receiver/main")
    await tenant.deploy(giver("moved"))
    await tenant.until("DeployItem", "receiver/main", lambda obj: obj["status"]["jobIDFinished"] != failed)
    await tenant.fails("receiver", "manages it too")
    assert "/giver-" in (await tenant.get("ConfigMap", "moved"))["metadata"]["annotations"][names.ITEM]


async def test_a_job_that_fails_early_keeps_the_objects_that_it_has_not_got_to(tenant):
    await tenant.deploy(installation("giver", blueprint(item("main", claim("data"), config_map("dropped")))))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.put(installation("receiver", blueprint(item("main", config_map("Upper"), claim("data")))))
    await tenant.fails("receiver", "Upper")
    await tenant.uninstall("giver")
    await tenant.deploy(installation("receiver", blueprint(item("main", claim("data")))))
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid


@pytest.mark.parametrize("what", ["pruning", "deletion"])
async def test_a_request_ends_when_another_root_takes_the_data_over(tenant, what):
    holding = blueprint(item("main", claim("data")))
    await tenant.deploy(installation("giver", holding))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    emptied = installation("giver", blueprint(item("main", config_map("new"))))
    await (tenant.put(emptied) if what == "pruning" else tenant.delete("giver"))
    await tenant.says("giver", "would destroy data")
    await tenant.deploy(installation("receiver", holding))
    await (tenant.succeeded("giver") if what == "pruning" else tenant.gone("giver"))
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid


def tier(name, **spec):
    template = {"blueprint": {"inline": {"filesystem": blueprint(item("main", claim("data")))}}}
    selector = {"matchLabels": {"tier": name}}
    return ours("Fleet", name, spec={"targets": selector, "onLeave": "delete", "template": template} | spec)


async def test_a_member_that_leaves_waits_for_the_fleet_that_its_target_has_moved_to(tenant):
    await tenant.patch("Target", "cluster", {"metadata": {"labels": {"tier": "a"}}})
    gated = {"waves": [{"name": "all", "approval": True}]}
    await tenant.deploy(tier("a", deletionPolicy="uninstall"), tier("b", rollout=gated))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.patch("Target", "cluster", {"metadata": {"labels": {"tier": "b"}}})
    await tenant.says("b", "landscaper approve", kind="Fleet")
    await tenant.says("a-cluster", "deletion waits for b")
    assert (await tenant.cli("approve", "b")).status == 0
    await tenant.gone("a-cluster")
    await tenant.succeeded("b", kind="Fleet")
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid


async def test_a_label_moves_a_claim_between_two_fleets(tenant):
    await tenant.patch("Target", "cluster", {"metadata": {"labels": {"tier": "a"}}})
    await tenant.deploy(tier("a"), tier("b"))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    for old, new in ["ab", "ba"] * 4:
        await tenant.patch("Target", "cluster", {"metadata": {"labels": {"tier": new}}})
        await tenant.gone(f"{old}-cluster")
        await tenant.succeeded(new, kind="Fleet")
        moved = (await tenant.get("PersistentVolumeClaim", "data"))["metadata"]
        assert (moved["uid"], "deletionTimestamp" in moved) == (uid, False)
        assert f"/{new}-cluster" in moved["annotations"][names.ITEM]


async def test_an_object_that_moves_into_a_fleet_waits_for_the_wave(tenant, uid):
    def fleet(*wanted):
        template = receiver(*wanted)["spec"]
        waves = [{"name": "all", "approval": True}]
        return ours(
            "Fleet",
            "receiver",
            spec={"members": [{"name": "a"}], "template": template, "rollout": {"waves": waves}},
        )

    async def approve_wave():
        await tenant.says("receiver", "landscaper approve", kind="Fleet")
        assert (await tenant.cli("approve", "receiver")).status == 0
        await tenant.succeeded("receiver", kind="Fleet")

    await tenant.put(fleet("own"))
    await approve_wave()
    await tenant.put(fleet("own", "moved"), giver())
    await tenant.says("giver", f"which may take over the ConfigMap {tenant.namespace}/moved")
    await approve_wave()
    await tenant.gone("dropped", "ConfigMap")
    await assert_moved(tenant, uid)


async def test_a_deletion_asks_before_it_drops_the_password_of_a_volume_that_has_moved(tenant):
    items = template({"deployItems": [item("main", claim("data")) | {"target": {"import": "cluster"}}]})
    files = blueprint(
        deployExecutions=jinja(f"state: {{{{ state or {{'password': random_string(9)}} }}}}\n{items}")
    )
    await tenant.deploy(installation("giver", files))
    await tenant.put(installation("receiver", files))
    await tenant.fails("receiver", "manages it too")
    await tenant.delete("giver")
    await tenant.succeeded("receiver")
    said = await tenant.says("giver", "the state of its templates would go")
    assert "PersistentVolumeClaim" not in said
