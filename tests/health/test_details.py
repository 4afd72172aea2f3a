"""A status shows pods and differences, at a bounded price and without secrets."""

import pytest

from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.managed_resources import DIFFERENCES, MOST_LISTED, UNHEALTHY
from landscaper.api.meta.base import Key, Kind
from landscaper.api.names import PAUSED
from landscaper.apply.drift.pace import Pace
from landscaper.apply.drift.shown_fields import shown_fields
from landscaper.apply.wait.pod_summaries import pods_entry
from landscaper.describe.states import health_of
from landscaper.formats.diff import Difference
from landscaper.operations.deployed import DeployedObjects
from tests.builders import blueprint, chart, config_map, installation, item, typed_item, unplaced, workload
from tests.deployers.test_helm import app

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
WEB = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"namespace": "a", "name": "web", "uid": "1"},
}


def pod_of(owner, name, **status):
    metadata = {"name": name, "ownerReferences": [{"kind": owner[0], "name": owner[1], "uid": "2"}]}
    spec = {"containers": [{"name": "main"}], "restartPolicy": "Always"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def test_pods_that_are_not_ready_come_first_without_what_they_have_written():
    ended = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "the password is swordfish"}}
    crashing = {"name": "main", "restartCount": 4, "lastState": ended}
    crashing["state"] = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 1m20s"}}
    prepared = {"name": "init", "state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    owner = "ReplicaSet", "web-5d9c7"
    entry = pods_entry(
        WEB,
        [
            *(pod_of(owner, f"a{number}", initContainerStatuses=[prepared], **ready) for number in range(20)),
            pod_of(owner, "z", phase="Running", containerStatuses=[crashing]),
            pod_of(("Job", "web-migration"), "other", phase="Failed"),
        ],
    )
    assert (entry["count"], len(entry["pods"])) == (21, 10)
    assert entry["pods"][:2] == [
        {
            "name": "z",
            "ready": 0,
            "containers": 1,
            "reason": "CrashLoopBackOff",
            "restarts": 4,
            "exitCode": 137,
        },
        {"name": "a0", "ready": 1, "containers": 1, "reason": "Running"},
    ]


@pytest.mark.parametrize(
    ("kind", "path", "found", "wanted", "is_public", "shown"),
    [
        (ConfigMap.kind, ".data.a", None, "new", True, ('"new"', None)),
        (ConfigMap.kind, ".data.a", "old", "new", False, ("***", "***")),
        (ConfigMap.kind, ".data.a", "its predecessor", "db://swordfish@host", True, ("***", "***")),
        (Secret.kind, ".data.a", "old", "new", True, ("***", "***")),
        (DEPLOYMENT, ".spec.containers[name=a].env[name=B].value", "pasted", "new", True, ('"new"', "***")),
        (DEPLOYMENT, ".spec.replicas", 0, 3, False, ("3", "0")),
    ],
)
def test_a_difference_shows_only_values_that_are_public(kind, path, found, wanted, is_public, shown):
    (field,) = shown_fields(kind, [Difference(path, found, wanted)], ["swordfish"], is_public)
    assert (field.get("wanted"), field.get("found")) == shown


@pytest.mark.parametrize(
    ("template", "value", "shown"),
    [
        ("{{ .Values.word }}", "plain", '"plain"'),
        ("{{ randAlphaNum 20 }}", "plain", "***"),
        ("{{ tpl .Values.word . }}", "{{ '{{ uuidv4 }}' }}", "***"),
    ],
)
async def test_a_password_that_a_chart_draws_is_in_no_difference(tenant, template, value, shown):
    files = chart(it=unplaced(config_map("it", word=template)))
    await tenant.deploy(app(files, values={"word": value}, drift="report"))
    await tenant.patch("ConfigMap", "it", {"data": {"word": "edited"}})
    drifted = await tenant.until(
        "DeployItem", "app/main", lambda obj: DIFFERENCES in obj["status"]["providerStatus"]
    )
    assert drifted["status"]["providerStatus"][DIFFERENCES][0]["fields"][0]["wanted"] == shown


async def test_a_second_workload_that_goes_is_listed_before_the_item_is_degraded(tenant):
    await tenant.deploy(installation("app", blueprint(item("main", *map(workload, "ab"), drift="ignore"))))
    for count, name in enumerate("ab", 1):
        await tenant.delete(name, "Deployment")
        stored = await tenant.until(
            "DeployItem",
            "app/main",
            lambda obj, count=count: len(obj["status"]["providerStatus"].get(UNHEALTHY, ())) == count,
        )
    assert stored["status"]["health"]["state"] == "Progressing"


def test_what_changes_for_a_whole_day_is_written_about_once_an_hour():
    pace, writes = Pace(), 0
    for now in range(0, 86_400, 10):
        if now >= pace.next_at:
            pace.note_write(30, now)
            writes += 1
    assert writes == 30
    pace.note_write(30, 100_000)
    assert pace.next_at == 100_030


@pytest.fixture
async def deployed(in_memory):
    await in_memory.put(installation("shop", blueprint(item("main", config_map("it")))))
    await in_memory.set_health("shop/main", "Degraded")
    (stored,) = in_memory.cluster.landscape.stores[DeployItem].objects.values()
    return stored


def reporting(stored, **fields):
    return stored.replace(status=stored.status.replace(provider_status={"managedResourceCount": 1} | fields))


async def test_new_pods_requeue_nothing(in_memory, deployed):
    landscape = in_memory.cluster.landscape
    assert landscape.observe(DeployItem, deployed.key, reporting(deployed))
    assert not landscape.observe(DeployItem, deployed.key, reporting(deployed, resourcePods=[{"count": 1}]))
    assert landscape.observe(DeployItem, deployed.key, reporting(deployed, resourcePods=[], other=1))


async def test_what_is_paused_is_not_called_healthy(in_memory, deployed):
    await in_memory.set_health("shop/main", "Healthy")
    stores = in_memory.cluster.landscape.stores

    def shown():
        return [
            health_of(one) for model in (Installation, DeployItem) for one in stores[model].objects.values()
        ]

    assert [health.state for health in shown()] == ["Healthy", "Healthy"]
    await in_memory.annotate("shop", PAUSED, "true")
    assert shown() == [None, None]


async def test_what_has_never_succeeded_is_not_called_healthy(in_memory):
    async def shown_after(phase):
        files = blueprint(item("main", config_map("it")), typed_item("mock", "last", phase=phase))
        await in_memory.put(installation("shop", files))
        await in_memory.set_health("shop/main", "Healthy")
        (root,) = in_memory.cluster.landscape.stores[Installation].objects.values()
        assert (root.status.phase, root.status.health.state) == (phase, "Healthy")
        return bool(health_of(root))

    assert [await shown_after(phase) for phase in ("Failed", "Succeeded", "Failed")] == [False, True, True]


@pytest.mark.parametrize(("unwell", "last"), [(0, "Unknown"), (1, "Healthy"), (MOST_LISTED, "Unknown")])
async def test_an_object_is_healthy_only_if_all_trouble_is_listed(deployed, unwell, last):
    def entry(name):
        return {"resource": {"apiVersion": "apps/v1", "kind": "Deployment"} | Key("a", name)._asdict()}

    listed = [entry(f"web-{number}") | {"health": "Degraded"} for number in range(unwell)]
    objects = DeployedObjects(
        reporting(deployed, managedResources=[entry("last")], unhealthyResources=listed)
    )
    assert objects.at(objects.places[-1]).health == last
