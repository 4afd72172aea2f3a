import json
from typing import Any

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
)
from landscaper_deployers.manifest.folders import objects_in

# Drift is repaired from this note, so it needs no remote. A larger source is fetched and built again.
_FILES = "files"
_REMEMBERED_SIZE = 512 * 2**10


class ManifestConfig(ApplyOptions):
    manifests: tuple[Manifest, ...] | None = None
    """Objects, besides those of the item's `source`. To have none at all, give an empty list."""
    namespace: str = "default"
    """For objects that name none."""


class ManifestDeployer(Deployer[ManifestConfig]):
    type = "landscaper.gardener.cloud/kubernetes-manifest"

    async def apply(self, job: Job[ManifestConfig]) -> Exports:
        from_files = await _from_files(job)
        cluster = await Cluster.open(job)
        cluster.notes.pop(_FILES, None)
        if from_files and len(json.dumps(from_files)) <= _REMEMBERED_SIZE:
            cluster.notes[_FILES] = from_files
        return await cluster.apply(_manifests(job, from_files), job.config, job.config.namespace)

    async def monitor(self, job: MonitorJob[ManifestConfig]) -> None:
        if job.config.drift != "ignore":
            cluster = await Cluster.as_left(job)
            from_files = cluster.notes.get(_FILES) or await _from_files(job)
            await cluster.monitor(_manifests(job, from_files), job.config, job.config.namespace)

    async def preview(self, job: PreviewJob[ManifestConfig]) -> Preview:
        manifests = _manifests(job, await _from_files(job))
        return await (await Cluster.open(job)).preview(manifests, job.config, job.config.namespace)

    async def preview_delete(self, job: PreviewJob[ManifestConfig]) -> Preview:
        cluster = await Cluster.if_used(job)
        return await cluster.preview_delete() if cluster else Preview()

    async def prune(self, job: Job[ManifestConfig]) -> None:
        if cluster := await Cluster.if_used(job):
            await cluster.prune()

    async def delete(self, job: Job[ManifestConfig]) -> None:
        if cluster := await Cluster.if_used(job):
            await cluster.delete()


async def _from_files(job: Job[ManifestConfig]) -> list[dict[str, Any]]:
    source = await job.source()
    # A misspelt field must not read as "nothing", and have everything pruned.
    if not source and job.config.manifests is None:
        raise BadInput("config.manifests is missing, and the item has no source")
    return await objects_in(source, job.scratch()) if source else []


def _manifests(job: Job[ManifestConfig], from_files: list[dict[str, Any]]) -> list[Manifest]:
    return [*(job.config.manifests or ()), *(Manifest(manifest=obj) for obj in from_files)]
