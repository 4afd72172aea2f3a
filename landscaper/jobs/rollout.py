"""Rolls out one version of an item's objects: records, applies, waits, reads the exports and prunes."""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from landscaper.api import names
from landscaper.api.kinds.managed_resources import LEFT_OUT, MOST_LISTED
from landscaper.api.meta.base import Json
from landscaper.apply.drift.repair import is_monitored
from landscaper.apply.drift.shared_watches import ObservedVersion
from landscaper.apply.drift.wakeups import Applied
from landscaper.apply.health.item import ItemJudge
from landscaper.apply.model.desired import Desired, desired_objects, in_waves
from landscaper.apply.model.inventory import Entry, Identity
from landscaper.apply.model.marks import SKIP, has_mark
from landscaper.apply.model.options import ApplyOptions, Export, Manifest
from landscaper.apply.model.pod_config import with_checksums
from landscaper.apply.operations.apply import Applier, Refusal
from landscaper.apply.operations.restore import give_back
from landscaper.apply.operations.untracked import releasing_patch, with_long_ttl
from landscaper.apply.wait.cel_checks import subjects_of, wait_for_cel
from landscaper.apply.wait.readiness import read_export, wait_for_check, wait_until_ready
from landscaper.base.errors import BadInput, TryAgain, counted
from landscaper.base.tasks import both, concurrently
from landscaper.base.values import merged
from landscaper.jobs.follow.exports import shows_as_drift
from landscaper.jobs.follow.stale_pods import note_readers, settle_readers
from landscaper.jobs.inventory import JobInventory
from landscaper.kube.errors import ApiError, Invalid
from landscaper.runtime.watch import Located, Progress

Callback = Callable[[], Awaitable[None]]

_JOBS_ENDED = "jobsEnded"
_FAULTS_SHOWN = 10


class _WouldWait(Exception):
    pass


@dataclass(frozen=True)
class Waves:
    """Each wave is applied once the one before it is ready."""

    of: Callable[[Json], int]
    steps: Mapping[int, Callback] = field(default_factory=dict)
    """What else belongs to a wave. It is called once the wave's objects are applied."""


