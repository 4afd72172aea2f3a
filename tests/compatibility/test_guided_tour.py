"""Runs Gardener Landscaper's guided tour. Only its placeholders and registry hosts are changed."""

import base64
import re
import shutil
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from landscaper.api import names
from landscaper.formats import yaml
from tests.builders import kube
from tests.tenant import Tenant, landscaper, run

PUBLIC_HOSTS = re.compile(r"europe-docker\.pkg\.dev|eu\.gcr\.io")
CHARTS = "sap-gcp-cp-k8s-stable-hub/landscaper-examples/examples/charts"
COLOURS = ("red", "green", "blue")


@pytest.fixture(scope="module")
async def published(corpus, registry, plane, tmp_path_factory):
    """A copy of the tour that names our registry, with its charts and components pushed there."""
    tour = Path(
        shutil.copytree(
            corpus / "guided-tour", tmp_path_factory.mktemp("tour") / "tour", copy_function=shutil.copyfile
        )
    )
    for file in (file for file in tour.rglob("*") if file.is_file()):
        file.write_text(PUBLIC_HOSTS.sub(registry.host, file.read_text()))
    for chart in tour.rglob("Chart.yaml"):
        named, below = yaml.load(chart.read_text()), "/guided-tour" * ("echo" in chart.parent.name)
        for arguments in (
            ("package", chart.parent),
            (
                "push",
                f"{named['name']}-{named['version']}.tgz",
                f"oci://{registry.host}/{CHARTS}{below}",
                "--plain-http",
            ),
        ):
            ran = await run(plane.tools / "helm", *arguments, cwd=tour.parent, env={"HOME": str(tour.parent)})
            assert ran.status == 0, ran.err
    # The constructor of this example builds only its root. The two that it refers to come as descriptors.
    given = [
        yaml.load((tour / f"templating/components/components/component-descriptor-{name}.yaml").read_text())[
            "component"
        ]
        for name in ("core", "ext")
    ]
    for each in given:
        del each["repositoryContexts"]
        each["resources"] = [
            {key: value for key, value in resource.items() if key != "digest"}
            for resource in each["resources"]
        ]
    (tour.parent / "referred.yaml").write_text(yaml.dump({"components": given}))
    for file in (
        *tour.rglob("component-constructor.yaml"),
        *tour.rglob("components.yaml"),
        tour.parent / "referred.yaml",
    ):
        ran = await landscaper("push", file, "--to", f"{registry.host}/tour")
        assert ran.status == 0, ran.err
    return tour


@dataclass
class Example:
    tenant: Tenant
    folder: Path
    placeholders: dict

    def at(self, namespace):
        return Tenant(self.tenant.plane, namespace)

    async def apply(self, *files):
        texts = set()
        for file in (self.folder / name for name in files):
            for colour, suffix in zip(COLOURS, ("", "-1", "-2"), strict=True):
                values = self.placeholders | {"color": colour, "name": f"my-cluster{suffix}"}
                texts.add(
                    re.sub(r"\$\{(\w+)\}", lambda found, values=values: values[found[1]], file.read_text())
                )
        ran = await self.tenant.cli("apply", "-f", "-", stdin="\n---\n".join(texts).encode())
        assert ran.status == 0, ran.err

    @property
    def name(self):
        return re.search(r"name: (\S+)", (self.folder / "installation.yaml.tpl").read_text())[1]

    async def succeeded(self):
        await self.tenant.succeeded(self.name)

    async def jobs(self):
        return {each["status"]["jobID"] for each in await self.tenant.all("DeployItem")}

    async def rerun_and_delete(self, *objects):
        """`objects` are (namespace, kind, name) of what it has deployed."""
        await self.succeeded()
        (before,) = await self.tenant.runs(self.name)
        jobs = await self.jobs()
        for namespace, kind, name in objects:
            await self.at(namespace).delete(name, kind)
        await self.tenant.annotate(self.name, names.OPERATION, "reconcile")
        await self.succeeded()
        assert not jobs & await self.jobs()
        assert await self.tenant.runs(self.name) == [before + 1]
        assert all([await self.at(namespace).get(kind, name) for namespace, kind, name in objects])
        await self.tenant.uninstall(self.name)
        assert not any([await self.at(namespace).get(kind, name) for namespace, kind, name in objects])
        assert await self.tenant.all("DeployItem") == await self.tenant.all("Secret") == []


@pytest.fixture
def start(published, tenant, registry):
    async def starting(path):
        (folder,) = (published / path).glob("**/installation")
        placeholders = {
            "namespace": tenant.namespace,
            "targetNamespace": "cu-example",
            "repoBaseUrl": f"{registry.host}/tour",
            "kubeconfig": textwrap.indent(tenant.plane.kubeconfig.read_text(), " " * 6),
        }
        await tenant.put(kube("v1", "Namespace", "example"), kube("v1", "Namespace", "cu-example"))
        example = Example(tenant, folder, placeholders)
        await example.apply(
            *(file.name for file in folder.iterdir() if not file.name.startswith("installation-"))
        )
        return example

    return starting


HELLO = "example", "ConfigMap", "hello-world"


@pytest.mark.parametrize("path", ["hello-world", "basics/manifest-deployer"])
async def test_hello_world(start, path):
    example = await start(path)
    await example.succeeded()
    assert await example.at("example").data("hello-world") == {"testData": "hello"}
    await example.rerun_and_delete(HELLO)


