"""Tests that commands say what is held back or unknown, and confirm only what they have shown."""

import asyncio
import json
import os
import pty
from contextlib import suppress

from landscaper.api import names
from tests.builders import (
    as_file,
    blueprint,
    child,
    claim,
    data_object,
    installation,
    item,
    ours,
    relay,
    source,
    unplaced,
    wiring,
)
from tests.cli.test_plan import plan
from tests.installations.test_modules import entry
from tests.launcher import landscaper_program
from tests.tenant import PATIENCE


def exporter(value, **spec):
    return installation("a", relay("a", "x"), values={"x": value}, exports={"out": "link"}, **spec)


async def test_the_plan_of_a_rollback_names_suspended_importers_and_what_they_do_on_resume(tenant):
    await tenant.deploy(
        exporter(1),
        installation("b", relay("b", "x"), imports={"x": "link"}, exports={"out": "next"}),
        installation("c", relay("c", "x"), imports={"x": "next"}),
        installation("other", relay("other", "x"), values={"x": 1}),
    )
    await tenant.deploy(exporter(2))
    await tenant.succeeded("b", "c")
    for name in ("b", "other"):
        await tenant.patch("Installation", name, {"spec": {"suspend": True, "values": {"x": None}}})
    await tenant.annotate("c", names.PAUSED, "true")
    planned = await plan(tenant, exporter(2, revision=1))
    now, _, later = planned.out.partition("Once nothing is held back")
    assert "Installation b is suspended, so the change is held back" in now, planned
    assert "Installation c is paused" in now
    assert '.data.x: "a(2)" -> "a(1)"' in later
    assert '.data.x: "b(a(2))" -> "b(a(1))"' in later
    assert "other" not in planned.out
    data = json.loads((await plan(tenant, exporter(2, revision=1), flags=["-o", "json"])).out)
    assert [held["path"] for held in data["held"]] == ["b", "c"]


async def test_apply_fails_to_wait_for_what_a_pin_holds_back(tenant):
    async def applied(obj):
        return await tenant.cli("apply", "-f", "-", "--wait", stdin=as_file(unplaced(obj)))

    assert (await applied(exporter(1))).status == 0
    assert (await applied(exporter(2))).status == 0
    assert (await applied(exporter(2, revision=1))).status == 0
    assert (await applied(exporter(2))).status == 0
    assert (await tenant.cli("rollback", "a", "--wait")).status == 0
    ran = await applied(exporter(3))
    assert (ran.status, "a is pinned to revision 1" in ran.err) == (1, True), ran
    assert "held back" in (await plan(tenant, exporter(3))).out
    assert (await applied(exporter(1))).status == 0


async def test_a_suspended_sub_installation_holds_a_change_back(tenant):
    def parent(value):
        part = child("part", relay("part", "x"), imports={"x": "x"})
        return installation("app", blueprint(imports=["x"], subinstallations=[part]), values={"x": value})

    await tenant.deploy(parent(1))
    await tenant.patch("Installation", "app/part", {"spec": {"suspend": True}})
    await tenant.succeeded("app")
    assert "app/part is suspended" in (await plan(tenant, parent(2))).out
    ran = await tenant.cli("apply", "-f", "-", "--wait", "--timeout", "1m", stdin=as_file(parent(2)))
    assert (ran.status, "suspended" in ran.err) == (1, True), ran


async def test_a_suspended_fleet_holds_back_a_changed_import(tenant):
    template = {"blueprint": {"inline": {"filesystem": relay("it", "x")}}} | wiring(imports={"x": "wish"})
    fleet = ours("Fleet", "edge", spec={"members": [{"name": "one"}], "template": template})
    await tenant.deploy(data_object("wish", "old"), fleet)
    await tenant.patch("Fleet", "edge", {"spec": {"suspend": True}})
    planned = await plan(tenant, data_object("wish", "new"))
    assert "Fleet edge is suspended, so the change is held back" in planned.out, planned
    assert '.data.x: "old" -> "new"' in planned.out.partition("Once nothing is held back")[2]
    files = as_file(data_object("wish", "new"), fleet)
    ran = await tenant.cli("apply", "-f", "-", "--wait", "--timeout", "1m", stdin=files)
    assert (ran.status, "suspended" in ran.err, "timed out" in ran.err) == (1, True, False), ran


async def test_a_comment_does_not_say_that_nothing_is_deleted_if_an_item_has_no_preview(tenant):
    unserved = installation("app", blueprint({"name": "main", "type": "example.com/unserved", "config": {}}))
    planned = await plan(tenant, unserved, flags=["-o", "markdown", "--pickup-timeout", "1s"])
    assert planned.out.startswith("### Landscaper plan: what it deletes is unknown\n"), planned


async def answered_late(tenant, arguments, question, meanwhile):
    """Runs a command on a terminal, and says yes to its question after `meanwhile` has returned."""
    ours, theirs = pty.openpty()
    connection = "--kubeconfig", tenant.plane.kubeconfig, "-n", tenant.namespace
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(
        landscaper_program(), *connection, *arguments, stdin=theirs, **pipes
    )
    try:
        async with asyncio.timeout(PATIENCE):
            await process.stdout.readuntil(question.encode())
            await meanwhile()
            os.write(ours, b"y\n")
            return (await process.stdout.read()).decode(), await process.wait()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        os.close(ours)
        os.close(theirs)


async def test_approve_on_a_terminal_approves_only_the_request_that_it_has_shown(tenant):
    def app(*claims):
        return installation("app", blueprint(item("main", *map(claim, claims))))

    async def drop_another():
        await tenant.put(app("a"))
        await tenant.says("app", f"{tenant.namespace}/b")

    await tenant.deploy(app("a", "b", "c"))
    await tenant.put(app("a", "b"))
    await tenant.says("app", "landscaper approve app --id ")
    output, status = await answered_late(tenant, ["approve", "app"], "Approve?", drop_another)
    assert (status, "now asks for" in output) == (1, True), output
    assert names.APPROVE not in (await tenant.get("Installation", "app"))["metadata"].get("annotations", {})


async def test_install_takes_no_version_that_has_appeared_since_it_asked(tenant, repository):
    async def publish(version):
        commit = await repository.commit(entry("db", version))
        await tenant.put(source("main", git={"url": str(repository.folder)}))
        await tenant.annotate("main", names.OPERATION, "reconcile", "Source")
        await tenant.until(
            "Source", "main", lambda obj: obj["status"].get("pin", {}).get("revision") == commit
        )

    await publish("1.0.0")
    output, status = await answered_late(tenant, ["install", "db"], "Go on?", lambda: publish("2.0.0"))
    assert (status, "other versions" in output) == (1, True), output
    assert not await tenant.all("Module")
