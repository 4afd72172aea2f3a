"""Tests of who may use the web view, what reaches the browser, and what it shows without a connection."""

import base64
import re
import socket

import pytest
from playwright.async_api import expect

from landscaper.formats import yaml
from tests.builders import blueprint, data_object, installation, item, kube, secret, source
from tests.production.proxy import proxy_for
from tests.ui.landscapes import chain, mock, resources, terraform, versioned

MARKUP = "<img src=x onerror=alert(1)></span></pre><script>alert(2)</script>"


async def test_only_its_own_pages_with_the_token_are_answered(tenant, serve):
    await tenant.deploy(versioned(1))
    server, suspend = await serve(), f"/do/installations/{tenant.namespace}/app/suspend"
    port = int(server.origin.rpartition(":")[2])
    refused = [
        (401, {"Authorization": None}),
        (401, {"Authorization": "Bearer wrong"}),
        (403, {"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"}),
        (403, {"Host": f"localhost.example:{port}", "Origin": None}),
        (403, {"Origin": "https://example.com"}),
        (403, {"Origin": f"http://127.0.0.1:{port + 1}"}),
        (403, {"Origin": "null"}),
    ]
    for expected, headers in refused:
        for method, path in (("GET", "/view/"), ("POST", suspend)):
            status, answer, _ = await server.request(path, method, **headers)
            assert status == expected, (method, headers)
            assert "default-src 'none'; script-src 'self';" in answer["Content-Security-Policy"]
    assert (await server.request(suspend, "POST", Origin=None))[0] == 403
    assert (await server.request("/do/installations/default/app/suspend", "POST"))[0] == 403
    assert "Not found" not in (await server.request(suspend))[2]
    assert "suspend" not in (await tenant.get("Installation", "app"))["spec"]
    status, _, shell = await server.request("/", Authorization=None)
    assert (status, server.token in shell, tenant.namespace in shell) == (200, False, False)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    assert f"the port {port} is in use" in (await tenant.cli("ui", "--port", port)).err


async def test_markup_in_messages_values_logs_and_addresses_stays_text(tenant, serve, visit):
    command = f"echo '{MARKUP}'; exit 1"
    module = f'resource "terraform_data" "it" {{\n provisioner "local-exec" {{ command = "{command}" }}\n}}'
    await tenant.put(data_object("value", MARKUP), terraform(module, wired={"imports": {"x": "value"}}))
    await tenant.fails("app", MARKUP)
    page, own = await visit(server=await serve()), f"/installations/{tenant.namespace}/app"
    tabs = (f"{own}/{tab}" for tab in ("data", "objects", "logs", "events"))
    for path in ("/graph?select=Installation/app", own, *tabs, f"/graph?namespace={MARKUP}"):
        await page.goto(path)
        await expect(page.locator("main")).to_contain_text(MARKUP)
        await expect(page.locator("main :is(img, script)")).to_have_count(0)
    await page.goto("/")
    await page.get_by_label("Search").fill("<img src=x")
    await expect(page).to_have_url(re.compile("q="))
    await expect(page.locator(".message")).to_contain_text("<img src=x onerror=alert(1)>")
    await page.goto(f'/?q=">{MARKUP}')
    await expect(page.get_by_label("Search")).to_have_value(f'">{MARKUP}')
    await expect(page.locator("main :is(img, script)")).to_have_count(0)


async def test_no_page_holds_a_sensitive_value(tenant, serve):
    passwords = "first-hunter2-password", "second-hunter2-password"
    wired = {"imports": {"password": {"secretRef": {"name": "login", "key": "password"}}}}
    module = 'variable "password" {}\nresource "terraform_data" "it" { input = var.password }\n'
    module += 'output "copy" { value = var.password }\n'
    copy = kube("v1", "Secret", "copy", stringData={"password": "{{ imports.made.copy }}"})
    consumer = installation("user", blueprint(item("main", copy), imports=["made"]), imports={"made": "app"})
    for number, password in enumerate(passwords):
        made = terraform(
            module + resources(f"r{number}"),
            wired=wired,
            variables={"password": "{{ imports.password }}"},
            approval="never",
        )
        await tenant.deploy(secret("login", password=password), made, consumer)
    await tenant.put(terraform(module, wired=wired, variables={"password": "{{ imports.password }}"}))
    await tenant.put(source("private", git={"url": "https://me:hunter2@127.0.0.1:1/private.git"}))
    await tenant.says("app", "landscaper approve")
    await tenant.fails("private", "", "Source")
    pages = await (await serve()).crawl()
    for part in ("/app/logs", "/app/history?from", "/app/approve", "/app/rollback", "/user/data", "/private"):
        assert any(part in path for path in pages), part
    user = yaml.load(tenant.plane.kubeconfig.read_text())["users"][0]["user"]
    hidden = ["hunter2", *(base64.b64encode(each.encode()).decode() for each in passwords), *user.values()]
    assert [path for path, text in pages.items() if any(each[-24:] in text for each in hidden)] == []


