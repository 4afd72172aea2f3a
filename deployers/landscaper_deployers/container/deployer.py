"""The steps of a container item's jobs: apply, delete, abort and preview."""

from landscaper.sdk import BadInput, Change, Deployer, Exports, Job, Preview, PreviewJob, parse_yaml
from landscaper_deployers.container.config import ContainerConfig
from landscaper_deployers.container.runs import Runs


class ContainerDeployer(Deployer[ContainerConfig]):
    type = "landscaper.gardener.cloud/container"

    async def apply(self, job: Job[ContainerConfig]) -> Exports | None:
        runs = await Runs.of(job)
        await runs.stop_others()
        exports = parse_yaml(await runs.run("RECONCILE"), "EXPORTS_PATH")
        if not isinstance(exports, dict | None):
            raise BadInput("the file EXPORTS_PATH must hold a map, as JSON or YAML")
        return exports

    async def delete(self, job: Job[ContainerConfig]) -> None:
        runs = await Runs.of(job)
        await runs.stop_others()
        if runs.may_have_run:
            await runs.run("DELETE")
        await runs.discard()

    async def abort(self, job: Job[ContainerConfig]) -> None:
        await (await Runs.of(job)).stop_all()

    async def preview(self, job: PreviewJob[ContainerConfig]) -> Preview:
        return Preview([Change("run", f"the image {job.config.image} with RECONCILE")])

    async def preview_delete(self, job: PreviewJob[ContainerConfig]) -> Preview:
        if not (await Runs.of(job)).may_have_run:
            return Preview()
        subject = f"the image {job.config.image} with DELETE"
        return Preview([Change("run", subject)], destroys=f"whatever {subject} removes")
