"""Tests of importing Cluster Stack releases and upgrading a cluster with them."""

import shutil

import pytest

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.formats import yaml
from tests.builders import data_object, kube, target
from tests.fleets.provider import cluster_api
from tests.tenant import Tenant, landscaper

PREFIX = "docker-ferrol-1-27"
CLUSTER, CLASS = (f"cluster.x-k8s.io/v1beta1:{kind}" for kind in ("Cluster", "ClusterClass"))
STAGED = "v0-sha-hipstsw"


@pytest.fixture(scope="module")
async def imported(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("stacks")
    for release in sorted((corpus / "cluster-stacks").iterdir()):
        ran = await landscaper("import", "cluster-stack", release, "--to", folder)
        assert ran.status == 0, ran.err
        assert ("waits for its node images" in ran.err) == release.name.endswith(STAGED)
    return folder


async def test_all_four_releases_import_and_are_valid(imported):
    assert len(list(imported.iterdir())) == 4
    ran = await landscaper(
        "validate",
        "-R",
        "-f",
        imported / f"{PREFIX}-{STAGED}" / "class.yaml",
        "-f",
        imported / f"{PREFIX}-v1",
    )
    assert ran.status == 0, ran.err


async def test_a_damaged_release_is_refused_with_its_cause(corpus, tmp_path):
    release = shutil.copytree(
        corpus / "cluster-stacks" / f"{PREFIX}-{STAGED}", tmp_path / "release", copy_function=shutil.copyfile
    )
    stages = release / "clusteraddon.yaml"
    stages.write_text(stages.read_text().replace("name: ngnix", "name: nginx"))
    ran = await landscaper("import", "cluster-stack", release, "--to", tmp_path / "out")
    assert 'applies "nginx", which is not in the addon archive (did you mean "ngnix"?)' in ran.err
    assert not (tmp_path / "out").exists()


async def test_a_cluster_moves_from_release_to_release(imported, corpus, new_plane):
    async with (
        new_plane(with_crds=False) as workload_plane,
        cluster_api(new_plane, corpus, "v1beta1", workload_plane) as provider,
    ):
        tenant, workload = Tenant(provider.plane, "stacks"), Tenant(workload_plane, "kube-system")
        await tenant.put(
            kube("v1", "Namespace", "stacks"),
            target("management", {"kubeconfig": provider.plane.kubeconfig.read_text()}),
        )

        async def move_to(version):
            folder = imported / f"{PREFIX}-{version}"
            ran = await tenant.cli(
                "apply", "-f", folder / "class.yaml", "-f", folder / "example", "--wait", "--timeout=90s"
            )
            assert ran.status == 0, ran.err
            return (await tenant.get(CLUSTER, "my-cluster"))["spec"]["topology"]

        async def metrics_server():
            return (await workload.get("Deployment", "metrics-server"))["metadata"]

        for version, addons in (("v1", "v1"), ("v2", "v2"), ("v3", "v2")):
            assert (await move_to(version))["class"] == f"{PREFIX}-{version}"
            labels = (await metrics_server())["labels"]
            assert (labels["domain"], labels["clusterAddonVersion"]) == ("lb", addons)
        assert len(await tenant.all(CLASS)) == 3
        assert (await tenant.cli("delete", "--approve", f"{PREFIX}-v1")).status == 0
        assert "still needed by my-cluster" in (await tenant.cli("delete", f"{PREFIX}-v3")).err

        await tenant.cli("apply", "-f", imported / f"{PREFIX}-{STAGED}" / "class.yaml")
        await tenant.says(f"{PREFIX}-{STAGED}", "node-images")
        await tenant.put(data_object(f"{PREFIX}-{STAGED}-node-images", "built"))
        uid = (await metrics_server())["uid"]
        async with tenant.history("DeployItem") as changes:
            assert (await move_to(STAGED))["version"] == "v1.27.7"
        items = [DeployItem.model_validate(obj) for _, obj in changes if obj]
        started = [each.short_name for each in items if each.status.job_open]
        assert started.index("ngnix") < started.index("after-ngnix") < started.index("cluster")
        assert (await metrics_server())["uid"] == uid
        nginx = await workload.get("Deployment", "cluster-addon-ngnix")
        assert "addons" in nginx["metadata"]["annotations"][names.ITEM]

        other_minor = yaml.load((imported / f"{PREFIX}-v3" / "example" / "cluster.yaml").read_text())
        other_minor["spec"]["values"]["version"] = "v1.29.0"
        ran = await tenant.cli(
            "validate",
            "-f",
            "-",
            stdin=yaml.dump(other_minor).encode(),
            cwd=imported / f"{PREFIX}-v3" / "example",
        )
        assert 'import "version" does not fit its schema' in ran.err
