"""The steps of a Helm item's jobs: apply, roll back, monitor, preview, prune and delete."""

from dataclasses import replace
from functools import partial

from landscaper.apply.operations import untracked
from landscaper.jobs.preview import preview_rollout, preview_shared
from landscaper.jobs.rollout import Rollout
from landscaper.sdk import (
    ApplyOptions,
    BadInput,
    Cluster,
    Deployer,
    Exports,
    Job,
    Manifest,
    MonitorJob,
    Preview,
    PreviewJob,
    Problem,
    value_at,
)
from landscaper_deployers.common import argo_sync
from landscaper_deployers.common.argo_cd import wait_for_argo_cd
from landscaper_deployers.common.argo_sync import Sync, due_sync, run_sync, without_hooks
from landscaper_deployers.common.gate import completed, pass_gate
from landscaper_deployers.common.hooks import HookFailed, preview_hooks, run_hooks, wait_for_started_hook
from landscaper_deployers.common.references import References
from landscaper_deployers.helm.adoption import (
    adopt_continued,
    adopt_taken_over,
    discard_taken_over_records,
    is_newly_taken_over,
    recorded_by_helm,
    take_over_from_flux,
)
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.helm.fetching import ChartsInMemory, fetch_chart, has_new_version
from landscaper_deployers.helm.manifests import Object, manifests_of, without_marks
from landscaper_deployers.helm.release import Release
from landscaper_deployers.helm.rendering import Renderer
from landscaper_deployers.helm.revisions import due_revision, rendered, restored
from landscaper_deployers.helm.values import with_all_values

_CHART = "chart"
_FAILURE = "failure"


class HelmDeployer(Deployer[HelmConfig]):
    type = "landscaper.gardener.cloud/helm"
    defers_pickup = True
    source_fields = ("chart",)

    async def apply(self, job: Job[HelmConfig]) -> Exports:
        renderer = await _renderer(job)
        config, cluster = renderer.config, renderer.cluster
        # After a restart, the job goes on with its rollback, and does not try the failed revision again.
        if failure := cluster.notes.pop(_FAILURE, {}).get(job.id):
            raise BadInput(failure)
        only_adopts = await pass_gate(cluster, config, partial(_preview, renderer))
        release, stored = await due_revision(cluster, config, renderer.chart), Release.stored_in(cluster)
        if stored and (stored.inputs, stored.revision) != (release.inputs, release.revision):
            await wait_for_started_hook(job, cluster)
        definitions, from_values = await _crds_and_exports(renderer, release)
        for definition in definitions:
            await untracked.share(cluster.context, definition, _updates_crds(config, release))
        release = await rendered(release, renderer)
        # The revision is stored with the inventory, or before the first hook, which saves a write.
        release.note_in(cluster)
        job.inputs.skips_first_check = not config.follows_inputs
        try:
            return from_values | await _install(job, cluster, release, only_adopts)
        except Exception:
            # A rollback and the next attempt must find the revision, however early it has failed.
            await cluster.save()
            raise

    async def roll_back(self, job: Job[HelmConfig]) -> str | None:
        config = job.config
        await argo_sync.after_failure(job)
        if not any(config.options_for(upgrade).atomic for upgrade in (False, True)):
            return None
        cluster = await Cluster.open(job)
        release = Release.stored_in(cluster)
        if release and release.pending and config.options_for(release.upgrade).atomic:
            cluster.notes[_FAILURE] = {job.id: job.failure}
            await wait_for_started_hook(job, cluster)
            # A release that Helm has failed to install was there before, too.
            if not release.previous and not release.upgrade and not await recorded_by_helm(cluster, config):
                options = ApplyOptions(deletion_groups_during_update=config.deletion_groups)
                await Rollout(cluster, options, "default").restore([])
                del cluster.notes["release"], cluster.notes[_FAILURE]
                await cluster.save()
                return "the release was uninstalled, because `atomic` is set"
            if not release.previous or not release.previous.has_objects:
                return "`atomic` is set, but no revision that has succeeded is stored to roll back to"
            release = await restored(release, release.previous).store(cluster)
        if not release or not (release.rolling_back or job.id in cluster.notes.get(_FAILURE, {})):
            return None
        if release.rolling_back:
            await run_hooks(job, cluster, Release, "pre-rollback")
            rollout = Rollout(cluster, _rollback_options(config, release), release.namespace)
            await rollout.restore(_applied_of(cluster, config, release))
            await run_hooks(job, cluster, Release, "post-rollback")
            await _finish(cluster)
        return f"the release was rolled back to revision {release.revision}, because `atomic` is set"

    async def monitor(self, job: MonitorJob[HelmConfig]) -> None:
        config = job.config
        if not (Cluster.needs_checks(job, config.for_objects) or config.follows_inputs):
            return
        cluster = await Cluster.as_left(job)
        if not (release := Release.stored_in(cluster)):
            return
        references = await References.read(job, config.references)
        if references.differ_from(cluster) or await has_new_version(job, cluster.notes.get(_CHART)):
            await job.inputs_changed()
            return
        await references.watch(job)
        await cluster.check_drift(
            _applied_of(cluster, config, release),
            config.for_objects,
            release.namespace,
            release.may_hold_secrets,
        )

    async def health(self, job: MonitorJob[HelmConfig]) -> list[Problem] | None:
        config, cluster = job.config, await Cluster.as_left(job)
        release = Release.stored_in(cluster)
        status = job.check.item.status
        is_atomic = any(config.options_for(upgrade).atomic for upgrade in (False, True))
        if release and is_atomic and status.phase == "Failed" and not status.awaits_readiness:
            return await cluster.problems(_rollback_options(config, release), release.namespace)
        return await cluster.problems(config.for_objects, config.namespace)

    async def preview(self, job: PreviewJob[HelmConfig]) -> Preview:
        renderer = await _renderer(job)
        return await _preview(renderer, renderer.cluster)

    async def preview_without_secrets(self, job: PreviewJob[HelmConfig]) -> tuple[Object, ...]:
        return await (await _renderer(job)).render_without_lookups()

    async def preview_delete(self, job: PreviewJob[HelmConfig]) -> Preview:
        if not (cluster := await Cluster.if_used(job)):
            return Preview()
        release, changes = Release.stored_in(cluster), (await cluster.preview_delete()).changes
        hooks = (
            preview_hooks(job, release, "pre-delete", "post-delete") if release and release.installed else []
        )
        return Preview([*hooks, *argo_sync.preview_delete(cluster), *changes])

    async def prune(self, job: Job[HelmConfig]) -> None:
        if cluster := await Cluster.if_used(job):
            await cluster.prune()

    async def delete(self, job: Job[HelmConfig]) -> None:
        if not (cluster := await Cluster.if_used(job)):
            return

        async def begin() -> None:
            if not (release := Release.stored_in(cluster)) or not release.uninstalling:
                await wait_for_started_hook(job, cluster)
            # The hooks of a release that never came up could not work, and would block its removal.
            if release and release.installed:
                await release.store(cluster, uninstalling=True)
                await run_hooks(job, cluster, Release, "pre-delete")
            await argo_sync.before_delete(cluster)

        if is_newly_taken_over(cluster):
            await adopt_taken_over(cluster, job.config)
        await cluster.delete(begin)
        await discard_taken_over_records(cluster)
        if (release := Release.stored_in(cluster)) and release.uninstalling:
            await run_hooks(job, cluster, Release, "post-delete")
        await argo_sync.after_delete(cluster)


