"""Applies Kubernetes objects that are given in the item itself."""

from landscaper.sdk import (
    ApplyOptions,
    Deployer,
    Exports,
    Job,
    Manifest,
    apply_objects,
    delete_objects,
    prune_objects,
)


class ManifestConfig(ApplyOptions):
    manifests: tuple[Manifest, ...]
    """The objects. To have none, give an empty list."""


class ManifestDeployer(Deployer[ManifestConfig]):
    type = "landscaper.gardener.cloud/kubernetes-manifest"

    async def apply(self, job: Job[ManifestConfig]) -> Exports:
        return await apply_objects(job, job.config.manifests, job.config)

    async def prune(self, job: Job[ManifestConfig]) -> None:
        await prune_objects(job)

    async def delete(self, job: Job[ManifestConfig]) -> None:
        await delete_objects(job)
