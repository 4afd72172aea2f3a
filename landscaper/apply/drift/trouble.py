"""Turns what is wrong at each moment into a health that does not flap. It reads no cluster or clock.

Trouble is Progressing for a grace period, and Degraded after it. It is over only once it has stayed away for
a while, because a pod in a crash loop may be ready between its crashes. All times derive from the grace.
"""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from landscaper.api.meta.health import HealthState
from landscaper.runtime.watch import Located

# For this many graces, a crash is remembered, and a workload may take to scale.
_PATIENCE = 10
_CRASHES_REMEMBERED = 50


@dataclass(frozen=True)
class Problem:
    """Something that is wrong now. Its subject names the same thing from check to check."""

    subject: str
    message: str
    _: KW_ONLY
    place: Located | None = None
    gist: str | None = None
    """The part of the message whose change is worth a write. By default it is all of it."""
    is_missing: bool = False
    holds_job: bool = True
    is_scaling: bool = False
    """The workload keeps serving, and only has yet to reach a new size or to replace its pods."""
    pods: frozenset[str] = frozenset()
    """The UIDs of the pods that are not ready."""
    crashed: frozenset[str] = frozenset()
    """Those among them in which a container has exited."""


class Assessment(NamedTuple):
    state: HealthState
    problem: Problem


@dataclass(slots=True)
class _Trouble:
    grace: float
    problem: Problem
    began: float
    is_degraded: bool = False
    is_looping: bool = False
    calm_since: float | None = None
    relapses: int = 0
    longest_run: float = 0
    """How long a pod in a crash loop has stayed up at most."""
    pods: frozenset[str] = frozenset()
    crashes: dict[str, float] = field(default_factory=dict)
    """When each pod has first been seen to crash."""

    @property
    def ends_at(self) -> float:
        if self.calm_since is None:
            return math.inf
        if self.is_looping or (self.is_degraded and self.crashes):
            least = self.grace if self.is_degraded else self.grace / 2
            return self.calm_since + min(max(least, 2 * self.longest_run), _PATIENCE * self.grace)
        return self.calm_since + min(2 ** min(self.relapses, 4) / 6, 2) * self.grace

    @property
    def degrades_at(self) -> float:
        if self.is_degraded or (self.calm_since is not None and not self.is_looping):
            return math.inf
        is_excused = self.problem.is_scaling and not (self.is_looping or self.problem.crashed)
        return self.began + (_PATIENCE if is_excused else 1) * self.grace

    def goes_on(self, problem: Problem, now: float) -> None:
        if self.calm_since is not None:
            self._relapse(problem, now - self.calm_since, now)
        # Between two crashes, the pod shows no cause. The one that was found last then still holds.
        if problem.gist != "" or not self.problem.crashed or not self.is_looping:
            self.problem = problem
        self.pods = problem.pods or self.pods
        crashes = dict.fromkeys(problem.crashed, now) | self.crashes
        self.crashes = dict(list(crashes.items())[:_CRASHES_REMEMBERED])

    def _relapse(self, problem: Problem, calm: float, now: float) -> None:
        """The clock starts anew, unless a pod is unwell for the second time."""
        was_over = now >= self.ends_at
        if was_over:
            self.is_degraded = self.is_looping = False
        if earlier := [self.crashes[pod] for pod in problem.crashed & self.crashes.keys()]:
            self.began, self.is_looping = min(earlier), True
            self.longest_run = max(self.longest_run, calm)
        elif was_over or not (self.is_looping or problem.pods & self.pods):
            self.began = now
        self.calm_since, self.relapses = None, self.relapses + 1


class Troubles:
    """The troubles of one item. It starts from the stored health, so that a restart changes nothing."""

    __slots__ = ("_by_subject", "_degraded_until", "_grace", "_inherited_start")

    def __init__(self, grace: float, stored: str, since: float, now: float) -> None:
        self._grace = grace
        self._by_subject: dict[str, _Trouble] = {}
        self._inherited_start = since if stored == HealthState.PROGRESSING else None
        # The restart may have come between two crashes.
        self._degraded_until = now + grace if stored == HealthState.DEGRADED else -math.inf

    @property
    def unwell(self) -> set[Located | None]:
        """The objects that had a problem in the last check."""
        return {one.problem.place for one in self._by_subject.values() if one.calm_since is None}

    def note(self, problems: Iterable[Problem], now: float) -> None:
        current = {problem.subject: problem for problem in problems}
        for subject, trouble in list(self._by_subject.items()):
            if trouble.calm_since is None:
                trouble.calm_since = None if subject in current else now
            elif now > trouble.calm_since + _PATIENCE * self._grace:
                del self._by_subject[subject]
        began = now if self._inherited_start is None else min(self._inherited_start, now)
        for subject, problem in current.items():
            fresh = _Trouble(self._grace, problem, began, is_degraded=now < self._degraded_until)
            self._by_subject.setdefault(subject, fresh).goes_on(problem, now)
        if current:
            self._degraded_until = -math.inf
        self._inherited_start = None
        for trouble in self._open(now):
            trouble.is_degraded |= now >= trouble.degrades_at

    def is_undecided(self, now: float) -> bool:
        """Whether the stored health is Degraded, and it is too early to say that it no longer is."""
        return now < self._degraded_until

    def assessments(self, now: float) -> list[Assessment]:
        """The worst comes first. Among equals, a workload's pods tell the most."""
        found = [Assessment(_state_of(trouble), trouble.problem) for trouble in self._open(now)]
        order = list(HealthState)
        return sorted(
            found, key=lambda one: (order.index(one.state), not one.problem.pods, one.problem.subject)
        )

    def next_look(self, now: float) -> float:
        """Returns the seconds until the health may change with no event, as a pod's cause can."""
        moments = [self._degraded_until]
        for trouble in self._open(now):
            pause = min(max(self._grace, (now - trouble.began) / 2), _PATIENCE * self._grace)
            moments += [trouble.ends_at, trouble.degrades_at, now + pause]
        return min((moment - now for moment in moments if moment > now), default=math.inf)

    def _open(self, now: float) -> list[_Trouble]:
        return [trouble for trouble in self._by_subject.values() if now < trouble.ends_at]


def _state_of(trouble: _Trouble) -> HealthState:
    return HealthState.DEGRADED if trouble.is_degraded else HealthState.PROGRESSING
