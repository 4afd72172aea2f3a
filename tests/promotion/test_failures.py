"""What goes wrong in one stage is told and undone, whatever the other stages are doing."""

import pytest

from landscaper.api.kinds.fleet import FleetStatus
from landscaper.describe.tree import forest
from landscaper.engine.core.writes import SetStatus
from tests.fleets.test_fleet_gates import MEMBERS, pin, request, waves
from tests.fleets.test_fleets import failing_on, fleet, versions
from tests.promotion.test_stages import GATED, NEVER_TODAY, promote, release, stored
from tests.promotion.test_verification import Metrics, verified

MISSING = {"data": [{"name": "more", "dataRef": "missing"}]}
FOR_PRODUCTION = {"overrides": [{"matchLabels": {"ring": "production"}, "values": {"version": 7}}]}


@pytest.mark.parametrize("on_failure", ["halt", "rollback"])
async def test_a_failure_in_production_is_reported_although_a_newer_revision_waits(in_memory, on_failure):
    files = failing_on("app-b", 2)
    await release(in_memory, 2, 3, files=files, on_failure=on_failure)
    await promote(in_memory, "production", 2)
    await in_memory.fails("app", "app-b/check", "Fleet")
    await request(in_memory, "Revision 3")
    await in_memory.at_rest()
    # A later change may be the fix, and whoever waits for it must not be told of the old failure.
    await in_memory.put(fleet(files, 4, members=MEMBERS, waves=GATED, on_failure=on_failure))
    assert (await stored(in_memory)).status.reason == "WaitingForApproval"


async def test_after_a_rollback_only_the_wave_that_has_failed_is_marked(in_memory):
    def shown():
        return [(wave.phase, wave.message) for wave in forest(in_memory.cluster.landscape, [])[0].parts]

    files = failing_on("app-b", 2)
    await release(in_memory, 2, files=files, on_failure="rollback")
    await promote(in_memory, "production", 2)
    canary, production = shown()
    assert (canary[0], production[0]) == ("RolledBack", "Failed")
    assert 'revision 2 has failed in wave "production"' in canary[1]
    assert "revision 2 has failed here" in production[1]
    await in_memory.put(fleet(files, 3, members=MEMBERS, waves=GATED, on_failure="rollback"))
    assert [phase for phase, _ in shown()] == ["Done", "Failed"]
    assert "revision 3 is next; it waits for approval" in shown()[1][1]
    await promote(in_memory, "production", 3)
    assert [phase for phase, _ in shown()] == ["Done", "Done"]


async def test_bad_health_does_not_send_a_wave_the_revision_that_was_passed_over(in_memory):
    await release(in_memory, 2, 3, gates=waves(production={"windows": NEVER_TODAY}))
    await promote(in_memory, "production", 2, ignore_windows=True)
    await in_memory.put(fleet(version=3, members=MEMBERS, waves=waves()))
    await in_memory.set_health("app-b/main", "Degraded")
    assert await versions(in_memory) == {"a": 3, "b": 2}


async def test_a_failed_verification_rolls_back_after_a_change_for_another_wave(in_memory):
    await release(in_memory)
    Metrics(in_memory).value = lambda minutes: minutes > 5
    await in_memory.put(verified(2, "rollback"))
    await in_memory.patch("Fleet", "app", {"spec": FOR_PRODUCTION})
    await in_memory.fails("app", "rolled back", "Fleet")
    assert await versions(in_memory) == {"a": 1, "b": 1}


async def test_a_rollback_is_still_reported_after_its_wave_is_renamed(in_memory):
    await release(in_memory, 2, files=failing_on("app-a", 2), on_failure="rollback")
    await in_memory.patch("Fleet", "app", {"spec": {"rollout": {"waves": waves({"name": "first"})}}})
    await in_memory.fails("app", "rolled back after this failure", "Fleet")
    assert await versions(in_memory) == {"a": 1, "b": 1}


async def test_after_a_lost_status_no_number_stands_for_two_revisions(in_memory):
    await release(in_memory, 2, 3, gates=waves())
    in_memory.cluster.write(SetStatus(await stored(in_memory), FleetStatus()))
    await in_memory.patch("Fleet", "app", {})
    await in_memory.patch("Fleet", "app", {"spec": FOR_PRODUCTION})
    await pin(in_memory, (await stored(in_memory)).status.history[-1].number)
    assert await versions(in_memory) == {"a": 3, "b": 7}


async def test_a_promotion_is_carried_out_while_the_newest_revision_cannot_be_made(in_memory):
    await release(in_memory, 2, 3)
    await in_memory.patch("Fleet", "app", {"spec": {"template": {"imports": MISSING}}})
    await promote(in_memory, "production", 2)
    assert await versions(in_memory) == {"a": 3, "b": 2}
    await in_memory.says("app", "missing", kind="Fleet")
    assert (await stored(in_memory)).status.waves[1].revision == 2
    await in_memory.at_rest()


async def test_a_promotion_that_fails_is_rolled_back_while_the_newest_revision_cannot_be_made(in_memory):
    await release(in_memory, 2, files=failing_on("app-b", 2), on_failure="rollback")
    await in_memory.patch("Fleet", "app", {"spec": {"template": {"imports": MISSING}}})
    await promote(in_memory, "production")
    assert "app-b/check" in (await stored(in_memory)).status.revisions[-1].failure
    assert await versions(in_memory) == {"a": 1, "b": 1}
