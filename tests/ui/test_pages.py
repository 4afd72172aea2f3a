"""Tests of the overview and of an object's page, in Chromium against a real control plane."""

import json
import re

from playwright.async_api import expect

from landscaper.api.names import PAUSED
from tests.builders import (
    blueprint,
    config_map,
    installation,
    item,
    kube,
    ours,
    relay,
    secret,
    source,
    workload,
)
from tests.ui.landscapes import chain, fleet, mock, resources, terraform, versioned

NAMES = ".rows a.name"


def row(page, name):
    return page.locator(".rows li").filter(has=page.get_by_role("link", name=name, exact=True))


async def open_tab(page, title):
    await page.get_by_role("navigation", name="Details").get_by_role("link", name=title).click()


async def test_the_overview_starts_empty_follows_changes_and_puts_what_needs_a_person_first(tenant, visit):
    page = await visit()
    await expect(page.get_by_text("Nothing is installed yet")).to_be_visible()
    await tenant.put(*chain(), installation("blocked", relay("b", "x"), imports={"x": "nowhere"}), fleet(1))
    await expect(page.get_by_label("Needs attention").locator(NAMES)).to_have_text(["shop", "blocked"])
    await expect(page.locator(NAMES)).to_have_text(["shop", "blocked", "dns", "edge", "mail", "network"])
    await expect(row(page, "shop")).to_contain_text(re.compile(r"Failed.*shop/database/main: ", re.DOTALL))
    await expect(row(page, "dns")).to_contain_text("waiting for shop")
    await expect(row(page, "edge")).to_contain_text("Fleet · 1.0.0 · 3/3 done")
    await tenant.put(*chain("Succeeded"))
    await tenant.delete("blocked")
    await expect(page.locator(".rows .badge")).to_have_text(["Succeeded"] * 5)
    await expect(page.get_by_label("Needs attention")).to_have_count(0)


async def test_search_and_filters_are_in_the_address(tenant, visit):
    await tenant.put(*chain(), fleet(1))
    page = await visit()
    await expect(page.locator(NAMES)).to_have_count(5)
    await page.keyboard.press("/")
    await page.keyboard.type("DATABASE asks")
    await expect(page.locator(NAMES)).to_have_text(["shop", "shop/database"])
    await expect(page.get_by_label("Search")).to_be_focused()
    await page.reload()
    await expect(page.get_by_label("Search")).to_have_value("DATABASE asks")
    assert "token" not in page.url
    await page.get_by_label("Search").fill("no such thing")
    await page.get_by_role("link", name="Clear the search").click()
    await expect(page.get_by_label("Search")).to_have_value("")
    await page.get_by_label("Kind").select_option("Fleet")
    await expect(page.locator(NAMES)).to_have_text(["edge"])
    await page.go_back()
    await expect(page.get_by_label("Kind")).to_have_value("")
    await page.get_by_role("link", name="1 Failed").click()
    await expect(page.locator(NAMES)).to_have_text(["shop"])


async def test_all_namespaces_are_shown_unless_one_is_named_and_a_long_list_has_pages(tenant, serve, visit):
    idle = [installation(f"idle-{number:03}", mock(), suspend=True) for number in range(101)]
    await tenant.put(*idle)
    page = await visit(server=await serve(kubeconfig=tenant.plane.kubeconfig))
    await page.get_by_label("Namespace", exact=True).select_option(tenant.namespace)
    await expect(page.get_by_text("Page 1 of 2, 101 in all")).to_be_visible()
    await page.get_by_role("link", name="Next").click()
    await expect(page.locator(NAMES)).to_have_text(["idle-100"])
    await page.goto("/?namespace=default")
    await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    limited = await visit("/?namespace=default")
    await expect(
        limited.get_by_text(f"This view shows only the namespace {tenant.namespace}")
    ).to_be_visible()
    for each in idle:
        await tenant.delete(each["metadata"]["name"])


