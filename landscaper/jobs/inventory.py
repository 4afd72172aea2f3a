"""Keeps the inventory of a job up to date in the item's state, and reports it in the item's status.

An item's inventory is the list of the objects that it has applied. New objects are recorded there before they
are applied, so that a crash cannot orphan them.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from landscaper.api.kinds.deployitem import InventorySummary, PreviousOwner
from landscaper.api.kinds.managed_resources import (
    MOST_LISTED,
    PODS,
    UNREADY,
    details_in,
    with_entries,
    with_listed,
)
from landscaper.api.meta.base import Json, Key
from landscaper.apply.model.desired import (
    Desired,
    Owner,
    desired_objects,
    ignored_objects,
    possible_identities,
)
from landscaper.apply.model.inventory import Entry, Identity, Inventory
from landscaper.apply.model.marks import confirm_mark
from landscaper.apply.model.options import Manifest
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.delete import remove
from landscaper.apply.operations.protection import Protection, may_hold_data
from landscaper.apply.wait.diagnosis import Diagnosis, has_pods, runs_once
from landscaper.apply.wait.pod_summaries import MOST_WORKLOADS, updated_pods
from landscaper.base.tasks import both, concurrently
from landscaper.jobs.job import Job
from landscaper.jobs.ownership import Ownership
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.kube.targets import ClusterIdentity, identity_of
from landscaper.runtime.watch import Located

_MOST_MASKED_CHARACTERS = 100_000
_MOST_NAMED_CHARACTERS = 100_000
_LISTING_SECONDS = 5


class JobInventory:
    """The inventory of one item in one cluster, while a job changes it."""

    def __init__(self, job: Job[Any], client: Client, inventory: Inventory) -> None:
        self.job = job
        self.current = inventory
        self.notes = dict(inventory.notes)
        """The deployer's own data about this cluster. `save` stores it together with the inventory."""
        self.is_new = False
        """Whether no earlier job of the item has stored anything about this cluster."""
        self.shared: set[Identity] = set()
        """The objects that the item needs, though they are not among its manifests."""
        self.previous_owners: dict[Owner, bool] = {}
        """The items from which the job has taken objects, and whether each has kept one."""
        self._pods = details_in(job.channel.objects_status or job.provider_status, PODS)
        self._one_adoption = asyncio.Lock()
        self._saved_adoptions = inventory
        deleted_roots = {Key(job.namespace, name) for name in job.channel.deleted_roots}
        self._ownership = ownership = Ownership(job.services.client, deleted_roots)
        self.context = Context(
            client,
            Owner(job.key),
            job.progress,
            job.log,
            lambda summary, lost: job.require_approval(summary, destroys=lost),
            ownership.is_claimed,
            ownership.is_wanted,
            job.connect,
        )

    @classmethod
    async def open(cls, job: Job[Any]) -> Self:
        """Opens the cluster for `apply`. It waits for approval if the Target now points at another one."""
        state, here = await both(job.state.load(), _cluster_identity(job))
        return await cls._connect(job, Inventory.from_stored(state), here, "deploys there")

    @classmethod
    async def if_used(cls, job: Job[Any]) -> Self | None:
        """Returns None if there is nothing to prune or delete, so that such a job needs no working Target."""
        stored = Inventory.from_stored(await job.state.load())
        if all(entry.keep for entry in stored.entries) and not stored.deletion_groups and not stored.notes:
            return None
        job.stored_user = stored.user
        return await cls._connect(job, stored, await _cluster_identity(job), "removes nothing")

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
        inventory = cls(job, await job.connect(), stored.replace(cluster=here, user=job.user))
        inventory.is_new = not (stored.cluster or stored.entries or stored.notes)
        return inventory

    def set_entries(self, entries: Iterable[Entry]) -> None:
        self.current = self.current.replace(entries=tuple(entries))

    def leave(self, obj: Json) -> None:
        """Keeps the job from pruning an object that the item needs, but no longer manages."""
        self.shared |= possible_identities(obj, "default")

    def joined(self, objects: list[Desired], manifests: list[Manifest], namespace: str) -> Inventory:
        """Returns the inventory for a new version. What the version wants in any role is not dropped."""
        fallbacks = {one.entry.identity for one in objects if one.manifest.policy == "fallback"}
        shared = self.shared | fallbacks | ignored_objects(manifests, namespace)
        return self.current.joined_by((desired.entry for desired in objects), shared)

    async def save(self) -> None:
        entries = self.current.entries
        await self.job.state.save(self.current.replace(notes=self.notes).to_json())
        if self._pods:
            wanted = [_reference_to(entry) for entry in entries if not entry.dropped]
            self._pods = [shown for shown in self._pods if shown["resource"] in wanted]
        self.job.provider_status = with_entries(_listing_of(entries), PODS, self._pods)
        self.job.channel.objects_status = self.job.provider_status

    def note_secrets(self, replaced_all: bool) -> None:
        """Records which secrets the objects may hold. An earlier job's stay until all are replaced."""
        channel = self.job.channel
        channel.note_secrets(replaced_all)
        earlier = () if replaced_all else self.current.masked or ()
        secrets = tuple(dict.fromkeys([*earlier, *(self.job.masked if channel.has_fetched_secrets else ())]))
        fits = sum(map(len, secrets)) <= _MOST_MASKED_CHARACTERS
        is_needed = channel.inventory is not None and channel.inventory.holds_secrets
        self.current = self.current.replace(masked=secrets if fits and is_needed else None)

    def show_unready(self, places: Iterable[Located]) -> None:
        channel = self.job.channel
        channel.objects_status = with_listed(channel.objects_status, UNREADY, places)

    def show_pods(self, *fresh: Json) -> None:
        """They go into the job's next write of the status."""
        job, self._pods = self.job, updated_pods(self._pods, fresh)
        job.provider_status = with_entries(job.provider_status, PODS, self._pods)
        job.channel.objects_status = with_entries(job.channel.objects_status, PODS, self._pods)

    async def show_final_pods(self, applied: Mapping[Located, Json]) -> None:
        """Lists the pods for the status that ends the job. Only health checks would keep them up to date."""
        self._pods = []
        self.show_pods()
        workloads = [
            live
            for (kind, _), live in applied.items()
            if has_pods(kind) and not runs_once(live) and live["spec"].get("replicas") != 0
        ]
        if workloads and self.job.channel.has_health:
            diagnosis = Diagnosis(self.context.client, on_pods=self.show_pods)
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(_LISTING_SECONDS):
                    await concurrently(diagnosis.pods_of, workloads[:MOST_WORKLOADS])

    def summarize(self, objects: list[Desired]) -> None:
        """Tells the core which cluster the item is in, and whether its uninstall may destroy data."""
        inventory, channel = self.current, self.job.channel
        deleted = (entry for entry in inventory.entries if entry.adopted or not entry.keep)
        risky = any(may_hold_data(entry.identity) for entry in deleted)
        risky = risky or bool(inventory.deletion_groups) or any(confirm_mark(one.body) for one in objects)
        channel.inventory = (channel.inventory or InventorySummary()).replace(
            cluster=inventory.cluster.uid if inventory.cluster else "", stateless=not risky
        )

    def report_ownership(self) -> None:
        """Tells the core that no other item will delete an object that this version wants."""
        channel, claimed_at = self.job.channel, self._ownership.claimed_at
        others = tuple(
            PreviousOwner(**other.item._asdict(), kept=kept, digest=claimed_at[other] if kept else "")
            for other, kept in self.previous_owners.items()
        )
        channel.inventory = (channel.inventory or InventorySummary()).replace(
            job_id=channel.item.status.job_id, previous_owners=others[:MOST_LISTED]
        )

    async def note_adoption(self, restorable: bool, entry: Entry, live: Json) -> None:
        """Records an object that the job has found, before it takes it, so that a failure does not cost it.

        An adopted object becomes the item's to delete only once a job has succeeded with it.
        """
        # What another item has given up must not be left behind by both.
        adopted, identity, entries = not Owner.of(live), entry.identity, list(self.current.entries)
        index = next(index for index, known in enumerate(entries) if known.identity == identity)
        if entries[index].uid or not (adopted or restorable):
            return
        before = {name: value for name, value in live.items() if name != "status"} if restorable else None
        entries[index] = entries[index].replace(adopted=adopted, keep=entry.keep or adopted, before=before)
        self.set_entries(entries)
        # The objects of a stage are applied together, so one write serves several.
        async with self._one_adoption:
            if (latest := self.current) is not self._saved_adoptions:
                await self.save()
                self._saved_adoptions = latest

    async def adopt(
        self, manifests: Iterable[Manifest], namespace: str, only: Callable[[Json], bool]
    ) -> None:
        """Records what another tool has applied. It is pruned unless the item wants it."""
        context = self.context
        known = {*self.current.shared, *(entry.identity for entry in self.current.entries)}
        objects = await desired_objects(context.client, manifests, context.owner, namespace, True)
        new = [one for one in objects if one.entry.identity not in known]
        uids = {entry.uid for entry in self.current.entries}
        found = zip(
            new, await concurrently(lambda one: context.client.get(one.kind, one.key), new), strict=True
        )
        entries = (
            one.entry.replace(uid=live["metadata"]["uid"], dropped=True)
            for one, live in found
            if live and only(live) and live["metadata"]["uid"] not in uids
        )
        self.set_entries([*self.current.entries, *entries])

    async def prune(self) -> None:
        inventory = self.current
        if inventory.dropped:
            protection = Protection(self.context, inventory.wanted)
            await remove(protection, inventory.dropped, inventory.pruning_groups)
        self.set_entries(entry for entry in inventory.entries if not entry.dropped)
        await self.save()


