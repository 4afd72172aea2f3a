"""What the deployers of a Fleet's members read themselves follows the waves, as an import does."""

import pytest

from landscaper.api import names
from tests.builders import as_file, blueprint, chart, child, config_map, item, secret, typed_item, unplaced
from tests.chart_repositories import chart_repository
from tests.fleets.test_fleet_gates import MEMBERS, approve, pin, request, waves
from tests.fleets.test_fleets import NAME, fleet

SECRET = {"kind": "Secret", "name": "settings"}
GATED = waves(production={"approval": True})


def substituting(reference, *earlier, **fields):
    """A blueprint that shows the referenced key `colour` in a ConfigMap, named as its Installation."""
    options = {"substitute": {"name": NAME}, "substituteFrom": [reference]}
    reading = item("main", depends_on=[other["name"] for other in earlier], fromSource=options)
    reading["config"]["namespace"] = "{{ installation.namespace }}"
    files = {"files": {"it.yaml": as_file(unplaced(config_map("${name}", colour="${colour}"))).decode()}}
    return blueprint(reading | {"source": {"path": "files"}}, *earlier, files=files, **fields)


def with_values_from(reference):
    values = [reference | {"valuesKey": "colour", "targetPath": "colour"}]
    config = {"name": NAME, "namespace": "{{ installation.namespace }}", "valuesFrom": values}
    files = chart(it=unplaced(config_map("{{ .Release.Name }}", colour="{{ .Values.colour }}")))
    return blueprint(
        typed_item("helm", source={"path": "chart"}) | {"config": config}, files={"chart": files}
    )


async def paint(tenant, colour, kind="Secret"):
    await tenant.put((secret if kind == "Secret" else config_map)("settings", colour=colour))


def painted(files, gates=GATED, **more):
    return fleet(files, members=MEMBERS, waves=gates, template={"values": {}}, **more)


async def install(tenant, files, kind="Secret", gates=GATED):
    await paint(tenant, "blue", kind)
    await tenant.deploy(painted(files, waves()))
    await tenant.deploy(painted(files, gates))


async def force_production(tenant):
    job = await tenant.job_id("app-b/main")
    await tenant.annotate("app-b", names.OPERATION, "reconcile")
    await tenant.until("DeployItem", "app-b/main", lambda obj: obj["status"]["jobIDFinished"] != job)
    await tenant.succeeded("app-b")


async def colours(tenant):
    return [(await tenant.data(f"app-{member}"))["colour"] for member in MEMBERS]


@pytest.mark.parametrize("way", ["substituteFrom", "valuesFrom", "the target cluster"])
async def test_a_changed_reference_waits_for_the_approval_of_a_wave(tenant, way):
    reference = SECRET
    if way == "the target cluster":
        reference = {"kind": "ConfigMap", "name": "settings", "namespace": tenant.namespace}
    kind = reference["kind"]
    await install(
        tenant, with_values_from(reference) if way == "valuesFrom" else substituting(reference), kind
    )
    await paint(tenant, "green", kind)
    asked = await request(tenant, f"would change b, with the latest {kind}")
    assert await colours(tenant) == ["green", "blue"]

    # Neither a forced run nor the repair of drift brings the change.
    await force_production(tenant)
    assert await colours(tenant) == ["green", "blue"]
    await tenant.patch("ConfigMap", "app-b", {"data": {"colour": "black"}})
    await tenant.holds("app-b", colour="blue")

    # The request was for the content of that time.
    await paint(tenant, "yellow", kind)
    await tenant.holds("app-a", colour="yellow")
    await tenant.annotate("app", names.APPROVE, asked["id"], "Fleet")
    assert (await request(tenant))["id"] != asked["id"]
    assert await colours(tenant) == ["yellow", "blue"]
    await approve(tenant)
    await tenant.succeeded("app", kind="Fleet")
    assert await colours(tenant) == ["yellow", "yellow"]


