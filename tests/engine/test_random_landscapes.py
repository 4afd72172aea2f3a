"""Property test: a random landscape runs in dependency order, converges and can be deleted."""

import pytest

from landscaper.api import names
from landscaper.api.kinds.data import DataObject
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine.core.writes import Delete, annotate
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
    while cluster.landscape.memos:
        cluster.landscape.subscribe(cluster.landscape.memos.popitem()[0], set())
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
    assert simulation.deployer.unreported_jobs
    simulation.check_nothing_is_left_over()
    assert set(cluster.objects) == before
