"""Notices when applied objects are edited or deleted, and repairs or reports that drift.

A watch event only says that an object may have drifted. The object has drifted if a dry run on the API server
shows that an update would change it.
"""

import asyncio
import time
from collections import defaultdict
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Protocol

import structlog
from prometheus_client import Counter

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.drift.idle import IdleMonitor, InSync
from landscaper.apply.drift.shared_watches import Connect, ObservedVersion, SharedWatches, Watch
from landscaper.apply.drift.throttle import RepairHistory
from landscaper.apply.model.desired import Desired, Owner
from landscaper.apply.model.managers import Managers
from landscaper.apply.model.marks import NO_DRIFT_REPAIR, SKIP, has_mark
from landscaper.apply.operations.apply import Applier
from landscaper.apply.operations.scale_down import guard_scale_down
from landscaper.apply.operations.update import Updater, as_finished, changed_fields
from landscaper.apply.wait.watch import Located
from landscaper.formats.errors import BadInput, listed_briefly
from landscaper.kube.errors import ApiError, Conflict, Invalid, NotFound
from landscaper.kube.fairness import FairSemaphore
from landscaper.runtime.backoff import backoff
from landscaper.runtime.tasks import each

log = structlog.get_logger()

_DRIFT = Counter("landscaper_drift", "Objects that were found to have drifted", ["action"])

_FINDINGS_SHOWN = 5
# After a change, a monitor stays for this long, since more changes are likely and a new start costs reads.
_ALERT_SECONDS = 30


class DriftReporter(Protocol):
    """The callbacks through which a DriftMonitor reaches the item that owns the objects."""

    async def report(self, findings: str, drifted: list[Located]) -> None: ...

    async def confirm_cluster(self) -> None:
        """Raises if the Target no longer points at the cluster where the objects were applied."""

    async def forget_uids(self, replaced: list[tuple[Desired, str]]) -> None:
        """Receives objects with their live UID. The UID is empty for one that is about to be recreated."""

    async def recreated(self) -> None: ...

    def uninterruptible(self) -> AbstractAsyncContextManager[None]: ...


@dataclass(frozen=True)
class _Drift:
    desired: Desired
    live: Json | None
    what: str


