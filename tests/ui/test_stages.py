"""Tests of a Fleet's stages and previews in the web view, and of the button that promotes."""

import re

from playwright.async_api import expect

from tests.builders import ours, source
from tests.promotion.test_promote_command import RARELY, fleet, waiting_in_prod
from tests.ui import landscapes
from tests.ui.test_actions import PHONE, press
from tests.ui.test_bound_plans import posted


async def test_an_editor_promotes_exactly_the_revision_whose_plan_is_shown(tenant, user, serve, visit):
    await tenant.put(fleet(tenant, "one"))
    await waiting_in_prod(tenant, 1)
    page = await visit("/fleets/NS/app", server := await serve(kubeconfig=await user("editor")))
    dev, prod = page.get_by_label("Wave dev"), page.get_by_label("Wave prod")
    assert (await dev.bounding_box())["y"] == (await prod.bounding_box())["y"]
    await prod.get_by_role("link", name="Promote revision 1…").click()
    shown = await page.locator("#action-promote").get_attribute("data-post")
    await tenant.put(fleet(tenant, "two"))
    await waiting_in_prod(tenant, 2)
    await expect(page.locator("#action-promote")).not_to_have_attribute("data-post", shown)
    current = await page.locator("#action-promote").get_attribute("data-post")
    for address in (shown, current.replace("revision=1", "revision=2")):
        assert await posted(server, address) == (
            409,
            "The plan has changed, so nothing was done. Review the new plan.",
        )
    await expect(page.get_by_label("Plan")).to_contain_text('.data.version: "one"')
    await press(page, "Promote")
    await tenant.holds("app-prod", version="one")
    await expect(prod).to_contain_text(
        re.compile(rf"Sent by\s*system:serviceaccount:{tenant.namespace}:user")
    )
    await page.set_viewport_size(PHONE)
    assert (await dev.bounding_box())["x"] == (await prod.bounding_box())["x"]

    await press(page, "Suspend")
    await expect(prod).to_contain_text("Nothing can be promoted: it is suspended")
    await press(page, "Resume")
    await tenant.patch("Fleet", "app", {"spec": fleet(tenant, "two", windows=[RARELY])["spec"]})
    await prod.get_by_role("link", name="Promote revision 2…").click()
    await expect(page.get_by_label("Decision")).to_contain_text("Starts")
    await press(page, "Promote")
    await expect(prod).to_contain_text("revision 2 is promoted already")
    await expect(prod).not_to_contain_text(re.compile("needs approval", re.IGNORECASE))
    await expect(page.get_by_role("link", name="Promote")).to_have_count(0)


async def test_a_viewer_reads_the_request_of_a_wave_and_is_told_what_is_withheld(tenant, user, serve, visit):
    await tenant.put(fleet(tenant, "one"))
    page = await visit("/fleets/NS/app", await serve(kubeconfig=await user("viewer")))
    await expect(page.get_by_label("Wave prod")).to_contain_text(
        "Revision 1 can be promoted, but not by you."
    )
    await expect(page.get_by_role("link", name=re.compile("Promote|Review the plan"))).to_have_count(0)
    await page.get_by_role("link", name="Read the request").click()
    await expect(page.get_by_label("Decision")).to_contain_text('wave "prod" would change prod')
    await expect(page.get_by_label("Plan")).to_contain_text("The plan is withheld.")
    await expect(page.get_by_role("button")).to_have_count(0)


async def test_the_wave_whose_failure_has_rolled_a_fleet_back_is_marked(tenant, visit):
    await tenant.deploy(landscapes.fleet(1))
    failing = landscapes.fleet(2, fails="b")
    failing["spec"]["rollout"]["onFailure"] = "rollback"
    await tenant.put(failing)
    page = await visit("/fleets/NS/edge")
    await expect(page.locator(".wave > header .badge")).to_have_text(["Rolled back", "Failed"])
    await expect(page.locator(".wave.failed .halt")).to_have_text(
        "Revision 2 has failed here, and is rolled back."
    )


async def test_previews_are_listed_for_a_viewer_and_only_web_addresses_are_links(
    tenant, repository, user, serve, visit
):
    commit = await repository.commit({"readme": "main"})
    for branch in ("https", "javascript"):
        await repository.git("branch", f"preview/{branch}")
    template = {
        "source": {"name": "repo"},
        "parts": {"app": {"type": "landscaper.gardener.cloud/mock", "config": {}}},
        "target": "cluster",
        "publish": {"url": "${{ member.labels.generated }}://shop.example.com"},
    }
    generate = {"branches": {"source": "repo", "pattern": "preview/*"}, "expireAfter": "7d"}
    app = ours("Fleet", "app", spec={"generate": generate, "template": template})
    await tenant.deploy(source("repo", git={"url": str(repository.folder)}), app)
    page = await visit("/fleets/NS/app", await serve(kubeconfig=await user("viewer")))
    rows = page.get_by_label("Previews").get_by_role("listitem")
    await expect(rows).to_have_text(
        [
            re.compile(
                rf"Succeeded.*preview/{name} at {commit[:12]}\s+{name}://shop.*expires\s+in 7 days", re.DOTALL
            )
            for name in ("https", "javascript")
        ]
    )
    await expect(rows.locator("a[target]")).to_have_text(["https://shop.example.com"])
