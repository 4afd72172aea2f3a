"""Applies, monitors and deletes Kubernetes objects for a job.

The list of the objects that an item has applied is its inventory, which is kept in the job's state. New
objects are recorded there before they are applied, so that a crash cannot orphan them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

from landscaper.api import names
from landscaper.api.kinds.deployitem import InventorySummary, PreviousOwner
from landscaper.api.kinds.managed_resources import MOST_LISTED, UNREADY, with_listed
from landscaper.api.meta.base import Json, Key
from landscaper.apply.drift.idle import Applied
from landscaper.apply.drift.repair import DriftMonitor, is_monitored
from landscaper.apply.drift.shared_watches import ObservedVersion
from landscaper.apply.model import time_to_live
from landscaper.apply.model.desired import (
    Desired,
    Owner,
    desired_objects,
    ignored_objects,
    possible_identities,
)
from landscaper.apply.model.inventory import ClusterIdentity, Entry, Identity, Inventory, identity_of
from landscaper.apply.model.marks import SKIP, confirm_mark, has_mark
from landscaper.apply.model.options import ApplyOptions, DeletionGroup, Manifest
from landscaper.apply.operations import adoption, untracked
from landscaper.apply.operations.apply import Applier
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.delete import preview_removal, remove
from landscaper.apply.operations.preview import ObjectPreview, preview_export, preview_object
from landscaper.apply.operations.protection import Protection, may_hold_data
from landscaper.apply.operations.update import Updater, content_without_marks
from landscaper.apply.wait.cel_checks import subjects_of, wait_for_cel
from landscaper.apply.wait.kstatus import is_ready
from landscaper.apply.wait.readiness import read_export, wait_for_check, wait_until_ready
from landscaper.apply.wait.watch import Located
from landscaper.formats.errors import BadInput
from landscaper.formats.values import merged
from landscaper.kube.client import Client
from landscaper.kube.connection import kubeconfig_for
from landscaper.kube.errors import ApiError
from landscaper.runtime.tasks import both, each
from landscaper.sdk._inventory.drift import ItemDriftReporter
from landscaper.sdk._inventory.ownership import Ownership
from landscaper.sdk.deployer import Exports
from landscaper.sdk.job import Job
from landscaper.sdk.monitor_job import MonitorJob
from landscaper.sdk.preview_job import Change, Preview

Callback = Callable[[], Awaitable[None]]

_JOBS_ENDED = "jobsEnded"


class Cluster:
    """The cluster that the job's Target points at, with the inventory of what the item has applied there."""

    def __init__(self, job: Job[Any], client: Client, inventory: Inventory) -> None:
        self.notes = dict(inventory.notes)
        """The deployer's own data about this cluster. `save` stores it together with the inventory."""
        self._job = job
        self._inventory = inventory
        self._was_stored = True
        self._one_adoption = asyncio.Lock()
        self._saved_adoptions = inventory
        self._shared: set[Identity] = set()
        owner = Owner(Key(job.namespace, job.name))
        deleted = {Key(job.namespace, name) for name in job._channel.deleted_roots}
        self._ownership = ownership = Ownership(job._services.client, deleted)
        self._previous_owners: dict[Owner, bool] = {}
        self._context = Context(
            client,
            owner,
            job.progress,
            job.log,
            job.require_approval,
            ownership.is_claimed,
            ownership.is_wanted,
            job._cluster,
        )

    @classmethod
    async def open(cls, job: Job[Any]) -> Self:
        """Opens the cluster for `apply`. It waits for approval if the Target now points at another one."""
        state, here = await both(job.state.load(), _cluster_identity(job))
        return await cls._connect(job, Inventory.from_stored(state), here, "deploys there")

    @classmethod
    async def if_used(cls, job: Job[Any]) -> Self | None:
        """Opens the cluster for pruning or deleting.

        It returns None if there is nothing to remove, so that such a job needs no working Target.
        """
        stored = Inventory.from_stored(await job.state.load())
        if all(entry.keep for entry in stored.entries) and not stored.deletion_groups and not stored.notes:
            return None
        job._stored_user = stored.user
        return await cls._connect(job, stored, await _cluster_identity(job), "removes nothing")

    @classmethod
    async def as_left(cls, job: MonitorJob[Any]) -> Self:
        """Opens the cluster for `monitor`, with the inventory that the last job saved."""
        return cls(job, await job._cluster(), Inventory.from_stored(await job.state._load_cached()))

    @classmethod
    async def _connect(
        cls, job: Job[Any], stored: Inventory, here: ClusterIdentity, consequence: str
    ) -> Self:
        before = stored.cluster
        if before and (stored.entries or stored.notes) and not before.same_as(here):
            await job.require_approval(
                f'the Target "{job.target.name}" now points at another cluster '
                f"({here.server}, before {before.server}). "
                f"Going on {consequence}, and leaves {len(stored.entries)} objects behind in the old one",
                "TargetChanged",
            )
            stored = Inventory.from_stored(None)
        cluster = cls(job, await job._cluster(), stored.replace(cluster=here, user=job._user))
        cluster._was_stored = stored.cluster is not None or bool(stored.entries or stored.notes)
        return cluster

    async def apply(
        self,
        manifests: Iterable[Manifest],
        options: ApplyOptions,
        namespace: str = "default",
        once_ready: Callback | None = None,
        while_unready: Callable[[], Awaitable[str]] | None = None,
        restorable: bool = False,
    ) -> Exports:
        """Applies the manifests, waits for readiness, reads the exports and prunes.

        `namespace` is the default for objects that name none. `once_ready` is called after the default and
        CEL readiness checks, and before the custom ones. `while_unready` is called before all checks, if some
        object is not ready at once. What it returns is shown during the wait. With `restorable`, the objects
        that are adopted are stored as they were, for `restore`.
        """
        job, context, manifests = self._job, self._context, list(manifests)
        objects = await desired_objects(context.client, manifests, context.owner, namespace)
        objects, holds_jobs = self._for_one_run(objects)
        self._inventory = self._joined(objects, manifests, namespace).replace(
            deletion_groups=options.deletion_groups, pruning_groups=options.deletion_groups_during_update
        )
        await self.save()
        self._summarize(objects)

        adopting = partial(self._note_adoption, restorable)
        applier = Applier(context, options, self._inventory, adopting, self._previous_owners)
        try:
            applied = await applier.apply(objects)
        except (ApiError, BadInput):
            with suppress(ApiError):
                await applier.reserve(objects)
                self._report_ownership()
            raise
        self._report_ownership()
        ours = [desired for desired in objects if (desired.kind, desired.key) in applied]
        entries = [one.entry.replace(uid=applied[one.kind, one.key]["metadata"]["uid"]) for one in ours]
        dropped = self._inventory.dropped_besides({entry.uid for entry in entries})
        known = {entry.identity: entry for entry in self._inventory.entries}
        as_found = [entry.found_as(known[entry.identity]) for entry in entries]
        self._inventory = self._inventory.replace(entries=(*as_found, *dropped))
        applied = {place: live for place, live in applied.items() if not has_mark(SKIP, live)}

        must_wait = options.readiness_checks.cel or not (
            options.readiness_checks.disable_default or all(map(is_ready, applied.values()))
        )
        # The UIDs are saved before any wait. Without one, they are saved with the notes from `once_ready`, or
        # while the exports are read.
        at_once = not (must_wait or once_ready or options.readiness_checks.custom)
        if must_wait or not (once_ready or at_once):
            await self.save()
        note = await while_unready() if while_unready and must_wait else ""

        def progress(message: str) -> None:
            job.progress(f"{note}; {message}" if note else message)

        checks = [
            (each, await subjects_of(context.client, each, applied, namespace))
            for each in options.readiness_checks.cel
        ]
        if not options.readiness_checks.disable_default:
            checked_by_cel = {place for _, subjects in checks for _, place in subjects}
            others = {place: live for place, live in applied.items() if place not in checked_by_cel}
            await wait_until_ready(context.client, others, progress, job.log, self._show_unready)
        for expressions, subjects in checks:
            await wait_for_cel(context.client, job._services.workers, expressions, subjects, progress)
        if once_ready:
            await once_ready()
            await self.save()
        for check in options.readiness_checks.custom:
            if not check.disabled:
                await wait_for_check(await job._cluster(check.target_name), check, namespace, job.progress)
        reading = self._read_exports(options, namespace)
        exports = (await both(self.save(), reading))[1] if at_once else await reading
        if as_found != entries or holds_jobs:
            self._inventory = self._inventory.replace(entries=(*entries, *self._inventory.dropped))
            self.notes |= {_JOBS_ENDED: True} if holds_jobs else {}
            await self.save()
        await applier.patch_afterwards([one for one in ours if (one.kind, one.key) in applied])
        job._job_inputs.applied = Applied(
            {place: ObservedVersion.of(live) for place, live in applied.items()},
            context.client,
            [(one.kind, one.key) for one in ours if options.drift != "ignore" and is_monitored(one)],
            may_idle=not options.follows_inputs,
        )
        if self._inventory.dropped and not job.defer_prune():
            await self.prune()
        return exports

    def _summarize(self, objects: list[Desired]) -> None:
        inventory, channel = self._inventory, self._job._channel
        deleted = (entry for entry in inventory.entries if entry.adopted or not entry.keep)
        risky = any(may_hold_data(entry.identity) for entry in deleted)
        risky = risky or bool(inventory.deletion_groups) or any(confirm_mark(one.body) for one in objects)
        channel.inventory = (channel.inventory or InventorySummary()).replace(
            cluster=inventory.cluster.uid if inventory.cluster else "", stateless=not risky
        )

    def _report_ownership(self) -> None:
        """Tells the core that no other item will delete an object that this version wants."""
        channel, claimed_at = self._job._channel, self._ownership.claimed_at
        others = tuple(
            PreviousOwner(**other.item._asdict(), kept=kept, digest=claimed_at[other] if kept else "")
            for other, kept in self._previous_owners.items()
        )
        channel.inventory = (channel.inventory or InventorySummary()).replace(
            job_id=channel.item.status.job_id, previous_owners=others[:MOST_LISTED]
        )

    async def _note_adoption(self, restorable: bool, entry: Entry, live: Json) -> None:
        if noted := adoption.with_adopted(self._inventory, entry, live, restorable):
            self._inventory = noted
            # The objects of a stage are applied together, so one write serves several.
            async with self._one_adoption:
                if (latest := self._inventory) is not self._saved_adoptions:
                    await self.save()
                    self._saved_adoptions = latest

    def _for_one_run(self, objects: list[Desired]) -> tuple[list[Desired], bool]:
        """Keeps a hook from repeating a Job that expires. Returns the objects, and whether it holds one."""
        if names.HOOK not in self._job._channel.item.metadata.annotations:
            return objects, False
        others, jobs = [], []
        for one in objects:
            if not (patch := time_to_live.releasing_patch(one.body)):
                others.append(one)
            elif self.notes.get(_JOBS_ENDED):
                self._shared.add(one.entry.identity)
            else:
                patch = merged(patch, one.manifest.patch_after_deployment or {})
                manifest = one.manifest.replace(patch_after_deployment=patch)
                jobs.append(replace(one, body=time_to_live.held(one.body), manifest=manifest))
        return [*others, *jobs], bool(jobs)

    def _mark_sensitive(self, options: ApplyOptions) -> None:
        self._job.mark_sensitive(*(export.key for export in options.exports.exports if export.reads_secret))

    async def _read_exports(self, options: ApplyOptions, namespace: str) -> Exports:
        job = self._job
        self._mark_sensitive(options)
        return {
            export.key: await read_export(
                await job._cluster(export.target_name), export, namespace, job.progress
            )
            for export in options.exports.exports
        }

    @property
    def is_new(self) -> bool:
        """Whether no earlier job of the item has stored anything about this cluster."""
        return not self._was_stored

    async def adopt(
        self, manifests: Iterable[Manifest], namespace: str = "default", only: Callable[[Json], bool] = bool
    ) -> None:
        """Adds those of the objects that exist to the inventory. Use it for what another tool has applied.

        They are pruned unless the item wants them.
        """
        context = self._context
        known = {*self._inventory.shared, *(entry.identity for entry in self._inventory.entries)}
        objects = await desired_objects(context.client, manifests, context.owner, namespace, True)
        new = [one for one in objects if one.entry.identity not in known]
        uids = {entry.uid for entry in self._inventory.entries}
        found = zip(new, await each(lambda one: context.client.get(one.kind, one.key), new), strict=True)
        entries = (
            one.entry.replace(uid=live["metadata"]["uid"], dropped=True)
            for one, live in found
            if live and only(live) and live["metadata"]["uid"] not in uids
        )
        self._inventory = self._inventory.replace(entries=(*self._inventory.entries, *entries))

    async def restore(
        self, manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
    ) -> None:
        """Applies an earlier version in `roll_back`, and prunes at once.

        What is shared stays shared, and what the failed version has adopted is given back.
        """
        await each(
            partial(adoption.give_back, self._context), [e for e in self._inventory.entries if e.before]
        )
        entries = (e.replace(keep=True, before=None) if e.before else e for e in self._inventory.entries)
        self._inventory = self._inventory.replace(entries=tuple(entries))
        self._shared |= set(self._inventory.shared)
        await self.apply(manifests, options, namespace)
        await self.prune()

    def _joined(self, objects: list[Desired], manifests: list[Manifest], namespace: str) -> Inventory:
        """Returns the inventory for a new version. What the version wants in any role is not dropped."""
        fallbacks = {one.entry.identity for one in objects if one.manifest.policy == "fallback"}
        shared = self._shared | fallbacks | ignored_objects(manifests, namespace)
        return self._inventory.joined_by((desired.entry for desired in objects), shared)

    async def monitor(
        self, manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
    ) -> None:
        """Repairs or reports drift until it is cancelled. Pass the same arguments as to `apply`."""
        job, context = self._job, self._context
        assert isinstance(job, MonitorJob), "only a deployer's `monitor` can call this"
        if options.drift == "ignore":
            return
        ours = {entry.identity for entry in self._inventory.entries if not entry.dropped}
        objects = await desired_objects(context.client, manifests, context.owner, namespace)
        reporter, services = ItemDriftReporter(job, context.client, self._inventory, options), job._services
        drift_monitor = DriftMonitor(
            Applier(context, options, self._inventory),
            reporter,
            services.watches,
            await job._connector(),
            services.drift_checks,
            job._job_inputs.applied,
        )
        monitored = [desired for desired in objects if desired.entry.identity in ours]
        # This returns only for a monitor that is marked with `MonitorJob._resumable`.
        job._drift.idle = await drift_monitor.run(
            monitored, None if options.follows_inputs else job._drift.resumed
        )

    async def preview(
        self,
        manifests: Iterable[Manifest],
        options: ApplyOptions,
        namespace: str = "default",
        besides: Iterable[Change] = (),
    ) -> Preview:
        """Returns what `apply` would do. `besides` lists the job's other changes, such as running hooks."""
        context, manifests = self._dry_context, list(manifests)
        objects = await desired_objects(
            context.client, manifests, context.owner, namespace, allow_unknown_kinds=True
        )
        joined = self._joined(objects, manifests, namespace)
        updater = Updater(context.client, context.owner, options, joined)
        is_simulated = self._job._channel.reports_objects
        previews = await each(partial(preview_object, context, updater, is_simulated), objects)
        dropped = joined.dropped_besides({one.live["metadata"]["uid"] for one in previews if one.live})
        protection = Protection(context, joined.wanted)
        changes = [
            *besides,
            *(_change_of(one, context.owner) for one in previews if one.action),
            *await _removals(protection, dropped, options.deletion_groups_during_update),
        ]
        self._mark_sensitive(options)
        exports = {
            export.key: await preview_export(
                await self._job._cluster(export.target_name), export, namespace, previews, not changes
            )
            for export in options.exports.exports
        }
        return Preview(changes, exports)

    async def preview_delete(self) -> Preview:
        protection = Protection(self._dry_context)
        return Preview(await _removals(protection, self._inventory.entries, self._inventory.deletion_groups))

    async def preview_share(self, obj: Json, update: bool = False) -> list[Change]:
        """Returns what `share` would do."""
        self.leave(obj)
        found = await untracked.preview_share(self._dry_context, obj, "default", update)
        return [Change(*found)] if found else []

    @property
    def _dry_context(self) -> Context:
        # Other items may change in the same plan, so a preview does not count on them to keep anything.
        return replace(self._context, client=self._context.client.dry_run(), is_wanted=_by_nobody)

    async def prune(self) -> None:
        inventory = self._inventory
        if inventory.dropped:
            protection = Protection(self._context, inventory.wanted)
            await remove(protection, inventory.dropped, inventory.pruning_groups)
        self._inventory = inventory.replace(
            entries=tuple(entry for entry in inventory.entries if not entry.dropped)
        )
        await self.save()

    async def delete(self, before: Callback | None = None) -> None:
        """Deletes the objects in the inventory.

        `before` is called once the deletion is approved, unless other items have taken over every object.
        """
        protection = Protection(self._context)
        await remove(protection, self._inventory.entries, self._inventory.deletion_groups, before)

    async def save(self) -> None:
        entries = self._inventory.entries
        await self._job.state.save(self._inventory.replace(notes=self.notes).to_json())
        shown = [
            {"resource": {"apiVersion": entry.api_version, "kind": entry.kind} | entry.key._asdict()}
            for entry in entries[:MOST_LISTED]
        ]
        self._job.provider_status = {"managedResources": shown, "managedResourceCount": len(entries)}
        self._job._channel.objects_status = self._job.provider_status

    def _show_unready(self, places: Iterable[Located]) -> None:
        channel = self._job._channel
        channel.objects_status = with_listed(channel.objects_status, UNREADY, places)

    async def share(self, obj: Json, update: bool = False) -> None:
        """Creates an object that other items may need too. It is never deleted.

        Call this before `apply`, which then does not prune the object if an earlier version managed it.
        """
        self.leave(obj)
        await untracked.share(self._context, obj, "default", update)

    def leave(self, obj: Json) -> None:
        """Keeps `apply` from pruning an object that the item needs, and that somebody else now provides."""
        self._shared |= possible_identities(obj, "default")

    async def run(
        self, obj: Json, namespace: str, resume: bool = False, ended: untracked.OnEnd | None = None
    ) -> None:
        """Applies an object without adding it to the inventory. For a Job or Pod, it waits for success.

        With `resume`, a Job or Pod that exists is only waited for. `ended` is called before a Job can expire.
        """
        await untracked.run_to_end(self._context, obj, namespace, resume, ended)

    async def exists(self, obj: Json, namespace: str) -> bool:
        return await untracked.exists(self._context, obj, namespace)

    async def discard(self, obj: Json, namespace: str, unless_data: bool = False) -> None:
        """Deletes what `run` applied, unless it is to be kept, and waits until it is gone.

        With `unless_data`, an object whose deletion would need approval stays too.
        """
        await untracked.discard(self._context, obj, namespace, unless_data)

    async def find(self, api_version: str, kind: str, namespace: str, labels: str) -> list[Json]:
        client = self._context.client
        return await client.list_all(
            await client.kind(api_version, kind), namespace, {"labelSelector": labels}
        )

    async def kubeconfig(self) -> Json:
        """Returns a kubeconfig for an external program. It holds inline credentials and nothing else."""
        return await kubeconfig_for(self._context.client.connection)


async def _cluster_identity(job: Job[Any]) -> ClusterIdentity:
    return await identity_of(await job._cluster())


async def _removals(
    protection: Protection, entries: Sequence[Entry], groups: Sequence[DeletionGroup]
) -> list[Change]:
    to_delete = await preview_removal(protection, entries, groups) if entries else []
    return [Change("delete", str(identity), _object=identity._asdict()) for identity in to_delete]


async def _by_nobody(_other: Owner, _identity: Identity) -> bool:
    return False


def _change_of(previewed: ObjectPreview, owner: Owner) -> Change:
    assert previewed.action
    desired, other = previewed.desired, previewed.live and Owner.of(previewed.live)
    secret = (desired.kind.group, desired.kind.name) == ("", "Secret")
    return Change(
        previewed.action,
        str(desired.entry.identity),
        content_without_marks(previewed.live),
        content_without_marks(previewed.after),
        sensitive=(".data", ".stringData") if secret else (),
        taken_from=str(other.item) if other and other != owner else "",
        _object=previewed.after,
    )
