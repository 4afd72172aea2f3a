"""Defines `Cluster`, through which a deployer applies, monitors and deletes Kubernetes objects."""

from collections.abc import Iterable
from typing import Any, Self

from landscaper.apply.model.inventory import Inventory
from landscaper.apply.model.options import ApplyOptions, Manifest
from landscaper.apply.operations.delete import remove
from landscaper.apply.operations.protection import Protection
from landscaper.jobs.check import check_objects
from landscaper.jobs.inventory import JobInventory
from landscaper.jobs.preview import Preview, dry_context, preview_rollout, removals
from landscaper.jobs.rollout import Callback, Rollout
from landscaper.sdk.deployer import Exports
from landscaper.sdk.monitor_job import MonitorJob


class Cluster(JobInventory):
    """The cluster that the job's Target points at, with the inventory of what the item has applied there.

    Get one from `open` in `apply`, from `if_used` in `prune` and `delete`, and from `as_left` in `monitor`.
    """

    @classmethod
    async def as_left(cls, job: MonitorJob[Any]) -> Self:
        """Opens the cluster for `monitor`, with the inventory that the last job saved."""
        stored = Inventory.from_stored(await job.state.load_cached())
        return cls(job, await job.connect(), stored)

    async def apply(
        self, manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
    ) -> Exports:
        """Applies the manifests, waits for readiness, reads the exports and prunes.

        `namespace` is the default for objects that name none.
        """
        return await Rollout(self, options, namespace).run(list(manifests))

    async def check_drift(
        self, manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
    ) -> None:
        """Repairs or reports drift, and has the deployer's `monitor` called again when an object changes.

        Pass the same arguments as to `apply`.
        """
        assert isinstance(self.job, MonitorJob), "only a deployer's `monitor` can call this"
        if options.drift != "ignore":
            await check_objects(self.job.check, self, manifests, options, namespace)

    async def monitor(
        self, manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
    ) -> None:
        """Repeats `check_drift` after each change, until it is cancelled. The item keeps a task for that."""
        assert isinstance(self.job, MonitorJob), "only a deployer's `monitor` can call this"
        manifests = list(manifests)
        while options.drift != "ignore":
            await self.check_drift(manifests, options, namespace)
            await self.job.check.until_woken()

    async def preview(
        self, manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
    ) -> Preview:
        """Returns what `apply` would do."""
        return await preview_rollout(self, list(manifests), options, namespace)

    async def preview_delete(self) -> Preview:
        protection = Protection(dry_context(self))
        return Preview(await removals(protection, self.current.entries, self.current.deletion_groups))

    async def delete(self, before: Callback | None = None) -> None:
        """Deletes the objects in the inventory.

        `before` is called once the deletion is approved, unless other items have taken over every object.
        """
        await remove(Protection(self.context), self.current.entries, self.current.deletion_groups, before)
