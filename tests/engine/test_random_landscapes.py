"""Property test: a random landscape runs in dependency order, converges and can be deleted."""

import pytest

from landscaper.api import names
from landscaper.api.kinds.data import DataObject
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine.core.writes import Delete, annotate
from tests.builders import blueprint, installation, item
from tests.engine.random_simulation import Node, Simulation, random_nodes, resolved


def paths(nodes, prefix=""):
    return [
        path
        for node in nodes
        for path in (prefix + node.name, *paths(node.children, f"{prefix}{node.name}/"))
    ]


@pytest.mark.parametrize("seed", range(60))
def test_a_landscape_runs_in_order_converges_and_deletes(seed):
    simulation = Simulation(seed)
    cluster, rng = simulation.cluster, simulation.rng
    simulation.failure_rate = rng.choice([0, 0.1])
    simulation.create_all()
    for _ in range(5):
        simulation.edit()
        simulation.run(rng.choice([3, 20, 80, 300]))
        if rng.random() < 0.1:
            simulation.replace_deployer()
    simulation.run()
    if simulation.failure_rate:
        simulation.failure_rate = 0
        for node in simulation.roots:
            if simulation.root(node).status.phase == Phase.FAILED:
                cluster.write(*annotate(simulation.root(node), names.OPERATION, "reconcile"))
        simulation.run()

    assert {each.path: each.status.phase for each in cluster.all(Installation)} == dict.fromkeys(
        paths(simulation.roots), "Succeeded"
    )
    assert len(cluster.all(DeployItem)) == 2 * len(paths(simulation.roots))
    assert not [each.name for each in cluster.all(DeployItem) if each.status.pending_prune]
    simulation.check_nothing_is_left_over()
    at_the_root = {
        each.name: each.data
        for each in cluster.all(DataObject)
        if not each.metadata.labels.get(names.DATA_CONTEXT)
    }
    assert at_the_root == resolved(simulation.roots, simulation.sources)
    # Had a wake-up been missed, asking everything afresh would find work.
    simulation.restart()
    assert [
        write
        for each in cluster.all(Installation)
        for write in cluster.decide((Installation, each.key)).writes
    ] == []

    simulation.edit()
    for node in rng.sample(simulation.roots, len(simulation.roots)):
        simulation.run(rng.choice([0, 5, 50]))
        simulation.check_run_start = lambda *_: None  # What is being deleted no longer follows the model.
        cluster.write(Delete(simulation.root(node)))
    simulation.run()
    assert sorted(key.name for _, key in cluster.objects) == ["cluster", "default", "s0", "s1"]
    simulation.check_nothing_is_left_over()


@pytest.mark.parametrize("seed", range(20))
def test_roots_that_are_deleted_right_after_their_creation_leave_nothing_over(seed):
    simulation = Simulation(seed)
    cluster, rng = simulation.cluster, simulation.rng
    simulation.roots = [Node("first", [])]
    simulation.create_all()
    simulation.run()
    before = set(cluster.objects)
    simulation.failure_rate = rng.choice([0, 0.2])
    simulation.check_run_start = lambda *_: None
    for _ in range(15):
        name = f"brief{rng.randrange(3)}"
        if (Installation, Key("ns", name)) in cluster.objects:
            simulation.run()
        children = random_nodes(Node, rng, f"{name}c", [], 0) if rng.random() < 0.3 else []
        node = Node(name, [], rng.randrange(2), children)
        simulation.put_root(node)
        simulation.run(rng.randrange(25))
        cluster.write(Delete(simulation.root(node)))
        simulation.run(rng.choice([0, 10, 40]))
    simulation.run()
    assert bool(simulation.deployer.unreported_jobs) == simulation.deployer.defers_pickup
    simulation.check_nothing_is_left_over()
    assert set(cluster.objects) == before


def quick_root(name, version):
    """A root of the kind whose statuses are deferred: it keeps its items, and exports nothing."""
    items = item("main", version=version), item("last", depends_on=["main"], version=version)
    return installation(name, blueprint(*items))


def deploy_quick_roots(seed):
    """Creates, changes, reverts and deletes roots while the controller keeps dying."""
    simulation = Simulation(seed)
    cluster, rng, versions = simulation.cluster, simulation.rng, {}
    simulation.roots, simulation.restart_rate = [Node("first", [])], 0.1
    simulation.check_run_start = lambda *_: None
    simulation.create_all()
    simulation.run()
    for _ in range(20):
        name = f"quick{rng.randrange(2)}"
        root = cluster.landscape.stores[Installation].objects.get(Key("ns", name))
        if root and (root.deleting or rng.random() < 0.3):
            cluster.write(Delete(root))
            versions.pop(name, None)
        else:
            versions[name] = rng.randrange(3)
            simulation.put(quick_root(name, versions[name]))
        if rng.random() < 0.05:
            simulation.replace_deployer()
        simulation.run(rng.choice([3, 8, 15, 200]))
    simulation.run()

    stored = {
        key.name: obj["status"]["phase"]
        for (model, key), obj in cluster.objects.items()
        if model is Installation
    }
    assert stored == dict.fromkeys(["first", *versions], Phase.SUCCEEDED)
    for job in cluster.all(DeployItem):
        assert simulation.deployer.deployed[job.key]["version"] == versions.get(job.installation, 0)
    simulation.check_nothing_is_left_over()
    return simulation.lost_phases


@pytest.mark.parametrize("first_seed", range(0, 30, 10))
def test_restarts_that_lose_deferred_statuses_leave_the_last_change_deployed(first_seed):
    lost = [deploy_quick_roots(seed) for seed in range(first_seed, first_seed + 10)]
    assert set().union(*lost) == {Phase.PROGRESSING, Phase.DELETING}