@dataclass(eq=False)
class DriftMonitor:
    """Watches the objects of one item between jobs."""

    applier: Applier
    reporter: DriftReporter
    watches: SharedWatches
    connect: Connect
    drift_checks: FairSemaphore
    """Limits how many items at once check objects that are new to this process, as after a restart."""
    seen: dict[Located, ObservedVersion]
    _objects: dict[Located, Desired] = field(default_factory=dict)
    _watch_of: dict[Located, Watch] = field(default_factory=dict)
    _changed: set[Located] = field(default_factory=set)
    _wakeup: asyncio.Event = field(default_factory=asyncio.Event)
    _findings: dict[Located, str] = field(default_factory=dict)
    _repairs: dict[Located, RepairHistory] = field(default_factory=dict)
    _repair_failed: set[Located] = field(default_factory=set)
    _recheck_at: dict[Located, float] = field(default_factory=dict)
    _alert_until: float = 0

    async def run(self, objects: list[Desired], resumed: InSync | None) -> IdleMonitor:
        """Runs until it is cancelled. Raises ApiError if a watch fails for good.

        Unless `resumed` is None, it returns once it has nothing to do or to remember. `resumed` holds the
        objects of the IdleMonitor that it takes over from, if there was one.
        """
        self._objects = {(one.kind, one.key): as_finished(one) for one in objects if is_monitored(one)}
        with ExitStack() as subscriptions:
            await self._subscribe(subscriptions)
            watches = set(self._watch_of.values())
            # What another watch has seen may have been in another cluster.
            self.seen |= {(w.kind, key): seen for (w, key), seen in (resumed or {}).items() if w in watches}
            if unknown := self._objects.keys() - self.seen.keys():
                async with self.drift_checks:
                    await self._handle(list(unknown))
            self._changed.update(self.seen.keys() & self._objects.keys())
            while True:
                self._wakeup.clear()
                if due := self._due():
                    await self._handle(due)
                    self._alert_until = time.monotonic() + _ALERT_SECONDS
                if problem := next((watch.problem for watch in watches if watch.problem), None):
                    raise problem
                await self.reporter.report(self._summary(), sorted(self._findings, key=str))
                pause = min(self._recheck_at.values(), default=None)
                if resumed is not None and self._is_in_sync():
                    pause = max([self._alert_until, *(each.resets_at for each in self._repairs.values())])
                    if pause <= time.monotonic():
                        places = self._watch_of.items()
                        return IdleMonitor({(watch, place[1]): self.seen[place] for place, watch in places})
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause and pause - time.monotonic()):
                        await self._wakeup.wait()

    def _is_in_sync(self) -> bool:
        pending = self._findings or self._recheck_at or self._wakeup.is_set()
        return not pending and self._objects.keys() <= self.seen.keys()

    async def _subscribe(self, subscriptions: ExitStack) -> None:
        context, by_kind = self.applier.context, defaultdict[Kind, list[Key]](list)
        for kind, key in self._objects:
            by_kind[kind].append(key)

        async def follow(kind: Kind, namespace: str, keys: list[Key]) -> Watch:
            tenant = context.owner.item.namespace
            watch = await self.watches.get(context.client, kind, tenant, namespace, self.connect)
            for key in keys:
                watch.add_listener(key, self._on_change)
                subscriptions.callback(watch.remove_listener, key, self._on_change)
                self._watch_of[kind, key] = watch
            await watch.answered.wait()
            return watch

        for kind, keys in by_kind.items():
            everywhere = await follow(kind, "", keys)
            if kind.namespaced and everywhere.problem and everywhere.problem.status == 403:
                for namespace, members in groupby(sorted(keys), lambda key: key.namespace):
                    await follow(kind, namespace, list(members))

    def _on_change(self, watch: Watch, key: Key) -> None:
        self._changed.add((watch.kind, key))
        self._wakeup.set()

    def _due(self) -> list[Located]:
        now, changed, self._changed = time.monotonic(), self._changed, set()
        timed = {place for place, moment in self._recheck_at.items() if moment <= now}
        return [*timed, *(place for place in changed - timed if self._has_changed(place))]

    def _has_changed(self, place: Located) -> bool:
        seen = self.seen.get(place)
        return not seen or self._watch_of[place].shows_change(place[1], seen)

    async def _handle(self, places: list[Located]) -> None:
        await self.reporter.confirm_cluster()
        drifts = [found for found in await each(self._inspect, places) if found]
        due = sorted(filter(self._is_to_be_repaired, drifts), key=lambda drift: drift.desired.stage)
        if not due:
            return
        async with self.reporter.uninterruptible():
            await self.reporter.forget_uids([(one.desired, _uid(one.live)) for one in due])
            for _, stage in groupby(due, lambda drift: drift.desired.stage):
                await each(self._repair, stage)
        if any(not one.live and (one.desired.kind, one.desired.key) in self.seen for one in due):
            await self.reporter.recreated()

    async def _inspect(self, place: Located) -> _Drift | None:
        context, desired = self.applier.context, self._objects[place]
        trial = self.applier.updater.dry_run()
        self._recheck_at.pop(place, None)
        self.seen.pop(place, None)
        if not (live := await trial.read(desired)):
            return _Drift(desired, None, "was deleted")
        # A terminating object sends another event when it is gone. An object that another item has taken over
        # is that item's responsibility.
        skipped = "deletionTimestamp" in live["metadata"] or Owner.of(live) not in (None, context.owner)
        skipped = skipped or has_mark((*SKIP, *NO_DRIFT_REPAIR), live)
        try:
            expected = live if skipped else await _restored(trial, desired, live)
        except (Conflict, NotFound):
            self._recheck_at[place] = time.monotonic() + backoff(1)
            return None
        except Invalid:
            return _Drift(desired, live, "was changed in a way that no update can undo")
        if paths := [difference.path for difference in changed_fields(live, expected)]:
            editor = Managers(live, context.owner.manager).last_editor()
            return _Drift(
                desired, live, f"was changed at {listed_briefly(paths, 3)}" + (editor and f' by "{editor}"')
            )
        if not skipped:
            await self.reporter.forget_uids([(desired, _uid(live))])
        self._mark_in_sync(place, live)
        return None

    def _mark_in_sync(self, place: Located, live: Json) -> None:
        """Records an object as in sync.

        A conflict stays reported until the edits have stopped for a while.
        """
        if place in self._repair_failed:
            self._repair_failed.remove(place)
            del self._repairs[place]
        self.seen[place], repairs = ObservedVersion.of(live), self._repairs.get(place)
        if repairs and repairs.is_conflict and time.monotonic() < repairs.resets_at:
            self._recheck_at[place] = repairs.resets_at
        else:
            self._findings.pop(place, None)

    def _is_to_be_repaired(self, drift: _Drift) -> bool:
        place, finding = (
            (drift.desired.kind, drift.desired.key),
            f"{drift.desired.entry.identity} {drift.what}",
        )
        if self.applier.options.drift == "report":
            _DRIFT.labels("reported").inc(self._findings.get(place) != finding)
            self._findings[place] = finding
            return False
        repairs, now = self._repairs.get(place, RepairHistory()), time.monotonic()
        if repairs.is_conflict and now < repairs.resets_at:
            self._findings.setdefault(
                place,
                f"{finding} again and again, so repairs are slowed down; stop that, or set ignoreFields",
            )
        if now < repairs.next_allowed:
            self._recheck_at[place] = repairs.next_allowed
        return now >= repairs.next_allowed

    async def _repair(self, drift: _Drift) -> None:
        context, desired = self.applier.context, drift.desired
        place, now = (desired.kind, desired.key), time.monotonic()
        repairs = self._repairs[place] = self._repairs.get(place, RepairHistory()).with_repair_at(now)
        try:
            if drift.live:
                unattended = replace(context, approve_removal=_leave_to_a_job)
                await guard_scale_down(unattended, self.applier.updater, desired, drift.live)
                live = await self.applier.updater.update(desired, drift.live)
            else:
                live = await self.applier.create(desired)
        except BadInput as error:
            self._findings[place] = f"{desired.entry.identity} {drift.what}, and is not repaired: {error}"
            del self._repairs[place]
            return
        except ApiError as error:
            self._recheck_at[place] = max(repairs.next_allowed, now + backoff(repairs.count))
            if repairs.is_conflict and not isinstance(error, Conflict):
                self._repair_failed.add(place)
                self._findings[place] = (
                    f"{desired.entry.identity} {drift.what}, and cannot be repaired: {error}"
                )
            return
        _DRIFT.labels("repaired").inc()
        log.info("drift repaired", item=str(context.owner.item), kind=desired.kind.name)
        self._mark_in_sync(place, live)

    def _summary(self) -> str:
        findings = sorted(self._findings.values())
        more = len(findings) - _FINDINGS_SHOWN
        return "; ".join(findings[:_FINDINGS_SHOWN]) + f"; and {more} more" * (more > 0)


async def _leave_to_a_job(summary: str) -> None:
    raise BadInput(f"{summary.splitlines()[0]}. To approve that, run `landscaper reconcile`")


async def _restored(trial: Updater, desired: Desired, live: Json) -> Json:
    """A field that somebody has added is no drift, unless it is in the way of one that the item sets."""
    with suppress(Invalid):
        return await trial.update(desired, live, removes_leftovers=False)
    return await trial.update(desired, live)


def _uid(live: Json | None) -> str:
    return str(live["metadata"]["uid"]) if live else ""


def is_monitored(desired: Desired) -> bool:
    return not _runs_to_completion(desired) and not has_mark(NO_DRIFT_REPAIR, desired.body)


def _runs_to_completion(desired: Desired) -> bool:
    """Returns whether the object is a Job or a one-off Pod, which a repair would run a second time."""
    kind, spec = (desired.kind.group, desired.kind.name), desired.body.get("spec") or {}
    return kind == ("batch", "Job") or (
        kind == ("", "Pod") and spec.get("restartPolicy") in ("Never", "OnFailure")
    )