async def test_a_page_gives_the_cause_and_next_steps_of_explain_and_the_events(tenant, visit):
    await tenant.put(*chain())
    await tenant.says("dns", "which has failed")
    await tenant.at_rest()
    explained = json.loads((await tenant.cli("explain", "dns", "-o", "json")).out.replace("`", ""))
    page = await visit()
    await page.get_by_role("link", name="dns").click()
    await expect(page.locator(".chain a")).to_have_text([each["path"] for each in explained["chain"]])
    await expect(page.locator(".cause")).to_have_text(explained["cause"])
    await expect(page.locator(".steps li")).to_have_text(explained["nextSteps"])
    await expect(page.locator(".steps code").last).to_have_text(
        f"landscaper logs shop/database -n {tenant.namespace}"
    )
    await page.get_by_role("link", name="shop/database/main").click()
    await expect(page).to_have_title("shop/database/main · Landscaper")
    await expect(page.get_by_label("Owners").get_by_role("link")).to_have_text(
        [tenant.namespace, "shop", "database", "main"]
    )
    await expect(page.locator(".steps li")).to_have_text(explained["nextSteps"])
    await open_tab(page, "Events")
    await expect(page.get_by_role("list", name="Events")).to_contain_text(
        re.compile(r"Warning\s+DeployFailed\s+shop/database/main")
    )


async def test_events_arrive_while_their_tab_is_open(tenant, visit):
    await tenant.deploy(installation("app", mock()))
    page = await visit("/installations/NS/app/events")
    await expect(page.get_by_text("No Events")).to_be_visible()
    subject = {
        "kind": "Installation",
        "namespace": tenant.namespace,
        "uid": await tenant.uid("Installation", "app"),
    }
    await tenant.put(kube("v1", "Event", "note", involvedObject=subject, message="from another tool"))
    await expect(page.get_by_role("list", name="Events")).to_contain_text("from another tool")
    await tenant.delete("note", "Event")
    await expect(page.get_by_text("No Events")).to_be_visible()


async def test_imports_are_traced_through_the_parent_to_their_exporter(tenant, visit):
    await tenant.deploy(*chain("Succeeded"))
    page = await visit("/installations/NS/shop")
    await page.get_by_label("Parts").get_by_role("link", name="database").click()
    await expect(page.get_by_role("heading", name="shop/database")).to_be_visible()
    await open_tab(page, "Imports and exports")
    imports, exports = (
        page.get_by_role("region", name=each).locator("tbody tr") for each in ("Imports", "Exports")
    )
    await expect(imports).to_have_text(
        [
            re.compile(
                r"net\s+Exported by\s+network\s+as subnet\s+through the parent's import net\s+\"network\(\)\""
            ),
            re.compile(r"cluster\s+Target cluster.*Sensitive, not shown", re.DOTALL),
        ]
    )
    await expect(exports).to_contain_text(
        [re.compile(r"DataObject endpoint\s*imported by\s+shop/web\s+\"ok\"")]
    )


async def test_objects_show_their_pods_and_differences_and_what_is_gone_is_missing(
    tenant, serve, user, visit
):
    await tenant.deploy(versioned(1, workload("web"), secret("login", word="swordfish"), drift="report"))
    page = await visit("/installations/NS/app/objects", await serve(kubeconfig=await user("viewer")))
    web, settings, login = (
        page.locator("tr.object", has_text=name) for name in ("/web", "/settings", "/login")
    )
    await expect(web).to_have_text(re.compile(r"Healthy\s+No drift reported\s+web-\S+\s+1/1 ready\s+Running"))
    await tenant.patch("ConfigMap", "settings", {"data": {"version": "<b>edited"}})
    await tenant.patch("Secret", "login", {"stringData": {"word": "changed"}})
    await expect(settings.locator(".difference")).to_have_text('.data.version wanted "1" found "<b>edited"')
    await expect(login.locator(".difference")).to_have_text(".data.word differs")
    await tenant.delete("web", "Deployment")
    await expect(web).to_have_text(re.compile(r"Missing\s+Drifted\s+it does not exist\s*$"))
    await expect(page.locator("#heading .states")).to_have_text(re.compile("Drifted (Not ready|Degraded)"))
    await tenant.delete("settings", "ConfigMap")
    await expect(settings).to_contain_text("Missing")
    printed = await tenant.cli("health", "app")
    assert (printed.status, printed.out.count(" Missing "), ".data.word: differs" in printed.out) == (
        1,
        2,
        True,
    )
    await tenant.deploy(versioned(2, workload("web"), drift="report"))
    await expect(page.locator("tr.object")).to_contain_text(["No drift reported"] * 2)


