"""The web view from the chart, as a person uses it who signs in and has no kubeconfig."""

import asyncio
import json
import os
import re

import pytest
from playwright.async_api import expect

from e2e.pods import running
from e2e.test_terraform import app, ids, resource
from landscaper.apply.wait.pod_causes import statuses_of
from landscaper.sandbox.processes import free_port
from scripts.browser import chromium
from tests.builders import blueprint, installation, item, kube, secret, workload
from tests.intermediaries import certificate_chain, ingress
from tests.openid import Provider
from tests.servers import running_gitea
from tests.tenant import PATIENCE

NODE = os.environ.get("LANDSCAPER_E2E_NODE")
RBAC = "rbac.authorization.k8s.io"

pytestmark = pytest.mark.skipif(not NODE, reason="pods must reach this machine, and it their Services")
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture
async def provider():
    async with running_gitea(is_secure=True, host=NODE) as gitea:
        yield Provider(gitea)


@pytest.fixture
async def page(system, provider, tmp_path):
    """A browser's page, with the view's address as its base. The Service spreads it over two replicas."""
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    client_id, client_secret = await provider.register(f"{url}/auth/callback")
    authority = {"ca.crt": provider.gitea.authority.read_text()}
    await system.put(secret("oidc", clientSecret=client_secret, **authority))
    oidc = {"issuer": provider.issuer, "clientID": client_id, "secretName": "oidc"}
    values = {"ui": {"enabled": True, "replicas": 2, "url": url, "oidc": oidc, "groups": ["shop"]}}
    ran = await system.cli("init", "--values=-", "--timeout=5m", stdin=json.dumps(values).encode())
    assert ran.status == 0, ran.err + (await system.kubectl("logs", "deploy/landscaper-ui")).out
    service = (await system.get("Service", "landscaper-ui"))["spec"]["clusterIP"], 80
    async with ingress(port, certificate_chain(tmp_path).tls, service), chromium(NODE) as browser:
        opened = await browser.new_page(base_url=url, ignore_https_errors=True)
        opened.set_default_timeout(1000 * PATIENCE)
        yield opened


def editors(group):
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "landscaper-editor"}
    subjects = [{"apiGroup": RBAC, "kind": "Group", "name": group}]
    return kube(f"{RBAC}/v1", "RoleBinding", "editors", roleRef=role, subjects=subjects)


async def test_an_editor_signs_in_sees_crashing_pods_and_approves_a_plan(system, tenant, provider, page):
    crashing = installation("web", blueprint(item("main", running(workload("web"), "exit 3"))))
    await tenant.put(editors("shop"), crashing)
    email, _ = await asyncio.gather(
        provider.add_user("erin", ["shop", "others"]), tenant.deploy(app(resource("old")))
    )
    await tenant.put(app(resource("new", "echo on $(hostname)")))

    await page.goto(f"/installations/{tenant.namespace}/web/objects")
    await provider.sign_in(page, "erin")
    await expect(page.locator("li.pod")).to_have_text(re.compile("web-.*0/1 ready.*exit code 3", re.DOTALL))

    await page.goto(f"/installations/{tenant.namespace}/app")
    await page.get_by_role("link", name="Review the plan").click()
    await expect(page.get_by_label("Decision")).to_contain_text("terraform_data.old")
    await expect(page.locator(".output")).to_contain_text("terraform_data.new will be created")
    await page.get_by_role("button", name="Approve and destroy").click()
    await expect(page.locator("#heading .badge")).to_have_text("Succeeded")
    await page.get_by_role("link", name="History").click()
    await expect(page.locator("tbody tr").first).to_contain_text(f"Approved by {email}")
    assert (await ids(tenant)).keys() == {"new"}
    assert "(local-exec): on app-main-" in (await tenant.cli("logs", "app")).out

    # For this page, the view renders blueprints in its own pod.
    await page.goto(f"/installations/{tenant.namespace}/app/rollback")
    await expect(page.locator(".deletions li")).to_contain_text(["terraform_data.new"])

    replicas = [
        pod for pod in await system.all("Pod") if pod["spec"]["serviceAccountName"] == "landscaper-ui"
    ]
    assert [statuses_of(pod)[0]["restartCount"] for pod in replicas] == [0, 0]
    await tenant.delete("web")
