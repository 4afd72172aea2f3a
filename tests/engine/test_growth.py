"""The engine's work grows in proportion to a landscape. These tests count reads, and never measure time."""

import random
from datetime import timedelta

import networkx as nx
import pytest

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.engine.core.graph import topological_order
from landscaper.engine.core.landscape import Landscape
from landscaper.engine.core.writes import Create, SetStatus
from landscaper.engine.installation import revisions
from landscaper.engine.installation.parts import groups
from landscaper.engine.simulation.cluster import InMemoryCluster
from tests.builders import blueprint, child, installation, item, target
from tests.engine import test_random_landscapes


def before(number):
    return [f"part-{number - 1}"] if number else []


def item_chain(size):
    return [installation("app", blueprint(*(item(f"part-{n}", depends_on=before(n)) for n in range(size))))]


def independent_items(size):
    return [installation("app", blueprint(*(item(f"part-{n}") for n in range(size))))]


def child_chain(size):
    files = blueprint(item("main"))
    children = [child(f"part-{n}", files, dependsOn=before(n)) for n in range(size)]
    return [installation("app", blueprint(subinstallations=children))]


def root_chain(size):
    files = blueprint(item("main"))
    return [installation(f"part-{n}", files, dependsOn=before(n)) for n in range(size)]


def cluster_with(objects):
    cluster = InMemoryCluster()
    for obj in (target("cluster", {"kubeconfig": "x"}), *objects):
        cluster.put(obj | {"metadata": obj["metadata"] | {"namespace": "ns"}})
    return cluster


def settle(cluster):
    """Reconciles until only jobs can make progress, and returns the writes."""
    made = []
    while cluster.queued:
        for write in cluster.decide(next(iter(cluster.queued))).writes:
            cluster.write(write)
            made.append(write)
    return made


def finish(cluster, job, phase=Phase.SUCCEEDED):
    cluster.write(SetStatus(job, job.status.replace(phase=phase, job_id_finished=job.status.job_id)))


def reads_to_deploy(monkeypatch, objects):
    """Ends one job at a time, so that each causes a reconcile of its own."""
    reads, subscribe = [], Landscape.subscribe

    def counting(landscape, reader, topics):
        reads.append(len(topics))
        subscribe(landscape, reader, topics)

    with monkeypatch.context() as patch:
        patch.setattr(Landscape, "subscribe", counting)
        cluster = cluster_with(objects)
        settle(cluster)
        while job := next((each for each in cluster.all(DeployItem) if each.status.job_open), None):
            finish(cluster, job)
            settle(cluster)
    assert {each.status.phase for each in cluster.all(Installation)} == {Phase.SUCCEEDED}
    return sum(reads)


@pytest.mark.parametrize("shape", [item_chain, independent_items, child_chain, root_chain])
def test_three_times_the_parts_take_about_three_times_the_reads(monkeypatch, shape):
    few, many = (reads_to_deploy(monkeypatch, shape(size)) for size in (40, 120))
    assert many < 3.5 * few


def test_a_long_chain_of_roots_does_not_overflow_the_stack():
    cluster = cluster_with(reversed(root_chain(400)))
    settle(cluster)
    assert [each.installation for each in cluster.all(DeployItem)] == ["part-0"]


def test_a_group_notices_that_time_has_passed():
    cluster = cluster_with(independent_items(70))
    settle(cluster)
    subject = Installation, cluster.all(Installation)[0].key
    due = cluster.decide(subject).requeue_at
    cluster.now = due - timedelta(seconds=1)
    assert not cluster.decide(subject).writes
    cluster.now = due
    assert [write.status.reason for write in cluster.decide(subject).writes] == [Reason.NO_DEPLOYER]


def test_a_failure_in_the_last_group_reaches_the_status():
    cluster = cluster_with(independent_items(70))
    settle(cluster)
    finish(
        cluster, next(each for each in cluster.all(DeployItem) if each.short_name == "part-69"), Phase.FAILED
    )
    settle(cluster)
    status = cluster.all(Installation)[0].status
    assert (status.phase, status.cause.path) == (Phase.FAILED, "app/part-69")


def test_items_of_several_groups_share_one_secret_for_their_files():
    items = (item(f"part-{n}") | {"source": {"path": "files"}} for n in range(20))
    writes = settle(cluster_with([installation("app", blueprint(*items, files={"files": {"a": "b"}}))]))
    secrets = [each for each in writes if isinstance(each, Create) and each.model is Secret]
    assert (
        len([each for each in secrets if names.SECRET_FINALIZER in each.metadata.get("finalizers", ())]) == 1
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_landscapes_converge_with_a_group_for_each_part(monkeypatch, seed):
    monkeypatch.setattr(groups, "_GROUP_SIZE", 1)
    monkeypatch.setattr(groups, "_SUBGROUPS", 2)
    test_random_landscapes.test_a_landscape_runs_in_order_converges_and_deletes(seed)


def test_inputs_are_not_gathered_again_while_a_run_goes_on(monkeypatch):
    cluster = cluster_with(item_chain(3))
    settle(cluster)
    monkeypatch.setattr(revisions, "gather", lambda *_: pytest.fail("nothing has changed"))
    while job := next((each for each in cluster.all(DeployItem) if each.status.job_open), None):
        finish(cluster, job)
        settle(cluster)
    assert cluster.all(Installation)[0].status.phase == Phase.SUCCEEDED


def test_parts_are_stored_in_the_order_that_networkx_gives():
    rng = random.Random(0)
    for _ in range(200):
        ranked = [f"part-{n}" for n in range(8)]
        needs = {name: rng.choices(ranked[:n], k=rng.randint(0, min(n, 3))) for n, name in enumerate(ranked)}
        needs = dict(rng.sample(list(needs.items()), 7))
        graph = nx.DiGraph()
        graph.add_nodes_from(needs)
        graph.add_edges_from((each, name) for name, required in needs.items() for each in required)
        assert topological_order(needs, "items") == list(nx.topological_sort(graph))
