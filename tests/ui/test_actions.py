"""Tests of the buttons of the web view, in Chromium against a real control plane."""

import asyncio
import re

from playwright.async_api import expect

from landscaper.api import names
from tests.builders import claim, config_map
from tests.tenant import PATIENCE
from tests.ui.landscapes import fleet, resources, terraform, versioned


def state(page):
    return page.locator("#heading .badge")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def test_an_editor_reconciles_suspends_and_resumes(tenant, user, serve, visit):
    await tenant.deploy(versioned(1))
    page = await visit("/installations/NS/app", await serve(kubeconfig=await user("editor")))
    await press(page, "Reconcile")
    await expect(page.get_by_role("status")).to_have_text("app will run")
    await expect(page.locator("#facts")).to_contain_text("Run2")
    await press(page, "Suspend")
    await expect(state(page)).to_have_text("Suspended")
    await tenant.put(versioned(2))
    await tenant.at_rest()
    assert await tenant.data("settings") == {"version": "1"}
    await press(page, "Resume")
    await tenant.holds("settings", version="2")
    await expect(state(page)).to_have_text("Succeeded")


async def test_an_approval_is_beside_the_full_plan_and_applies_only_to_the_one_shown(tenant, serve, visit):
    await tenant.deploy(terraform(resources("bucket", "queue", "disk")))
    await tenant.put(terraform(resources("bucket", "disk")))
    page = await visit("/installations/NS/app", server := await serve())
    await page.get_by_role("link", name="Review the plan").click()
    await expect(page.get_by_label("Decision")).to_contain_text("destroy terraform_data.queue")
    assert '- input  = "the queue" -> null' in await page.locator(".output").inner_text()
    first = await page.get_by_role("button", name="Approve and destroy").get_attribute("data-post")

    await tenant.put(terraform(resources("bucket")))
    await expect(page.get_by_text("The plan has changed")).to_be_visible()
    await expect(page.get_by_role("button")).to_have_count(0)
    for address, refusal in ((first, "now asks for"), (first.partition("?")[0], "must name the request")):
        status, _, text = await server.request(address, "POST")
        assert (status, refusal in text) == (409, True)
    assert names.APPROVE not in (await tenant.get("Installation", "app"))["metadata"].get("annotations", {})

    await page.get_by_role("link", name="Review the new plan").click()
    await expect(page.get_by_label("Decision")).to_contain_text("destroy terraform_data.disk")
    await press(page, "Approve and destroy")
    await expect(state(page)).to_have_text("Succeeded")
    await page.get_by_role("link", name="History").click()
    await expect(page.locator("tbody tr").first).to_contain_text(
        re.compile(r"Approved by admin.*2 to destroy")
    )


async def test_a_deletion_names_the_data_that_goes_and_cancel_leaves_it(tenant, visit):
    protected = versioned(1, claim("volume"), readinessChecks={"disableDefault": True})
    protected["spec"]["deletionPolicy"] = "approve"
    await tenant.deploy(protected)
    await tenant.delete("app")
    page = await visit("/installations/NS/app")
    await page.get_by_role("link", name="Review the plan").click()
    await expect(page.get_by_label("Decision")).to_contain_text(
        f"PersistentVolumeClaim {tenant.namespace}/volume"
    )
    await page.get_by_role("link", name="Cancel").click()
    await page.get_by_role("link", name="Review the plan").click()
    assert await tenant.get("PersistentVolumeClaim", "volume")
    await press(page, "Approve and destroy")
    await expect(page.get_by_role("heading", name="Not found")).to_be_visible()
    await tenant.gone("volume", "PersistentVolumeClaim")


async def test_a_rollback_and_an_unpin_name_what_goes_and_nothing_that_others_have_pending(tenant, visit):
    await tenant.deploy(versioned(1, config_map("old")), terraform(resources("bucket"), "other"))
    await tenant.deploy(versioned(2, config_map("new")))
    await tenant.put(terraform(resources("queue"), "other"))
    await tenant.says("other", "destroy terraform_data.bucket")
    page = await visit("/installations/NS/app")
    await page.get_by_role("link", name="Roll back…").click()
    await expect(page.locator(".deletions li")).to_have_text([f"ConfigMap {tenant.namespace}/new (app/main)"])
    await expect(page.get_by_label("Plan")).to_contain_text('.data.version: "2" -> "1"')
    assert await tenant.get("ConfigMap", "new")
    await press(page, "Roll back")
    await tenant.holds("settings", version="1")
    await tenant.approve("other")
    await tenant.gone("new", "ConfigMap")
    await expect(page.get_by_text("Pinned to revision 1")).to_be_visible()
    await tenant.succeeded("app")
    await page.get_by_role("link", name="Unpin…").click()
    await expect(page.locator(".deletions li")).to_have_text([f"ConfigMap {tenant.namespace}/old (app/main)"])
    await press(page, "Unpin")
    await tenant.holds("settings", version="2")


async def test_a_wave_is_approved_beside_its_plan_and_the_fleet_is_rolled_back(tenant, serve, visit):
    await tenant.deploy(fleet(1))
    await tenant.put(fleet(2, approval=True))
    page = await visit("/fleets/NS/edge", server := await serve())
    await page.get_by_role("link", name="Review the plan").click()
    await expect(page.locator(".line", has_text="~ Installation")).to_contain_text(["edge-b", "edge-c"])
    await expect(page.get_by_text("The plan deletes nothing.")).to_be_visible()
    await press(page, "Approve")
    await expect(state(page)).to_have_text("Succeeded")
    assert await tenant.data("edge-c") == {"version": "2"}
    await page.get_by_role("link", name="History").click()
    await page.get_by_role("link", name="Roll back to this…").click()
    await expect(page.locator(".line", has_text='"2" -> "1"')).to_have_count(3)
    await press(page, "Roll back")
    for member in "abc":
        await tenant.holds(f"edge-{member}", version="1")
    await tenant.succeeded("edge", kind="Fleet")
    assert "=== a, b, c" in (await server.crawl())[f"/fleets/{tenant.namespace}/edge/history?from=1&to=2"]


async def test_a_refusal_is_shown_and_a_right_that_was_taken_away_is_not_used(tenant, user, serve, visit):
    await tenant.deploy(versioned(1))
    await user("viewer")
    page = await visit("/installations/NS/app", await serve(kubeconfig=await user("editor")))
    await expect(page.get_by_role("button", name="Suspend")).to_be_visible()
    await tenant.delete("editor", "RoleBinding")
    # No event tells when the API server's authorizer has seen that.
    asking = "auth", "can-i", "patch", "installations", f"--as=system:serviceaccount:{tenant.namespace}:user"
    async with asyncio.timeout(PATIENCE):
        while (await tenant.kubectl(*asking)).status == 0:
            pass
    await press(page, "Suspend")
    await expect(page.get_by_role("status")).to_contain_text("cannot patch resource")
    assert "suspend" not in (await tenant.get("Installation", "app"))["spec"]
