"""The steps of a Terraform item's jobs: apply, delete, monitor and preview."""

from dataclasses import replace

from landscaper.sdk import (
    BadInput,
    Deployer,
    Exports,
    Job,
    MonitorJob,
    Preview,
    PreviewJob,
    TerraformState,
)
from landscaper_deployers.terraform.backend import (
    Backend,
    has_applied_elsewhere,
    holds_resources,
    preview_plan,
)
from landscaper_deployers.terraform.config import TerraformConfig
from landscaper_deployers.terraform.modules import current_module, last_applied, record_of
from landscaper_deployers.terraform.plans import Plan


class TerraformDeployer(Deployer[TerraformConfig]):
    type = "landscaper.gardener.cloud/terraform"

    async def apply(self, job: Job[TerraformConfig]) -> Exports:
        config = job.config
        module = await current_module(job, config)
        record = record_of(module, config)
        async with Backend.open(job, module, config) as backend:
            plan = await backend.plan(destroy=False)
            backend.check_room_for(plan)
            await _check_and_approve(job, plan)
            await job.state.save(record | {"masked": job.masked})
            outputs = await backend.apply()
        job.provider_status = backend.provider_status
        return outputs

    async def delete(self, job: Job[TerraformConfig]) -> None:
        if await holds_resources(job):
            module, config = await last_applied(job)
            async with Backend.open(job, module, config) as backend:
                plan = await backend.plan(destroy=True)
                if plan.destructive and config.approval != "never":
                    await job.require_approval(plan.summary)
                await backend.apply()
        await TerraformState.of(job).discard()

    async def monitor(self, job: MonitorJob[TerraformConfig]) -> bool:
        if job.config.drift == "ignore":
            return False
        await job.next_interval(job.config.drift_interval)
        module, config = await last_applied(job)
        async with Backend.open(job, module, config) as backend:
            plan = await backend.plan(destroy=False)
        findings = plan.summary if plan.changes else ""
        if not findings and (outputs := plan.changed_outputs(await job.exports())):
            findings = f"these outputs have changed: {', '.join(outputs)}"
        await (job.request_job if findings and config.drift == "repair" else job.report_drift)(findings)
        return True

    async def preview(self, job: PreviewJob[TerraformConfig]) -> Preview:
        module = await current_module(job, job.config)
        plan = await preview_plan(job, module, job.config, destroy=False)
        await _check_and_approve(job, plan)
        return plan.preview

    async def preview_delete(self, job: PreviewJob[TerraformConfig]) -> Preview:
        current = await TerraformState.of(job).read()
        if current.is_empty if current else not await has_applied_elsewhere(job):
            return Preview()
        module, config = await last_applied(job)
        plan = await preview_plan(job, module, config, destroy=True)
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
