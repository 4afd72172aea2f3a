"""Tests of how a job reaches its deployer, and of which statuses are stored while it runs."""

from datetime import timedelta

import pytest

from landscaper.api import names
from landscaper.api.kinds.deployitem import DEFER_FOR, STORE_JOB_AFTER, DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine.core.writes import Delete, SetStatus, written_object
from landscaper.engine.simulation.cluster import InMemoryCluster
from tests.builders import blueprint, installation, item, target
from tests.engine.simulated_deployer import SimulatedDeployer


class World:
    """A cluster in which a deployer has served the Installation `app`. It acts only when it is told to."""

    def __init__(self, defers_pickup=True):
        self.cluster = InMemoryCluster()
        self.deployer = SimulatedDeployer(self.cluster, self._finish, defers_pickup)
        self.jobs_done = 0
        self.put(target("cluster", {"kubeconfig": "x"}))
        self.put(app(1))
        self.deploy()

    def put(self, obj):
        self.cluster.put(obj | {"metadata": obj["metadata"] | {"namespace": "ns"}})

    def reconcile(self):
        """Runs the controller until only the deployer can make progress. Returns the writes that it sends."""
        sent = []
        while self.cluster.queued:
            for write in self.cluster.decide(next(iter(self.cluster.queued))).writes:
                self.cluster.write(write)
                if not (isinstance(write, SetStatus) and write.deferred):
                    sent.append(f"{type(write).__name__} {written_object(write)[0].kind.name}")
        return sent

    def deploy(self):
        sent = self.reconcile()
        while keys := self.deployer.ready():
            self.deployer.step(keys[0])
            sent += self.reconcile()
        return sent

    def let_time_pass(self, duration):
        self.cluster.now += duration
        self.deployer.report_late_pickups()
        self.cluster.queued.update(dict.fromkeys(self.subjects(Installation) + self.subjects(DeployItem)))
        self.reconcile()

    def subjects(self, model):
        return [(model, resource.key) for resource in self.cluster.all(model)]

    def stored_phase(self, name="app"):
        return self.cluster.objects[Installation, Key("ns", name)].get("status", {}).get("phase")

    def item(self, owner="app"):
        return next(found for found in self.cluster.all(DeployItem) if found.installation == owner)

    def _finish(self, job):
        self.jobs_done += 1
        ended = {"job_id_finished": job.status.job_id, "observed_generation": job.metadata.generation}
        self.cluster.write(SetStatus(job, job.status.replace(phase=Phase.SUCCEEDED, **ended)))


def app(version, name="app", **spec):
    return installation(name, blueprint(item("main", version=version)), **spec)


def test_a_quick_run_stores_only_its_result():
    world = World()
    world.put(app(1, "new"))
    assert world.deploy() == [
        "Change Installation",
        "Create Secret",
        "Create DeployItem",
        "SetStatus Installation",
    ]
    world.put(app(2, "new"))
    assert world.deploy() == ["Create Secret", "Change DeployItem", "SetStatus Installation"]
    assert world.stored_phase("new") == Phase.SUCCEEDED


def test_a_run_is_stored_before_an_export_that_the_stored_status_names_is_deleted():
    world = World()
    files = blueprint(item("main"), exports={"port": 80})
    world.put(installation("app", files, exports={"port": "old-key"}))
    world.deploy()
    world.put(installation("app", files, exports={"port": "new-key"}))
    sent = world.deploy()
    assert sent.index("SetStatus Installation") < sent.index("Delete DataObject")


def test_a_quick_uninstall_stores_no_status():
    world = World()
    world.put(app(1, deletionPolicy="uninstall"))
    world.deploy()
    world.cluster.write(Delete(*world.cluster.all(Installation)))
    assert not [write for write in world.deploy() if write.startswith("SetStatus")]
    assert not world.cluster.all(Installation)
    assert not world.deployer.deployed


def test_a_deployer_that_does_not_defer_gets_its_job_in_the_status_of_a_stored_run():
    world = World(defers_pickup=False)
    world.put(app(2))
    assert world.reconcile() == [
        "Create Secret",
        "SetStatus Installation",
        "Change DeployItem",
        "SetStatus DeployItem",
    ]


def test_a_hook_gets_its_job_in_the_status():
    world = World()
    migration = item("migrate") | {"hook": {"when": "preInstall"}}
    world.put(installation("hooked", blueprint(item("main"), migration)))
    world.reconcile()
    hook = world.item("hooked")
    assert hook.status.job_open
    assert names.JOB not in hook.metadata.annotations
    assert world.stored_phase("hooked") == Phase.PROGRESSING


def test_a_run_that_takes_a_while_is_stored_as_progressing():
    world = World()
    world.put(app(2))
    world.reconcile()
    decision = world.cluster.decide((Installation, Key("ns", "app")))
    assert (decision.keeps_worker, decision.requeue_at) == (True, world.cluster.now + DEFER_FOR)
    world.let_time_pass(DEFER_FOR - timedelta(seconds=1))
    assert world.stored_phase() == Phase.SUCCEEDED
    world.let_time_pass(timedelta(seconds=1))
    assert world.stored_phase() == Phase.PROGRESSING
    assert not world.cluster.decide((Installation, Key("ns", "app"))).keeps_worker


def test_a_reported_pickup_stores_the_run_at_once():
    world = World()
    world.put(app(2))
    world.reconcile()
    job = world.item()
    world.cluster.write(SetStatus(job, job.status.replace(phase=Phase.PROGRESSING)))
    assert world.reconcile() == ["SetStatus Installation"]
    assert world.stored_phase() == Phase.PROGRESSING


def test_a_deployer_that_reads_only_the_status_can_take_over():
    world = World()
    world.deployer.defers_pickup = False
    world.put(app(2))
    world.deploy()
    assert world.jobs_done == 1
    world.let_time_pass(STORE_JOB_AFTER)
    world.deploy()
    assert world.jobs_done == 2
    world.put(app(1, "later"))
    world.deploy()
    assert world.stored_phase("later") == Phase.SUCCEEDED


def test_jobs_come_in_the_status_while_many_are_slow():
    world = World()
    for number in range(16):
        world.put(app(1, f"slow-{number}"))
    world.reconcile()
    world.let_time_pass(DEFER_FOR)
    world.put(app(1, "meanwhile"))
    world.reconcile()
    assert not world.item("meanwhile").status.job_annotated
    assert world.stored_phase("meanwhile") == Phase.PROGRESSING
    world.deploy()
    world.put(app(1, "afterwards"))
    world.reconcile()
    assert world.item("afterwards").status.job_annotated


@pytest.mark.parametrize(("version", "jobs_done"), [(2, 2), (1, 3)], ids=["kept", "reverted"])
def test_a_restart_that_loses_the_status_runs_only_the_jobs_that_are_needed(version, jobs_done):
    world = World()
    world.put(app(2))
    world.reconcile()
    while keys := world.deployer.ready():
        world.deployer.step(keys[0])
    world.cluster.restart()
    assert world.cluster.all(Installation)[0].status.run.number == 1
    world.put(app(version))
    world.deploy()
    assert world.jobs_done == jobs_done
    assert world.item().spec.config["version"] == version
    assert world.stored_phase() == Phase.SUCCEEDED


def test_an_item_that_is_created_again_does_not_repeat_its_first_job():
    world = World()
    world.put(app(1, "new"))
    world.deploy()
    first = world.item("new")
    world.cluster.write(Delete(first))
    world.put(app(2, "new"))
    world.deploy()
    assert world.item("new").metadata.uid != first.metadata.uid
    assert world.jobs_done == 3
