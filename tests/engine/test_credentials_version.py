"""The finalizer on a Target's Secret changes its resource version, which must not repeat a failed job."""

from landscaper.api import names
from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine import reconcile
from landscaper.engine.core.writes import Decision
from tests.builders import blueprint, installation, item, kube, target
from tests.engine.test_growth import cluster_with, finish, settle


def credentials(kubeconfig):
    data = encoded_data({"kubeconfig": kubeconfig})
    return kube("v1", "Secret", "login", metadata={"namespace": "ns"}, data=data)


def test_a_job_that_failed_before_the_upgrade_is_repeated_only_for_new_credentials(monkeypatch):
    app = installation("app", blueprint(item("main")), target="remote")
    cluster = cluster_with([credentials(b"old"), target("remote", secretRef={"name": "login"}), app])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(reconcile, "reconcile_in_use", lambda *_: Decision())
        settle(cluster)
        finish(cluster, *cluster.all(DeployItem), Phase.FAILED)
        settle(cluster)
    (failed,) = cluster.all(DeployItem)

    login = Secret, Key("ns", "login")
    cluster.queued[login] = None
    settle(cluster)
    assert cluster.objects[login]["metadata"]["finalizers"] == [names.IN_USE_FINALIZER]
    assert cluster.all(DeployItem) == [failed]

    cluster.put(credentials(b"new"))
    settle(cluster)
    assert [each.status.job_open for each in cluster.all(DeployItem)] == [True]
