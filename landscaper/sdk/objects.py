"""Deploys Kubernetes objects for a job. It keeps their inventory in the job's state."""

from collections.abc import Iterable
from typing import Any

from landscaper.api.base import Key
from landscaper.api.builtin import NAMESPACE
from landscaper.apply.applying import Applier
from landscaper.apply.context import Context
from landscaper.apply.desired import Owner, desired_objects
from landscaper.apply.inventory import ClusterIdentity, Inventory
from landscaper.apply.options import ApplyOptions, Manifest
from landscaper.apply.readiness import read_export, wait_for_check, wait_until_ready
from landscaper.apply.removing import remove
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.sdk.claims import Claims
from landscaper.sdk.deployer import Exports
from landscaper.sdk.job import Job

_RESOURCES_SHOWN = 50


async def apply_objects(
    job: Job[Any], manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
) -> Exports:
    """Applies, waits for readiness, reads exports and prunes. `namespace` is for objects that name none."""
    context = await _context(job)
    inventory = await _inventory_here(job, context.client, Inventory.from_stored(await job.state.load()))
    objects = await desired_objects(context.client, manifests, context.owner, namespace)
    inventory = inventory.joined_by(desired.entry for desired in objects).but(
        deletion_groups=options.deletion_groups, pruning_groups=options.deletion_groups_during_update
    )
    await _save(job, inventory)

    applier = Applier(context, options)
    applied = await applier.apply(objects)
    ours = [desired for desired in objects if (desired.kind, desired.key) in applied]
    entries = [one.entry.but(uid=applied[one.kind, one.key]["metadata"]["uid"]) for one in ours]
    inventory = inventory.but(entries=(*entries, *inventory.dropped))
    await _save(job, inventory)

    if not options.readiness_checks.disable_default:
        await wait_until_ready(context.client, applied, job.progress)
    for check in options.readiness_checks.custom:
        if not check.disabled:
            await wait_for_check(await job._cluster(check.target_name), check, namespace, job.progress)
    exports = {
        export.key: await read_export(await job._cluster(export.target_name), export, namespace, job.progress)
        for export in options.exports.exports
    }
    await applier.patch_afterwards(ours)
    if inventory.dropped and not job.defer_prune():
        await _prune(job, context, inventory)
    return exports


async def prune_objects(job: Job[Any]) -> None:
    inventory = Inventory.from_stored(await job.state.load())
    if inventory.dropped:
        context = await _context(job)
        await _prune(job, context, await _inventory_here(job, context.client, inventory, applying=False))


async def delete_objects(job: Job[Any]) -> None:
    inventory = Inventory.from_stored(await job.state.load())
    if any(not entry.keep for entry in inventory.entries) or inventory.deletion_groups:
        context = await _context(job)
        if (
            await _inventory_here(job, context.client, inventory, applying=False)
        ).entries == inventory.entries:
            await remove(context, inventory.entries, inventory.deletion_groups)


async def _prune(job: Job[Any], context: Context, inventory: Inventory) -> None:
    if inventory.dropped:
        await remove(context, inventory.dropped, inventory.pruning_groups)
    await _save(job, inventory.but(entries=tuple(entry for entry in inventory.entries if not entry.dropped)))


async def _context(job: Job[Any]) -> Context:
    owner, claims = Owner(Key(job.namespace, job.name)), Claims(job._management)
    return Context(
        await job._cluster(), owner, job.progress, job.require_approval, claims.is_claimed, job._cluster
    )


async def _save(job: Job[Any], inventory: Inventory) -> None:
    await job.state.save(inventory.to_json())
    shown = [
        {"resource": {"apiVersion": entry.api_version, "kind": entry.kind} | entry.key._asdict()}
        for entry in inventory.entries[:_RESOURCES_SHOWN]
    ]
    job.provider_status = {"managedResources": shown, "managedResourceCount": len(inventory.entries)}


async def _inventory_here(
    job: Job[Any], client: Client, stored: Inventory, applying: bool = True
) -> Inventory:
    """What the inventory says about the cluster that the Target now points at."""
    here, before = await _identity(client), stored.cluster
    if not before or not stored.entries or before.same_as(here):
        return stored.but(cluster=here)
    consequence = "deploys there" if applying else "removes nothing"
    await job.require_approval(
        f'the Target "{job.target.name}" now points at another cluster '
        f"({here.server}, before {before.server}). "
        f"Going on {consequence}, and leaves {len(stored.entries)} objects behind in the old one",
        "TargetChanged",
    )
    return stored.but(cluster=here, entries=())


async def _identity(client: Client) -> ClusterIdentity:
    try:
        namespace = await client.get(NAMESPACE, Key("", "kube-system"))
    except ApiError as error:
        if error.status != 403:
            raise
        namespace = None
    return ClusterIdentity(
        server=client.connection.server, uid=namespace["metadata"]["uid"] if namespace else ""
    )
