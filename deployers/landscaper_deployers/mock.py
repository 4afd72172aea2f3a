"""Deploys nothing, and ends as its configuration says. It is for trying out blueprints."""

import asyncio
from typing import Any, Literal

from landscaper.sdk import BadInput, Config, Deployer, Exports, Job, Preview, PreviewJob

Phase = Literal["Init", "Progressing", "Succeeded", "Failed"]


class MockConfig(Config):
    api_version: str = ""
    """Accepted for Landscaper's files."""
    kind: str = ""
    """ProviderConfiguration."""
    phase: Phase | None = None
    """How the job ends; by default Succeeded. With Init or Progressing it runs into its timeout."""
    initial_phase: Phase | None = None
    """The same, unless `phase` is given."""
    provider_status: dict[str, Any] | None = None
    """Goes into the item's status."""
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
