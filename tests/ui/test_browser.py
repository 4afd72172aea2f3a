"""Tests of what the page's own script does: a silent server, the history, and tokens among tabs."""

import signal
import sys
from contextlib import contextmanager

from playwright.async_api import expect

from tests.builders import installation
from tests.launcher import PYTHON
from tests.ui.landscapes import mock


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


async def scrolled_to(page, top):
    await page.wait_for_function("top => scrollY === top", arg=top)


async def test_a_silent_server_is_shown_within_a_minute_and_an_action_is_not_called_undone(
    tenant, serve, visit, monkeypatch
):
    monkeypatch.setattr(sys, "executable", PYTHON)
    await tenant.deploy(installation("app", mock()))
    page = await visit("/installations/NS/app", server := await serve())
    await page.clock.install()
    await page.reload()
    banner, live, toast = page.get_by_role("alert"), page.locator(".live"), page.get_by_role("status")
    await expect(live).to_be_visible()
    with frozen(server):
        await page.get_by_role("button", name="Suspend").click()
        await page.clock.run_for(45_000)
        await expect(banner).to_contain_text("The server does not answer")
        await expect(live).to_be_hidden()
        await expect(toast).to_contain_text("may or may not have been done")
        assert await toast.evaluate("toast => getComputedStyle(toast, '::before').content") == "none"
    await expect(toast).to_have_class("done")
    await expect(page.get_by_role("button", name="Resume")).to_be_visible()
    await expect(live).to_be_visible()
    with frozen(server):
        for tab in ("Events", "Logs", "History"):
            await page.get_by_role("link", name=tab).click()
            await page.clock.run_for(10_000)
        await expect(banner).to_be_visible()
    await expect(page.locator("#tabs [aria-current]")).to_have_text("History")
    await expect(banner).to_be_hidden()


async def test_back_forward_and_reload_return_to_their_place_and_a_link_starts_at_the_top(tenant, visit):
    await tenant.put(*(installation(f"app-{n:03}", mock(), suspend=True) for n in range(130)))
    page = await visit("/?namespace=NS", viewport={"width": 900, "height": 400})
    following = page.get_by_role("link", name="Next")
    await following.scroll_into_view_if_needed()
    bottom = await page.evaluate("scrollY")
    assert bottom > 1000
    await following.click()
    await expect(page.get_by_role("link", name="Previous")).to_be_attached()
    await scrolled_to(page, 0)
    await page.evaluate("scrollTo(0, 500)")
    await page.reload()
    await scrolled_to(page, 500)
    await page.go_back()
    await scrolled_to(page, bottom)
    await page.go_forward()
    await scrolled_to(page, 500)
    await page.locator(".rows a").nth(10).dispatch_event("click")
    await expect(page.locator("#tabs")).to_be_visible()
    await scrolled_to(page, 0)
    await page.go_back()
    await scrolled_to(page, 500)


async def test_an_old_token_in_a_new_tab_locks_no_tab(tenant, serve, visit):
    await tenant.put(installation("first", mock()))
    page = await visit(server=(server := await serve()))
    await expect(page.locator(".rows a")).to_have_text(["first"])
    other = await page.context.new_page()
    await other.goto("/#token=old")
    await expect(other.locator(".rows a")).to_have_text(["first"])
    assert other.url == f"{server.origin}/"
    await page.reload()
    await expect(page.locator(".rows a")).to_have_text(["first"])
