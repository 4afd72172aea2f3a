"""Tests of the buttons of the web view, in Chromium against a real control plane."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from landscaper.api import names
from landscaper.kube.errors import Invalid
from tests.builders import blueprint, child, claim, config_map, installation, item, kube
from tests.tenant import PATIENCE
from tests.ui.landscapes import fleet, resources, terraform, versioned

PHONE = {"width": 390, "height": 844}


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


async def test_400_replacements_are_red_and_all_listed_beside_a_button_in_reach(tenant, user, serve, visit):
    def module(version):
        return f'resource "terraform_data" "it" {{\n count = 400\n triggers_replace = {version}\n}}'

    await tenant.deploy(terraform(module(1)))
    await tenant.put(terraform(module(2), approval="always"))
    page = await visit("/installations/NS/app")
    await page.get_by_role("link", name="Review the plan").click()
    button = page.get_by_role("button", name="Approve and destroy")
    await expect(page.locator(".deletions li")).to_have_count(400)
    await expect(button).to_contain_class("danger")
    await expect(button).to_be_in_viewport(ratio=1)
    await page.set_viewport_size(PHONE)
    await expect(button).to_be_in_viewport(ratio=1)

    # This user may approve, but may not read the Secret with Terraform's output.
    rule = {"apiGroups": [names.GROUP], "resources": ["installations"], "verbs": ["patch"]}
    await tenant.put(kube("rbac.authorization.k8s.io/v1", "ClusterRole", "landscaper-approver", rules=[rule]))
    await user("approver")
    other = await visit("/installations/NS/app", await serve(kubeconfig=await user("viewer")))
    await other.locator(".request a").click()
    await expect(other.get_by_label("Withheld")).to_contain_text("your user may not read")
    await expect(other.get_by_text("You cannot approve a plan that cannot be shown")).to_be_visible()
    await expect(other.locator(".deletions li")).to_have_count(400)
    await expect(other.get_by_role("button")).to_have_count(0)


async def test_a_request_of_a_part_offers_no_button_while_its_root_is_suspended(tenant, serve, visit):
    asking = blueprint(item("main", config_map("it"), approval="always"))
    await tenant.put(installation("app", blueprint(subinstallations=[child("part", asking)])))
    await tenant.says("app", "approve")
    page = await visit("/installations/NS/app", server := await serve())
    await page.get_by_label("Parts").get_by_role("link", name="part").click()
    await expect(page.get_by_role("heading", name="app/part waits for approval")).to_be_visible()
    await page.get_by_role("link", name="Review the plan").click()
    shown = await page.get_by_role("button", name="Approve", exact=True).get_attribute("data-post")
    # A notification links to the request as the root shows it.
    asked = (await tenant.get("Installation", "app"))["status"]["pendingApproval"]["id"]
    await tenant.patch("Installation", "app", {"spec": {"suspend": True}})
    await expect(page.get_by_label("Decision")).to_contain_text("app is suspended")
    of_root = f"/installations/{tenant.namespace}/app/approve?id={asked}"
    assert "app is suspended" in await server.until(of_root, "Nothing can be approved now")
    await expect(page.get_by_role("button")).to_have_count(0)
    assert (await server.request(shown, "POST"))[0] == 409
    await tenant.patch("Installation", "app", {"spec": {"suspend": False}})
    await expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert (await tenant.cli("approve", "app")).status == 0
    await expect(page.get_by_text("This request was approved by admin.")).to_be_visible()


async def test_a_deletion_names_all_data_that_goes_and_says_when_it_has_ended(tenant, visit):
    claims = [claim("volume"), *(claim(f"{'long-' * 20}{number}") for number in range(30))]
    protected = versioned(1, *claims, readinessChecks={"disableDefault": True})
    protected["spec"]["deletionPolicy"] = "approve"
    await tenant.deploy(protected)
    await tenant.delete("app")
    page = await visit("/installations/NS/app", viewport=PHONE)
    await page.get_by_role("link", name="Review the plan").click()
    await expect(page.locator(".deletions li", has_text="PersistentVolumeClaim")).to_have_count(31)
    await expect(page.locator("#action-approve")).to_be_in_viewport(ratio=1)
    await expect(page.get_by_label("Decision")).to_contain_text(
        f"PersistentVolumeClaim {tenant.namespace}/volume"
    )
    await page.get_by_role("link", name="Cancel").click()
    await page.get_by_role("link", name="Review the plan").click()
    assert await tenant.get("PersistentVolumeClaim", "volume")
    await press(page, "Approve and destroy")
    await expect(page.get_by_role("heading", name="Deleted", exact=True)).to_be_visible()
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
    await expect(page.get_by_text("Rolled back by admin")).to_be_visible()
    with pytest.raises(Invalid, match="your own name"):
        await tenant.annotate("app", names.PINNED_BY, "1 somebody-else")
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
