"""Nothing looks well while it is Degraded."""

import pytest

from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.cli.tree_display import tree_display
from landscaper.controller.metrics import ObjectCollector
from landscaper.describe.explain import explain
from landscaper.describe.graph import flat_graph
from landscaper.describe.graph_formats import written
from landscaper.describe.tree import forest
from landscaper.engine.core.landscape import View
from landscaper.runtime.shards import Shard
from tests.builders import blueprint, child, config_map, installation, item
from tests.fleets.test_fleet_gates import MEMBERS
from tests.fleets.test_fleets import fleet
from tests.health.test_passing_up import soaking


@pytest.fixture
async def shop(in_memory):
    parts = [child(name, blueprint(item("main", config_map(name)))) for name in ("db", "web")]
    await in_memory.put(installation("shop", blueprint(subinstallations=parts)))
    await in_memory.set_health("shop/web/main", "Degraded")
    return in_memory.cluster.landscape


def printed(landscape, capsys):
    with tree_display(False) as show:
        show(forest(landscape, []))
    return capsys.readouterr().out


def explained(landscape, model, name):
    view = View(landscape, {})
    return explain(view, view.get(model, Key("tenant", name)))


async def test_the_tree_has_the_cause_where_it_arises(in_memory, shop, capsys):
    await in_memory.set_health("shop/db/main", "Unknown", "no answer")
    assert [line.split("\t")[1:] for line in printed(shop, capsys).splitlines()] == [
        ["shop", "Degraded"],
        ["shop/db", "Succeeded", "health is Unknown"],
        ["shop/db/main", "Succeeded", "health is Unknown: no answer"],
        ["shop/web", "Degraded"],
        ["shop/web/main", "Degraded", "its pods crash"],
    ]
    root = forest(shop, [])[0].to_json()
    assert (root["phase"], root["health"]["cause"]["path"]) == ("Succeeded", "shop/web/main")


async def test_a_wave_that_is_done_shows_its_degraded_member(in_memory, capsys, monkeypatch):
    await in_memory.put(fleet(members=MEMBERS))
    await in_memory.set_health("app-a/main", "Degraded")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    lines = printed(in_memory.cluster.landscape, capsys).splitlines()
    for word in ("canary", "app-a", "its pods crash"):
        assert any(word in line and "✗" in line for line in lines), lines


async def test_explain_graph_and_metrics_tell_of_it(shop):
    found = explained(shop, Installation, "shop")
    assert [link.path for link in found.chain] == ["shop", "shop/web", "shop/web/main"]
    assert (found.reason, found.cause) == ("Degraded", "its pods crash")
    assert "rollback" not in " ".join(found.next_steps)
    graph = written(flat_graph(shop), "mermaid", False)
    assert ("shop/web<br/>Degraded" in graph, "shop/db<br/>Succeeded" in graph) == (True, True)
    (health,) = (one for one in ObjectCollector(shop, Shard()).collect() if one.name == "landscaper_health")
    counts = {one.labels["kind"]: one.value for one in health.samples if one.labels["state"] == "Degraded"}
    assert counts == {"Installation": 2, "DeployItem": 1, "Fleet": 0, "Module": 0}


@pytest.mark.parametrize("state", ["Degraded", "Unknown"])
async def test_explain_leads_from_a_held_fleet_to_the_item(in_memory, state):
    await soaking(in_memory)
    await in_memory.set_health("app-a/main", state)
    found = explained(in_memory.cluster.landscape, Fleet, "app")
    assert [link.path for link in found.chain] == ["app", "app-a", "app-a/main"]
    assert (found.reason, found.cause) == (state, "its pods crash")
    assert ("landscaper rollback fleet/app" in found.next_steps[-1]) == (state == "Degraded")
