import pytest

from landscaper.api import names
from landscaper.api.kinds.data import DataObject
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.status import Phase
from landscaper.engine.core.writes import Delete, annotate
from tests.engine.random_simulation import Play, resolved


def paths(nodes, prefix=""):
    return [
        path
        for node in nodes
        for path in (prefix + node.name, *paths(node.children, f"{prefix}{node.name}/"))
    ]


@pytest.mark.parametrize("seed", range(60))
def test_a_landscape_runs_in_order_converges_and_deletes(seed):
    play = Play(seed)
    world, rng = play.world, play.rng
    play.failure_rate = rng.choice([0, 0.1])
    play.create_all()
    for _ in range(5):
        play.edit()
        play.run(rng.choice([3, 20, 80, 300]))
    play.run()
    if play.failure_rate:
        play.failure_rate = 0
        for node in play.roots:
            if play.root(node).status.phase == Phase.FAILED:
                world.write(*annotate(play.root(node), names.OPERATION, "reconcile"))
        play.run()

    assert {each.path: each.status.phase for each in world.all(Installation)} == dict.fromkeys(
        paths(play.roots), "Succeeded"
    )
    assert len(world.all(DeployItem)) == 2 * len(paths(play.roots))
    assert not [each.name for each in world.all(DeployItem) if each.status.pending_prune]
    at_the_root = {
        each.name: each.data
        for each in world.all(DataObject)
        if not each.metadata.labels.get(names.DATA_CONTEXT)
    }
    assert at_the_root == resolved(play.roots, play.sources)
    # Had a wake-up been missed, asking everything afresh would find work.
    while world.landscape.memos:
        world.landscape.subscribe(world.landscape.memos.popitem()[0], set())
    assert [
        write for each in world.all(Installation) for write in world.decide((Installation, each.key)).writes
    ] == []

    play.edit()
    for node in rng.sample(play.roots, len(play.roots)):
        play.run(rng.choice([0, 5, 50]))
        play.check_run_start = lambda *_: None  # What is being deleted no longer follows the model.
        world.write(Delete(play.root(node)))
    play.run()
    assert sorted(key.name for _, key in world.objects) == ["cluster", "default", "s0", "s1"]
