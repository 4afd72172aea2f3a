"""Tests of the web view for a team, with a real OpenID provider and the rights that the chart gives it."""

import asyncio
import base64
import re

import pytest
from playwright.async_api import expect

from landscaper.api import names
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from tests.builders import blueprint, installation, item, kube, ours, relay, secret, target
from tests.tenant import PATIENCE, Tenant
from tests.ui.landscapes import chain, fleet, mock, resources, terraform, versioned
from tests.ui.team import COOKIE, Member, bind, team_view


@pytest.fixture(scope="module")
async def team(plane, provider, tmp_path_factory):
    async with team_view(plane, tmp_path_factory.mktemp("team"), provider) as running:
        yield running


@pytest.fixture
async def sign_in(browser, provider, team):
    """Opens a path in a fresh browser profile, and signs in as that user of the provider."""
    problems, contexts = [], []

    async def open_as(name, path="/"):
        contexts.append(await browser.new_context(base_url=team.url))
        page = await contexts[-1].new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", problems.append)
        await page.goto(path, wait_until="commit")
        await provider.sign_in(page, name)
        return page

    yield open_as
    for context in contexts:
        await context.close()
    assert not problems


async def cookie_of(page):
    return next(cookie for cookie in await page.context.cookies() if cookie["name"] == COOKIE)


async def member_of(team, page):
    return Member(team.url, (await cookie_of(page))["value"])


def may_list(*plurals):
    return [{"apiGroups": [names.GROUP], "resources": list(plurals), "verbs": ["list"]}]


async def bind_own_role(tenant, email, *plurals):
    rbac = "rbac.authorization.k8s.io"
    reference, subjects = {"apiGroup": rbac, "kind": "Role", "name": "own"}, [{"kind": "User", "name": email}]
    await tenant.put(
        kube(f"{rbac}/v1", "Role", "own", rules=may_list(*plurals)),
        kube(f"{rbac}/v1", "RoleBinding", "own", roleRef=reference, subjects=subjects),
    )


async def neighbour_of(tenant, name):
    other = Tenant(tenant.plane, name)
    cluster = target("cluster", {"kubeconfig": tenant.plane.kubeconfig.read_text()})
    await other.put(kube("v1", "Namespace", name), cluster)
    return other


async def test_an_editor_follows_a_link_signs_in_and_is_recorded_as_the_approver(tenant, provider, sign_in):
    email = await provider.add_user("edith", groups=["editors"])
    await bind(tenant, "editor", group="editors")
    await tenant.put(terraform(resources("bucket"), approval="always"))
    await tenant.says("app", "landscaper approve")
    asked = (await tenant.get("Installation", "app"))["status"]["pendingApproval"]["id"]
    page = await sign_in("edith", f"/installations/{tenant.namespace}/app/approve?id={asked}")
    await expect(page.locator("#account")).to_contain_text(email)
    await expect(page.locator(".output")).to_contain_text("terraform_data.bucket will be created")
    await page.locator("#action-approve").click()
    await tenant.succeeded("app")
    assert email in (await tenant.cli("history", "app")).out
    cookie = await cookie_of(page)
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
    assert not [one for one in await page.context.cookies() if "attempt" in one["name"]]


async def test_an_editor_rolls_back_by_a_plan_whichever_replica_answers(tenant, provider, sign_in):
    await bind(tenant, "editor", await provider.add_user("rolf"))
    await tenant.deploy(versioned(1))
    await tenant.deploy(versioned(2))
    page = await sign_in("rolf", f"/installations/{tenant.namespace}/app/rollback?to=1")
    await expect(page.get_by_label("Plan")).to_contain_text("settings")
    await page.locator("#action-rollback").click()
    await tenant.holds("settings", version="1")


