"""Health goes up to roots, Fleets and Modules, holds waves, and may start a rollback."""

from datetime import timedelta

import pytest

from landscaper.api import names
from landscaper.api.meta.causes import Reason
from tests.builders import blueprint, child, config_map, gate, installation, item, ours, relay, typed_item
from tests.fleets.test_fleet_gates import MEMBERS, waves
from tests.fleets.test_fleets import app, fleet
from tests.tenant import phase


async def health(tenant, name, kind="Installation"):
    return (await tenant.get(kind, name))["status"].get("health", {})


async def ready(tenant, name, kind="Installation"):
    (found,) = (
        one for one in (await tenant.get(kind, name))["status"]["conditions"] if one["type"] == "Ready"
    )
    return found["status"], found["reason"], found["message"]


async def version(tenant, name):
    return (await tenant.data(name))["version"]


async def wait(tenant, **time):
    tenant.cluster.now += timedelta(**time)
    tenant.cluster.restart()
    await tenant.put(config_map("tick") | {"metadata": {"name": "tick"}})


async def test_the_root_shows_the_worst_of_its_parts_with_its_path(in_memory):
    parts = [child(name, blueprint(item("main", config_map(name)))) for name in ("db", "web")]
    await in_memory.put(installation("shop", blueprint(subinstallations=parts)))
    assert (await health(in_memory, "shop"))["state"] == "Healthy"
    await in_memory.set_health("shop/db/main", "Unknown", "no answer")
    assert (await health(in_memory, "shop"))["state"] == "Unknown"
    assert (await ready(in_memory, "shop"))[0] == "True"

    await in_memory.set_health("shop/web/main", "Degraded")
    assert await ready(in_memory, "shop") == ("False", "Degraded", "shop/web/main: its pods crash")
    assert phase(await in_memory.get("Installation", "shop")) == "Succeeded"
    await in_memory.at_rest()

    for name in ("db", "web"):
        await in_memory.set_health(f"shop/{name}/main", "Healthy")
    assert await ready(in_memory, "shop") == ("True", "Succeeded", "")
    assert await in_memory.runs("shop", "shop/db", "shop/web") == [1, 1, 1]


async def test_health_holds_no_importer_and_shows_while_suspended(in_memory):
    await in_memory.put(installation("a", relay("a", "x"), values={"x": 1}, exports={"out": "link"}))
    await in_memory.patch("Installation", "a", {"spec": {"suspend": True}})
    await in_memory.set_health("a/main", "Degraded")
    await in_memory.put(installation("b", relay("b", "x"), imports={"x": "link"}))
    await in_memory.succeeded("b")
    assert (await ready(in_memory, "a"))[:2] == ("False", "Degraded")
    await in_memory.set_health("a/main", "Healthy")
    assert (await ready(in_memory, "a"))[:2] == ("True", "Suspended")


async def test_a_deployer_without_health_gives_none(in_memory):
    await in_memory.put(fleet(blueprint(typed_item("mock"), imports=["version"]), members=MEMBERS))
    await in_memory.succeeded("app", kind="Fleet")
    assert await health(in_memory, "app", "Fleet") == {}


async def test_a_module_shows_the_health_of_what_it_requires(in_memory):
    def entry(name, **fields):
        return {
            f"{name}/1.0.0/blueprint.yaml": blueprint(item("main", config_map(name)), **fields)[
                "blueprint.yaml"
            ]
        }

    await in_memory.commit(entry("db") | entry("web", requires=[{"module": "db"}]))
    await in_memory.put(ours("Module", "web", spec={"name": "web", "catalog": "repo", "target": "cluster"}))
    await in_memory.set_health("db-cluster/main", "Degraded")
    assert await ready(in_memory, "web", "Module") == ("False", "Degraded", "db-cluster/main: its pods crash")


async def soaking(tenant, **options):
    await tenant.put(fleet(members=MEMBERS, waves=waves(), **options))
    await tenant.put(fleet(members=MEMBERS, waves=waves(canary={"soak": "1h"}), version=2, **options))
    assert [await version(tenant, name) for name in ("app-a", "app-b")] == ["2", "1"]


@pytest.mark.parametrize("state", ["Degraded", "Unknown"])
async def test_a_soak_is_unbroken_healthy_time(in_memory, state):
    await soaking(in_memory)
    await wait(in_memory, minutes=50)
    await in_memory.set_health("app-a/main", state)
    await wait(in_memory, hours=2)
    stored = await in_memory.get("Fleet", "app")
    assert phase(stored) == ("Failed" if state == "Degraded" else "Progressing")
    assert "app-a/main: its pods crash" in (await ready(in_memory, "app", "Fleet"))[2]

    await in_memory.set_health("app-a/main", "Healthy")
    await wait(in_memory, minutes=59)
    assert await version(in_memory, "app-b") == "1"
    await wait(in_memory, minutes=2)
    assert await version(in_memory, "app-b") == "2"


async def test_short_trouble_holds_the_next_wave_and_restarts_no_soak(in_memory):
    await soaking(in_memory)
    await wait(in_memory, minutes=60)
    await in_memory.set_health("app-a/main", "Progressing")
    await wait(in_memory, seconds=20)
    assert await version(in_memory, "app-b") == "1"
    await in_memory.set_health("app-a/main", "Healthy")
    assert await version(in_memory, "app-b") == "2"


