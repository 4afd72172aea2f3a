"""The steps of a Terraform item's jobs: apply, delete, monitor and preview."""

from dataclasses import replace

from landscaper.sdk import BadInput, Deployer, Exports, Job, MonitorJob, Preview, PreviewJob
from landscaper_deployers.terraform.backend import Backend
from landscaper_deployers.terraform.config import TerraformConfig
from landscaper_deployers.terraform.modules import current_module, last_applied, record_of
from landscaper_deployers.terraform.plans import Plan
from landscaper_deployers.terraform.program import Terraform


class TerraformDeployer(Deployer[TerraformConfig]):
    type = "landscaper.gardener.cloud/terraform"

    async def apply(self, job: Job[TerraformConfig]) -> Exports:
        config = job.config
        module = await current_module(job, config)
        record = record_of(module, config)
        terraform = await Terraform.initialized(job, module.folder, config)
        await _check_and_approve(job, await terraform.plan(destroy=False))
        await job.state.save(record)
        await _apply(job, terraform)
        job.provider_status = {"stateSecret": terraform.backend.secret}
        return await terraform.outputs()

    async def delete(self, job: Job[TerraformConfig]) -> None:
        backend = Backend(job)
        if not await backend.is_empty():
            module, config = await last_applied(job)
            terraform = await Terraform.initialized(job, module.folder, config)
            plan = await terraform.plan(destroy=True)
            if plan.destructive and config.approval != "never":
                await job.require_approval(plan.summary)
            await _apply(job, terraform)
        await backend.discard()

    async def monitor(self, job: MonitorJob[TerraformConfig]) -> bool:
        if job.config.drift == "ignore":
            return False
        await job.next_interval(job.config.drift_interval)
        module, config = await last_applied(job)
        plan = await (await Terraform.initialized(job, module.folder, config)).plan(destroy=False)
        repairs = plan.changes and config.drift == "repair"
        await (job.request_job if repairs else job.report_drift)(plan.summary if plan.changes else "")
        return True

    async def preview(self, job: PreviewJob[TerraformConfig]) -> Preview:
        module = await current_module(job, job.config)
        terraform = await Terraform.initialized(job, module.folder, job.config, on_copy=True)
        plan = await terraform.plan(destroy=False)
        await _check_and_approve(job, plan)
        return plan.preview

    async def preview_delete(self, job: PreviewJob[TerraformConfig]) -> Preview:
        if await Backend(job).is_empty():
            return Preview()
        module, config = await last_applied(job)
        plan = await (await Terraform.initialized(job, module.folder, config, on_copy=True)).plan(
            destroy=True
        )
        if plan.destructive and config.approval != "never":
            await job.require_approval(plan.summary)
        return replace(plan.preview, destroys=plan.summary if plan.destructive else "")


async def _check_and_approve(job: Job[TerraformConfig], plan: Plan) -> None:
    config = job.config
    # Terraform only warns about a misspelt variable, and uses the default of the one that was meant.
    if unknown := sorted(config.variables.keys() - set(plan.variables)):
        raise BadInput(
            f'the module has no variable "{unknown[0]}", only: {", ".join(plan.variables) or "none"}'
        )
    if plan.changes and config.approval == "always":
        await job.require_approval(plan.summary, "Plan")
    elif plan.destructive and config.approval == "destructive":
        await job.require_approval(plan.summary)


async def _apply(job: Job[TerraformConfig], terraform: Terraform) -> None:
    async def apply_uninterrupted() -> None:
        async with job.uninterruptible():
            job.progress("applying the plan")
            await terraform.apply_saved_plan()

    await terraform.backend.locked(apply_uninterrupted)