@dataclass
class Rollout:
    inventory: JobInventory
    options: ApplyOptions
    namespace: str
    once_ready: Callback | None = None
    """Is called after the default and CEL readiness checks, and before the custom ones."""
    while_unready: Callable[[], Awaitable[str]] | None = None
    """Is called before all checks, if some object is not ready at once. The wait shows what it returns."""
    restorable: bool = False
    """Stores the objects that are adopted as they were, for `restore`."""
    faults: Sequence[str] = ()
    """Why some roots are missing among the manifests. The others are applied, and then the job fails."""
    files: Mapping[Identity, str] = field(default_factory=dict)
    """The file of each root, for messages."""
    waves: Waves | None = None

    async def run(self, manifests: list[Manifest]) -> Json:
        """Returns the exports."""
        inventory, options = self.inventory, self.options
        job, context = inventory.job, inventory.context
        job.channel.has_health &= options.readiness_checks.judge_anything
        objects = await desired_objects(
            context.client, manifests, context.owner, self.namespace, bool(self.waves)
        )
        objects = in_waves(objects, self.waves.of) if self.waves else objects
        # An earlier wave may bring the operator that installs their CRDs.
        unserved = [one for one in objects if not one.is_served]
        objects = [one for one in objects if one.is_served]
        if options.restart_on_config_change and not inventory.current.salt:
            inventory.current = inventory.current.replace(salt=secrets.token_hex(16))
        objects, holds_jobs = self._for_one_run(with_checksums(objects, options, inventory.current.salt))
        await note_readers(inventory, objects)
        before = inventory.current
        inventory.current = inventory.joined(objects, manifests, self.namespace).replace(
            deletion_groups=options.deletion_groups, pruning_groups=options.deletion_groups_during_update
        )
        # Nobody knows which of the missing objects were left out for a fault, so all stay the item's.
        missing = {entry.identity for entry in inventory.current.dropped if self.faults} & before.wanted
        inventory.set_entries(
            entry.replace(dropped=False) if entry.identity in missing else entry
            for entry in inventory.current.entries
        )
        wanted_exports = self._exports  # One that names no object of the item fails before any is applied.
        inventory.note_secrets(replaced_all=False)
        await inventory.save()
        inventory.summarize(objects)

        adopting = partial(inventory.note_adoption, self.restorable)
        applier = Applier(context, options, inventory.current, adopting, inventory.previous_owners)
        try:
            applied = await self._apply(applier, objects, unserved)
        except (ApiError, BadInput):
            if any(releasing_patch(desired.body) for desired in objects):
                await job.forbid_retry()  # A Job may have run and expired by the time of the next job.
            with suppress(ApiError):
                await applier.reserve(objects)
                inventory.report_ownership()
            if applier.refused_roots:
                raise self._failure_of_roots(applier.refused_roots, missing) from None
            raise
        inventory.report_ownership()
        if self.faults:
            raise self._failure_of_roots([], missing)
        # A rollback brings an earlier job's values back.
        inventory.note_secrets(replaced_all=not job.failure)
        ours = [desired for desired in objects if (desired.kind, desired.key) in applied]
        entries = [one.entry.replace(uid=applied[one.kind, one.key]["metadata"]["uid"]) for one in ours]
        dropped = inventory.current.dropped_besides({entry.uid for entry in entries})
        known = {entry.identity: entry for entry in inventory.current.entries}
        as_found = [entry.found_as(known[entry.identity]) for entry in entries]
        inventory.set_entries([*as_found, *dropped])
        applied = {place: live for place, live in applied.items() if not has_mark(SKIP, live)}

        exports = await self._exports_once_ready(applied)
        job.channel.awaits_readiness = False
        if as_found != entries or holds_jobs:
            inventory.set_entries([*entries, *inventory.current.dropped])
            if holds_jobs:
                inventory.notes[_JOBS_ENDED] = True
            await inventory.save()
        await applier.patch_afterwards([one for one in ours if (one.kind, one.key) in applied])
        await inventory.show_final_pods(applied)
        monitored = [(one.kind, one.key) for one in ours if options.drift != "ignore" and is_monitored(one)]
        versions = {place: ObservedVersion.of(live) for place, live in applied.items()}
        job.inputs.applied = Applied(context.client, {place: versions.get(place) for place in monitored})
        job.inputs.restart_needed = await settle_readers(inventory, objects, applied)
        if job.inputs.restart_needed or not all(
            shows_as_drift(export, self.namespace, monitored) for export in wanted_exports
        ):
            job.inputs.skips_first_check = False
        if inventory.current.dropped and not job.defer_prune():
            await inventory.prune()
        return exports

    async def _apply(
        self, applier: Applier, objects: list[Desired], unserved: list[Desired]
    ) -> dict[Located, Json]:
        if not self.waves:
            return await applier.apply(objects)
        by_wave: dict[int, list[Desired]] = {number: [] for number in self.waves.steps}
        for one in (*objects, *unserved):
            by_wave.setdefault(one.wave, []).append(one)
        if len(by_wave) > 1:
            await applier.reserve(objects)  # A wave may take long, or never get ready.
        applied: dict[Located, Json] = {}
        numbers = sorted(by_wave)
        for number in numbers:
            done = await applier.apply([one for one in by_wave[number] if one.is_served])
            applied |= done
            if kind := next((one.kind for one in by_wave[number] if not one.is_served), None):
                raise TryAgain(f"wave {number}: the cluster does not serve {kind.name} in {kind.api_version}")
            if step := self.waves.steps.get(number):
                await step()
            if number != numbers[-1]:
                await self._wait_for_wave(number, done)
        return applied

    async def _wait_for_wave(self, number: int, applied: dict[Located, Json]) -> None:
        """Leaves out the checks in CEL that name an object of another wave."""
        checks = self.options.readiness_checks
        named = {(kind.name, name) for kind, key in applied for name in ("", key.name)}
        own = tuple(
            check for check in checks.cel if all((obj.kind, obj.name) in named for obj in check.objects)
        )
        options = self.options.model_copy(update={"readiness_checks": checks.replace(cel=own)})
        watched = {place: live for place, live in applied.items() if not has_mark(SKIP, live)}
        await replace(self, options=options)._wait_until_ready(watched, f"wave {number}")

    def _failure_of_roots(self, refused: list[Refusal], missing: set[Identity]) -> Exception:
        """Lists the objects that were left out in the status, and returns the error to end the attempt."""
        channel, faults = self.inventory.job.channel, list(self.faults)
        for desired, error in refused:
            file = self.files.get(desired.entry.identity)
            reason = "\n".join(cause.message for cause in error.causes if cause.reason == names.REFUSED)
            text = f"{desired.entry.identity}: {reason}" if reason else str(error)
            faults.append(f"{file}: {text}" if file else text)
        left_out = missing | {desired.entry.identity for desired, _ in refused}
        entries: list[Entry] = [one for one in self.inventory.current.entries if one.identity in left_out]
        if len(entries) <= MOST_LISTED:
            listed = [
                {"apiVersion": one.api_version, "kind": one.kind} | one.key._asdict() for one in entries
            ]
            channel.objects_status = (channel.objects_status or {}) | {LEFT_OUT: listed}
        if more := len(faults[_FAULTS_SHOWN:]):
            faults[_FAULTS_SHOWN:] = [f"There are {counted(more, 'further fault')}."]
        message = "\n".join(
            [*faults, "All other objects were applied. Nothing is pruned until this is fixed."]
        )
        # What may pass, such as a missing namespace, is tried again.
        passing = next((error for _, error in refused if not isinstance(error, Invalid)), None)
        return passing.with_message(message) if passing else BadInput(message)

    async def restore(self, manifests: list[Manifest]) -> None:
        """Gives back what a failed version has adopted, rolls out an earlier one, and prunes at once."""
        inventory = self.inventory
        entries = inventory.current.entries
        await concurrently(
            partial(give_back, inventory.context), [entry for entry in entries if entry.before]
        )
        inventory.set_entries(
            entry.replace(keep=True, before=None) if entry.before else entry for entry in entries
        )
        inventory.shared |= set(inventory.current.shared)
        await self.run(manifests)
        await inventory.prune()

    async def last_obstacle(self) -> str:
        """Returns what a job would still wait for once the objects are ready: a custom check or an export."""
        job = self.inventory.job

        def stop(message: str) -> None:
            raise _WouldWait(message)

        try:
            await self._wait_for_custom_checks(stop)
            for export in self._exports:
                await read_export(await job.connect(export.target_name), export, self.namespace, stop)
        except _WouldWait as obstacle:
            return str(obstacle)
        return ""

    async def _wait_for_custom_checks(self, progress: Progress) -> None:
        for check in self.options.readiness_checks.custom:
            if not check.disabled:
                client = await self.inventory.job.connect(check.target_name)
                await wait_for_check(client, check, self.namespace, progress)

    async def _exports_once_ready(self, applied: dict[Located, Json]) -> Json:
        inventory, job, checks = self.inventory, self.inventory.job, self.options.readiness_checks
        must_wait = checks.cel or not (checks.disable_default or await self._are_ready(applied))
        # The UIDs are saved before any wait. Without one, they are saved with the notes from `once_ready`, or
        # while the exports are read.
        if must_wait or (checks.custom and not self.once_ready):
            await inventory.save()
        note = await self.while_unready() if must_wait and self.while_unready else ""
        # Even with nothing to wait for, this logs the output of pods that have ended.
        # A hook that has failed early would run again, and a later job must not do that unasked.
        job.channel.awaits_readiness = not note
        await self._wait_until_ready(applied, note)
        if not (must_wait or self.once_ready or checks.custom):
            _, exports = await both(inventory.save(), self._read_exports(applied))
            return exports
        if self.once_ready:
            job.channel.awaits_readiness = False
            await self.once_ready()
            job.channel.awaits_readiness = True
            await inventory.save()
        await self._wait_for_custom_checks(job.progress)
        return await self._read_exports()

    @property
    def _exports(self) -> list[Export]:
        inventory = self.inventory.current
        return [inventory.resolved(export, self.namespace) for export in self.options.exports.exports]

    @property
    def _judge(self) -> ItemJudge:
        client, services = self.inventory.context.client, self.inventory.job.services
        return services.judge(client, self.options.readiness_checks, self.namespace)

    async def _are_ready(self, applied: dict[Located, Json]) -> bool:
        judge = self._judge
        for (kind, _), live in applied.items():
            if (await judge.by_default(kind, live)).holds_job:
                return False
        return True

    async def _wait_until_ready(self, applied: dict[Located, Json], note: str) -> None:
        job, client, checks = self.inventory.job, self.inventory.context.client, self.options.readiness_checks

        def progress(message: str) -> None:
            job.progress(f"{note}; {message}" if note else message)

        by_cel = [(check, await subjects_of(client, check, applied, self.namespace)) for check in checks.cel]
        if not checks.disable_default:
            checked_by_cel = {place for _, subjects in by_cel for _, place in subjects}
            others = {place: live for place, live in applied.items() if place not in checked_by_cel}
            show_unready, show_pods = self.inventory.show_unready, self.inventory.show_pods
            await wait_until_ready(
                client, others, progress, job.log, show_unready, self._judge, job.key, show_pods
            )
        for check, subjects in by_cel:
            await wait_for_cel(self._judge, check, subjects, progress)

    async def _read_exports(self, fresh: Mapping[Located, Json] = {}) -> Json:
        job, exports = self.inventory.job, self._exports
        job.mark_sensitive(*(export.key for export in exports if export.reads_secret))
        return {
            export.key: await read_export(
                await job.connect(export.target_name),
                export,
                self.namespace,
                job.progress,
                {} if export.target_name else fresh,
            )
            for export in exports
        }

    def _for_one_run(self, objects: list[Desired]) -> tuple[list[Desired], bool]:
        """Keeps a hook from repeating a Job that expires. Returns the objects, and whether it holds one."""
        if names.HOOK not in self.inventory.job.channel.item.metadata.annotations:
            return objects, False
        others, jobs = [], []
        for one in objects:
            if not (patch := releasing_patch(one.body)):
                others.append(one)
            elif self.inventory.notes.get(_JOBS_ENDED):
                self.inventory.shared.add(one.entry.identity)
            else:
                patch = merged(patch, one.manifest.patch_after_deployment or {})
                manifest = one.manifest.replace(patch_after_deployment=patch)
                jobs.append(replace(one, body=with_long_ttl(one.body), manifest=manifest))
        return [*others, *jobs], bool(jobs)
