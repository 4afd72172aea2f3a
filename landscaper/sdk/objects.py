"""Deploys Kubernetes objects for a job. It keeps their inventory in the job's state."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self

from landscaper.api.base import Json, Key
from landscaper.api.builtin import NAMESPACE
from landscaper.apply import outsiders
from landscaper.apply.applying import Applier
from landscaper.apply.context import Context
from landscaper.apply.desired import Owner, desired_objects, members_of
from landscaper.apply.inventory import ClusterIdentity, Inventory
from landscaper.apply.options import ApplyOptions, Manifest
from landscaper.apply.readiness import read_export, wait_for_check, wait_until_ready
from landscaper.apply.removing import remove
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import decoded
from landscaper.kube.client import Client
from landscaper.kube.connection import kubeconfig_for
from landscaper.kube.errors import ApiError
from landscaper.sdk.claims import Claims
from landscaper.sdk.deployer import Exports
from landscaper.sdk.job import Job

Step = Callable[[], Awaitable[None]]

_RESOURCES_SHOWN = 50


class Cluster:
    """The job's Target, with what the item has put there."""

    def __init__(self, job: Job[Any], client: Client, inventory: Inventory) -> None:
        self.notes = dict(inventory.notes)
        """Anything to remember about this cluster. It is stored with the inventory, and by `save`."""
        self._job = job
        self._inventory = inventory
        owner, claims = Owner(Key(job.namespace, job.name)), Claims(job._services.client)
        self._context = Context(
            client, owner, job.progress, job.require_approval, claims.is_claimed, job._cluster
        )

    @classmethod
    async def open(cls, job: Job[Any]) -> Self:
        """Waits for approval if the Target now points at another cluster."""
        return await cls._over(job, Inventory.from_stored(await job.state.load()), "deploys there")

    @classmethod
    async def if_used(cls, job: Job[Any]) -> Self | None:
        """For pruning and deleting: None if there is nothing to remove, so that no Target is needed."""
        stored = Inventory.from_stored(await job.state.load())
        if all(entry.keep for entry in stored.entries) and not stored.deletion_groups and not stored.notes:
            return None
        return await cls._over(job, stored, "removes nothing")

    @classmethod
    async def _over(cls, job: Job[Any], stored: Inventory, consequence: str) -> Self:
        client = await job._cluster()
        here, before = await _identity(client), stored.cluster
        if before and (stored.entries or stored.notes) and not before.same_as(here):
            await job.require_approval(
                f'the Target "{job.target.name}" now points at another cluster '
                f"({here.server}, before {before.server}). "
                f"Going on {consequence}, and leaves {len(stored.entries)} objects behind in the old one",
                "TargetChanged",
            )
            stored = Inventory.from_stored(None)
        return cls(job, client, stored.but(cluster=here))

    async def apply(
        self,
        manifests: Iterable[Manifest],
        options: ApplyOptions,
        namespace: str = "default",
        once_ready: Step | None = None,
    ) -> Exports:
        """Applies, waits for readiness, reads exports and prunes. `namespace` is the default for objects."""
        job, context = self._job, self._context
        objects = await desired_objects(context.client, manifests, context.owner, namespace)
        self._inventory = self._inventory.joined_by(desired.entry for desired in objects).but(
            deletion_groups=options.deletion_groups, pruning_groups=options.deletion_groups_during_update
        )
        await self.save()

        applier = Applier(context, options)
        applied = await applier.apply(objects)
        ours = [desired for desired in objects if (desired.kind, desired.key) in applied]
        entries = [one.entry.but(uid=applied[one.kind, one.key]["metadata"]["uid"]) for one in ours]
        self._inventory = self._inventory.but(entries=(*entries, *self._inventory.dropped))
        await self.save()

        if not options.readiness_checks.disable_default:
            await wait_until_ready(context.client, applied, job.progress)
        if once_ready:
            await once_ready()
        for check in options.readiness_checks.custom:
            if not check.disabled:
                await wait_for_check(await job._cluster(check.target_name), check, namespace, job.progress)
        exports = {
            export.key: await read_export(
                await job._cluster(export.target_name), export, namespace, job.progress
            )
            for export in options.exports.exports
        }
        await applier.patch_afterwards(ours)
        if self._inventory.dropped and not job.defer_prune():
            await self.prune()
        return exports

    async def prune(self) -> None:
        inventory = self._inventory
        if inventory.dropped:
            await remove(self._context, inventory.dropped, inventory.pruning_groups)
        self._inventory = inventory.but(
            entries=tuple(entry for entry in inventory.entries if not entry.dropped)
        )
        await self.save()

    async def delete(self, before: Step | None = None) -> None:
        """`before` is called once that is approved, unless other items have taken everything over."""
        await remove(self._context, self._inventory.entries, self._inventory.deletion_groups, before)

    async def save(self) -> None:
        entries = self._inventory.entries
        await self._job.state.save(self._inventory.but(notes=self.notes).to_json())
        shown = [
            {"resource": {"apiVersion": entry.api_version, "kind": entry.kind} | entry.key._asdict()}
            for entry in entries[:_RESOURCES_SHOWN]
        ]
        self._job.provider_status = {"managedResources": shown, "managedResourceCount": len(entries)}

    async def share(self, obj: Json, update: bool = False) -> None:
        """Creates an object that others may need too, and that is never deleted."""
        await outsiders.share(self._context, obj, "default", update)

    async def run(self, obj: Json, namespace: str) -> None:
        """Applies an object outside the inventory. Waits for a Job or Pod to succeed."""
        await outsiders.run_to_end(self._context, obj, namespace)

    async def discard(self, obj: Json, namespace: str) -> None:
        """Deletes what `run` applied, and waits until it is gone."""
        await outsiders.discard(self._context, obj, namespace)

    async def find(self, api_version: str, kind: str, namespace: str, labels: str) -> list[Json]:
        client = self._context.client
        return await client.list_all(
            await client.kind(api_version, kind), namespace, {"labelSelector": labels}
        )

    async def kubeconfig(self) -> Json:
        """For another program. It holds inline credentials and nothing else."""
        return await kubeconfig_for(self._context.client.connection)


def parse_objects(content: bytes, name: str) -> list[Json]:
    """The objects in a YAML file, with Lists taken apart. `name` is for errors."""
    try:
        documents = list(yaml.documents(decoded(content, name)))
    except yaml.YamlError as error:
        raise BadInput(f"{name}:{error.line}: {error.problem}") from None
    objects: list[Json] = []
    for document in documents:
        with located(f"{name}:{document.line}"):
            objects += members_of(document.value)
    return objects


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
