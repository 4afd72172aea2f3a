"""Tests of forced, scheduled, interrupted and suspended runs, and of process restarts."""

from landscaper.api import names
from tests.builders import blueprint, child, config_map, data_object, gate, installation, item, relay
from tests.tenant import phase


async def job_ids(tenant, *paths):
    return [(await tenant.get("DeployItem", path))["status"]["jobID"] for path in paths]


async def test_each_kind_of_forced_run_reruns_exactly_its_scope(in_memory):
    calm = item("calm", config_map("calm")) | {"updateOnChangeOnly": True}
    root = blueprint(
        item("own", config_map("own")),
        calm,
        subinstallations=[child("part", relay("part"))],
        exports={"out": 1},
    )
    await in_memory.deploy(
        installation("root", root, exports={"out": "out"}),
        installation("user", relay("user", "x"), imports={"x": "out"}),
    )
    paths = ["root/own", "root/calm", "root/part/main", "user/main"]
    for operation, expected in (
        ("reconcile-only", ["root/own"]),
        ("reconcile", ["root/own", "root/part/main"]),
        ("reconcile-downstream", ["root/own", "root/part/main", "user/main"]),
    ):
        before = await job_ids(in_memory, *paths)
        await in_memory.annotate("root", names.OPERATION, operation)
        await in_memory.succeeded("root", "user")
        after = await job_ids(in_memory, *paths)
        assert [path for path, old, new in zip(paths, before, after, strict=True) if old != new] == expected


async def test_a_run_triggers_only_the_items_that_changed(in_memory):
    files = blueprint(
        item("fixed", config_map("fixed")),
        item("moving", config_map("moving", v="{{ imports.v }}")),
        imports=["v"],
    )
    await in_memory.deploy(installation("app", files, values={"v": "one"}))
    before = await in_memory.get("DeployItem", "app/fixed")
    await in_memory.deploy(installation("app", files, values={"v": "two"}))
    assert await in_memory.get("DeployItem", "app/fixed") == before


async def test_interrupt_stops_the_tree_until_a_run_is_forced(tenant):
    parts = [
        child("stuck", relay("stuck", **gate("open"))),
        child("next", relay("next"), dependsOn=["stuck"]),
    ]
    await tenant.put(installation("app", blueprint(subinstallations=parts)))
    await tenant.says("app", "gate")
    await tenant.annotate("app", names.OPERATION, "interrupt")
    await tenant.fails("app", "interrupted")
    await tenant.until("DeployItem", "app/stuck/main", lambda obj: phase(obj) == "Failed")
    await tenant.put(config_map("open"))
    await tenant.at_rest()
    assert await tenant.get("ConfigMap", "next") is None
    await tenant.annotate("app", names.OPERATION, "reconcile")
    await tenant.succeeded("app")


async def test_a_suspended_installation_waits_but_does_not_block_its_importers(in_memory):
    await in_memory.deploy(
        data_object("v", 1), installation("a", relay("a", "v"), imports={"v": "v"}, exports={"out": "a"})
    )
    await in_memory.patch("Installation", "a", {"spec": {"suspend": True}})
    await in_memory.deploy(data_object("v", 2), installation("b", relay("b", "x"), imports={"x": "a"}))
    assert await in_memory.data("b") == {"x": "a(1)"}
    await in_memory.patch("Installation", "a", {"spec": {"suspend": None}})
    await in_memory.succeeded("b")
    assert await in_memory.data("b") == {"x": "a(2)"}
    assert await in_memory.runs("a") == [2]


async def test_paused_stops_deployers_and_deletion_too(tenant):
    await tenant.deploy(installation("app", blueprint(subinstallations=[child("part", relay("kept"))])))
    await tenant.annotate("app", names.PAUSED, "true")
    await tenant.until(
        "DeployItem", "app/part/main", lambda obj: names.PAUSED in obj["metadata"]["annotations"]
    )
    await tenant.delete("app")
    await tenant.deploy(installation("witness", relay("witness")))
    assert phase(await tenant.get("Installation", "app")) == "Succeeded"
    assert await tenant.get("ConfigMap", "kept")
    await tenant.annotate("app", names.PAUSED, None)
    await tenant.gone("app")


async def test_a_schedule_reruns_a_success(tenant):
    await tenant.deploy(
        installation("app", relay("app"), automaticReconcile={"succeededReconcile": {"interval": "2s"}})
    )
    await tenant.delete("app", "ConfigMap")
    await tenant.until("ConfigMap", "app")
    await tenant.delete("app")


async def test_a_failure_is_retried_as_often_as_asked(tenant):
    schedule = {"failedReconcile": {"cronSpec": "@every 1s", "numberOfReconciles": 2}}
    await tenant.put(
        installation("app", blueprint(item("main", config_map("Bad"))), automaticReconcile=schedule)
    )
    last = await tenant.until(
        "Installation",
        "app",
        lambda obj: obj["status"].get("run", {}).get("number") == 3 and phase(obj) == "Failed",
    )
    assert last["status"]["automaticReconcileStatus"]["numberOfReconciles"] == 2


async def test_restarting_every_process_reruns_nothing(tenant):
    tree = blueprint(
        subinstallations=[
            child("a", relay("a"), exports={"out": "a"}),
            child("b", relay("b", "x"), imports={"x": "a"}),
        ]
    )
    await tenant.deploy(installation("app", tree))
    await tenant.at_rest()
    kinds = ("Installation", "DeployItem", "DataObject", "Secret", "ConfigMap")
    before = [obj for kind in kinds for obj in await tenant.all(kind)]
    for name in ("controller", "deployer-manifest"):
        await tenant.plane.processes[name].stop()
        await tenant.plane.processes[name].start()
    await tenant.deploy(installation("witness", relay("witness")))
    after = [obj for kind in kinds for obj in await tenant.all(kind)]
    assert [obj for obj in before if obj not in after] == []


async def test_a_run_survives_the_death_of_both_processes(tenant):
    first = blueprint(item("main", config_map("old")))
    await tenant.deploy(installation("app", first))
    await tenant.put(installation("app", relay("new", **gate("open"))))
    await tenant.until("ConfigMap", "new")
    for name in ("controller", "deployer-manifest"):
        await tenant.restart(name)
    await tenant.put(config_map("open"))
    await tenant.succeeded("app")
    assert await tenant.get("ConfigMap", "old") is None
    assert await tenant.runs("app") == [2]


async def test_a_part_runs_alone_or_with_what_is_downstream_of_it(tenant):
    parts = [
        child("db", relay("db"), exports={"out": "db"}),
        child("api", relay("api", "x"), imports={"x": "db"}),
        child("docs", relay("docs")),
    ]
    await tenant.deploy(
        installation("shop", blueprint(item("own", config_map("own")), subinstallations=parts))
    )
    paths = ["shop/own", "shop/db/main", "shop/api/main", "shop/docs/main"]
    for flags, expected in (((), paths[1:2]), (("--downstream",), paths[1:3])):
        before = await job_ids(tenant, *paths)
        assert (await tenant.cli("reconcile", "shop/db", "--wait", *flags)).status == 0
        await tenant.succeeded("shop")
        after = await job_ids(tenant, *paths)
        assert [path for path, old, new in zip(paths, before, after, strict=True) if old != new] == expected