async def test_a_changed_reference_of_a_sub_installation_soaks_and_is_held_through_a_restart(tenant):
    await install(
        tenant, blueprint(subinstallations=[child("part", substituting(SECRET))]), gates=waves({"soak": "1h"})
    )
    canary, production = (names.part_name(f"app-{member}", "part") for member in MEMBERS)
    # Times count whole seconds, and all of this test may take less than one.
    earlier = {"status": {"readySince": "2020-01-01T00:00:00Z"}}
    before = (await tenant.patch("Installation", "app-a", earlier, subresource="status"))["status"]
    await tenant.kill("deployer-manifest")
    try:
        await paint(tenant, "green")
    finally:
        await tenant.plane.processes["deployer-manifest"].start()
    await tenant.says("app", 'wave "canary" soaks until', kind="Fleet")
    assert [await tenant.data(name) for name in (canary, production)] == [
        {"colour": "green"},
        {"colour": "blue"},
    ]
    assert (await tenant.get("Installation", "app-a"))["status"]["readySince"] > before["readySince"]


async def test_a_change_that_fails_in_the_canary_goes_no_further_and_can_be_fixed(tenant):
    await install(tenant, substituting(SECRET), gates=waves())
    await tenant.patch("Secret", "settings", {"data": {"colour": None}})
    await tenant.fails("app", 'That halts wave "canary"', "Fleet")
    await tenant.succeeded("app-b")
    await paint(tenant, "green")
    await tenant.holds("app-b", colour="green")
    await tenant.succeeded("app", kind="Fleet")
    await tenant.uninstall("app", "Fleet")
    assert [
        obj["metadata"]["name"] for obj in await tenant.all("Secret") if "app-" in obj["metadata"]["name"]
    ] == []


@pytest.mark.parametrize(("kind", "colour"), [("Secret", "green"), ("ConfigMap", "blue")])
async def test_a_rolled_back_member_takes_only_a_secret_at_once(tenant, kind, colour):
    await install(tenant, substituting(SECRET | {"kind": kind}), kind)
    await paint(tenant, "green", kind)
    await request(tenant)
    await pin(tenant, 1)
    await tenant.says("app", "it stays on revision 1", kind="Fleet")
    await tenant.holds("app-b", colour=colour)


async def test_what_a_member_deploys_and_reads_itself_needs_no_second_approval(tenant):
    own = item("settings", config_map(f"{NAME}-settings", colour="shade-{{ imports.version }}"))
    reference = {"kind": "ConfigMap", "name": f"{NAME}-settings", "namespace": tenant.namespace}
    files = substituting(reference, own, imports=["version"])
    await tenant.deploy(fleet(files, members=MEMBERS, waves=waves()))
    await tenant.put(fleet(files, 2, members=MEMBERS, waves=GATED))
    await approve(tenant)
    await tenant.holds("app-b", colour="shade-2")
    await tenant.succeeded("app", kind="Fleet")


async def test_a_later_wave_waits_until_the_canary_has_noticed_the_change_too(tenant):
    await install(tenant, substituting(SECRET), gates=waves())
    await tenant.patch("Installation", "app-a", {"spec": {"suspend": True}})
    await tenant.until(
        "DeployItem", "app-a/main", lambda obj: names.HOLD_REPAIR in obj["metadata"]["annotations"]
    )
    await paint(tenant, "green")
    await tenant.says("app", 'wave "canary" is under way', kind="Fleet")
    assert await colours(tenant) == ["blue", "blue"]
    await tenant.patch("Installation", "app-a", {"spec": {"suspend": False}})
    await tenant.holds("app-b", colour="green")


async def test_a_chart_that_polling_finds_waits_for_the_approval_of_a_wave(tenant):
    async with chart_repository() as charts:

        def publish(version):
            shown = unplaced(config_map("{{ .Release.Name }}", colour="{{ .Chart.Version }}"))
            charts.publish("app", version, files={"templates": {"it.yaml": as_file(shown).decode()}})

        publish("1.0.0")
        listed = {"helmChartRepoUrl": charts.url, "helmChartName": "app", "helmChartVersion": "1.x"}
        config = {
            "name": NAME,
            "namespace": tenant.namespace,
            "chart": {"helmChartRepo": listed, "interval": "1s"},
        }
        await install(tenant, blueprint(typed_item("helm") | {"config": config}))
        publish("1.1.0")
        await request(tenant, 'would change b, with the latest Chart "app"')
        await force_production(tenant)
        assert await colours(tenant) == ["1.1.0", "1.0.0"]
        await approve(tenant)
        await tenant.holds("app-b", colour="1.1.0")
        await tenant.uninstall("app", "Fleet")
