"""Defines `Cluster`, through which a deployer applies, monitors and deletes Kubernetes objects."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.apply.drift.health import HealthCheck, ListedPods
from landscaper.apply.drift.repair import confirm_cluster
from landscaper.apply.drift.trouble import Problem
from landscaper.apply.model.inventory import Inventory
from landscaper.apply.model.options import ApplyOptions, Manifest
from landscaper.apply.operations.delete import remove
from landscaper.apply.operations.protection import Protection
from landscaper.jobs.check import check_objects
from landscaper.jobs.follow.exports import follow_exports
from landscaper.jobs.follow.stale_pods import follow_stale_pods
from landscaper.jobs.inventory import JobInventory
from landscaper.jobs.preview import Preview, dry_context, preview_rollout, removals
from landscaper.jobs.rollout import Callback, Rollout
from landscaper.sdk.deployer import Exports
from landscaper.sdk.monitor_job import MonitorJob

_WITHHELD = "it is not healthy, and its status is not shown because that may quote a secret"


class Cluster(JobInventory):
    """The cluster that the job's Target points at, with the inventory of what the item has applied there.

    Get one from `open` in `apply`, from `if_used` in `prune` and `delete`, and from `as_left` between jobs.
    """

    @classmethod
    async def as_left(cls, job: MonitorJob[Any]) -> Self:
        """Opens the cluster for `monitor` or `health`, with the inventory that the last job saved."""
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
        self,
        manifests: Iterable[Manifest],
        options: ApplyOptions,
        namespace: str = "default",
        may_hold_secrets: bool = False,
    ) -> None:
        """Repairs or reports drift, and has the deployer's `monitor` called again when an object changes.

        Under any drift policy, it then updates the exports and the pods that need a restart. Pass the same
        arguments as to `apply`. With `may_hold_secrets`, the status shows no value of a field that differs.
        """
        assert isinstance(self.job, MonitorJob), "only a deployer's `monitor` can call this"
        check, manifests = self.job.check, list(manifests)
        if options.drift != "ignore":
            await check_objects(check, self, manifests, options, namespace, may_hold_secrets)
        # This comes after the repair, so that an edit that is undone at once reaches no importer.
        if not check.item.status.job_wanted:
            await follow_exports(check, self, manifests, options, namespace)
            await follow_stale_pods(check, self)
        if options.drift == "ignore" and check.item.status.reason == Reason.DRIFT_UNKNOWN:
            await check.report_drift("")

    @staticmethod
    def needs_checks(job: MonitorJob[Any], options: ApplyOptions) -> bool:
        """Whether `check_drift` has anything to do. If not, `monitor` need not open the cluster."""
        follows = options.exports.exports or job.check.item.status.restart_needed
        return options.drift != "ignore" or bool(follows)

    async def monitor(
        self, manifests: Iterable[Manifest], options: ApplyOptions, namespace: str = "default"
    ) -> None:
        """Repeats `check_drift` after each change, until it is cancelled. The item keeps a task for that."""
        assert isinstance(self.job, MonitorJob), "only a deployer's `monitor` can call this"
        manifests = list(manifests)
        while self.needs_checks(self.job, options):
            await self.check_drift(manifests, options, namespace)
            await self.job.check.until_woken()

    async def problems(self, options: ApplyOptions, namespace: str = "default") -> list[Problem] | None:
        """Returns what a deployer's `health` should, and has that called again when a verdict changes."""
        job, client = self.job, self.context.client
        assert isinstance(job, MonitorJob), "only a deployer's `health` can call this"
        state, status, checks = job.check.state, job.check.item.status, options.readiness_checks
        has_succeeded = status.phase == Phase.SUCCEEDED
        # A job that has failed while it applied has recorded objects that may never have existed.
        entries = [one for one in self.current.entries if not one.dropped and (has_succeeded or one.uid)]
        if not (status.awaits_readiness or (checks.judge_anything and (has_succeeded or entries))):
            return None
        job.wakes_itself = True
        job.mask(self.current.masked)
        state.pods = state.pods or ListedPods.outdated_in(status.provider_status, job.services.watches.grace)
        problems = await HealthCheck(
            job.services.judge(client, checks, namespace),
            job.services.watches,
            await job.connector(),
            job.namespace,
            state.wakeups,
            state.troubles.unwell if state.troubles else (),
            has_succeeded,
            status.awaits_readiness,
            state.pods,
        ).run(entries)
        if problems:
            await confirm_cluster(client, self.current, job.target.name, job.key)
        is_late = status.awaits_readiness and not any(problem.holds_job for problem in problems)
        # Custom checks and exports may look at any object in any cluster, so no watch covers them.
        if is_late and (obstacle := await Rollout(self, options, namespace).last_obstacle()):
            state.wakeups.after(job.services.watches.grace / 2)
            problems.append(Problem("the last job", obstacle))
        if self._has_unknown_secrets(job, options):
            return [replace(problem, message=_WITHHELD, gist="") for problem in problems]
        return problems

    def _has_unknown_secrets(self, job: MonitorJob[Any], options: ApplyOptions) -> bool:
        """An earlier release has stored none, and a job stores none if they are too large."""
        summary, pin = job.check.item.status.inventory, job.spec.source and job.spec.source.pin
        fetches = getattr(options, "references", ()) or (pin and pin.decrypts)
        return self.current.masked is None and bool(fetches and (not summary or summary.holds_secrets))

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
