from landscaper.sdk import ApplyOptions, BadInput, Cluster, Deployer, Exports, Job, Manifest
from landscaper_deployers.manifest.folders import objects_in


class ManifestConfig(ApplyOptions):
    manifests: tuple[Manifest, ...] | None = None
    """Objects, besides those of the item's `source`. To have none at all, give an empty list."""
    namespace: str = "default"
    """For objects that name none."""


class ManifestDeployer(Deployer[ManifestConfig]):
    type = "landscaper.gardener.cloud/kubernetes-manifest"

    async def apply(self, job: Job[ManifestConfig]) -> Exports:
        source, given = await job.source(), job.config.manifests
        # A misspelt field must not read as "nothing", and have everything pruned.
        if not source and given is None:
            raise BadInput("config.manifests is missing, and the item has no source")
        from_files = (
            [Manifest(manifest=obj) for obj in await objects_in(source, job.scratch())] if source else []
        )
        cluster = await Cluster.open(job)
        return await cluster.apply([*(given or ()), *from_files], job.config, job.config.namespace)

    async def prune(self, job: Job[ManifestConfig]) -> None:
        if cluster := await Cluster.if_used(job):
            await cluster.prune()

    async def delete(self, job: Job[ManifestConfig]) -> None:
        if cluster := await Cluster.if_used(job):
            await cluster.delete()