def _reference_to(entry: Entry) -> Json:
    return {"apiVersion": entry.api_version, "kind": entry.kind} | entry.key._asdict()


def _listing_of(entries: Sequence[Entry]) -> Json | None:
    """Returns the `providerStatus` that names the objects."""
    groups: dict[tuple[str, str, str], Json] = {}
    room = _MOST_NAMED_CHARACTERS
    for entry in entries[MOST_LISTED:]:
        group = entry.api_version, entry.kind, entry.namespace
        room -= len(entry.name) + 3 + (0 if group in groups else len("".join(group)) + 60)
        if room < 0:
            break
        empty = {
            "apiVersion": entry.api_version,
            "kind": entry.kind,
            "namespace": entry.namespace,
            "names": [],
        }
        groups.setdefault(group, empty)["names"].append(entry.name)
    first = [{"resource": _reference_to(entry)} for entry in entries[:MOST_LISTED]]
    dropped = [_reference_to(entry) for entry in entries if entry.dropped][:MOST_LISTED]
    listing = {"managedResources": first, "managedResourceCount": len(entries)}
    return with_entries(
        with_entries(listing, "moreResources", [*groups.values()]), "droppedResources", dropped
    )


async def _cluster_identity(job: Job[Any]) -> ClusterIdentity:
    return await identity_of(await job.connect())