async def test_a_viewer_gets_in_once_allowed_and_sees_all_but_secrets_and_buttons(tenant, user, serve, visit):
    await tenant.deploy(versioned(1))
    await tenant.deploy(versioned(2))
    await tenant.put(*chain())
    page = await visit(server=(server := await serve(kubeconfig=await user(None))))
    await expect(page.get_by_role("heading", name="Forbidden")).to_be_visible()
    await expect(page.locator("main")).to_contain_text(
        f"landscaper-viewer in the namespace {tenant.namespace}"
    )
    await user("viewer")
    await page.get_by_role("link", name="shop", exact=True).click()
    await expect(page.locator(".cause")).to_contain_text("asks for the phase Failed")
    await expect(page.get_by_role("button")).to_have_count(0)
    await page.get_by_role("link", name="Events").click()
    await expect(page.get_by_role("list", name="Events")).to_contain_text("DeployFailed")
    await page.get_by_role("link", name="Logs").click()
    await expect(page.get_by_text("Your user may not read the Secrets that hold the logs.")).to_be_visible()
    await page.get_by_role("link", name="Show in graph").click()
    await expect(page.get_by_role("link", name="cluster, Target")).to_have_accessible_name("cluster, Target")
    assert (await server.request(f"/do/installations/{tenant.namespace}/app/suspend", "POST"))[0] == 403
    diff = (await server.crawl())[f"/installations/{tenant.namespace}/app/history?from=1&to=2"]
    assert "may not read the Secrets that hold the revisions" in diff


async def test_read_only_offers_and_takes_no_action(tenant, serve, visit):
    await tenant.put(terraform(resources("bucket"), approval="always"))
    page = await visit("/installations/NS/app", server := await serve("--read-only"))
    await page.get_by_role("link", name="Review the plan").click()
    await expect(page.locator(".output")).to_contain_text("terraform_data.bucket will be created")
    await expect(page.get_by_text("This view is read-only.")).to_be_visible()
    await expect(page.get_by_role("button")).to_have_count(0)
    status, _, text = await server.request(page.url.replace(server.origin, "/do"), "POST")
    assert (status, text) == (403, "This view was started with --read-only.")


async def test_a_lost_cluster_is_shown_with_the_last_state_until_it_is_back(tenant, user, serve, visit):
    await tenant.deploy(installation("first", mock()))
    async with proxy_for(tenant.plane) as proxy:
        file = await user("viewer")
        file.write_text(proxy.redirect(file.read_text()))
        page = await visit(server=(server := await serve(kubeconfig=file)))
        await expect(page.locator(".rows a")).to_have_text(["first"])
        proxy.is_down = True
        proxy.cut_watches()
        await expect(page.get_by_role("alert")).to_contain_text("Disconnected from the cluster.")
        await tenant.deploy(installation("second", mock()))
        await expect(page.locator(".rows a")).to_have_text(["first"])
        await expect(page.locator(".live")).to_have_count(0)
        proxy.is_down = False
        await expect(page.locator(".rows a")).to_have_text(["first", "second"])
        await expect(page.get_by_role("alert")).to_have_count(0)
        await server.stop()


async def test_a_stopped_server_is_shown_and_a_new_one_needs_its_own_token(tenant, serve, visit):
    await tenant.deploy(installation("first", mock()))
    page = await visit("/installations/NS/first", server := await serve())
    await expect(page.locator(".live")).to_be_visible()
    await server.stop()
    await expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    await expect(page.locator(".live")).to_be_hidden()
    newer = await serve("--port", server.origin.rpartition(":")[2])
    await expect(page.get_by_text("This page needs its token")).to_be_visible()
    await expect(page.get_by_role("heading", name="first")).to_have_count(0)
    await (await page.context.new_page()).goto(newer.address)
    await page.bring_to_front()
    await expect(page.get_by_role("heading", name="first")).to_be_visible()
