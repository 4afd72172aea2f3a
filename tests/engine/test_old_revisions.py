"""Tests rollbacks to revisions as release 0.1.0 stored them: without the imports as they were given."""

import pytest

from landscaper.api.builtin import encoded_data
from landscaper.api.kinds.data import DataObject
from landscaper.api.kinds.installation import Installation
from landscaper.engine.installation import revisions
from landscaper.engine.render import snapshot
from landscaper.engine.simulation.cluster import InMemoryCluster
from tests.builders import blueprint, data_object, installation, jinja, target


def settle(cluster, *objects):
    """Returns the number of runs and the exported value."""
    for obj in objects:
        cluster.put(obj | {"metadata": obj["metadata"] | {"namespace": "tenant"}})
    while cluster.queued:
        for write in cluster.decide(next(iter(cluster.queued))).writes:
            cluster.write(write)
    (root,) = cluster.all(Installation)
    assert root.status.phase == "Succeeded", root.status.message
    return root.status.run.number, next(each.data for each in cluster.all(DataObject) if each.name == "out")


def login(password):
    data = encoded_data({"user": b"admin", "password": password.encode()})
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": data}


KEY = {"secretRef": {"name": "login", "key": "password"}}
ROUTES = {
    "directly": ({"password": KEY, "size": "size"}, {}, {}),
    "mapped": (
        {"whole": {"secretRef": {"name": "login"}}, "raw": "size"},
        {"password": "(( whole.password ))", "size": "(( raw ))"},
        {},
    ),
    "executed": ({"password": KEY, "size": "size"}, {}, {"password": "{{ imports.password }}"}),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("first", ["old", "old-and-long"])
def test_an_old_revision_reruns_only_for_a_newer_secret(monkeypatch, route, first):
    imports, mappings, bindings = ROUTES[route]
    files = blueprint(
        imports=["password", "size"],
        exports={"out": "{{ imports.size }} with {{ imports.password }}"},
        exportPorts=[{"name": "out", "sensitive": False}],
        **({"importExecutions": jinja({"bindings": bindings})} if bindings else {}),
    )

    def app(**spec):
        return installation(
            "app", files, imports=imports, exports={"out": "out"}, importDataMappings=mappings, **spec
        )

    cluster = InMemoryCluster()
    with monkeypatch.context() as released:
        released.setattr(snapshot, "_given", lambda *_: None)
        released.setattr(revisions, "with_current_secrets", lambda view, root, restored, *_: restored)
        settle(cluster, target("cluster", {"a": 1}), login(first), data_object("size", "small"), app())
        assert settle(cluster, app(revision=1)) == (2, f"small with {first}")

    assert settle(cluster, app(revision=1, revisionHistoryLimit=9)) == (2, f"small with {first}")
    assert settle(cluster, data_object("size", "large"), login("new")) == (3, "small with new")