async def test_upgrade(start):
    example = await start("basics/upgrade")
    await example.succeeded()
    assert await example.at("example").get("ConfigMap", "hello-world")
    await example.apply("installation-upg.yaml.tpl")
    await example.succeeded()
    assert await example.at("example").get("ConfigMap", "hello-world") is None
    await example.rerun_and_delete(("example", "Secret", "hello-world"))


async def test_multiple_deploy_items(start):
    example = await start("basics/multiple-deployitems")
    await example.succeeded()
    first, second = [await example.at(f"example-{n}").get("ConfigMap", f"hello-world-{n}") for n in (1, 2)]
    assert (first["data"], second["data"]) == ({"testData": "foo"}, {"testData": "bar"})
    assert int(first["metadata"]["resourceVersion"]) < int(second["metadata"]["resourceVersion"])
    await example.rerun_and_delete(*((f"example-{n}", "ConfigMap", f"hello-world-{n}") for n in (1, 2)))


async def test_self_targets(start):
    await (await start("targets/02-self-targets")).rerun_and_delete(
        ("example", "ConfigMap", "self-target-example")
    )


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("immediate-error", "blueprint.yaml:5: could not find expected ':'"),
        ("timeout-error", "hello-world:0.0.5: not found"),
    ],
)
async def test_errors_are_named_and_the_fixed_file_succeeds(start, tenant, path, cause):
    example = await start(f"error-handling/{path}")
    await tenant.fails(example.name, cause)
    await example.apply("installation-fixed.yaml.tpl")
    await example.rerun_and_delete(HELLO)


async def test_delete_error(start, tenant):
    example = await start("error-handling/delete-error")
    await example.succeeded()
    await tenant.delete("my-cluster", "Target")
    await tenant.gone("my-cluster", "Target")
    await tenant.delete(example.name)
    await tenant.says(example.name, 'the Target "my-cluster" does not exist', "DeleteFailed")
    await example.apply("target.yaml.tpl")
    await tenant.gone(example.name)
    assert await example.at("example").get("ConfigMap", "hello-world") is None


@pytest.mark.parametrize(
    "path", ["import-export/import-parameters", "import-export/import-data-mappings", "components/helm-chart"]
)
async def test_echo_server(start, path):
    example = await start(path)
    await example.succeeded()
    (deployment,) = await example.at("example").all("Deployment")
    assert deployment["status"]["readyReplicas"] == 1
    assert "hashicorp/http-echo:0.2.3" in str(deployment["spec"])
    await example.rerun_and_delete(("example", "Deployment", deployment["metadata"]["name"]))


async def test_export_parameters(start, tenant):
    example = await start("import-export/export-parameters")
    await example.succeeded()
    token = (await example.at("example").data("test-secret", "Secret"))["token"]
    assert await tenant.exported("my-token") == base64.b64decode(token).decode()
    await example.rerun_and_delete(("example", "Secret", "test-secret"))


@pytest.mark.parametrize("path", ["export-import", "component-references"])
async def test_subinstallations(start, tenant, path):
    example = await start(f"subinstallations/{path}")
    for base in ("example-configmap", "renamed"):
        await tenant.patch("DataObject", "do-configmap-name-base", {"data": base})
        await example.succeeded()
        expected = [base, f"{base}-x", f"{base}-x-x"]
        assert await tenant.data("do-configmap-names", "DataObject") == expected
        assert [
            obj["metadata"]["name"]
            for obj in await example.at("example").all("ConfigMap")
            if "kube" not in obj["metadata"]["name"]
        ] == expected
    await example.rerun_and_delete(*(("example", "ConfigMap", name) for name in expected))


async def test_subinstallation_templates(start, tenant):
    example = await start("subinstallations/subinst-templates")
    await example.succeeded()
    assert await example.at("example").get("ConfigMap", "cm-2")
    await tenant.patch("Installation", example.name, {"spec": {"importDataMappings": {"numofsubinsts": 2}}})
    await example.succeeded()
    assert await example.at("example").get("ConfigMap", "cm-2") is None
    await example.rerun_and_delete(*(("example", "ConfigMap", f"cm-{n}") for n in (0, 1)))


@pytest.mark.parametrize(
    "path", ["01-multiple-deploy-items", "02-targetmap-ref", "03-multiple-subinst", "04-forward-map"]
)
async def test_target_maps(start, path):
    example = await start(f"target-maps/{path}")
    await example.succeeded()
    made = [
        obj
        for obj in await example.at("cu-example").all("ConfigMap")
        if names.MANAGED in obj["metadata"].get("labels", {})
    ]
    assert sorted(obj["metadata"]["name"].rpartition("-")[2] for obj in made) == sorted(COLOURS)
    await example.rerun_and_delete(*(("cu-example", "ConfigMap", obj["metadata"]["name"]) for obj in made))


async def test_templating_components(start):
    example = await start("templating/components")
    await example.succeeded()
    content = (await example.at("example").data("templating-components"))["content"]
    assert sorted(re.findall(r"repository: \S+/(image-\w)", content)) == [
        f"image-{letter}" for letter in "abcd"
    ]
    await example.rerun_and_delete(("example", "ConfigMap", "templating-components"))
