"""The mock deployer, for trying out blueprints. It deploys nothing, and ends as its configuration says."""

import asyncio
from typing import Any, Literal

from landscaper.apply.model.options import ProviderConfig
from landscaper.sdk import BadInput, Deployer, Exports, Job, MonitorJob, Preview, PreviewJob, Problem

Phase = Literal["Init", "Progressing", "Succeeded", "Failed"]


class MockConfig(ProviderConfig):
    phase: Phase | None = None
    """How the job ends; by default Succeeded. With Init or Progressing it runs into its timeout."""
    initial_phase: Phase | None = None
    """Is used in place of `phase` if that is not given."""
    provider_status: dict[str, Any] | None = None
    """The `providerStatus` to write into the item's status."""
    export: dict[str, Any] | None = None
    """The item's exports."""
    problems: list[str] | None = None
    """What is wrong after the job. An empty list means Healthy. Without the field, the item has no health."""


class MockDeployer(Deployer[MockConfig]):
    type = "landscaper.gardener.cloud/mock"

    async def apply(self, job: Job[MockConfig]) -> Exports | None:
        job.channel.has_health &= job.config.problems is not None
        phase = job.config.phase or job.config.initial_phase or "Succeeded"
        if phase == "Failed":
            raise BadInput("the configuration asks for the phase Failed")
        if phase != "Succeeded":
            job.progress(f"the configuration asks for the phase {phase}")
            await asyncio.Event().wait()
        job.provider_status = job.config.provider_status
        return job.config.export

    async def delete(self, job: Job[MockConfig]) -> None:
        """There is nothing to remove."""

    async def health(self, job: MonitorJob[MockConfig]) -> list[Problem] | None:
        problems = job.config.problems
        return None if problems is None else [Problem(job.name, "; ".join(problems))] if problems else []

    async def preview(self, job: PreviewJob[MockConfig]) -> Preview:
        return Preview(exports=job.config.export or {})

    async def preview_delete(self, job: PreviewJob[MockConfig]) -> Preview:
        return Preview()
