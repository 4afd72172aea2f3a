"""Tests of the graph behind the web view and of its layout, without a cluster or a browser."""

import itertools
import random

import pytest

from landscaper.api import names
from landscaper.api.builtin import Namespace
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.describe.drawing import drawing_of
from landscaper.describe.graph import MAX_NODES, MAX_USERS, failure_path, flat_graph, nested_graph, reach_of
from landscaper.describe.ports import imports_of, origins_of
from landscaper.engine.core.landscape import Landscape, View
from tests.builders import config_map, data_object, installation, ours, secret, target
from tests.ui.landscapes import mock


def node(name, *imports, parent=None, phase="Succeeded"):
    obj = installation(name, {}, imports={each: each for each in imports}, exports={"out": name})
    obj["metadata"] |= {"namespace": "default", "labels": {names.PARENT: parent} if parent else {}}
    return Installation.model_validate(obj | {"status": {"phase": phase}})


def view_of(nodes):
    landscape = Landscape()
    for each in nodes:
        landscape.observe(Installation, each.key, each)
    return View(landscape, {})


def short(ids):
    return sorted(each.rpartition("/")[2] for each in ids)


def test_the_path_of_a_failure_ends_where_something_has_succeeded():
    phases = {"a": "Failed", "b": "Init", "c": "Succeeded", "d": "Init"}
    nodes = [
        node(name, *before, phase=phases[name])
        for name, before in zip("abcd", ("", "a", "b", "c"), strict=True)
    ]
    assert short(failure_path(nested_graph(view_of(nodes), "default", None, ()))) == ["a", "b"]


def test_a_namespace_past_the_limit_is_refused_but_the_graph_around_one_node_is_not():
    leaves = [node(f"leaf-{number}", "hub") for number in range(MAX_NODES)]
    view = view_of([node("hub"), node("after", "leaf-7"), *leaves])
    with pytest.raises(BadInput, match="more than 2,000 nodes"):
        nested_graph(view, "default", None, ())
    around = nested_graph(view, "default", leaves[7], ())
    assert short(around.vertices) == ["after", "cluster", "hub", "leaf-7"]
    assert list(map(short, reach_of(around, "Installation/leaf-7"))) == [["cluster", "hub"], ["after"]]


def test_an_input_with_many_users_is_named_and_not_drawn():
    level = nested_graph(view_of(node(f"n{each}") for each in range(MAX_USERS + 1)), "default", None, ())
    assert (level.left_out, level.edges) == (["cluster (missing)"], {})


def test_a_loop_of_parents_that_somebody_made_by_editing_labels_ends():
    nodes = [node("a", parent="b"), node("b", parent="a")]
    with pytest.raises(BadInput, match="nested more than"):
        nested_graph(view_of(nodes), "default", nodes[0], ["*"])


def assert_nothing_overlaps(drawing):
    boxes = drawing.rectangles.values()
    for box in boxes:
        assert -1 <= box.x <= drawing.width - box.width + 1
        assert -1 <= box.y <= drawing.height - box.height + 1
        if box.inside:
            assert (box.inside.width < box.width, box.inside.height < box.height) == (True, True)
            assert_nothing_overlaps(box.inside)
    for one, other in itertools.permutations(boxes, 2):
        assert not (one.x <= other.x < one.x + one.width and -other.height < other.y - one.y < one.height)


@pytest.mark.parametrize("seed", range(20))
def test_nodes_never_overlap_and_their_places_follow_from_the_wiring_alone(seed):
    chance = random.Random(seed)
    labels = [f"n{number}" + "x" * chance.randrange(40) for number in range(40)]
    parents = {
        name: chance.choice([None, None, *labels[: min(index, 3)]]) for index, name in enumerate(labels)
    }
    imports = {name: chance.sample(labels, chance.randrange(4)) for name in labels}

    def drawn():
        order = chance.sample(labels, len(labels))
        phases = ("Failed", "Init", "Succeeded")
        nodes = [
            node(name, *imports[name], parent=parents[name], phase=chance.choice(phases)) for name in order
        ]
        return drawing_of(nested_graph(view_of(nodes), "default", None, ["*"]))

    first = drawn()
    assert_nothing_overlaps(first)
    assert drawn() == first


def test_the_flat_graph_leads_each_target_of_a_list_through_the_parent_to_its_child():
    def with_spec(own, **spec):
        return Installation.model_validate(own.to_json() | {"spec": own.spec.to_json() | spec})

    parent = with_spec(node("shop"), imports={"targets": [{"name": "all", "targets": ["east", "west"]}]})
    child = with_spec(
        node("db", parent="shop"), imports={"targets": [{"name": "in", "target": "all"}]}, dependsOn=["gone"]
    )
    landscape = Landscape()
    for own in (parent, child):
        landscape.observe(Installation, own.key, own)
    graph = flat_graph(landscape)
    edges = {tuple(graph.vertices[end].name for end in edge): keys for edge, keys in graph.edges.items()}
    assert edges == {
        ("east", child.path): ["all"],
        ("west", child.path): ["all"],
        ("gone", child.path): [],
        (child.path, "shop"): ["db"],
    }


def test_an_import_that_the_parent_lacks_is_not_taken_from_the_grandparent():
    nodes = [node("top", "size"), node("middle", parent="top"), node("leaf", "size", parent="middle")]
    view = view_of(nodes)
    port = next(port for port in imports_of(view, nodes[2]) if port.name == "size")
    assert list(origins_of(view, nodes[2], port)) == [port]


