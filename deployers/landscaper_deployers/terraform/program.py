"""Runs OpenTofu, or Terraform if OpenTofu is not installed."""

import asyncio
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from landscaper.sdk import BadInput, Job, TryAgain, run_program
from landscaper_deployers.terraform.backend import Backend, CopiedBackend
from landscaper_deployers.terraform.config import TerraformConfig, environment_of
from landscaper_deployers.terraform.plans import Plan

# The operator's settings for mirrors and the provider cache.
_INHERITED = ("TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR", "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE")
_GRACE_SECONDS = 60
_AT_ONCE = asyncio.Semaphore(8)
# The provider cache is not safe for two runs of `init` at a time.
_ONE_INIT = asyncio.Semaphore(1 if "TF_PLUGIN_CACHE_DIR" in os.environ else 8)


@dataclass(frozen=True)
class Terraform:
    backend: Backend
    folder: Path
    home: Path
    environment: dict[str, str]

    @classmethod
    async def initialized(
        cls, job: Job[Any], folder: Path, config: TerraformConfig, on_copy: bool = False
    ) -> Self:
        settings = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        quiet = {"TF_IN_AUTOMATION": "1", "CHECKPOINT_DISABLE": "1"}
        terraform = cls(
            (CopiedBackend if on_copy else Backend)(job),
            folder,
            job.scratch(),
            await environment_of(job, config) | settings | quiet,
        )
        (terraform.home / "variables.tfvars.json").write_text(json.dumps(config.variables))
        await terraform.backend.prepare()
        await terraform._point_at_backend()
        async with _ONE_INIT:
            await terraform._run("init", "-input=false", "-lock=false")
        return terraform

    async def plan(self, destroy: bool) -> Plan:
        variables, saved = self.home / "variables.tfvars.json", self.home / "saved.plan"
        flags = f"-var-file={variables}", f"-out={saved}", *["-destroy"] * destroy
        await self.backend.locked(lambda: self._run("plan", "-input=false", "-lock=false", *flags))
        return Plan.parse(await self._run("show", "-json", str(saved)))

    async def apply_saved_plan(self) -> None:
        """Applies the plan that `plan` has saved. The caller must hold the lock."""
        # A token may have expired while the plan waited for approval.
        await self._point_at_backend()
        await self._run("apply", "-input=false", "-lock=false", str(self.home / "saved.plan"))

    async def outputs(self) -> dict[str, Any]:
        return {
            name: output["value"] for name, output in json.loads(await self._run("output", "-json")).items()
        }

    async def _point_at_backend(self) -> None:
        # An override file replaces whatever backend the module names, and the last by name wins.
        (self.folder / "zz_landscaper_override.tf.json").write_text(
            json.dumps(await self.backend.settings(self.home))
        )

    async def _run(self, command: str, *flags: str) -> bytes:
        program = "terraform" if not shutil.which("tofu") and shutil.which("terraform") else "tofu"
        async with _AT_ONCE:
            ran = await run_program(
                [program, command, "-no-color", *flags],
                self.home,
                folder=self.folder,
                environment=self.environment,
                network=True,
                grace=_GRACE_SECONDS,
            )
        if not ran.status:
            return ran.output
        raise _error_from(f"{program} {command}", ran.status, ran.errors.replace(f"{self.home}/", ""))


def _error_from(command: str, status: int, stderr: str) -> TryAgain | BadInput:
    # Terraform offers only text here: its diagnostics have no codes. No other code reads that text.
    lines = [line.rstrip() for line in stderr[max(stderr.find("Error: "), 0) :].splitlines() if line.strip()]
    message = f"{command}: " + ("\n".join(lines) or f"status {status}")
    transient = r"Saved plan is stale|connection refused|i/o timeout|no such host|TLS handshake timeout"
    return (TryAgain if re.search(transient, message) else BadInput)(message)
