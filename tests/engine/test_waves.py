"""Tests that random rollouts, including ones with failures, keep the rules of waves."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from landscaper.api.kinds.fleet import Wave
from landscaper.engine.fleet.waves import MemberState, advance, max_unavailable

START = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("share", "size", "allowed"), [("25%", 10, 2), ("25%", 3, 1), ("100%", 7, 7), (4, 2, 4)]
)
def test_a_percentage_is_rounded_down_to_at_least_one(share, size, allowed):
    assert max_unavailable(share, size) == allowed


@pytest.mark.parametrize("seed", range(100))
def test_no_rollout_step_breaks_order_soak_gates_or_the_limit(seed):
    rng, now, approved = random.Random(seed), START, set()
    waves = [
        Wave(
            name=f"w{n}",
            max_unavailable=rng.choice([1, 2, "25%", "50%"]),
            soak=rng.choice(["0s", "5m"]),
            not_before=rng.choice([None, START + timedelta(minutes=20)]),
            approval=rng.random() < 0.3,
        )
        for n in range(3)
    ]
    members = {
        f"m{n}": MemberState(f"m{n}", wave.name, True, False, change=wave.name)
        for n, wave in enumerate(rng.choices(waves, k=rng.randint(1, 15)))
    }
    for _ in range(400):
        progress = advance(waves, list(members.values()), approved, now)
        for index, each in enumerate(progress):
            if each.state == "WaitingForApproval" and rng.random() < 0.3:
                approved.add(each.wave.name)
            if not each.moves:
                continue
            assert not any(member.failed for member in each.members)
            assert (each.wave.not_before or now) <= now
            assert not each.wave.approval or each.wave.name in approved
            for earlier in progress[:index]:
                soak = timedelta(minutes=5 if earlier.wave.soak == "5m" else 0)
                assert all(member.done and member.ready_since + soak <= now for member in earlier.members)
            down = len(each.moves) + sum(member.unavailable for member in each.members)
            assert down <= max_unavailable(each.wave.max_unavailable, len(each.members))
            members |= {name: replace(members[name], pending=False, unavailable=True) for name in each.moves}
        for busy in [each for each in members.values() if each.unavailable and rng.random() < 0.4]:
            fails = rng.random() < 0.2
            members[busy.name] = replace(busy, failed=fails, unavailable=fails, ready_since=now)
        now += timedelta(minutes=1)
    assert all(each.done for each in members.values())


def test_the_fix_for_one_failed_member_is_not_blocked_by_another():
    failed = MemberState("a", "w", pending=False, unavailable=True, failed=True)
    others = [replace(failed, name="b", pending=True), MemberState("c", "w", pending=True, unavailable=False)]
    (progress,) = advance([Wave(name="w", max_unavailable=3)], [failed, *others], (), START)
    assert (progress.state, progress.moves) == ("Failed", ["b"])
