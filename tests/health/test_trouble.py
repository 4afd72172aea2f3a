"""When trouble counts, on the timelines of a kubelet and of an autoscaler. One step is one second."""

from itertools import groupby

import pytest

from landscaper.apply.drift.trouble import Problem, Troubles


def unready(pod="a", crashed=False, **fields):
    pods = frozenset([pod])
    return Problem("web", "unready", pods=pods, crashed=pods if crashed else frozenset(), **fields)


def changes(timeline, stored="Healthy"):
    """Returns the second at which each state begins."""
    troubles, states = Troubles(30, stored, -20, 0), []
    for now, problem in enumerate(timeline):
        troubles.note([problem] if problem else [], now)
        found = troubles.assessments(now)
        states.append((now, stored if troubles.is_undecided(now) else found[0].state if found else "Healthy"))
    return [next(same) for _, same in groupby(states, lambda state: state[1])]


def crash_loop(run):
    pauses = (1, 10, 20, 40, 80, 160, 300)
    return [state for pause in pauses for state in [unready(crashed=True)] * pause + [None] * run]


@pytest.mark.parametrize("run", [1, 3, 10, 19, 28, 60])
def test_a_crash_loop_turns_degraded_once_and_stays_so_until_it_ends(run):
    loop = crash_loop(run)
    *before, (degraded, state), (mended, last) = changes(loop + [None] * 200)
    assert (state, last) == ("Degraded", "Healthy")
    assert degraded == max(30, run + 1)
    assert len(before) <= 3
    assert mended == len(loop) - run + max(30, 2 * run)


@pytest.mark.parametrize(
    "timeline",
    [
        [unready(crashed=True)] * 25,
        [state for pod in "abcdef" for state in [unready(pod, crashed=True)] * 20 + [None] * 2],
        [unready(is_scaling=True)] * 200,
    ],
    ids=["one restart", "one pod after another", "an autoscaler"],
)
def test_trouble_that_passes_is_only_progressing(timeline):
    assert [state for _, state in changes(timeline + [None] * 70)] == ["Progressing", "Healthy"]


def test_a_restart_goes_on_from_the_stored_health():
    assert changes([None] * 5 + [unready()] * 5, "Degraded") == [(0, "Degraded")]
    assert changes([None] * 40, "Degraded") == [(0, "Degraded"), (30, "Healthy")]
    assert changes([unready()] * 20, "Progressing") == [(0, "Progressing"), (10, "Degraded")]