async def _preview(renderer: Renderer, cluster: Cluster) -> Preview:
    renderer, config, job = replace(renderer, cluster=cluster), renderer.config, cluster.job
    release = await due_revision(cluster, config, renderer.chart)
    definitions, from_values = await _crds_and_exports(renderer, release)
    namespace = untracked.namespace_named(config.namespace)
    besides = await preview_shared(cluster, namespace) if config.create_namespace else []
    missing = []
    for definition in definitions:
        if changes := await preview_shared(cluster, definition, _updates_crds(config, release)):
            besides += changes
            missing.append(definition)
    release = await rendered(release, replace(renderer, missing_crds=missing))
    besides += preview_hooks(job, release, f"pre-{release.step}", f"post-{release.step}", "test")
    options = _options(config, release)
    await adopt_continued(cluster, config)
    manifests = manifests_of(release.objects, config.syncs_like_argo_cd)
    sync = await due_sync(cluster, config, manifests, config.namespace)
    manifests = without_hooks(manifests, config, sync)
    await wait_for_argo_cd(cluster, config, manifests, config.namespace)
    found = await preview_rollout(cluster, manifests, options, config.namespace, besides)
    found = await completed(found, cluster, config, sync)
    shown = [
        replace(change, before=without_marks(change.before), after=without_marks(change.after))
        for change in found.changes
    ]
    return Preview(shown, from_values | (found.exports or {}))


