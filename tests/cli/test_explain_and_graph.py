"""Tests of the commands that follow dependencies: `explain`, `graph` and a cascading `delete`."""

import json
from itertools import pairwise
from xml.etree import ElementTree

from tests.builders import as_file, blueprint, child, config_map, data_object, installation, item, relay
from tests.tenant import landscaper


def landscape(name):
    database = blueprint(item("main", config_map("{{ imports.name }}")), imports=["name"], exports={"out": 1})
    parts = [
        child("db", database, imports={"name": "name"}, exports={"out": "endpoint"}),
        child("api", relay("api", "x"), imports={"x": "endpoint"}, exports={"out": "url"}),
    ]
    shop = blueprint(imports=["name"], subinstallations=parts, exports={"url": "{{ dataobjects.url }}"})
    return [
        data_object("db-name", name),
        installation("shop", shop, imports={"name": "db-name"}, exports={"url": "shop-url"}),
        installation("monitor", relay("monitor", "x"), imports={"x": "shop-url"}),
        installation("alerts", relay("alerts"), dependsOn=["monitor"]),
    ]


async def test_explain_leads_from_a_symptom_to_its_cause(tenant):
    await tenant.put(*landscape("Bad"))
    await tenant.at_rest()
    lines = (await tenant.cli("explain", "alerts")).out.splitlines()
    assert lines[:7] == [
        "alerts is Init",
        "└ it waits for monitor, which is Init",
        "  └ it waits for shop, which is Failed",
        "    └ its part shop/db is Failed",
        "      └ its item shop/db/main is Failed",
        "",
        "Cause:",
    ]
    assert lines[7].startswith(f"  ConfigMap {tenant.namespace}/Bad")
    assert "Mend the blueprint" in lines[-2]
    assert lines[-1].endswith(f"`landscaper logs shop/db -n {tenant.namespace}`")

    await tenant.cli("suspend", "shop")
    found = json.loads((await tenant.cli("explain", "shop/db/main", "-o", "json")).out)
    assert (found["reason"], found["nextSteps"]) == (
        "Suspended",
        [f"`landscaper resume shop -n {tenant.namespace}`"],
    )
    await tenant.put(data_object("db-name", "good"))
    await tenant.cli("resume", "shop")
    await tenant.succeeded("alerts")
    assert (await tenant.cli("explain", "alerts")).out == "alerts is Succeeded\n"


def edges_of(mermaid):
    lines = [line.split() for line in mermaid.splitlines()[1:]]
    names = {
        line[0].partition("[")[0].rstrip("("): line[0].split('"')[1].partition("<")[0]
        for line in lines
        if "[" in line[0]
    }
    return {
        (names[line[0]], line[1].strip('-.>|"'), names[line[2]])
        for line in lines
        if line[1:] and line[1].startswith("-")
    }


async def test_graph_shows_the_same_flows_from_files_and_from_the_cluster(tenant):
    await tenant.put(*landscape("Bad"))
    await tenant.at_rest()
    live = (await tenant.cli("graph")).out
    offline = (await landscaper("graph", "-f", "-", stdin=as_file(*landscape("good")))).out
    assert edges_of(live) == edges_of(offline)
    assert {edge for edge in edges_of(live) if edge[0] != "cluster"} == {
        ("db-name", "name", "shop/db"),
        ("shop/db", "endpoint", "shop/api"),
        ("shop/api", "url", "shop"),
        ("shop", "shop-url", "monitor"),
        ("monitor", "", "alerts"),
    }
    assert ("Failed" in live, "Failed" in offline) == (True, False)
    dot = (await tenant.cli("graph", "shop/db", "-o", "dot")).out
    assert 'label="shop/db\\nFailed", shape=box, fillcolor="#fde2e1"' in dot
    assert "monitor" not in dot


async def test_an_svg_graph_has_no_overlaps_and_keeps_text_as_text():
    odd = '<b>"&]|'
    objects = [
        *landscape("good"),
        installation("odd", relay("odd", "x"), imports={"x": odd}),
        installation("p", relay("p"), dependsOn=["q"]),
        installation("q", relay("q"), dependsOn=["p"]),
    ]
    picture = ElementTree.fromstring(
        (await landscaper("graph", "-f", "-", "-o", "svg", stdin=as_file(*objects))).out
    )
    assert {odd, "shop/db", "endpoint", "Failed"} <= {each.text for each in picture.findall("{*}text")}
    boxes = sorted((int(each.get("x")), int(each.get("y"))) for each in picture.findall("{*}rect[@rx]"))
    assert all(a[0] != b[0] or b[1] - a[1] >= 44 for a, b in pairwise(boxes))
    assert odd not in (await landscaper("graph", "-f", "-", stdin=as_file(*objects))).out


async def test_delete_refuses_what_is_imported_unless_it_cascades(tenant):
    await tenant.deploy(*landscape("good"), installation("aside", relay("aside")))
    refused = await tenant.cli("delete", "shop")
    assert "shop is still needed by monitor" in refused.err
    assert "deletionTimestamp" not in (await tenant.get("Installation", "shop"))["metadata"]
    assert (await tenant.cli("delete", "shop", "--cascade")).status == 0
    assert [each["metadata"]["name"] for each in await tenant.all("Installation")] == ["aside"]