async def test_every_object_of_a_large_item_is_in_reach(tenant, visit):
    await tenant.deploy(versioned(1, *(config_map(f"map-{number:03}") for number in range(101))))
    page = await visit("/installations/NS/app/objects")
    await page.get_by_role("link", name="Show all 102 objects").click()
    await expect(page.get_by_text("Page 1 of 2")).to_be_visible()
    first = await page.locator("tr.object th").all_inner_texts()
    await page.get_by_role("link", name="Next").click()
    await expect(page.locator("tr.object")).to_have_count(2)
    assert len({*first, *await page.locator("tr.object th").all_inner_texts()}) == 102
    await tenant.annotate("app", PAUSED, "true")  # Or each later restart of the deployer would look at them.


async def test_what_is_degraded_is_counted_and_red_on_every_page(tenant, visit):
    await tenant.deploy(fleet(1), installation("well", mock()))
    stored, place = (
        await tenant.get("DeployItem", "edge-a/check"),
        await tenant.locate("DeployItem", "edge-a/check"),
    )
    cause = {"reason": "Degraded", "detail": "its pods crash"}
    web = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    # This mock item reports no health, so the test can speak for its deployer.
    status = stored["status"] | {
        "health": {"state": "Degraded", "since": stored["metadata"]["creationTimestamp"], "cause": cause},
        "providerStatus": {
            "unhealthyResources": [{"resource": web, "health": "Degraded", "message": "no pod"}]
        },
    }
    await tenant.client.set_status(*place, stored["metadata"]["resourceVersion"], status)
    page = await visit()
    await page.get_by_role("link", name="1 Degraded").click()
    await expect(page.get_by_label("Needs attention").locator(NAMES)).to_have_text(["edge"])
    await expect(row(page, "edge")).to_contain_text("edge-a/check: its pods crash")
    await page.get_by_role("link", name="edge", exact=True).click()
    await expect(page.locator(".chain .states")).to_have_text(["Succeeded Degraded"] * 3)
    await expect(page.locator(".wave header .badge")).to_have_text(["Done", "Done"])
    await expect(page.locator(".wave header .health")).to_have_text(["Degraded", "Healthy"])
    await page.get_by_role("link", name="Show in graph").click()
    await expect(page.locator(".node.degraded").first).to_contain_text("edge")
    page = await visit("/installations/NS/edge-a/objects")
    await expect(page.locator("tbody tr").first).to_have_text(
        re.compile(r"web\s+Degraded\s+No drift reported\s+no pod")
    )


async def test_a_first_job_in_another_cluster_shows_the_pod_that_crashes(tenant, remote, visit):
    stuck = item("main", config_map("settings"), workload("web", simulate="crash"))
    await tenant.put(installation("app", blueprint(stuck), target="remote"))
    page = await visit("/installations/NS/app/objects")
    rows = page.locator("tbody tr")
    await expect(rows).to_have_text([re.compile(r"web\s+Not ready"), re.compile(r"settings\s+Unknown")])
    await expect(page.locator("li.pod")).to_have_text(
        re.compile(r"web-\S+\s+0/1 ready\s+CrashLoopBackOff\s+0 restarts\s+last exit code 1")
    )
    await tenant.put(installation("app", blueprint(item("main", workload("web"))), target="remote"))
    await expect(rows).to_have_text([re.compile(r"web\s+Healthy\s+No drift")])
    await expect(page.locator("li.pod")).to_contain_text(["1/1 ready"])
    assert await remote.get("Deployment", "web")


