"""The steps of a Helm item's jobs: apply, monitor, preview, prune and delete."""

import asyncio
import base64
from pathlib import Path
from typing import Any, Literal

from landscaper.sdk import (
    BadInput,
    ChartStore,
    Cluster,
    Deployer,
    Exports,
    Job,
    Manifest,
    MonitorJob,
    Preview,
    PreviewJob,
    parse_yaml,
    value_at,
)
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.helm.hooks import annotation, is_hook, preview_hooks, run_hooks
from landscaper_deployers.helm.release import Release, inputs_digest
from landscaper_deployers.helm.rendering import Renderer


class HelmDeployer(Deployer[HelmConfig]):
    type = "landscaper.gardener.cloud/helm"

    async def apply(self, job: Job[HelmConfig]) -> Exports:
        config, chart = job.config, await _chart(job)
        from_values = await asyncio.to_thread(_exports_from_values, chart, config)
        cluster = await Cluster.open(job)
        release = await _release(Renderer(cluster, config, chart, job.scratch()))
        await release.store(cluster)
        if config.create_namespace:
            await cluster.share(_namespace(config))
        step = "upgrade" if release.upgrade else "install"
        await run_hooks(job, cluster, f"pre-{step}")

        async def finish() -> None:
            await run_hooks(job, cluster, f"post-{step}")
            await (
                (Release.stored_in(cluster) or release).model_copy(update={"installed": True}).store(cluster)
            )

        return from_values | await cluster.apply(
            _manifests(release), _options(config), config.namespace, finish
        )

    async def monitor(self, job: MonitorJob[HelmConfig]) -> None:
        if job.config.drift != "ignore":
            cluster = await Cluster.as_left(job)
            if release := Release.stored_in(cluster):
                await cluster.monitor(_manifests(release), _options(job.config), release.namespace)

    async def preview(self, job: PreviewJob[HelmConfig]) -> Preview:
        config, chart = job.config, await _chart(job)
        cluster = await Cluster.open(job)
        renderer = Renderer(cluster, config, chart, job.scratch(), previewed_crds=[])
        release = await _release(renderer)
        besides = await cluster.preview_share(_namespace(config)) if config.create_namespace else []
        for definition in renderer.previewed_crds or ():
            besides += await cluster.preview_share(definition, update=True)
        step = "upgrade" if release.upgrade else "install"
        besides += preview_hooks(release, f"pre-{step}", f"post-{step}")
        found = await cluster.preview(_manifests(release), _options(config), config.namespace, besides)
        from_values = await asyncio.to_thread(_exports_from_values, chart, config)
        return Preview(found.changes, from_values | (found.exports or {}))

    async def preview_delete(self, job: PreviewJob[HelmConfig]) -> Preview:
        if not (cluster := await Cluster.if_used(job)):
            return Preview()
        release, changes = Release.stored_in(cluster), (await cluster.preview_delete()).changes
        hooks = preview_hooks(release, "pre-delete", "post-delete") if release and release.installed else []
        return Preview([*hooks, *changes])

    async def prune(self, job: Job[HelmConfig]) -> None:
        if cluster := await Cluster.if_used(job):
            await cluster.prune()

    async def delete(self, job: Job[HelmConfig]) -> None:
        if not (cluster := await Cluster.if_used(job)):
            return

        async def begin() -> None:
            # The hooks of a release that never came up could not work, and would block its removal.
            if (release := Release.stored_in(cluster)) and release.installed:
                await release.model_copy(update={"uninstalling": True}).store(cluster)
                await run_hooks(job, cluster, "pre-delete")

        await cluster.delete(begin)
        if (release := Release.stored_in(cluster)) and release.uninstalling:
            await run_hooks(job, cluster, "post-delete")


def _manifests(release: Release) -> list[Manifest]:
    return [Manifest(manifest=obj, policy=_policy(obj)) for obj in release.objects]


def _policy(obj: dict[str, Any]) -> Literal["ignore", "keep", "manage"]:
    """Hooks are applied by `run_hooks`. They are listed so that an object that becomes one is not pruned."""
    if is_hook(obj):
        return "ignore"
    return "keep" if "keep" in annotation(obj, "helm.sh/resource-policy") else "manage"


def _options(config: HelmConfig) -> HelmConfig:
    from_objects = tuple(each for each in config.all_exports if each.from_resource)
    return config.model_copy(update={"exports": config.exports.model_copy(update={"exports": from_objects})})


def _exports_from_values(chart: Path, config: HelmConfig) -> Exports:
    exports = [each for each in config.all_exports if not each.from_resource]
    values = {"Values": _all_values(chart, config)} if exports else {}
    return {each.key: value_at(each.json_path, values, "the values") for each in exports}


def _namespace(config: HelmConfig) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": config.namespace}}


async def _chart(job: Job[HelmConfig]) -> Path:
    chart, source = job.config.chart, await job.source()
    if chart.from_resource:
        raise BadInput("chart.fromResource is not supported; use chart.resourceRef")
    if sum(map(bool, (source, chart.ref, chart.resource_ref, chart.helm_chart_repo, chart.archive))) != 1:
        raise BadInput(
            "give exactly one of chart.ref, .resourceRef, .helmChartRepo, .archive and the item's source"
        )
    store = ChartStore(job, chart.plain_http)
    if source:
        return source.folder
    if chart.resource_ref:
        return await store.from_resource(chart.resource_ref)
    if listed := chart.helm_chart_repo:
        return await store.from_repository(
            listed.helm_chart_repo_url, listed.helm_chart_name, listed.helm_chart_version
        )
    if not chart.archive:
        return await store.from_registry(chart.ref)
    if chart.archive.remote:
        return await store.from_url(chart.archive.remote.url)
    try:
        archive = base64.b64decode(chart.archive.raw)
    except ValueError:
        raise BadInput("chart.archive.raw is not base64") from None
    return await store.from_archive(archive)


async def _release(renderer: Renderer) -> Release:
    """Returns the release to apply: a new rendering, or the stored one if rendering is not repeatable."""
    cluster, config = renderer.cluster, renderer.config
    inputs, stored = (
        await asyncio.to_thread(inputs_digest, renderer.chart, config),
        Release.stored_in(cluster),
    )
    if stored and stored.inputs == inputs and not stored.uninstalling:
        # A new rendering picks up changes in the cluster. But if the chart renders differently each time,
        # using it would change generated passwords.
        fresh = tuple(await renderer.render(stored.upgrade))
        repeatable = fresh == stored.objects or fresh == tuple(await renderer.render(stored.upgrade))
        return stored.model_copy(update={"objects": fresh}) if repeatable else stored
    installed = stored.installed if stored else await _was_installed_by_helm(cluster, config)
    objects = tuple(await renderer.render(installed))
    return Release(
        inputs=inputs, namespace=config.namespace, upgrade=installed, objects=objects, installed=installed
    )


async def _was_installed_by_helm(cluster: Cluster, config: HelmConfig) -> bool:
    return bool(
        await cluster.find("v1", "Secret", config.namespace, f"owner=helm,status=deployed,name={config.name}")
    )


def _all_values(chart: Path, config: HelmConfig) -> Any:
    defaults = chart / "values.yaml"
    return _merged(
        parse_yaml(defaults.read_bytes(), defaults.name) if defaults.is_file() else {}, config.values
    )


def _merged(default: Any, given: Any) -> Any:
    if not isinstance(default, dict) or not isinstance(given, dict):
        return given
    return default | {key: _merged(default.get(key), value) for key, value in given.items()}
