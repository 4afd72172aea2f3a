"""Notices when applied objects are edited or deleted, and repairs or reports that drift.

A watch event only says that an object may have drifted. The object has drifted if a dry run on the API server
shows that an update would change it.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from weakref import WeakKeyDictionary

import structlog
from prometheus_client import Counter

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.drift.shared_watches import Connect, ObservedVersion, SharedWatches, Watch
from landscaper.apply.drift.shown_fields import MOST_FIELDS
from landscaper.apply.drift.wakeups import Applied, Wakeups
from landscaper.apply.model.desired import Desired, Owner
from landscaper.apply.model.inventory import Identity, Inventory
from landscaper.apply.model.managers import Managers
from landscaper.apply.model.marks import NO_DRIFT_REPAIR, SKIP, has_mark
from landscaper.apply.operations.apply import Applier
from landscaper.apply.operations.guards import guard_scale_down
from landscaper.apply.operations.update import Updater, as_finished, changed_fields
from landscaper.base.advice import command
from landscaper.base.errors import BadInput, listed_briefly
from landscaper.base.tasks import concurrently
from landscaper.formats.diff import Difference
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, Forbidden, Invalid, NotFound
from landscaper.kube.targets import ClusterIdentity, identity_of
from landscaper.runtime.backoff import backoff
from landscaper.runtime.watch import Located

log = structlog.get_logger()

_DRIFT = Counter("landscaper_drift", "Objects that were found to have drifted", ["action"])

_UNTHROTTLED_REPAIRS = 5
_LONGEST_PAUSE_SECONDS = 300
_RESET_SECONDS = 30
_IDENTITY_SECONDS = 1
_identities: WeakKeyDictionary[Client, tuple[float, ClusterIdentity]] = WeakKeyDictionary()


@dataclass(slots=True)
class ObjectDrift:
    """What is remembered from check to check about an object that has drifted. Times are monotonic."""

    finding: str = ""
    is_missing: bool = False
    fields: Sequence[Difference] = ()
    """The first of those that differ."""
    field_count: int = 0
    recheck_at: float = math.inf
    repairs: int = 0
    """The number of repairs that came in quick succession."""
    repaired_at: float = -math.inf
    repair_failed: bool = False

    @property
    def is_conflict(self) -> bool:
        """Whether there were so many repairs of late that another writer must be undoing them."""
        return self.repairs >= _UNTHROTTLED_REPAIRS and time.monotonic() < self.resets_at

    @property
    def next_repair_at(self) -> float:
        if self.repairs < _UNTHROTTLED_REPAIRS:
            return self.repaired_at
        pause = 2.0 ** min(self.repairs - _UNTHROTTLED_REPAIRS, 20)
        return self.repaired_at + min(pause, _LONGEST_PAUSE_SECONDS)

    @property
    def resets_at(self) -> float:
        return self.next_repair_at + _RESET_SECONDS

    @property
    def is_over(self) -> bool:
        return not self.finding and self.recheck_at == math.inf and self.resets_at <= time.monotonic()

    def count_repair(self) -> None:
        now = time.monotonic()
        self.repairs = self.repairs + 1 if now < self.resets_at else 1
        self.repaired_at = now

    def mark_in_sync(self) -> None:
        """A conflict stays reported until the edits have stopped for a while."""
        self.is_missing = False
        if self.repair_failed:
            self.repair_failed, self.repairs = False, 0
        if self.is_conflict:
            self.recheck_at = self.resets_at
        else:
            self.finding = ""


@dataclass(frozen=True)
class _Difference:
    desired: Desired
    live: Json | None
    finding: str
    fields: Sequence[Difference] = ()


@dataclass(eq=False)
class DriftCheck:
    """One check of an item's objects. It compares only those that have changed since the last check."""

    applier: Applier
    wakeups: Wakeups
    drift: dict[Located, ObjectDrift]
    target_name: str
    save_inventory: Callable[[Inventory], Awaitable[None]]
    uninterruptible: Callable[[], AbstractAsyncContextManager[None]]
    has_recreated: bool = False
    _objects: dict[Located, Desired] = field(default_factory=dict)
    _watch_of: dict[Located, Watch] = field(default_factory=dict)
    _one_save: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(
        self,
        objects: list[Desired],
        watches: SharedWatches,
        connect: Connect,
        applied: Applied | None,
        turn: AbstractAsyncContextManager[None],
    ) -> dict[Located, str]:
        """Returns the findings. What a job has just `applied` counts as in sync. Comparing takes a `turn`."""
        try:
            await self._watch(objects, watches, connect)
            for place, watch in self._watch_of.items():
                if applied and (version := applied.versions.get(place)):
                    self.wakeups.saw(watch, place[1], version)
            if due := self._due():
                async with turn:
                    await self._compare_and_repair(due)
            return self._findings()
        except BaseException:
            # An object may have been seen and not repaired, and a `monitor` that loops may call again.
            self.wakeups.clear()
            raise

    async def _watch(self, objects: list[Desired], watches: SharedWatches, connect: Connect) -> None:
        """Has a change to one of the objects wake the item. Raises ApiError if a watch cannot start."""
        self._objects = {(one.kind, one.key): as_finished(one) for one in objects if is_monitored(one)}
        context, by_kind = self.applier.context, defaultdict[Kind, list[Key]](list)
        for kind, key in self._objects:
            by_kind[kind].append(key)

        async def follow(kind: Kind, namespace: str, keys: list[Key]) -> None:
            watch = await watches.get(context.client, kind, context.owner.item.namespace, namespace, connect)
            await self.wakeups.on_change(watch, keys)
            self._watch_of |= {(kind, key): watch for key in keys}

        for kind, keys in by_kind.items():
            try:
                await follow(kind, "", keys)
            except Forbidden:
                if not kind.namespaced:
                    raise
                for namespace, members in groupby(sorted(keys), lambda key: key.namespace):
                    await follow(kind, namespace, list(members))

    def _due(self) -> list[Located]:
        now = time.monotonic()
        timed = {place for place, drift in self.drift.items() if drift.recheck_at <= now}
        return [
            place
            for place, watch in self._watch_of.items()
            if place in timed or not self.wakeups.has_seen(watch, place[1])
        ]

    async def _compare_and_repair(self, places: list[Located]) -> None:
        context = self.applier.context
        await confirm_cluster(context.client, self.applier.inventory, self.target_name, context.owner.item)
        differences = [found for found in await concurrently(self._compare, places) if found]
        due = sorted(filter(self._is_to_be_repaired, differences), key=lambda found: found.desired.stage)
        if not due:
            return
        async with self.uninterruptible():
            await self._forget_uids([(found.desired, _uid(found.live)) for found in due])
            for _, stage in groupby(due, lambda found: found.desired.stage):
                await concurrently(self._repair, stage)

    def _findings(self) -> dict[Located, str]:
        """Asks for the rechecks that are planned, and returns the findings. Raises if a watch has failed."""
        watch = self.wakeups.failed_watch()
        # A recreated object may call for a job, so the failure is then left to the next check.
        if watch and watch.problem and not self.has_recreated:
            raise watch.problem
        for place, drift in list(self.drift.items()):
            if drift.is_over or place not in self._objects:
                del self.drift[place]
            else:
                self.wakeups.after(drift.recheck_at - time.monotonic())
        return {place: drift.finding for place, drift in self.drift.items() if drift.finding}

    async def _compare(self, place: Located) -> _Difference | None:
        context, desired = self.applier.context, self._objects[place]
        trial, name = self.applier.updater.dry_run(), desired.entry.identity
        drift = self.drift.setdefault(place, ObjectDrift())
        drift.recheck_at = math.inf
        live = await trial.read(desired)
        self._saw(place, live)
        if not live:
            return _Difference(desired, None, f"{name} was deleted")
        # A terminating object sends another event when it is gone. An object that another item has taken over
        # is that item's responsibility.
        skipped = "deletionTimestamp" in live["metadata"] or Owner.of(live) not in (None, context.owner)
        skipped = skipped or has_mark((*SKIP, *NO_DRIFT_REPAIR), live)
        try:
            expected = live if skipped else await _restored(trial, desired, live)
        except (Conflict, NotFound):
            drift.recheck_at = time.monotonic() + backoff(1)
            return None
        except Invalid:
            return _Difference(desired, live, f"{name} was changed in a way that no update can undo")
        if fields := changed_fields(live, expected):
            paths = listed_briefly([difference.path for difference in fields], 3)
            editor = Managers(live, context.owner.manager).last_editor()
            by_whom = f' by "{editor}"' if editor else ""
            return _Difference(desired, live, f"{name} was changed at {paths}{by_whom}", fields)
        if not skipped:
            await self._forget_uids([(desired, _uid(live))])
        drift.mark_in_sync()
        return None

    def _saw(self, place: Located, live: Json | None) -> None:
        self.wakeups.saw(self._watch_of[place], place[1], ObservedVersion.of(live))

    def _is_to_be_repaired(self, found: _Difference) -> bool:
        drift = self.drift[found.desired.kind, found.desired.key]
        drift.is_missing = not found.live
        drift.fields, drift.field_count = found.fields[:MOST_FIELDS], len(found.fields)
        if self.applier.options.drift == "report":
            _DRIFT.labels("reported").inc(drift.finding != found.finding)
            drift.finding = found.finding
            return False
        if drift.is_conflict and not drift.finding:
            advice = "so repairs are slowed down; stop that, or set ignoreFields"
            drift.finding = f"{found.finding} again and again, {advice}"
        if time.monotonic() < drift.next_repair_at:
            drift.recheck_at = drift.next_repair_at
            return False
        return True

    async def _repair(self, found: _Difference) -> None:
        context, desired = self.applier.context, found.desired
        drift = self.drift[desired.kind, desired.key]
        drift.count_repair()
        try:
            if found.live:
                unattended = replace(context, approve_removal=partial(_leave_to_a_job, context.owner.item))
                await guard_scale_down(unattended, self.applier.updater, desired, found.live)
                live = await self.applier.updater.update(desired, found.live)
            else:
                live = await self.applier.create(desired)
                self.has_recreated = True
        except BadInput as error:
            drift.finding, drift.repairs = f"{found.finding}, and is not repaired: {error}", 0
            return
        except ApiError as error:
            drift.recheck_at = max(drift.next_repair_at, drift.repaired_at + backoff(drift.repairs))
            if drift.is_conflict and not isinstance(error, Conflict):
                drift.finding, drift.repair_failed = f"{found.finding}, and cannot be repaired: {error}", True
            return
        _DRIFT.labels("repaired").inc()
        log.info("drift repaired", item=str(context.owner.item), kind=desired.kind.name)
        self._saw((desired.kind, desired.key), live)
        drift.mark_in_sync()

    async def _forget_uids(self, found: list[tuple[Desired, str]]) -> None:
        """Clears the stored UIDs that differ from those found, if drift is to be repaired.

        Without a UID, an object is recognized by its owner mark, so an uninstall also deletes a recreated
        one.
        """
        uids, inventory = self._uids, self.applier.inventory
        async with self._one_save:
            live_uids = {desired.entry.identity: uid for desired, uid in found}
            stale = [identity for identity, uid in live_uids.items() if uids.get(identity) not in ("", uid)]
            if stale and self.applier.options.drift == "repair":
                uids.update(dict.fromkeys(stale, ""))
                entries = (one if uids[one.identity] else one.replace(uid="") for one in inventory.entries)
                await self.save_inventory(inventory.replace(entries=tuple(entries)))

    @cached_property
    def _uids(self) -> dict[Identity, str]:
        return {entry.identity: entry.uid for entry in self.applier.inventory.entries}


async def confirm_cluster(client: Client, inventory: Inventory, target_name: str, item: Key) -> None:
    if inventory.cluster and not inventory.cluster.same_as(await _recent_identity(client)):
        raise BadInput(
            f'the Target "{target_name}" now points at another cluster; '
            f"to deploy there, run {command(item.namespace, 'reconcile', item.name)}"
        )


async def _recent_identity(client: Client) -> ClusterIdentity:
    """After a restart, thousands of items ask the same cluster in a row, and can share an answer."""
    now, known = time.monotonic(), _identities.get(client)
    if not known or now - known[0] > _IDENTITY_SECONDS:
        known = _identities[client] = now, await identity_of(client)
    return known[1]


async def _leave_to_a_job(item: Key, summary: str, _: list[str]) -> None:
    again = command(item.namespace, "reconcile", item.name)
    raise BadInput(f"{summary.splitlines()[0]}. To approve that, run {again}")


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
