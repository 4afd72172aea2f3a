"""Fixtures that open the web view in a real Chromium, and fail a test on any error in the page."""

from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect

from landscaper.api.meta.base import Key
from landscaper.sandbox.components import write_kubeconfig
from scripts.browser import PROGRAM, chromium
from tests.builders import kube
from tests.tenant import PATIENCE
from tests.ui.server import serving

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="session")
async def browser():
    if not PROGRAM:
        pytest.skip("needs Chromium")
    async with chromium() as started:
        yield started


@pytest.fixture
async def serve(tenant):
    """Starts `landscaper ui`, by default as an administrator and for the tenant's namespace."""
    async with AsyncExitStack() as cleanup:

        async def start(*arguments, kubeconfig=None):
            given = [kubeconfig] if kubeconfig else [tenant.plane.kubeconfig, "-n", tenant.namespace]
            return await cleanup.enter_async_context(serving(*given, *arguments))

        yield start


@pytest.fixture
async def visit(browser, serve, tenant):
    """Opens a page in a fresh browser profile. In a path, NS stands for the tenant's namespace."""
    problems, contexts = [], []

    async def open_page(path="/", server=None, **options):
        server = server or await serve()
        contexts.append(await browser.new_context(base_url=server.origin, **options))
        page = await contexts[-1].new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda said: said.text.startswith("Failed to load") or problems.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(server.origin) or problems.append(sent.url))
        await page.goto(server.address.replace("/#", path.replace("NS", tenant.namespace) + "#"))
        return page

    yield open_page
    for context in contexts:
        await context.close()
    assert not problems


@pytest.fixture
async def user(tenant, tmp_path):
    """Returns the kubeconfig of a user with one of the chart's roles in the tenant's namespace."""
    await tenant.put(kube("v1", "ServiceAccount", "user"))

    async def with_role(role):
        rbac, file = "rbac.authorization.k8s.io", tmp_path / "kubeconfig"
        if role:
            reference = {"apiGroup": rbac, "kind": "ClusterRole", "name": f"landscaper-{role}"}
            subjects = [{"kind": "ServiceAccount", "name": "user"}]
            await tenant.put(kube(f"{rbac}/v1", "RoleBinding", role, roleRef=reference, subjects=subjects))
        await write_kubeconfig(tenant.plane, Key(tenant.namespace, "user"), file)
        return file

    return with_role
