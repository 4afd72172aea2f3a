"""The mock deployer, for trying out blueprints. It deploys nothing, and ends as its configuration says."""

import asyncio
from typing import Any, Literal

from landscaper.apply.model.options import ProviderConfig
from landscaper.sdk import BadInput, Deployer, Exports, Job, Preview, PreviewJob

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


class MockDeployer(Deployer[MockConfig]):
    type = "landscaper.gardener.cloud/mock"

    async def apply(self, job: Job[MockConfig]) -> Exports | None:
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

    async def preview(self, job: PreviewJob[MockConfig]) -> Preview:
        return Preview(exports=job.config.export or {})

    async def preview_delete(self, job: PreviewJob[MockConfig]) -> Preview:
        return Preview()
