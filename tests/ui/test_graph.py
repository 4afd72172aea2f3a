"""Tests of the live graph, in Chromium against a real control plane."""

import re

from playwright.async_api import expect

from tests.ui.landscapes import chain


def names(page, kind=""):
    return page.locator(f".node.object{kind} > .body > .name")


def node(page, name):
    return page.locator("#canvas").get_by_role("link", name=re.compile(f"^{name},"))


async def places(page):
    return await page.locator(".node > .body > rect").evaluate_all(
        "all => all.map(each => JSON.stringify(each.getBoundingClientRect()))"
    )


async def failed_chain(tenant, visit, query=""):
    await tenant.put(*chain())
    await tenant.says("dns", "which has failed")
    await tenant.says("shop/web", "which has failed")
    await tenant.succeeded("mail")
    return await visit(f"/graph{query}")


async def test_imports_are_labelled_edges_and_the_path_to_a_failure_unfolds(tenant, visit):
    page = await failed_chain(tenant, visit)
    await expect(names(page)).to_have_text(["dns", "mail", "network", "shop"])
    await expect(page.locator('[id="edge-Installation/network-Installation/shop"]')).to_contain_text("subnet")
    await expect(names(page, ".failing")).to_have_text(["dns", "shop"])
    await expect(page.locator(".edge.failing title")).to_have_text(["url"])
    await page.get_by_role("link", name="Unfold shop").click()
    await page.get_by_role("link", name="Unfold database").click()
    await expect(names(page, ".failing")).to_have_text(["dns", "shop", "database", "main", "web"])
    await expect(page.locator(".edge.failing title")).to_have_text(["url", "endpoint"])
    await expect(node(page, "main")).to_have_accessible_name("main, mock, Failed")
    await page.reload()
    await page.get_by_role("link", name="Fold shop", exact=True).click()
    await expect(names(page)).to_have_count(4)
    await page.get_by_role("link", name="Unfold all").click()
    await expect(node(page, "main")).to_have_count(3)
    await page.get_by_role("link", name="Fold mail", exact=True).click()
    await expect(node(page, "main")).to_have_count(2)


async def test_a_selection_shows_its_reach_and_leads_to_the_cause(tenant, visit):
    page = await failed_chain(tenant, visit)
    await node(page, "shop").click()
    await expect(names(page, ".upstream")).to_have_text(["network"])
    await expect(names(page, ".downstream")).to_have_text(["dns"])
    await expect(names(page, ".dim")).to_have_text(["mail"])
    await page.get_by_role("list", name="What it reaches").get_by_role("link", name="dns").click()
    await expect(page.locator("#panel h2")).to_have_text("dns")
    await page.get_by_role("link", name="Go to the cause").click()
    await expect(page.locator("#panel h2")).to_have_text("shop/database/main")
    await expect(names(page, ".downstream")).to_have_text(["dns", "web"])
    await page.get_by_role("link", name="Open its page").click()
    await page.get_by_role("link", name="Show in graph").click()
    await expect(names(page)).to_have_text(["dns", "network", "shop", "database", "main", "web"])
    await expect(names(page, ".selected")).to_have_text(["main"])
    await page.keyboard.press("Escape")
    await expect(page.locator("#panel")).to_have_count(0)


async def test_it_pans_and_zooms_and_nothing_moves_when_states_change(tenant, visit):
    page = await failed_chain(tenant, visit, "?open=Installation/shop")
    mail = node(page, "mail")
    fitted = await mail.bounding_box()
    await mail.hover()
    await page.mouse.down()
    await page.mouse.move(fitted["x"] + fitted["width"] / 2 + 60, fitted["y"] + fitted["height"] / 2)
    await page.mouse.up()
    assert round((await mail.bounding_box())["x"] - fitted["x"]) == 60
    assert "select" not in page.url
    panned = await page.locator("#scene").get_attribute("style")
    await page.mouse.wheel(0, -100)
    await expect(page.locator("#scene")).not_to_have_attribute("style", panned)
    assert (await mail.bounding_box())["width"] > fitted["width"]
    before = await places(page)
    await tenant.put(*chain("Succeeded"))
    await expect(page.locator(".node.object.succeeded")).to_have_count(6)
    await expect(page.locator(".failing")).to_have_count(0)
    assert await places(page) == before
    await page.get_by_role("button", name="Fit").click()
    assert await mail.bounding_box() == fitted


async def test_the_keyboard_alone_reaches_a_node_and_moves_the_graph(tenant, visit):
    page = await failed_chain(tenant, visit)
    dns = node(page, "dns")
    fitted = await dns.bounding_box()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    for _ in range(4):
        await page.keyboard.press("Tab")
    await expect(page.locator("#canvas")).to_be_focused()
    for key in ("+", *["ArrowLeft"] * 20):
        await page.keyboard.press(key)
    await expect(dns).not_to_be_in_viewport()
    await page.keyboard.press("Tab")
    await expect(dns).to_be_focused()
    await expect(dns).to_be_in_viewport()
    assert (await dns.bounding_box())["width"] > fitted["width"]
    await page.keyboard.press("Enter")
    await expect(page.locator("#panel h2")).to_have_text("dns")
    await expect(dns).to_be_focused()
