"""The status holds a cause as data, and its readers never go by the message."""

import asyncio
import json

from landscaper.api import names
from landscaper.base.tasks import stop
from landscaper.controller import core
from landscaper.engine.core.settings import Settings
from landscaper.runtime.shards import Shard
from landscaper.sources.access import AccessPolicy
from landscaper.sources.fetcher import Fetcher
from tests.builders import (
    as_file,
    blueprint,
    child,
    installation,
    jinja,
    ours,
    relay,
    source,
    target,
    typed_item,
)
from tests.tenant import Tenant


async def cause_of(tenant, name, kind="Installation"):
    return (await tenant.get(kind, name))["status"]["cause"]


async def test_explain_names_the_item_that_failed_and_not_the_child_of_the_same_name(tenant):
    files = blueprint(typed_item("mock", "db", phase="Failed"), subinstallations=[child("db", relay("db"))])
    await tenant.put(installation("shop", files))
    await tenant.succeeded("shop/db")
    await tenant.fails("shop", "shop/db: ")
    cause = await cause_of(tenant, "shop")
    assert (cause["reason"], cause["path"]) == ("DeployFailed", "shop/db")
    assert cause["object"] == {"kind": "DeployItem", "name": names.part_name("shop", "db")}

    explained = json.loads((await tenant.cli("explain", "shop", "-o", "json")).out)
    assert [link["kind"] for link in explained["chain"]] == ["Installation", "DeployItem"]
    assert explained["cause"] == cause["detail"]


async def test_the_cause_of_a_template_error_reaches_the_fleet_from_the_worker(tenant):
    broken = blueprint(deployExecutions=jinja("deployItems: {{ nope }}"))
    template = installation("it", blueprint(subinstallations=[child("part", broken)]))["spec"]
    await tenant.put(ours("Fleet", "all", spec={"members": [{"name": "a"}], "template": template}))
    message = await tenant.fails("all", "'nope' is undefined", "Fleet")
    cause = await cause_of(tenant, "all", "Fleet")
    assert (cause["reason"], cause["code"]) == ("InvalidInput", "UndefinedVariable")
    assert message == f"all-a/part: {cause['detail']}\n{cause['consequence']}"


async def test_a_waiting_installation_names_its_predecessor(in_memory):
    failing = blueprint(typed_item("mock", phase="Failed"))
    await in_memory.put(
        installation("first", failing), installation("next", relay("next"), dependsOn=["first"])
    )
    await in_memory.says("next", "which has failed")
    assert (await cause_of(in_memory, "next"))["waitingFor"] == "first"


async def test_the_command_line_and_the_api_server_refuse_by_the_same_rule(tenant):
    wrong = installation("it", relay("it"), snapshotRef={"name": "x"}, rollback={"onFailure": True})
    offline = await tenant.cli("validate", "-f", "-", stdin=as_file(wrong))
    server = await tenant.kubectl("create", "-f", "-", stdin=as_file(wrong))
    for ran in (offline, server):
        assert ran.status == 1
        assert "spec.rollback" in ran.err
        assert "is for root Installations" in ran.err


async def test_a_bug_in_a_reconcile_shows_in_the_status_until_it_stops(new_plane, monkeypatch):
    def buggy(*_):
        raise ZeroDivisionError("hunter2")

    real = core.reconcile
    monkeypatch.setattr(core, "reconcile", buggy)
    monkeypatch.setattr(Fetcher, "latest", buggy)
    async with new_plane() as plane:
        tenant, fetcher = Tenant(plane, "default"), Fetcher(plane.client, AccessPolicy())
        task = asyncio.create_task(core.CoreController(plane.client, Settings(), fetcher, Shard()).run())
        try:
            template = installation("it", blueprint())["spec"]
            await tenant.put(
                target("cluster", {"kubeconfig": "unused"}),
                installation("it", blueprint()),
                ours("Fleet", "all", spec={"members": [], "template": template}),
                source("main", git={"url": "https://example.invalid/a"}),
            )
            for kind, name in (("Installation", "it"), ("Fleet", "all"), ("Source", "main")):
                message = await tenant.says(name, "ZeroDivisionError in buggy", kind=kind)
                assert "hunter2" not in message
            assert (await cause_of(tenant, "it"))["reason"] == "InternalError"
            monkeypatch.setattr(core, "reconcile", real)
            await tenant.succeeded("it")
        finally:
            await stop([task])


async def test_scripts_for_gardener_landscaper_can_wait_for_a_job(tenant):
    async def job(previous):
        def has_ended(obj):
            return obj["status"].get("jobID", previous) == obj["status"].get("jobIDFinished") != previous

        return (await tenant.until("Installation", "app", has_ended))["status"]

    await tenant.put(installation("app", blueprint(typed_item("mock"))))
    first = await job(None)
    await tenant.annotate("app", names.OPERATION, "reconcile")
    second = await job(first["jobID"])
    assert (second["phase"], second["run"]["number"]) == ("Succeeded", 2)
    await tenant.put(installation("app", blueprint(typed_item("mock", phase="Progressing"))))
    waiting = (
        await tenant.until("Installation", "app", lambda obj: obj["status"]["phase"] == "Progressing")
    )["status"]
    assert waiting["jobID"] != waiting["jobIDFinished"] == second["jobID"]
    await tenant.put(installation("app", blueprint(typed_item("mock", phase="Failed"))))
    failed = await job(second["jobID"])
    assert (failed["phase"], failed["jobID"]) == ("Failed", waiting["jobID"])
    assert "asks for the phase Failed" in failed["lastError"]["message"]
