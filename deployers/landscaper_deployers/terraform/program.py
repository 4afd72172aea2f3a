"""Runs OpenTofu, or Terraform if OpenTofu is not installed."""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from landscaper.sdk import BadInput, Job, StateFile, TryAgain, run_program
from landscaper_deployers.terraform.config import TerraformConfig, environment_of
from landscaper_deployers.terraform.plans import Plan

# The operator's settings for mirrors and the provider cache.
_INHERITED = ("TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR", "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE")
# An override file replaces whatever backend the module names, and the last by name wins.
_OVERRIDE = "zz_landscaper_override.tf.json"
_QUIET = {"TF_IN_AUTOMATION": "1", "CHECKPOINT_DISABLE": "1"}
# The other commands print the state or the plan, with their sensitive values.
_LOGGED = ("init", "plan", "apply")
_GRACE_SECONDS = 60
# A plan in JSON holds each value up to four times.
_OUTPUT_LIMIT = 8 * StateFile.LIMIT
_AT_ONCE = asyncio.Semaphore(8)
# The provider cache is not safe for two runs of `init` at a time.
_ONE_INIT = asyncio.Semaphore(1 if "TF_PLUGIN_CACHE_DIR" in os.environ else 8)


@dataclass(frozen=True)
class Terraform:
    folder: Path
    home: Path
    environment: dict[str, str]
    log: Callable[[str], None]

    @classmethod
    async def of(cls, job: Job[Any], folder: Path, config: TerraformConfig) -> Self:
        settings = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        terraform = cls(folder, job.scratch(), await environment_of(job, config) | settings, job.log)
        (terraform.home / "variables.tfvars.json").write_text(json.dumps(config.variables))
        return terraform

    async def init_on_file(self, state: Path) -> None:
        await self.init_on("local", {"path": str(state)})

    async def init_on_copy(self, state: StateFile) -> Path:
        """Initializes on a private copy of a state as Terraform has written it, and returns that file."""
        copy = self.home / "copy.tfstate"
        copy.write_bytes(state.for_terraform)
        await self.init_on_file(copy)
        return copy

    async def init_on(self, backend: str, settings: dict[str, Any]) -> None:
        """Initializes another backend than the one that the module declares."""
        (self.folder / _OVERRIDE).write_text(json.dumps({"terraform": {"backend": {backend: {}}}}))
        await self._init(settings)

    async def init_on_own_backend(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Initializes the backend that the module declares, and returns its `type` and its whole `config`."""
        (self.folder / _OVERRIDE).unlink(missing_ok=True)
        initialized = self.folder / ".terraform/terraform.tfstate"
        initialized.unlink(missing_ok=True)
        await self._init(settings)
        backend = {}
        with suppress(FileNotFoundError):
            backend = json.loads(initialized.read_text()).get("backend")
        if not backend:
            raise BadInput("with `backend: module`, the module must have a backend block")
        config = _without_nulls(backend["config"])
        is_temporary = backend["type"] == "local" and not Path(config.get("path", "")).is_absolute()
        if is_temporary or backend["type"] == "inmem":
            raise BadInput(
                f'the module\'s backend "{backend["type"]}" would lose the state when the job ends'
            )
        return {"type": backend["type"], "config": config}

    async def plan(self, destroy: bool, lock: bool = False) -> None:
        flags = f"-out={self.home / 'saved.plan'}", *["-destroy"] * destroy
        await self._run("plan", "-input=false", _lock_flag(lock), *flags)

    async def saved_plan(self) -> Plan:
        return await asyncio.to_thread(
            Plan.parse, await self._run("show", "-json", str(self.home / "saved.plan"))
        )

    async def apply_saved_plan(self, errored: Path, lock: bool = False) -> None:
        """Applies the saved plan. A state that the backend has not taken is moved to `errored`."""
        written = self.folder / "errored.tfstate"
        written.unlink(missing_ok=True)
        try:
            await self._run("apply", "-input=false", _lock_flag(lock), str(self.home / "saved.plan"))
        except BadInput as error:
            if written.exists():
                raise TryAgain(str(error)) from None
            raise
        finally:
            if written.exists():
                shutil.move(written, errored)

    async def outputs(self) -> dict[str, Any]:
        return {
            name: output["value"] for name, output in json.loads(await self._run("output", "-json")).items()
        }

    async def pull(self) -> StateFile | None:
        """Returns the backend's state. Like `push`, it deals in states that are not encrypted."""
        content = await self._run("state pull")
        return await asyncio.to_thread(StateFile.parse, content) if content.strip() else None

    async def push(self, state: StateFile) -> None:
        file = self.home / "pushed.tfstate"
        file.write_bytes(state.content)
        await self._run("state push", _lock_flag(True), str(file))

    async def decrypted(self, state: StateFile) -> StateFile:
        """Returns a state in the form that `push` takes. Afterwards, a backend must be initialized again."""
        await self.init_on_copy(state)
        return await self.pull() or state

    async def encrypted(self, state: StateFile) -> StateFile:
        """The reverse of `decrypted`: returns the state as this module would write it to a file."""
        copy = await self.init_on_copy(StateFile.new())
        await self.push(state)
        return await asyncio.to_thread(StateFile.parse, copy.read_bytes())

    async def _init(self, settings: dict[str, Any]) -> None:
        file = self.home / "backend.json"
        file.write_text(json.dumps(settings))
        flags = [f"-backend-config={file}"] * bool(settings)
        async with _ONE_INIT:
            await self._run("init", "-input=false", "-lock=false", "-reconfigure", *flags)

    async def _run(self, command: str, *flags: str) -> bytes:
        program = "terraform" if not shutil.which("tofu") and shutil.which("terraform") else "tofu"
        # OpenTofu needs the variables in every command: for `encryption`, for the sources of modules, and
        # because a saved plan leaves out the ephemeral ones. Most of Terraform's commands refuse the flag.
        if program == "tofu" or command == "plan":
            flags = f"-var-file={self.home / 'variables.tfvars.json'}", *flags
        async with _AT_ONCE:
            ran = await run_program(
                [program, *command.split(), "-no-color", *flags],
                self.home,
                folder=self.folder,
                environment=self.environment | _QUIET,
                network=True,
                size_limit=_OUTPUT_LIMIT,
                grace=_GRACE_SECONDS,
                log=self.log if command in _LOGGED else None,
            )
        if not ran.status:
            return ran.output
        raise _error_from(f"{program} {command}", ran.status, ran.errors.replace(f"{self.home}/", ""))


def _lock_flag(lock: bool) -> str:
    return "-lock-timeout=10s" if lock else "-lock=false"


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _error_from(command: str, status: int, stderr: str) -> TryAgain | BadInput:
    # Terraform offers only text here: its diagnostics have no codes. No other code reads that text.
    lines = [line.rstrip() for line in stderr[max(stderr.find("Error: "), 0) :].splitlines() if line.strip()]
    message = f"{command}: " + ("\n".join(lines) or f"status {status}")
    transient = (
        r"Saved plan is stale|Error acquiring the state lock"
        r"|connection refused|i/o timeout|no such host|TLS handshake timeout"
    )
    return (TryAgain if re.search(transient, message) else BadInput)(message)
