"""Renders the production blueprints of gardener/landscaper-service with their own test values."""

import asyncio
import shutil

import pytest

from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.driver.responder import ExternalResponder
from landscaper.engine.core.requests import CreateKubeconfig
from landscaper.engine.core.writes import SetStatus
from landscaper.engine.simulation.placeholders import placeholder_credential
from landscaper.formats import yaml
from landscaper.sources.access import AccessPolicy
from landscaper.sources.fetcher import Fetcher
from tests.builders import ours, secret
from tests.engine.test_growth import cluster_with, settle
from tests.tenant import landscaper

SERVICE, CORE = "github.com/gardener/landscaper-service", "github.com/gardener/landscaper"
DEPLOYERS = ("helm-deployer", "manifest-deployer", "container-deployer")
CLUSTER = {"spec": {"type": "landscaper.gardener.cloud/kubernetes-cluster", "config": {"kubeconfig": "x"}}}


def image(name):
    access = {"type": "ociArtifact", "imageReference": f"registry.test/{name}:v1"}
    return {"name": name, "type": "ociImage", "access": access}


def other_components():
    """Stands for the release of Gardener Landscaper that the service refers to."""

    def component(name, resources, references=()):
        referred = [{"name": each, "componentName": f"{CORE}/{each}", "version": "v1"} for each in references]
        fields = {"resources": list(map(image, resources)), "componentReferences": referred}
        return {"name": name, "version": "v1", "provider": "test"} | fields

    own = ["controller-rbac-chart", "controller-deployment-chart", "controller", "webhooks-server"]
    deployers = [component(f"{CORE}/{each}", [f"{each}-chart", f"{each}-image"]) for each in DEPLOYERS]
    return [component(CORE, [f"landscaper-{each}" for each in own], DEPLOYERS), *deployers]


@pytest.fixture(scope="module")
async def service(corpus, registry, tmp_path_factory):
    folder = shutil.copytree(corpus / "landscaper-service", tmp_path_factory.mktemp("service") / "files")
    components = yaml.load((folder / "components.yaml").read_text())["components"]
    for resources in (each["resources"] for each in components):
        resources[:] = [
            each if each["input"]["type"] in ("dir", "file") else image(each["name"]) for each in resources
        ]
    (folder / "local.yaml").write_text(yaml.dump({"components": components + other_components()}))
    settings = [f"--set={name}=v1" for name in ("VERSION", "LANDSCAPER_VERSION", "PROVIDER", "COMMIT_SHA")]
    pushed = await landscaper("push", folder / "local.yaml", "--to", f"{registry.host}/service", *settings)
    assert pushed.status == 0, pushed.err
    return folder


async def rendered(plane, registry, component, resource, imports):
    """Runs an Installation to its end, with jobs that succeed at once. Returns the items' configurations."""
    targets = {name: each for name, each in imports.items() if isinstance(each, dict) and "spec" in each}
    spec = {
        "componentDescriptor": {"ref": {"componentName": component, "version": "v1"}},
        "blueprint": {"ref": {"resourceName": resource}},
        "imports": {"targets": [{"name": name, "target": name.lower()} for name in targets]},
        "values": {name: each for name, each in imports.items() if name not in targets},
    }
    cluster = cluster_with(
        [
            ours(
                "Context",
                "default",
                repositoryContext={"type": "ociRegistry", "baseUrl": f"{registry.host}/service"},
            ),
            secret("exports", config='{"shootClusterEndpoint": "shoot.test"}'),
            *(ours("Target", name.lower(), spec=each["spec"]) for name, each in targets.items()),
            ours("Installation", "app", spec=spec),
        ]
    )
    responder, loop = ExternalResponder(Fetcher(plane.client, AccessPolicy())), asyncio.get_running_loop()

    def respond(request):
        if isinstance(request, CreateKubeconfig):
            return placeholder_credential("apiVersion: v1\nkind: Config\n", "never")
        return asyncio.run_coroutine_threadsafe(responder.respond(request), loop).result()

    cluster.respond_external = respond
    while await asyncio.to_thread(settle, cluster):
        for job in (each for each in cluster.all(DeployItem) if each.status.job_open):
            done = {
                "phase": "Succeeded",
                "jobIDFinished": job.status.job_id,
                "exportRef": {"name": "exports"},
            }
            cluster.write(SetStatus(job, type(job.status).model_validate(job.status.to_json() | done)))
    for each in cluster.all(Installation):
        assert each.status.phase == Phase.SUCCEEDED, each.status.message
        # Some files of test values have more imports than their blueprint.
        assert all("the blueprint has no import" in warning for warning in each.status.warnings), (
            each.status.warnings
        )
    return {
        each.short_name: cluster.query(lambda view, each=each: config_of(view, each))
        for each in cluster.all(DeployItem)
    }


def config_of(view, item):
    if not item.spec.config_ref:
        return item.spec.config
    return yaml.load(view.content(Secret, Key("ns", item.spec.config_ref.name)).keys["config"].decode())


@pytest.mark.parametrize(
    ("resource", "values", "count"),
    [
        ("installation-blueprint", "internal-dataplane/values-global", 8),
        ("installation-blueprint-ext-dataplane", "external-dataplane/values-global", 7),
        ("shoot-blueprint", "internal-dataplane/values-shoot", 1),
        ("rbac-blueprint", "internal-dataplane/values-rbac", 1),
        ("rbac-blueprint", "external-dataplane/values-rbac", 1),
        ("sidecar-rbac-blueprint", "internal-dataplane/values-sidecar-rbac", 1),
        ("sidecar-rbac-blueprint", "external-dataplane/values-sidecar-rbac", 1),
    ],
)
async def test_an_instance_renders_with_its_own_test_values(
    plane, registry, service, resource, values, count
):
    imports = yaml.load((service / f"landscaper-instance/test/{values}.yaml").read_text())["imports"]
    if resource in ("installation-blueprint", "shoot-blueprint"):
        # The shoot's template reads below a key that these values lack, which fails in Go too.
        complete = yaml.load(
            (service / "landscaper-instance/test/internal-dataplane/values-shoot.yaml").read_text()
        )
        imports["shootConfig"] = complete["imports"]["shootConfig"]
        imports["shootConfig"]["kubernetes"]["kubeAPIServer"] = {}
    configs = await rendered(plane, registry, f"{SERVICE}/landscaper-instance", resource, imports)
    assert len(configs) == count
    charts = [each["chart"]["ref"] for each in configs.values() if "chart" in each]
    assert all(each.startswith("registry.test/") for each in charts)


async def test_the_service_and_its_ingress_controller_render(plane, registry, service):
    imports = {"targetCluster": CLUSTER, "namespace": "laas"}
    (ingress,) = (
        await rendered(
            plane, registry, f"{SERVICE}/ingress-controller", "ingress-controller-blueprint", imports
        )
    ).values()
    assert ingress["chart"]["ref"] == "registry.test/ingress-nginx-chart:v1"
    garden = {
        "serviceAccountKubeconfig": {"name": "a", "namespace": "b", "key": "c"},
        "projectName": "p",
        "shootSecretBindingName": "s",
    }
    imports |= {"verbosity": "info", "gardenerConfiguration": garden}
    (own,) = (await rendered(plane, registry, SERVICE, "landscaper-service-blueprint", imports)).values()
    assert own["values"]["controller"]["image"] == {
        "repository": "registry.test/landscaper-service-controller",
        "tag": "v1",
        "pullPolicy": "IfNotPresent",
    }