async def test_a_crawl_finds_nothing_of_another_tenant_and_no_sensitive_value(
    tenant, provider, team, sign_in
):
    other, password = await neighbour_of(tenant, "zebra-team"), "hunter2-is-the-password"
    wired = {"password": {"secretRef": {"name": "login", "key": "password"}}}
    copy = kube("v1", "Secret", "copy", stringData={"password": "{{ imports.password }}"})
    files = blueprint(item("main", copy), imports=["password"], exports={"out": "{{ imports.password }}"})
    grant = ours("ExportGrant", "subnet", spec={"keys": ["subnet"], "to": {"namespaceSelector": {}}})
    await tenant.put(grant, *chain(), fleet(1))
    await tenant.deploy(
        secret("login", password=password),
        installation("app", files, imports=wired, exports={"out": "copied"}),
    )
    imported = {"net": {"dataRef": "subnet", "namespace": tenant.namespace}}
    await other.deploy(
        installation("zebra-app", mock("net"), imports=imported),
        installation("zebra-base", relay("zebra-value"), exports={"out": "zebra-key"}),
    )
    await other.put(installation("zebra-broken", mock(phase="Failed")))
    await other.fails("zebra-broken", "")
    await tenant.fails("shop", "")
    await tenant.succeeded("edge", kind="Fleet")
    await bind(tenant, "viewer", await provider.add_user("vera"))
    await bind(other, "viewer", await provider.add_user("zeno"))
    await bind(tenant, "editor", await provider.add_user("emil"))
    vera, zeno, emil = await sign_in("vera"), await sign_in("zeno"), await sign_in("emil")

    await expect(vera.locator(".rows a.name")).to_have_count(6)
    await expect(zeno.locator(".rows a.name")).to_have_text(["zebra-broken", "zebra-app", "zebra-base"])
    await expect(zeno.locator("#tile-succeeded b")).to_have_text("2")
    kubeconfig = tenant.plane.kubeconfig.read_text().split()[-1][-40:]
    hidden = ["zebra", "hunter2", base64.b64encode(password.encode()).decode()[:24], kubeconfig]
    for page in (vera, emil):
        member = await member_of(team, page)
        pages = await member.crawl()
        for part in ("/network/data", "/app/logs", "/app/objects", "/fleets/", "/graph?"):
            assert any(part in path for path in pages), part
        for search in ("failed", "succeeded", "app", "subnet"):
            pages[search] = (await member.request(f"/view/?q={search}"))[2]
        assert [path for path, text in pages.items() if any(word in text for word in hidden)] == []
        assert "Nothing matches" in (await member.request("/view/?q=zebra"))[2]
        for path in ("/installations/zebra-team/%s", "/installations/zebra-team/%s/logs"):
            exists, missing = [
                (await member.request(f"/view{path}" % name))[2] for name in ("zebra-app", "no")
            ]
            assert ("Forbidden" in exists, exists) == (True, missing)
        assert "zebra-app" not in (await member.request("/view/graph?namespace=zebra-team"))[2]
        assert (await member.request("/do/installations/zebra-team/zebra-app/suspend", "POST"))[0] == 403
    seen = "".join((await (await member_of(team, zeno)).crawl()).values())
    assert ("zebra-value" in seen, "mail" in seen.replace("email", ""), "/network" in seen) == (
        True,
        False,
        False,
    )

    # The editor's page has started the watch of the logs, which must not serve the viewer.
    logs, suspend = (
        f"/installations/{tenant.namespace}/app/logs",
        f"/installations/{tenant.namespace}/app/suspend",
    )
    assert "Forbidden" not in (await (await member_of(team, emil)).request(f"/view{logs}"))[2]
    for _ in range(2):
        assert "may not read the Secrets" in (await (await member_of(team, vera)).request(f"/view{logs}"))[2]
    assert (await (await member_of(team, vera)).request(f"/do{suspend}", "POST"))[0] == 403

    await other.put(installation("zebra-late", mock()))
    await expect(zeno.get_by_role("link", name="zebra-late")).to_be_visible()
    await tenant.put(installation("late", mock()))
    await expect(vera.get_by_role("link", name="late", exact=True)).to_be_visible()
    assert "zebra" not in await vera.content()


async def test_an_open_page_gains_and_loses_rights_by_itself(tenant, provider, team, sign_in):
    email = await provider.add_user("gina", groups=["guests"])
    await tenant.deploy(versioned(1))
    page = await sign_in("gina", f"/installations/{tenant.namespace}/app")
    await expect(page.locator("main")).to_contain_text(f"the user {email}, in the groups guests")
    await bind(tenant, "viewer", group="guests")
    await expect(page.get_by_role("heading", name="app")).to_be_visible()
    await bind(tenant, "editor", email)
    await expect(page.get_by_role("button", name="Suspend")).to_be_visible()
    await tenant.delete("editor", "RoleBinding")
    await expect(page.get_by_role("button", name="Suspend")).to_have_count(0)
    await expect(page.get_by_role("heading", name="app")).to_be_visible()
    await provider.remove_from_group("gina", "guests")
    await team.let_time_pass(email, 60)
    await expect(page.locator("main")).to_contain_text(f"the user {email}, in no group")


