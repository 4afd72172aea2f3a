"""Tests of the live graph, in Chromium against a real control plane."""

import re

from playwright.async_api import expect

from tests.builders import installation, kube, ours, target
from tests.tenant import Tenant
from tests.ui.landscapes import chain, mock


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
    await expect(page.locator("#panel")).to_be_focused()
    await page.get_by_role("link", name="Go to the cause").press("Enter")
    await expect(page.locator("#panel h2")).to_have_text("shop/database/main")
    await expect(page.locator("#panel")).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(node(page, "main")).to_be_focused()
    await node(page, "mail").focus()
    await tenant.delete("mail")
    await expect(page.locator("#canvas")).to_be_focused()


async def test_the_cause_is_readable_on_a_desk_and_a_phone_and_events_keep_their_times(tenant, visit):
    await tenant.put(*(installation(f"other-{number}", mock()) for number in range(6)))
    page = await failed_chain(tenant, visit)
    for size in ({"width": 1280, "height": 720}, {"width": 390, "height": 664}):
        await page.set_viewport_size(size)
        await page.goto(f"/graph?namespace={tenant.namespace}")
        await node(page, "dns").click()
        await page.get_by_role("link", name="Go to the cause").click()
        await expect(name := names(page, ".selected")).to_have_text("main")
        await expect(page.locator(".selected > .body > rect")).to_be_in_viewport(ratio=0.99)
        assert (
            await name.evaluate("name => parseFloat(getComputedStyle(name).fontSize) * name.getCTM().a") >= 11
        )
    await page.goto(f"/installations/{tenant.namespace}/shop/events")
    await expect(page.locator("#tabs [aria-current]")).to_be_in_viewport(ratio=0.99)
    await expect(page.get_by_role("list", name="Events").locator("time").first).to_be_visible()


async def test_what_blocks_an_import_is_marked_also_for_whoever_cannot_look_at_it(tenant, serve, visit):
    platform = Tenant(tenant.plane, f"{tenant.namespace}-platform")
    grant = {"keys": ["subnet"], "to": {"namespaceSelector": {}}}
    await platform.put(
        kube("v1", "Namespace", platform.namespace),
        target("cluster", {"kubeconfig": "unused"}),
        ours("ExportGrant", "subnet", spec=grant),
        installation("network", mock(phase="Failed"), exports={"out": "subnet"}),
    )
    lacking = {
        "login": {"secretRef": {"name": "login"}},
        "zone": {"dataRef": "zone", "namespace": platform.namespace},
    }
    subnet = {"net": {"dataRef": "subnet", "namespace": platform.namespace}}
    await tenant.put(
        installation("mail", mock(*lacking), imports=lacking),
        installation("shop", mock("net"), imports=subnet),
    )
    for server in (await serve(), await serve(kubeconfig=tenant.plane.kubeconfig)):
        page = await visit("/installations/NS/mail/data", server)
        await expect(page.locator("td .badge")).to_have_text(["Missing", "Not granted"])
        await page.goto(f"/graph?namespace={tenant.namespace}&select=Installation/shop")
        await expect(page.locator(".input tspan")).to_have_text(["missing", "not granted", "upstream failed"])
        await expect(names(page, ".failing")).to_have_text(["shop"])
        await expect(page.locator(".edge.failing title")).to_have_text(["net"])
    await page.get_by_role("link", name="Go to the cause").click()
    await expect(page.locator("#panel h2")).to_have_text("network/main")
