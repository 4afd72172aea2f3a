"""Tests of `landscaper promote`, and of what the commands and the web view say about stages."""

import asyncio
import json
import os
import pty

import pytest

from landscaper.base.errors import BadInput
from landscaper.operations.promote import promote
from tests.builders import config_map, ours, secret
from tests.launcher import landscaper_program
from tests.promotion.test_stages import stored
from tests.tenant import PATIENCE
from tests.ui.server import serving

# A window that is open for one second in four years.
RARELY = {"cron": "0 9 29 2 *", "duration": "1s"}


def fleet(tenant, version, **prod):
    shown = config_map("app-${{ member.name }}", version="${{ imports.version }}")
    shown["metadata"]["namespace"] = tenant.namespace
    stages = ("dev", "prod")
    template = {"target": "cluster", "values": {"version": version}, "parts": {"it": {"manifests": [shown]}}}
    waves = [{"name": name, "matchLabels": {"stage": name}} for name in stages]
    spec = {
        "members": [{"name": name, "labels": {"stage": name}} for name in stages],
        "template": template,
        "rollout": {"waves": [waves[0], waves[1] | {"approval": True} | prod]},
    }
    return ours("Fleet", "app", spec=spec)


async def waiting_in_prod(tenant, number):
    await tenant.until("Fleet", "app", lambda app: app["status"].get("waves", [{}])[-1].get("next") == number)


async def declined(tenant, *arguments):
    """Runs the command on a terminal, and answers with the default."""
    ours_end, its_end = pty.openpty()
    try:
        os.write(ours_end, b"\n")
        command = "--kubeconfig", str(tenant.plane.kubeconfig), "-n", tenant.namespace, *arguments
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            landscaper_program(), *command, stdin=its_end, stdout=pipe, stderr=pipe
        )
        async with asyncio.timeout(PATIENCE):
            out, _ = await process.communicate()
    finally:
        os.close(ours_end)
        os.close(its_end)
    assert process.returncode == 130
    return out.decode()


async def test_promote_plans_and_sends_exactly_the_revision_that_is_named(tenant):
    for number, version in enumerate(("one", "two", "three"), 1):
        await tenant.put(fleet(tenant, version, windows=[RARELY]))
        await waiting_in_prod(tenant, number)
    # No API server takes a number as the value of a ConfigMap.
    await tenant.put(fleet(tenant, 4, windows=[RARELY]))
    await tenant.fails("app", 'That halts wave "dev"', kind="Fleet")

    refused = await tenant.cli("promote", "app", "prod", "--revision", "4")
    assert (refused.status, refused.err) == (1, 'error: app: revision 4 has not passed the wave "dev"\n')
    assert 'wave "prod" gets revision 3' in await declined(tenant, "promote", "app", "prod")
    assert not (await tenant.get("Fleet", "app"))["status"].get("approvals")

    sent = await tenant.cli("promote", "app", "prod", "--revision", "1", "--ignore-windows", "--wait")
    assert sent.status == 0, sent.err
    assert await tenant.data("app-prod") == {"version": "one"}
    scheduled = await tenant.cli("promote", "app", "prod", "--revision", "2")
    assert '.data.version: "one" -> "two"' in scheduled.out
    assert "app-dev" not in scheduled.out
    assert 'promoted revision 2 to wave "prod", which starts at' in scheduled.out
    await tenant.until("Fleet", "app", lambda app: app["status"]["waves"][1]["state"] == "Scheduled")
    assert await tenant.data("app-prod") == {"version": "one"}

    status = (await tenant.cli("status", "app")).out
    assert "; has revision 1; sent by admin, overriding its windows; revision 2 is next" in status
    history = (await tenant.cli("history", "app")).out.splitlines()
    assert 'admin (overrode the windows of "prod")' in history[1]
    assert " ".join(history[2].split()) == '2 - - passed dev - import "version" changed'
    stages = json.loads((await tenant.cli("history", "app", "-o", "json")).out)["stages"]
    assert [(own["revision"], own["sentBy"]) for own in stages] == [(4, ""), (1, "admin")]


async def test_promote_names_an_old_secret_and_ends_its_wait_on_a_failure(tenant):
    def with_secrets(version):
        app = fleet(tenant, version)
        export = {"all": "${{ secrets.shared.key }}", "own": "${{ secrets[member.name].key }}"}
        phase = '${{ "Failed" if member.name == "prod" else "Succeeded" }}'
        mock = {"type": "landscaper.gardener.cloud/mock", "config": {"phase": phase, "export": export}}
        app["spec"]["template"]["parts"] = {"it": mock}
        return app

    await tenant.put(*(secret(name, key="first") for name in ("shared", "dev", "prod")), with_secrets("one"))
    await waiting_in_prod(tenant, 1)
    for number, name in enumerate(("shared", "prod"), 2):
        await tenant.put(secret(name, key="second"))
        await waiting_in_prod(tenant, number)
    await tenant.patch("Fleet", "app", {"spec": {"template": {"dependsOn": ["missing"]}}})
    await tenant.says("app", "missing", kind="Fleet")
    planned = await tenant.cli("promote", "app", "prod", "--revision", "1", "--dry-run")
    assert "revision 1 holds an earlier value of secrets.prod.key, secrets.shared.key" in planned.err

    shown = await stored(tenant)
    sent = await tenant.cli("promote", "app", "prod", "--revision", "1", "--skip-plan", "--wait")
    assert sent.status == 1
    assert 'revision 1 has not passed "prod": app-prod/it' in sent.err
    # Somebody else has been looking at a plan that was made before the wave had revision 1.
    with pytest.raises(BadInput, match="has changed since the plan, so nothing was sent"):
        await promote(tenant.client, shown, "prod", shown.status.revisions[-1], False)
    assert len((await stored(tenant)).status.approvals) == 1


async def test_the_web_view_plans_the_revision_that_waits_and_not_the_newest(tenant):
    await tenant.put(fleet(tenant, "one"))
    await waiting_in_prod(tenant, 1)
    await tenant.put(fleet(tenant, 2))
    await tenant.fails("app", 'That halts wave "dev"', kind="Fleet")
    asked = (await tenant.get("Fleet", "app"))["status"]["pendingApproval"]["id"]
    page = f"/fleets/{tenant.namespace}/app"
    async with serving(tenant.plane.kubeconfig, "-n", tenant.namespace) as server:
        assert "Revision 1 waits for it" in await server.until(page, "Promote revision 1")
        assert "passed dev" in await server.until(f"{page}/history", "On their way")
        plan = await server.until(f"{page}/approve?id={asked}", 'id="action-approve"')
    assert ".data.version: &#34;one&#34;" in plan