async def test_logs_arrive_live_and_history_compares_revisions(tenant, visit):
    page = await visit("/installations/NS/app/logs")
    await expect(page.get_by_text("It has been deleted, or is not created yet")).to_be_visible()
    await tenant.deploy(terraform(resources("bucket")))
    await expect(page.locator(".output")).to_contain_text("terraform_data.bucket: Creation complete")
    await tenant.deploy(terraform(resources("bucket", "queue")))
    await expect(page.locator(".output").first).to_contain_text("terraform_data.queue: Creation complete")
    await open_tab(page, "History")
    await expect(page.locator("tbody th")).to_contain_text(["Revision 2 Current", "Revision 1"])
    await page.get_by_role("link", name="Diff").click()
    printed = (await tenant.cli("history", "app", "--diff", "1", "2")).out
    await expect(page.locator(".line")).to_have_text(printed.splitlines())
    await page.get_by_label("Changes from revision").select_option("2")
    await expect(page.get_by_text("No changes.")).to_be_visible()


async def test_a_fleet_shows_its_waves_with_versions_the_soak_and_the_halt(tenant, visit):
    await tenant.deploy(fleet(1))
    page = await visit("/fleets/NS/edge")
    canary, main = page.get_by_label("Wave canary"), page.get_by_label("Wave main")
    await tenant.put(fleet(2, after="1h"))
    await expect(canary).to_contain_text(
        re.compile(r"Soaking.*Soak\s*1h · ends\s+in (1 hour|\d\d minutes)", re.DOTALL)
    )
    await expect(canary.get_by_role("listitem")).to_contain_text(["2.0.0 · revision 2"])
    await expect(main.get_by_role("listitem")).to_contain_text(["1.0.0 · revision 1"] * 2)
    await tenant.put(fleet(3, fails="a"))
    await expect(canary).to_contain_text(re.compile(r"Halted.*The rollout halts here.*Failed", re.DOTALL))
    await expect(main).to_contain_text(re.compile(r"Waiting.*0 of 2 done", re.DOTALL))
    await expect(page.locator(".chain a")).to_have_text(["edge", "edge-a", "edge-a/check"])


async def test_modules_and_sources_have_pages_and_a_place_in_the_graph(tenant, repository, serve, visit):
    needs = [{"module": "base", "version": "*"}]
    commit = await repository.commit({"base/1.0.0": mock(), "app/2.0.0": mock("base", requires=needs)})
    spec = {"catalog": "main", "name": "app", "target": "cluster"}
    await tenant.deploy(source("main", git={"url": str(repository.folder)}), ours("Module", "app", spec=spec))
    page = await visit(server=(server := await serve()))
    await expect(page.locator(".rows small:not(.when)")).to_have_text(
        ["Module · 2.0.0", f"Source · {commit[:12]}"]
    )
    await page.get_by_role("link", name="app", exact=True).click()
    await expect(page.get_by_label("Parts").get_by_role("link")).to_have_text(["app-cluster", "base-cluster"])
    await page.get_by_role("link", name="Show in graph").click()
    await expect(page.get_by_role("list", name="What reaches it")).to_contain_text(
        re.compile("base-cluster.*main", re.DOTALL)
    )
    await page.goto(f"/sources/{tenant.namespace}/main")
    newer = await repository.commit({})
    await page.get_by_role("button", name="Reconcile").click()
    await expect(page.locator("#facts")).to_contain_text(newer[:12])
    assert f"/modules/{tenant.namespace}/app/objects" in await server.crawl()


async def test_pages_fit_a_phone_and_follow_the_colour_scheme(tenant, serve, visit):
    await tenant.put(
        *chain(), fleet(1), installation("a-" * 30 + "z", relay("b", "x"), imports={"x": "y" * 60})
    )
    await tenant.says("dns", "which has failed")
    page = await visit(viewport={"width": 360, "height": 700})
    tabs = (
        f"/installations/{tenant.namespace}/{each}"
        for each in ("shop", "network/data", "network/objects", "network/history")
    )
    for path in ("/", "/graph?select=Installation/shop", f"/fleets/{tenant.namespace}/edge", *tabs):
        await page.goto(path)
        await expect(page.locator(".live")).to_be_visible()
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
    for scheme, ground in (("dark", "rgb(15, 18, 24)"), ("light", "rgb(245, 246, 248)")):
        await page.emulate_media(color_scheme=scheme)
        await expect(page.locator("body")).to_have_css("background-color", ground)