async def _install(job: Job[HelmConfig], cluster: Cluster, release: Release, only_adopts: bool) -> Exports:
    config = job.config
    manifests = manifests_of(release.objects, config.syncs_like_argo_cd)
    sync = await due_sync(cluster, config, manifests, config.namespace)
    if config.create_namespace:
        await untracked.share(cluster.context, untracked.namespace_named(config.namespace))
    await run_hooks(job, cluster, Release, f"pre-{release.step}")
    post, asked = f"post-{release.step}", config.options_for(release.upgrade)

    async def once_ready() -> None:
        await run_hooks(job, cluster, Release, post)
        await adopt_continued(cluster, config)
        # Only a revision that is still pending can be rolled back.
        if asked.atomic:
            await run_hooks(job, cluster, Release, "test")
        await _finish(cluster)

    rollout = Rollout(
        cluster,
        _options(config, release),
        config.namespace,
        once_ready=once_ready,
        while_unready=None if asked.wait or asked.atomic else lambda: _try_early(job, cluster, post),
        restorable=asked.atomic,
    )
    exports = await run_sync(
        cluster, sync.as_done() if sync and only_adopts else sync, rollout, config, manifests
    )
    await run_hooks(job, cluster, Release, "test")
    return exports


def _applied_of(cluster: Cluster, config: HelmConfig, release: Release) -> list[Manifest]:
    sync = Sync.stored_in(cluster)
    return without_hooks(
        manifests_of(release.objects, bool(sync) and config.syncs_like_argo_cd), config, sync
    )


async def _try_early(job: Job[HelmConfig], cluster: Cluster, phase: str) -> str:
    """Runs the post hooks before the objects are ready, and returns why that has failed, if it has.

    A workload may need a hook, as in a chart for plain `helm install`. Or the hook may need the workload, as
    in a chart for `--wait`. It then fails here, and runs again once the objects are ready.
    """
    try:
        await run_hooks(job, cluster, Release, phase, early=True)
    except HookFailed as error:
        return f"{error}. It runs again once the objects are ready"
    release = Release.stored_in(cluster)
    # Helm would now count the release as installed, even if it has no hooks.
    if release and not release.installed and phase not in release.finished_hooks:
        await release.store(cluster, finished_hooks=(*release.finished_hooks, phase))
    return ""


async def _finish(cluster: Cluster) -> None:
    if release := Release.stored_in(cluster):
        await release.store(cluster, installed=True, pending=False, previous=None, rolling_back=False)


def _options(config: HelmConfig, release: Release) -> HelmConfig:
    recreate = config.recreate or config.options_for(release.upgrade).force
    return config.for_objects.model_copy(update={"recreate": recreate})


def _rollback_options(config: HelmConfig, release: Release) -> HelmConfig:
    """Leaves out the exports and checks that may name objects which only the failed revision has."""
    names = {"", *(obj["metadata"]["name"] for obj in release.objects)}
    checks = config.readiness_checks
    cel = tuple(check for check in checks.cel if all(obj.name in names for obj in check.objects))
    changes = {
        "recreate": config.recreate or config.options_for(upgrade=True).force,
        "readiness_checks": checks.model_copy(update={"custom": (), "cel": cel}),
        "exports": config.exports.model_copy(update={"exports": ()}),
    }
    return config.model_copy(update=changes)


async def _crds_and_exports(renderer: Renderer, release: Release) -> tuple[list[Object], Exports]:
    """Returns the objects to apply from crds/, and the exports that read the chart's values."""
    exports = [export for export in renderer.config.all_exports if not export.from_resource]
    if not exports and not renderer.chart.has_crds:
        return [], {}
    definitions, values = await renderer.crds_and_values(release.upgrade)
    placed = [obj | {"metadata": {"namespace": release.namespace} | obj["metadata"]} for obj in definitions]
    for definition in placed:
        renderer.cluster.leave(definition)
    if renderer.config.options_for(release.upgrade).crds == "Skip":
        placed = []
    return placed, {
        export.key: value_at(export.json_path, {"Values": values}, "the values") for export in exports
    }


def _updates_crds(config: HelmConfig, release: Release) -> bool:
    return config.options_for(release.upgrade).crds == "CreateReplace"


async def _renderer(job: Job[HelmConfig]) -> Renderer:
    """Gathers the inputs, notes what they were for the monitor, and adopts what another tool has left."""
    store = ChartsInMemory(job, job.config.chart.plain_http)
    references = await References.read(job, job.config.references)
    config, chart = await with_all_values(job, await fetch_chart(job, store), references)
    cluster = await Cluster.open(job)
    references.note_in(cluster)
    if config.polls_chart:
        cluster.notes[_CHART] = store.digest
    if config.create_namespace:
        cluster.leave(untracked.namespace_named(config.namespace))
    await take_over_from_flux(job, cluster)
    await adopt_taken_over(cluster, config)
    return Renderer(cluster, config, chart, job.scratch())
