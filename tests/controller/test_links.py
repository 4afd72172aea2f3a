"""A message links to the page of its cause or its request, and metrics can name each root."""

import asyncio
import json
import re

import aiohttp
import pytest
from prometheus_client import generate_latest

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.notification import Message
from landscaper.api.meta.approval import Approval
from landscaper.api.meta.base import utc_now
from landscaper.controller.metrics import ObjectCollector
from landscaper.controller.notification_formats import requests_for
from landscaper.describe.addresses import page_of_cause
from landscaper.engine.core.writes import SetStatus
from landscaper.formats import yaml
from landscaper.runtime.shards import Shard
from landscaper.sandbox.components import component, create_identities
from landscaper.sandbox.processes import free_port
from landscaper.sandbox.tools import fetch_tools
from tests.builders import blueprint, child, claim, config_map, gate, installation, item, kube, relay, target
from tests.fleets.test_fleets import app, fleet
from tests.git.test_notifications import inbox, subscribe  # noqa: F401
from tests.health.test_notifications import Subscriber
from tests.pages import ROOT
from tests.remotes import needs
from tests.tenant import Tenant, run
from tests.ui.server import serving

UI = "https://ui.test"


def broken(name):
    return installation(
        name, blueprint(subinstallations=[child("db", blueprint(item("main", config_map(name.title()))))])
    )


async def test_links_open_the_cause_and_the_request_and_turning_them_on_repeats_nothing(new_plane, inbox):  # noqa: F811
    async with new_plane() as plane, serving(plane.kubeconfig, "-n", "team") as ui:
        await create_identities(plane, ["manifest"])
        tenant, metrics = Tenant(plane, "team"), f"127.0.0.1:{free_port()}"
        flags = f"--ui-url={ui.origin}/", "--metrics-root-names", f"--metrics-address={metrics}"
        plain, linking = component(plane, "controller"), component(plane, "controller", *flags)
        processes = plain, component(plane, "deployer", "manifest"), linking

        async def page(message, wanted):
            assert message["url"] == message["subjects"][0]["url"]
            return await ui.until(message["url"].removeprefix(ui.origin), wanted)

        async def series():
            async with aiohttp.request("GET", f"http://{metrics}/metrics") as answer:
                return re.findall(r"^landscaper_root_.*", await answer.text(), re.MULTILINE)

        try:
            for process in processes[:2]:
                await process.start()
            await tenant.put(
                kube("v1", "Namespace", "team"),
                target("cluster", {"kubeconfig": plane.kubeconfig.read_text()}),
            )
            await subscribe(tenant, inbox)
            await linking.start()
            await tenant.put(broken("old"))
            before = await inbox.body()
            assert ("url" in before, before["subjects"]) == (False, [{"kind": "Installation", "name": "old"}])
            await tenant.until("Notification", "it", lambda obj: not obj["status"].get("pending"))
            assert await series() == [], "it only stands by"

            await plain.stop()
            await tenant.put(broken("new"))
            failure = await inbox.body()
            assert [subject["name"] for subject in failure["subjects"]] == ["new"]
            assert re.search(r"<h1[^>]*>new/db/main</h1>", await page(failure, "is invalid"))

            await tenant.deploy(installation("store", blueprint(item("main", claim("data")))))
            await tenant.put(installation("store", relay("store")))
            assert "PersistentVolumeClaim" in await page(await inbox.body(), 'id="action-approve"')
            labels = '{kind="Installation",name="store",root_namespace="team"}'
            assert f"landscaper_root_waiting_for_approval{labels} 1.0" in await series()
        finally:
            await asyncio.gather(*(process.stop() for process in processes))


async def test_a_fleet_links_to_its_wave_or_to_the_request_of_a_member(in_memory):
    subscriber, members = Subscriber(in_memory), {"a": "canary"}

    async def links_to_request_of(kind, name):
        asked = (await in_memory.get(kind, name))["status"]["pendingApproval"]
        ((subject,),) = (
            message.subjects
            for message in subscriber.messages(page_of_cause)
            if message.event == "ApprovalNeeded"
        )
        assert (subject.name, subject.page) == (
            "app",
            f"/{kind.lower()}s/tenant/{name}/approve?id={asked['id']}",
        )
        assert subscriber.messages(page_of_cause) == ()

    await in_memory.put(fleet(members=members, waves=[{"name": "all", "approval": True}]))
    await links_to_request_of("Fleet", "app")
    await in_memory.put(fleet(app(**gate("never")), members=members))
    (working,) = in_memory.cluster.all(DeployItem)
    request = Approval(id="1", reason="Removal", summary="it would destroy data")
    in_memory.cluster.write(SetStatus(working, working.status.replace(pending_approval=request)))
    await in_memory.put(config_map("wakes-the-engine"))
    await links_to_request_of("Installation", "app-a")


