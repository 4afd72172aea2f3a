"""Finds what is wrong with an item's objects between jobs, from its inventory and the shared watches.

An object that its watch calls well costs no request, unless it is a workload that has changed, whose pods
are then listed. Any other is read, judged and diagnosed.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from landscaper.api.builtin import POD
from landscaper.api.kinds.managed_resources import PODS, details_in, reference_to
from landscaper.api.meta.base import Json, Key, Kind, utc_now
from landscaper.apply.drift.shared_watches import Connect, SharedWatches, Watch
from landscaper.apply.drift.trouble import Problem
from landscaper.apply.drift.wakeups import WELL, StatusWakeups, Wakeups
from landscaper.apply.health.item import ItemJudge
from landscaper.apply.health.judge import is_ready
from landscaper.apply.model.inventory import Entry
from landscaper.apply.model.marks import SKIP, has_mark
from landscaper.apply.wait.cel_checks import subjects_of
from landscaper.apply.wait.diagnosis import MOST_DIAGNOSED, Diagnosis, can_diagnose, has_pods, joined
from landscaper.apply.wait.pod_causes import cause_of
from landscaper.apply.wait.pod_summaries import pods_entry
from landscaper.base.tasks import concurrently
from landscaper.kube.errors import ApiError, Forbidden, NotFound
from landscaper.runtime.watch import Located


@dataclass(slots=True)
class ListedPods:
    """What the health checks of one item know of its pods. They watch only the workloads."""

    outdated: list[Json]
    """The workloads whose pods in the status are from before this process has watched them."""
    versions: dict[Located, int] = field(default_factory=dict)
    """The version of each workload for which its pods are known."""
    unwritten: dict[Located, Json] = field(default_factory=dict)

    @classmethod
    def outdated_in(cls, provider_status: Json | None, seconds: float) -> Self:
        now, stored = utc_now(), details_in(provider_status, PODS)
        ages = ((one["resource"], now - datetime.fromisoformat(one["time"])) for one in stored)
        return cls([resource for resource, age in ages if age.total_seconds() > seconds])

    def forget(self, place: Located) -> None:
        if has_pods(place[0]):
            self.versions[place] = 0
            self.unwritten[place] = {"resource": reference_to(*place), "count": 0}

    def are_due(self, place: Located, version: int) -> bool:
        if place not in self.versions and reference_to(*place) not in self.outdated:
            self.versions[place] = version
        return self.versions.get(place) != version


@dataclass(eq=False)
class HealthCheck:
    judge: ItemJudge
    watches: SharedWatches
    connect: Connect
    tenant: str
    wakeups: Wakeups
    unwell: Collection[Located | None]
    """The objects in which the last check has found a problem."""
    has_succeeded: bool
    """Whether the item's job has. Its Jobs and one-off Pods have then ended, and may go."""
    is_awaited: bool
    """Whether a failed job waits for the objects. It would run a Job or Pod again that has gone."""
    pods: ListedPods
    _watch_of: dict[Located, Watch] = field(default_factory=dict)
    _diagnosed: int = 0

    async def run(self, entries: Sequence[Entry]) -> list[Problem]:
        """Has the item woken when a verdict changes. Raises ApiError if the cluster is out of reach."""
        client, problems = self.judge.client, []
        own: dict[Located, Entry] = {}
        for entry in entries:
            if kind := await client.served_kind(entry.api_version, entry.kind):
                own[kind, entry.key] = entry
            else:
                gone, why = Kind(entry.api_version, entry.kind, ""), "the cluster no longer serves its kind"
                problems.append(Problem(str(entry.identity), why, place=(gone, entry.key), is_missing=True))
        named = [
            await subjects_of(client, check, (), self.judge.namespace) for check in self.judge.checks.cel
        ]
        others = {place for subjects in named for _, place in subjects if place not in own}
        judged = [place for place in own if self._counts(place[0])]
        # Where nothing is judged, any one watch tells whether the cluster is in reach.
        await self._watch(judged or list(own)[:1], self.tenant)
        await self._watch(others, "")
        judged += [place for place in others if self._counts(place[0])]
        if any(place not in self._watch_of for place in judged):
            self.wakeups.after(self.watches.grace)
        doubted = [place for place in judged if self._is_in_doubt(place, place in own)]
        for place, watch in self._watch_of.items():
            is_well = place in own and watch.is_well(place[1]) and not self._is_checked(place[0])
            self.wakeups.saw(watch, place[1], WELL if is_well else StatusWakeups.version_in(watch, place[1]))
        found = await concurrently(lambda place: self._problem_of(place, own.get(place)), doubted)
        return [*problems, *filter(None, found)]

    def _counts(self, kind: Kind) -> bool:
        return self.judge.has_health(kind) and not (self.has_succeeded and _is_job(kind))

    def _is_checked(self, kind: Kind) -> bool:
        """Whether a check or a rule may overrule the verdict that the watch has."""
        checks = self.judge.checks
        named = [wanted.kind for check in (*checks.cel, *self.judge.rules) for wanted in check.objects]
        for check in checks.custom:
            named += [wanted.kind for wanted in (*check.resource_selector, check.label_selector) if wanted]
        return kind.name in named

    def _is_in_doubt(self, place: Located, is_own: bool) -> bool:
        watch, key = self._watch_of.get(place), place[1]
        if not watch or not is_own or self._is_checked(place[0]):
            return True
        if watch.is_well(key):
            return has_pods(place[0]) and self.pods.are_due(place, watch.informer.version_of(key))
        is_unchanged = self.wakeups.last_seen(watch, key) == StatusWakeups.version_in(watch, key)
        return place in self.unwell or not (watch.stamp(key) and is_unchanged)

    async def _watch(self, places: Collection[Located], tenant: str) -> None:
        """An object is left without a watch if the credentials allow none, or if its kind has gone."""
        by_kind = defaultdict[Kind, list[Key]](list)
        for kind, key in places:
            by_kind[kind].append(key)

        async def follow(kind: Kind, namespace: str, keys: list[Key]) -> bool:
            with suppress(Forbidden, NotFound):
                watch = await self.watches.get(self.judge.client, kind, tenant, namespace, self.connect)
                await self.wakeups.on_change(watch, keys)
                self._watch_of |= {(kind, key): watch for key in keys}
                return True
            return False

        for kind, keys in by_kind.items():
            if not (tenant and await follow(kind, "", keys)):
                for namespace in {key.namespace for key in keys}:
                    await follow(kind, namespace, [key for key in keys if key.namespace == namespace])

    async def _problem_of(self, place: Located, entry: Entry | None) -> Problem | None:
        kind, key = place
        subject, watch = f"{kind.name} {key}", self._watch_of.get(place)
        if not (live := await self.judge.client.get(kind, key)):
            self.pods.forget(place)
            runs_once = _is_job(kind) or (kind == POD and not (entry and entry.restarts))
            if runs_once and not self.is_awaited:
                return None
            return Problem(subject, "it does not exist", place=place, is_missing=True)
        if entry and has_mark(SKIP, live):
            return None
        if watch and not watch.stamp(key):
            # The object may have lost the label by which the watch selects.
            self.wakeups.after(self.watches.grace)
        if (verdict := await self.judge.judge(kind, live)).is_healthy:
            version = int(live["metadata"]["resourceVersion"])
            if entry and has_pods(kind) and self.pods.are_due(place, version):
                await self._pods_of(place, live)
            return None
        problem = Problem(
            subject,
            verdict.message,
            place=place,
            # The count of ready pods changes all the time.
            gist="" if can_diagnose(kind) else None,
            holds_job=verdict.holds_job,
            is_scaling=bool(
                watch and kind.group == "apps" and not verdict.is_final and watch.is_scaling(key, live)
            ),
        )
        if not can_diagnose(kind) or self._diagnosed >= MOST_DIAGNOSED:
            self.pods.forget(place)
            return problem
        self._diagnosed += 1
        return await self._with_cause(problem, live, await self._pods_of(place, live))

    async def _pods_of(self, place: Located, live: Json) -> list[Json]:
        self.pods.versions[place] = int(live["metadata"]["resourceVersion"])
        try:
            pods = await Diagnosis(self.judge.client).pods_of(live)
        except ApiError:
            pods = []  # Those in the status then go, since they may no longer be true.
        if has_pods(place[0]):
            self.pods.unwritten[place] = pods_entry(live, pods)
        return pods

    async def _with_cause(self, problem: Problem, live: Json, pods: list[Json]) -> Problem:
        alive = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        causes = {pod["metadata"]["uid"]: cause_of(pod) for pod in alive if not is_ready(pod)}
        detail = await Diagnosis(self.judge.client).of(live, pods or None)
        summaries = (cause.summary for cause in causes.values() if cause and cause.summary in detail)
        return replace(
            problem,
            message=joined(problem.message, detail),
            gist=next(summaries, ""),
            # A pod that waits for a node may be waiting for the cluster's autoscaler.
            is_scaling=problem.is_scaling
            and all(not cause or cause.unscheduled for cause in causes.values()),
            pods=frozenset(causes),
            crashed=frozenset(uid for uid, cause in causes.items() if cause and cause.container),
        )


def _is_job(kind: Kind) -> bool:
    return (kind.group, kind.name) == ("batch", "Job")
