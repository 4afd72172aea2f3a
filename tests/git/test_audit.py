"""Tests of what revisions record, of their differences, and of a Fleet's way back."""

import json

import pytest

from landscaper.api import names
from landscaper.kube.errors import Invalid
from landscaper.sandbox.components import webhook
from tests.builders import blueprint, claim, config_map, installation, item, relay, secret
from tests.fleets.test_fleets import fleet


async def revisions(tenant, name):
    return json.loads((await tenant.cli("history", name, "-o", "json")).out)["revisions"]


async def asks_to_drop_a_claim(tenant, number):
    for objects in ([claim(f"data-{number}")], []):
        files = blueprint(
            item("main", config_map("it", v=str(number)), *objects, readinessChecks={"disableDefault": True})
        )
        await (tenant.deploy if objects else tenant.put)(installation("app", files))
    return (await tenant.until("Installation", "app", lambda obj: "pendingApproval" in obj["status"]))[
        "status"
    ]["pendingApproval"]["id"]


async def test_an_approver_is_recorded_as_authenticated_and_cannot_be_forged(tenant):
    approval = await asks_to_drop_a_claim(tenant, 1)
    with pytest.raises(Invalid, match="your own name"):
        await tenant.annotate("app", names.APPROVED_BY, f"{approval} somebody-else")
    assert (await tenant.cli("approve", "app")).status == 0
    await tenant.succeeded("app")

    approval = await asks_to_drop_a_claim(tenant, 2)
    async with webhook(tenant.plane):
        as_other = "--as=Jo Doe", "--as-group=system:masters", "--overwrite"
        ran = await tenant.kubectl("annotate", "installation/app", f"{names.APPROVE}={approval}", *as_other)
        assert ran.status == 0, ran.err
    await tenant.succeeded("app")

    await asks_to_drop_a_claim(tenant, 3)
    await tenant.approve("app")
    await tenant.succeeded("app")
    approvers = [
        [each.get("by") for each in one.get("approvals", ())] for one in await revisions(tenant, "app")
    ]
    assert approvers == [[], ["admin"], [], ["Jo Doe"], [], [None]]


async def test_a_diff_shows_files_and_values_but_no_secret(tenant):
    imports = {"password": {"secretRef": {"name": "login", "key": "password"}}}
    for number in (1, 2):
        files = relay("app", "x", "password") | {"notes.txt": f"note {number}\n"}
        await tenant.deploy(
            secret("login", password=f"hunter{number}-x"),
            installation("app", files, values={"x": number}, imports=imports),
        )
    shown = (await tenant.cli("history", "app", "--diff", "1", str(len(await revisions(tenant, "app"))))).out
    assert {"-x: 1", "+x: 2", "+note 2", 'import "password" changed; its value is not shown'} <= set(
        shown.splitlines()
    )
    assert "hunter" not in shown
    assert "there is no revision 9" in (await tenant.cli("history", "app", "--diff", "1", "9")).err


async def test_a_fleet_goes_back_by_waves_and_stays_until_it_is_unpinned(tenant):
    members = {"a": "canary", "b": "main"}
    for version in (1, 2):
        await tenant.deploy(fleet(version=version, members=members))
    await tenant.deploy(wanted := fleet(version=3, members=members | {"c": "main"}))
    name = wanted["metadata"]["name"]
    async with tenant.history("ConfigMap") as changes:
        seen = len(changes)
        ran = await tenant.cli("rollback", name, "--to", "1", "--wait")
        assert ran.status == 0, ran.err
    assert [(each, obj["data"]["version"]) for each, obj in changes[seen:]] == [
        (f"{name}-b", "1"),
        (f"{name}-a", "1"),
    ]
    await tenant.says(name, "it stays on revision 1, except for c", kind="Fleet")
    assert [each["current"] for each in await revisions(tenant, name)] == [True, False, False]
    assert (await tenant.cli("rollback", name, "--unpin", "--wait")).status == 0
    assert [(await tenant.data(f"{name}-{each}"))["version"] for each in "abc"] == ["3"] * 3
    assert (await tenant.cli("rollback", name, "--wait")).status == 0
    assert (await tenant.data(f"{name}-a"))["version"] == "2"