def body_for(kind, ui_url=UI, **fields):
    subjects = [{"kind": "Fleet", "name": "web", "page": "/fleets/ns/web"}]
    message = Message(id="1", event="Failed", time=utc_now(), subjects=subjects, **fields)
    ((_, body),) = requests_for(kind, "u", "ns", message, ui_url)
    return body


def test_each_receiver_gets_the_link_in_its_own_field():
    link = f"{UI}/fleets/ns/web"
    assert body_for("slack")["blocks"][-1]["text"] == {
        "type": "mrkdwn",
        "text": f"<{link}|Open in Landscaper>",
    }
    (action,) = body_for("teams")["attachments"][0]["content"]["actions"]
    assert (action["type"], action["url"]) == ("Action.OpenUrl", link)
    for kind in ("github", "gitlab", "gitea"):
        assert body_for(kind)["target_url"] == link
        assert body_for(kind, address="https://preview.test")["target_url"] == "https://preview.test"
    # The message was stored while the flag was set.
    for kind in ("slack", "teams", "github", "webhook"):
        assert "/fleets/" not in json.dumps(body_for(kind, ""))


def test_a_commit_status_shows_no_part_of_a_command():
    text = f"{'x' * 100} To go on, run: `landscaper approve web --id 0123456789abcdef -n ns`"
    assert body_for("github", text=text)["description"].endswith("run: …")


def served(in_memory, shard=Shard(), root_names=True):  # noqa: B008
    text = generate_latest(ObjectCollector(in_memory.cluster.landscape, shard, root_names)).decode()
    return {line for line in text.splitlines() if not line.startswith("#")}


async def test_each_root_has_its_series_in_one_shard_until_it_is_gone(in_memory):
    await in_memory.put(installation("shop", blueprint(subinstallations=[child("db", relay("db"))])))
    await in_memory.set_health("shop/db/main", "Degraded")
    counts, labels = (
        served(in_memory, root_names=False),
        'kind="Installation",name="shop",root_namespace="tenant"',
    )
    named = {
        f"landscaper_root_ready{{{labels}}} 0.0",
        f'landscaper_root_health{{{labels},state="Degraded"}} 1.0',
        f"landscaper_root_waiting_for_approval{{{labels}}} 0.0",
    }
    assert not any("tenant" in line for line in counts)
    assert served(in_memory) == counts | named
    assert sorted(len(served(in_memory, Shard(index, 2)) & named) for index in range(2)) == [0, 3]
    await in_memory.set_health("shop/db/main", "Healthy")
    assert f"landscaper_root_ready{{{labels}}} 1.0" in served(in_memory)
    await in_memory.uninstall("shop")
    assert served(in_memory) == served(in_memory, root_names=False)


@pytest.mark.parametrize("root_names", [False, True])
async def test_the_rule_for_a_team_fires_beside_the_shipped_ones(in_memory, tmp_path, root_names):
    await in_memory.put(installation("shop", relay("shop")))
    await in_memory.set_health("shop/main", "Degraded")
    page = (ROOT / "docs/guides/operations.md").read_text()
    (tmp_path / "team.yaml").write_text(re.search(r"file=shop-alerts.yaml\n(.*?)```", page, re.DOTALL)[1])
    samples = (
        line.replace('"tenant"', '"shop"').rpartition(" ")
        for line in served(in_memory, root_names=root_names)
    )
    team = {
        "exp_labels": {"root_namespace": "shop", "name": "shop", "team": "shop"},
        "exp_annotations": {"summary": "See `landscaper explain shop -n shop`."},
    }
    shipped = {
        "exp_labels": {"kind": "Installation", "severity": "warning"},
        "exp_annotations": {
            "summary": "Objects of kind Installation are Degraded. See `landscaper status -A`."
        },
    }
    expected = {"ShopIsNotReady": [team] if root_names else [], "LandscaperObjectsAreDegraded": [shipped]}
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x20"} for name, _, value in samples],
        "alert_rule_test": [
            {"eval_time": "16m", "alertname": name, "exp_alerts": alerts} for name, alerts in expected.items()
        ],
    }
    rules = [str(ROOT / "deploy/chart/monitoring/alerts.yaml"), "team.yaml"]
    (tmp_path / "test.yaml").write_text(yaml.dump({"rule_files": rules, "tests": [case]}))
    checked = await run(needs("promtool"), "test", "rules", tmp_path / "test.yaml")
    assert checked.status == 0, checked.out + checked.err


async def test_the_chart_names_roots_only_if_it_is_asked_to():
    helm = (await fetch_tools()) / "helm", "template", ROOT / "deploy/chart", "--set=image=none"
    assert "--metrics-root-names" not in (await run(*helm)).out
    assert "--metrics-root-names" in (await run(*helm, "--set=monitoring.rootNames=true")).out