async def test_a_right_that_a_role_loses_is_gone_from_an_open_page(tenant, provider, sign_in):
    """No RoleBinding changes here, so this takes the renewal."""
    await bind_own_role(tenant, await provider.add_user("rita"), "installations", "fleets")
    await tenant.deploy(fleet(1))
    page = await sign_in("rita")
    await expect(page.locator(".rows a.name")).to_have_text(["edge"])
    await tenant.patch("Role", "own", {"rules": may_list("installations")})
    await expect(page.locator(".rows a.name")).to_have_text(["edge-a", "edge-b", "edge-c"])
    await expect(page.locator("main")).to_contain_text("may not list fleets, modules, sources")


async def test_a_claim_names_no_system_group(provider, team, sign_in):
    await provider.add_user("sam", groups=["system"])
    masters = await provider.gitea.api(
        "POST", "/orgs/system/teams", name="masters", units=["repo.code"], permission="read"
    )
    await provider.gitea.api("PUT", f"/teams/{masters['id']}/members/sam")
    page = await sign_in("sam")
    await expect(page.locator("main")).to_contain_text("in the groups system, and may list")
    ((_, session),) = await team.sessions_of("sam@example.com")
    assert "system:masters" in session["claims"]["groups"]


async def test_a_sign_out_ends_the_session_in_every_tab_and_replica(tenant, provider, team, sign_in):
    email = await provider.add_user("otto")
    await bind(tenant, "viewer", email)
    page = await sign_in("otto")
    member, second = await member_of(team, page), await page.context.new_page()
    await second.goto("/graph")
    await expect(second.locator("#account")).to_be_visible()
    await page.get_by_role("button", name="Sign out").click()
    for tab in (page, second):
        await expect(tab.get_by_role("heading", name="You have signed out")).to_be_visible()
    assert [(await member.request("/view/"))[0] for _ in range(2)] == [401, 401]
    assert await team.sessions_of(email) == []
    await second.get_by_role("link", name="Sign in").click()
    await expect(second).to_have_url(f"{team.url}/graph")
    await expect(second.locator("#account")).to_contain_text(email)


async def test_an_idle_session_ends_and_the_page_signs_in_again(tenant, provider, team, sign_in):
    email = await provider.add_user("ida")
    await bind(tenant, "viewer", email)
    page = await sign_in("ida", "/?q=something")
    await expect(page.locator("#account")).to_be_visible()
    before = await member_of(team, page)
    async with page.expect_response(re.compile("/auth/callback")):
        await team.let_time_pass(email, 16 * 60)
    await expect(page.locator("#account")).to_be_visible()
    await expect(page).to_have_url(f"{team.url}/?q=something")
    assert (await before.request("/view/"))[0] == 401


async def test_only_its_own_pages_with_a_session_are_answered(tenant, provider, team, sign_in):
    await bind(tenant, "editor", await provider.add_user("fritz"))
    await tenant.deploy(versioned(1))
    member = await member_of(team, await sign_in("fritz"))
    suspend = f"/do/installations/{tenant.namespace}/app/suspend"
    refused = [
        (401, {"Cookie": None}),
        (401, {"Cookie": f"{COOKIE}=guessed"}),
        (403, {"Origin": "https://example.com"}),
        (403, {"Origin": "null"}),
        (403, {"Origin": None, "Sec_Fetch_Site": "cross-site"}),
        (403, {"Origin": None, "Sec_Fetch_Site": "same-site"}),
    ]
    for expected, headers in refused:
        for method, path in (("GET", "/view/"), ("POST", suspend)):
            assert (await member.request(path, method, **headers))[0] == expected, (method, headers)
    for path in (suspend, "/auth/logout"):
        assert (await member.request(path, "POST", Origin=None))[0] == 403
    status, _, text = await member.request("/auth/callback?code=stolen&state=mine", Cookie=None)
    assert (status, "not started in this browser" in text) == (400, True)
    assert "suspend" not in (await tenant.get("Installation", "app"))["spec"]
    assert (await member.request(suspend, "POST"))[0] == 200
    assert (await tenant.get("Installation", "app"))["spec"]["suspend"]


