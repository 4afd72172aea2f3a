"""Tests that going back to a revision brings back the charts that its version ranges gave."""

import pytest

from landscaper.api import names
from landscaper.formats import yaml
from tests.builders import as_file, blueprint, child, hook, installation, ours, pod, typed_item
from tests.chart_repositories import chart_repository, named_chart
from tests.deployers.test_helm_lifecycle import app, force
from tests.remotes import archive

CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


@pytest.fixture
async def charts():
    async with chart_repository() as repository:
        repository.publish("web", "1.0.0")
        yield repository


def web(charts, note="", **chart):
    listed = {"helmChartRepoUrl": charts.url, "helmChartName": "web", "helmChartVersion": "1.x"}
    main = typed_item(
        "helm", chart={"helmChartRepo": listed} | chart, namespace="{{ installation.namespace }}"
    )
    main["config"] |= {"name": "web", "values": {"note": note}}
    return blueprint(main)


async def roll_back(tenant, *arguments):
    ran = await tenant.cli("rollback", "app", "--wait", *arguments)
    assert ran.status == 0, ran.err


async def history(tenant):
    return [each["changes"] for each in (await tenant.get("Installation", "app"))["status"]["history"]]


async def test_a_rollback_takes_the_chart_of_its_revision_until_it_is_unpinned(tenant, charts):
    await tenant.deploy(installation("app", web(charts, "a")))
    charts.publish("web", "1.1.0")
    await tenant.deploy(installation("app", web(charts, "b")))
    assert await tenant.data("web") == {"version": "1.1.0", "note": "b"}
    pinned = installation("app", web(charts, "b"), revision=1)
    planned = await tenant.cli("plan", "-f", "-", stdin=as_file(pinned))
    assert "1.0.0" in planned.out, planned

    await roll_back(tenant)
    await tenant.restart("deployer-helm")
    await force(tenant)
    assert await tenant.data("web") == {"version": "1.0.0", "note": "a"}
    await roll_back(tenant, "--unpin")
    assert await tenant.data("web") == {"version": "1.1.0", "note": "b"}
    assert len(await history(tenant)) == 2

    del charts.entries["web"][-1]
    await tenant.patch("Installation", "app", {"spec": {"revision": 1}})
    await tenant.fails("app", 'the chart "web" has no version 1.0.0')


async def test_a_chart_that_polling_finds_in_a_child_makes_a_revision_to_go_back_from(tenant, charts):
    files = blueprint(subinstallations=[child("front", web(charts, interval="1s"))])
    await tenant.deploy(installation("app", files))
    charts.publish("web", "1.1.0")
    await tenant.until("Installation", "app", lambda obj: obj["status"]["revision"] == 2)
    assert (await history(tenant))[-1] == ["chart web of front/main: 1.0.0 -> 1.1.0"]

    await roll_back(tenant)
    asked = len(charts.statuses("index.yaml"))
    job = await tenant.job_id("app/front/main")
    await charts.until_asked(asked + 2)
    assert (await tenant.job_id("app/front/main"), (await tenant.data("web"))["version"]) == (job, "1.0.0")
    await roll_back(tenant, "--unpin")
    assert (await tenant.data("web"))["version"] == "1.1.0"


async def test_a_newer_chart_that_fails_is_rolled_back(tenant, charts):
    await tenant.deploy(installation("app", web(charts), rollback={"onFailure": True}))
    broken = named_chart("web")["templates"] | {
        "check.yaml": yaml.dump(hook(pod("check", "fail"), "post-upgrade"))
    }
    charts.publish("web", "1.1.0", files={"templates": broken})
    await tenant.annotate("app", names.OPERATION, "reconcile")
    assert "post-upgrade hook" in await tenant.fails("app", "rolled back to revision 1")
    assert (await tenant.data("web"))["version"] == "1.0.0"


async def test_a_rollback_takes_the_dependencies_of_its_revision(tenant, charts):
    files = named_chart("shop", dependencies=[{"name": "web", "version": "^1", "repository": charts.url}])
    await tenant.deploy(app(files, {"note": "a"}))
    charts.publish("web", "1.1.0")
    await tenant.deploy(app(files, {"note": "b"}))
    assert (await tenant.data("web"))["version"] == "1.1.0"
    await roll_back(tenant)
    assert (await tenant.data("web"))["version"] == "1.0.0"


@pytest.mark.parametrize("wanted", ["^1", "latest"])
async def test_a_rollback_takes_the_chart_that_a_registry_gave(tenant, registry, wanted):
    async def publish(version):
        layer = {CHART_LAYER: archive({"web": named_chart("web", version)})}
        for tag in (version, "latest"):
            await registry.push(f"{tenant.namespace}/web", tag, layer)

    chart = {"ref": f"{registry.host}/{tenant.namespace}/web:{wanted}"}
    main = typed_item("helm", chart=chart, namespace="{{ installation.namespace }}")
    main["config"]["name"] = "web"
    await publish("1.0.0")
    await tenant.deploy(installation("app", blueprint(main)))
    await publish("1.1.0")
    await force(tenant)
    assert (await tenant.data("web"))["version"] == "1.1.0"
    await roll_back(tenant)
    assert (await tenant.data("web"))["version"] == "1.0.0"


async def test_a_fleet_goes_back_to_the_chart_of_its_revision(tenant, charts):
    def fleet(note):
        template = installation("it", web(charts, note))["spec"]
        return ours("Fleet", "app", spec={"members": [{"name": "a"}], "template": template})

    await tenant.deploy(fleet("a"))
    charts.publish("web", "1.1.0")
    await tenant.deploy(fleet("b"))
    await roll_back(tenant)
    assert await tenant.data("web") == {"version": "1.0.0", "note": "a"}
