"""The steps of a Terraform item's jobs: apply, delete, monitor and preview."""

import asyncio
from dataclasses import replace

from landscaper.sdk import (
    Archives,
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
from landscaper_deployers.terraform.modules import (
    complete_record,
    current_module,
    last_applied,
    module_texts,
    save_record,
)
from landscaper_deployers.terraform.plans import Plan


class TerraformDeployer(Deployer[TerraformConfig]):
    type = "landscaper.gardener.cloud/terraform"

    async def apply(self, job: Job[TerraformConfig]) -> Exports:
        module = await current_module(job)
        files = await asyncio.to_thread(module.files)
        async with Backend.open(job, module) as backend:
            plan = await backend.plan(destroy=False)
            backend.check_room_for(plan)
            await _check_and_approve(job, plan)
            await save_record(job, module, files)
            outputs = await backend.apply()
        job.mark_sensitive(*plan.sensitive_outputs)
        job.provider_status = backend.provider_status
        return outputs

    async def delete(self, job: Job[TerraformConfig]) -> None:
        if await holds_resources(job):
            module = await last_applied(job, destroy=True)
            async with Backend.open(job, module) as backend:
                plan = await backend.plan(destroy=True)
                if plan.destructive and module.config.approval != "never":
                    await job.require_approval(plan.summary, destroys=plan.destructive)
                await backend.apply()
        await TerraformState.of(job).discard()
        await Archives.of(job).keep_only(())

    async def monitor(self, job: MonitorJob[TerraformConfig]) -> None:
        await complete_record(job)
        if job.config.drift == "ignore" or not job.is_due(job.config.drift_interval):
            return
        module = await last_applied(job, destroy=False)
        async with Backend.open(job, module) as backend:
            plan = await backend.plan(destroy=False)
        findings = plan.summary if plan.changes else ""
        if not findings and (outputs := plan.changed_outputs(await job.exports())):
            findings = f"these outputs have changed: {', '.join(outputs)}"
        if findings and module.config.drift == "repair":
            await job.request_job(findings)
        else:
            await job.report_drift(findings)

    async def preview(self, job: PreviewJob[TerraformConfig]) -> Preview:
        plan = await preview_plan(job, await current_module(job), destroy=False)
        await _check_and_approve(job, plan)
        job.mark_sensitive(*plan.sensitive_outputs)
        return plan.preview

    async def preview_without_secrets(self, job: PreviewJob[TerraformConfig]) -> list[str]:
        """A plan with placeholders would send false credentials to providers, so only the code is known."""
        return await module_texts(job)

    async def preview_delete(self, job: PreviewJob[TerraformConfig]) -> Preview:
        current = await TerraformState.of(job).read()
        if current.is_empty if current else not await has_applied_elsewhere(job):
            return Preview()
        module = await last_applied(job, destroy=True)
        plan = await preview_plan(job, module, destroy=True)
        if plan.destructive and module.config.approval != "never":
            await job.require_approval(plan.summary, destroys=plan.destructive)
        return replace(plan.preview, destroys=plan.summary if plan.destructive else "")


async def _check_and_approve(job: Job[TerraformConfig], plan: Plan) -> None:
    config = job.config
    # Terraform only warns about a misspelt variable, and uses the default of the one that was meant.
    if unknown := sorted(config.variables.keys() - set(plan.variables)):
        raise BadInput(
            f'the module has no variable "{unknown[0]}", only: {", ".join(plan.variables) or "none"}'
        )
    if plan.changes and config.approval == "always":
        await job.require_approval(plan.summary, "Plan", plan.destructive)
    elif plan.destructive and config.approval == "destructive":
        await job.require_approval(plan.summary, destroys=plan.destructive)