async def test_a_fix_reaches_the_degraded_member_that_halts_the_rollout(in_memory):
    await soaking(in_memory)
    await in_memory.set_health("app-a/main", "Degraded")
    await in_memory.put(fleet(members=MEMBERS, waves=waves(), version=3))
    assert [await version(in_memory, name) for name in ("app-a", "app-b")] == ["3", "3"]


async def test_a_fleet_without_a_rollout_keeps_its_phase_and_is_not_ready(in_memory):
    await in_memory.put(fleet(members=MEMBERS, on_failure="rollback"))
    await in_memory.set_health("app-b/main", "Degraded")
    assert phase(await in_memory.get("Fleet", "app")) == "Succeeded"
    assert await ready(in_memory, "app", "Fleet") == ("False", "Degraded", "app-b/main: its pods crash")


@pytest.mark.parametrize(
    ("state", "minutes", "wanted"), [("Degraded", 50, "1"), ("Unknown", 1, "2"), ("Progressing", 1, "2")]
)
async def test_a_canary_that_degrades_in_its_soak_is_rolled_back(in_memory, state, minutes, wanted):
    await soaking(in_memory, on_failure="rollback")
    await wait(in_memory, minutes=minutes)
    await in_memory.set_health("app-a/main", state)
    await wait(in_memory, hours=2)
    assert [await version(in_memory, name) for name in ("app-a", "app-b")] == [wanted, "1"]


@pytest.mark.parametrize(("minutes", "wanted"), [(9, "1"), (11, "2")])
async def test_the_last_wave_is_rolled_back_within_the_window(in_memory, minutes, wanted):
    for number in (1, 2):
        await in_memory.put(fleet(members=MEMBERS, version=number, on_failure="rollback"))
    await wait(in_memory, minutes=minutes)
    await in_memory.set_health("app-b/main", "Degraded")
    await in_memory.at_rest()
    assert [await version(in_memory, name) for name in ("app-a", "app-b")] == [wanted] * 2


def root(number, **policy):
    return installation("it", app(), values={"version": number}, rollback={"onFailure": True} | policy)


@pytest.mark.parametrize(
    ("state", "minutes", "policy", "wanted"),
    [
        ("Degraded", 9, {}, "1"),
        ("Degraded", 11, {}, "2"),
        ("Degraded", 11, {"window": "1h"}, "1"),
        ("Degraded", 0, {"window": "none"}, "2"),
        ("Unknown", 1, {}, "2"),
    ],
)
async def test_a_root_that_degrades_soon_after_its_run_is_rolled_back(
    in_memory, state, minutes, policy, wanted
):
    for number in (1, 2):
        await in_memory.put(root(number, **policy))
    await wait(in_memory, minutes=minutes)
    await in_memory.set_health("it/main", state)
    await in_memory.at_rest()
    assert await version(in_memory, "it") == wanted


async def test_a_rollback_for_health_never_returns_to_a_revision_that_was_rolled_back(in_memory):
    await in_memory.put(root(1))
    for number in (2, 3):
        await in_memory.put(root(number))
        await in_memory.set_health("it/main", "Degraded")
        await in_memory.fails("it", "rolled back to revision 1 after this failure: it/main: its pods crash")
    await in_memory.set_health("it/main", "Degraded")
    await in_memory.at_rest()
    assert await version(in_memory, "it") == "1"
    await in_memory.annotate("it", names.OPERATION, "reconcile")
    assert await version(in_memory, "it") == "3"


@pytest.mark.parametrize("state", ["Progressing", "Unknown"])
async def test_members_that_scale_or_are_unknown_keep_to_max_unavailable(in_memory, state):
    members = dict.fromkeys("abc", "production")
    gated = blueprint(
        item(
            "main",
            config_map("{{ installation.name }}", version="{{ imports.version | string }}"),
            **gate("open-{{ imports.version }}"),
        ),
        imports=["version"],
    )
    await in_memory.put(config_map("x") | {"metadata": {"name": "open-1"}})
    await in_memory.put(fleet(gated, members=members, waves=waves()))
    for name in members:
        await in_memory.set_health(f"app-{name}/main", state)
    await in_memory.put(fleet(gated, members=members, waves=waves(), version=2))
    assert [await version(in_memory, f"app-{name}") for name in members].count("2") <= 1


async def test_a_paused_canary_does_not_pass_its_soak(in_memory):
    await soaking(in_memory)
    await in_memory.annotate("app-a", names.PAUSED, "true")
    await wait(in_memory, hours=2)
    assert await version(in_memory, "app-b") == "1"


async def test_trouble_that_no_job_waits_for_starts_no_rollback(in_memory):
    for number in (1, 2):
        await in_memory.put(root(number))
    await in_memory.set_health("it/main", "Degraded", "its CronJob has failed", Reason.NOT_AWAITED)
    assert (await health(in_memory, "it"))["state"] == "Degraded"
    assert await version(in_memory, "it") == "2"
