"""The steps of a manifest item's jobs: apply, monitor, preview, prune and delete."""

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
from landscaper_deployers.manifest.config import ManifestConfig
from landscaper_deployers.manifest.folders import objects_in, overlaid

# The source's objects are stored with the inventory under this key, so drift repair needs no remote. A source
# above the size limit is fetched and built again. So is one with encrypted files, which tells what to mask.
_FILES = "files"
_MAX_STORED_SIZE = 512 * 2**10


class ManifestDeployer(Deployer[ManifestConfig]):
    type = "landscaper.gardener.cloud/kubernetes-manifest"
    defers_pickup = True

    async def apply(self, job: Job[ManifestConfig]) -> Exports:
        from_files, holds_secrets = await _from_files(job)
        cluster = await Cluster.open(job)
        cluster.notes.pop(_FILES, None)
        if from_files and not holds_secrets and len(json.dumps(from_files)) <= _MAX_STORED_SIZE:
            cluster.notes[_FILES] = from_files
        return await cluster.apply(
            _manifests(job, from_files), _options(job.config, from_files), job.config.namespace
        )

    @MonitorJob._resumable
    async def monitor(self, job: MonitorJob[ManifestConfig]) -> None:
        if job.config.drift != "ignore":
            cluster = await Cluster.as_left(job)
            from_files = cluster.notes.get(_FILES) or (await _from_files(job))[0]
            await cluster.monitor(_manifests(job, from_files), job.config, job.config.namespace)

    async def preview(self, job: PreviewJob[ManifestConfig]) -> Preview:
        manifests = _manifests(job, (await _from_files(job))[0])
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


async def _from_files(job: Job[ManifestConfig]) -> tuple[list[dict[str, Any]], bool]:
    """Returns the source's objects, and whether some were decrypted."""
    source = await job.source(decrypt=False)
    # A misspelt field must not read as "nothing", and have everything pruned.
    if not source and job.config.manifests is None:
        raise BadInput("config.manifests is missing, and the item has no source")
    options = job.config.from_source
    objects = await objects_in(source, job.scratch(), options.drop_fields) if source else []
    objects = [obj for obj in objects if obj["apiVersion"].rpartition("/")[0] not in options.skip_groups]
    if objects and options.kustomize:
        objects = await overlaid(objects, options.kustomize, job.scratch())
    return objects, bool(source and source.holds_secrets)


def _manifests(job: Job[ManifestConfig], from_files: list[dict[str, Any]]) -> list[Manifest]:
    given, policy = list(job.config.manifests or ()), job.config.from_source.policy
    return given + [
        Manifest(manifest=obj, policy="ignore" if policy == "observe" else policy) for obj in from_files
    ]


def _options(config: ManifestConfig, from_files: list[dict[str, Any]]) -> ApplyOptions:
    if config.from_source.policy != "observe" or not from_files:
        return config
    objects = [
        {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
        | {field: obj["metadata"].get(field) or "" for field in ("name", "namespace")}
        for obj in from_files
    ]
    checks = config.readiness_checks.to_json()
    observing = checks | {"cel": [*checks.get("cel", ()), {"objects": objects}]}
    return config.model_copy(update={"readiness_checks": config.readiness_checks.model_validate(observing)})