def seen_from(tenant, *namespaces):
    """Returns a view with what the web view has: these namespaces, and no Secret or ConfigMap."""
    landscape = Landscape()
    landscape.has_namespace = namespaces.__contains__
    landscape.observe(
        Namespace, Key("", "tenant"), Namespace.model_validate({"metadata": {"name": "tenant"}})
    )
    for model, store in tenant.cluster.landscape.stores.items():
        for key, obj in store.objects.items():
            if key.namespace in namespaces and model.kind.name not in ("Secret", "ConfigMap"):
                landscape.observe(model, key, obj)
    return View(landscape, {})


def marked(view):
    level = nested_graph(view, "tenant", None, ())
    return {vertex.name: vertex.problem for vertex in level.vertices.values() if vertex.problem}


def foreign(key):
    return {"dataRef": key, "namespace": "platform"}


async def put_into_platform(tenant, *objects, granted):
    tenant.namespace = "platform"
    grant = ours("ExportGrant", "all", spec={"keys": granted, "to": {"namespaceSelector": {}}})
    await tenant.put(target("cluster", {"kubeconfig": "unused"}), grant, *objects)
    tenant.namespace = "tenant"


def fleet_like(obj):
    return ours("Fleet", "edge", spec={"members": [{"name": "a"}], "template": obj["spec"]})


@pytest.mark.parametrize("kind", [dict, fleet_like])
async def test_every_missing_import_is_marked_and_what_cannot_be_seen_is_not(in_memory, kind):
    imports = {
        "a": {"secretRef": {"name": "there"}},
        "b": {"secretRef": {"name": "absent"}},
        "c": {"configMapRef": {"name": "settings", "key": "zone"}},
        "d": foreign("closed"),
        "e": foreign("open"),
        "f": foreign("gone"),
    }
    await put_into_platform(
        in_memory, data_object("open", 1), data_object("closed", 1), granted=["open", "gone"]
    )
    made = kind(installation("app", mock(*imports), imports=imports))
    await in_memory.put(secret("there", a="b"), config_map("settings", region="eu"), made)
    foreign_problems = {"platform:closed": "not granted", "platform:gone": "missing"}
    for view in (seen_from(in_memory, "tenant"), seen_from(in_memory, "tenant", "platform")):
        assert marked(view) == {"absent": "missing", "settings": "key missing"} | foreign_problems
    await in_memory.put(secret("absent", a="b"), config_map("settings", zone="a"))
    assert marked(seen_from(in_memory, "tenant")) == foreign_problems


async def test_a_missing_grant_that_no_status_reports_is_marked_only_for_whoever_sees_the_grants(in_memory):
    await put_into_platform(in_memory, data_object("closed", 1), granted=["other"])
    await in_memory.put(installation("app", mock("a"), imports={"a": foreign("closed")}, suspend=True))
    assert marked(seen_from(in_memory, "tenant")) == {}
    assert marked(seen_from(in_memory, "tenant", "platform")) == {"platform:closed": "not granted"}


@pytest.mark.parametrize("kind", [dict, fleet_like])
async def test_the_path_of_a_failure_crosses_namespaces_as_far_as_one_may_know(in_memory, kind):
    def platform(phase):
        network = installation("network", mock(phase=phase), exports={"out": "subnet"})
        database = installation("database", mock("net"), imports={"net": "subnet"}, exports={"out": "db"})
        return put_into_platform(
            in_memory, network, database, data_object("fine", 1), granted=["subnet", "db", "fine"]
        )

    def red(*namespaces):
        return short(failure_path(nested_graph(seen_from(in_memory, *namespaces), "tenant", None, ())))

    await platform("Failed")
    imports = {"net": foreign("subnet"), "fine": foreign("fine")}
    direct = kind(installation("edge", mock(*imports), imports=imports))
    await in_memory.put(direct, installation("far", mock("db"), imports={"db": foreign("db")}))
    assert red("tenant", "platform") == ["edge", "far", "platform:db", "platform:subnet"]
    # The status of `far` only says that it waits for the database.
    assert red("tenant") == ["edge", "platform:subnet"]
    await platform("Succeeded")
    assert red("tenant") == red("tenant", "platform") == []


async def test_the_users_of_a_failed_input_that_is_not_drawn_are_on_the_path(in_memory):
    network = installation("network", mock(phase="Failed"), exports={"out": "subnet"})
    await put_into_platform(in_memory, network, granted=["subnet"])
    users = [
        installation(f"n{n}", mock("net"), imports={"net": foreign("subnet")}) for n in range(MAX_USERS + 1)
    ]
    await in_memory.put(*users)
    level = nested_graph(seen_from(in_memory, "tenant"), "tenant", None, ())
    assert level.left_out == ["cluster", "platform:subnet (upstream failed)"]
    assert len(failure_path(level)) == len(users)


def test_a_layout_is_computed_again_only_when_the_structure_changes():
    def drawn(*imports, phase):
        nodes = [node("a", phase=phase), node("b", *imports)]
        return drawing_of(nested_graph(view_of(nodes), "default", None, ()))

    first = drawn("a", phase="Init")
    for number in range(50):
        assert drawn(f"other-{number}", phase="Init") != first
    assert drawn("a", phase="Failed") is first