async def test_a_late_sign_in_of_another_window_or_of_back_keeps_the_session(tenant, browser, provider, team):
    await bind(tenant, "viewer", await provider.add_user("wim"))
    async with await browser.new_context(base_url=team.url) as context:
        late, first = await context.new_page(), await context.new_page()
        async with late.expect_request(re.compile("code_challenge")) as asked:
            await late.goto("/graph?select=" + "x" * 2000, wait_until="commit")
        await late.wait_for_selector("#user_name")
        await first.goto("/", wait_until="commit")
        await provider.sign_in(first, "wim")
        await expect(first.locator("#account")).to_be_visible()
        cookie, attempt = await cookie_of(first), (await asked.value).url
        # The second time, the attempt is over, as it is after Back.
        for address, end in ((attempt, "/graph"), (attempt, "/"), ("/auth/login?next=/graph", "/graph")):
            await late.goto(address)
            await expect(late.locator("#account")).to_be_visible()
            assert (late.url, await cookie_of(late)) == (team.url + end, cookie)


async def test_what_a_person_may_not_list_is_not_called_missing(tenant, provider, team, sign_in):
    await bind_own_role(tenant, await provider.add_user("lisa"), "installations")
    await tenant.deploy(versioned(1))
    await tenant.put(installation("follower", mock("tag"), imports={"tag": {"sourceRef": "unseen"}}))
    await tenant.says("follower", "unseen")
    member, own = await member_of(team, await sign_in("lisa")), f"/installations/{tenant.namespace}"
    assert "may not list deployitems" in await member.until(f"{own}/app/objects", "Objects")
    assert "Missing" not in await member.until(f"{own}/follower/data", "Source")


async def test_a_browser_that_blocks_cookies_is_told_so(browser, team):
    async with await browser.new_context() as context:
        await context.add_init_script(
            "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('denied') }})"
        )
        page = await context.new_page()
        await page.goto(team.url)
        await expect(page.get_by_text("Allow cookies for this site")).to_be_visible()


async def test_who_promotes_a_fleet_and_who_rolls_it_back_is_recorded(tenant, provider, sign_in):
    email = await provider.add_user("paula")
    await bind(tenant, "editor", email)
    await tenant.deploy(fleet(1))
    await tenant.put(fleet(2, approval=True))
    page = await sign_in("paula", f"/fleets/{tenant.namespace}/edge")
    await page.get_by_role("link", name="Promote revision 2…").click()
    await page.locator("#action-promote").click()
    await tenant.succeeded("edge", kind="Fleet")
    await expect(page.get_by_label("Wave main")).to_contain_text(re.compile(rf"Sent by\s*{email}"))
    assert email in (await tenant.cli("history", "edge")).out
    await page.locator("#to-rollback").click()
    await page.locator("#action-rollback").click()
    await tenant.holds("edge-b", version="1")
    await expect(page.locator("#pinned-by")).to_have_text(f"Rolled back by {email}")


async def test_a_replica_does_not_show_again_what_another_has_withdrawn(tenant, provider, team, sign_in):
    rbac, email = "rbac.authorization.k8s.io", await provider.add_user("cleo")
    reference = {"apiGroup": rbac, "kind": "ClusterRole", "name": "landscaper-viewer"}
    subjects = [{"kind": "User", "name": email}]
    kind = await tenant.client.kind(f"{rbac}/v1", "ClusterRoleBinding")
    await tenant.client.apply(
        kind, kube(f"{rbac}/v1", kind.name, "cleo", roleRef=reference, subjects=subjects)
    )
    await tenant.deploy(versioned(1))
    # No page is open, so each of the following requests goes to the other replica.
    page = await sign_in("cleo", "/auth/login?next=/static/icon.svg")
    member, path = await member_of(team, page), f"/view/?namespace={tenant.namespace}"
    await page.close()
    assert "No namespace" not in (await member.request(path))[2]
    await tenant.client.delete(kind, Key("", "cleo"))
    async with asyncio.timeout(PATIENCE):
        while await tenant.client.impersonating(email, ()).may("list", Installation.kind, Key("", "")):
            pass
    _, headers, text = await member.request("/view/")
    assert "No namespace" in text
    assert "No namespace" in (await member.request(path, If_None_Match=headers["ETag"]))[2]


async def test_a_deployer_that_is_not_running_is_named_above_its_last_reports(
    tenant, provider, sign_in, visit
):
    await bind(tenant, "viewer", await provider.add_user("dora"))
    await tenant.deploy(versioned(1))
    pages, deployer = (await sign_in("dora"), await visit()), tenant.plane.processes["deployer-manifest"]
    await expect(pages[0].locator(".rows .health")).to_have_text("Healthy")
    await deployer.stop()
    try:
        for page in pages:
            await expect(page.get_by_role("alert")).to_contain_text("Not running: the deployer manifest.")
    finally:
        await deployer.start()
    await expect(pages[0].get_by_role("alert")).to_have_count(0)
