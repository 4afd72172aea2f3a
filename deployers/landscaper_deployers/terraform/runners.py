"""Where Terraform and its files are: beside the deployer, or in a pod in the item's namespace.

Both have the same methods. Either way the deployer holds the lock and stores the state, so a pod needs no
access to the management cluster.
"""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from landscaper.sdk import (
    BadInput,
    Finished,
    Job,
    LastingProgram,
    Pod,
    Pods,
    TerraformState,
    TryAgain,
    pack_archive,
    run_program,
)
from landscaper_deployers.terraform.modules import Module

# The operator's settings for mirrors and the provider cache. A pod has its own.
_INHERITED = ("TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR", "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE")
_AT_ONCE = asyncio.Semaphore(8)
# The provider cache is not safe for two runs of `init` at a time.
_ONE_INIT = asyncio.Semaphore(1 if "TF_PLUGIN_CACHE_DIR" in os.environ else 8)

GRACE_SECONDS = 60
POD_STATE = PurePosixPath("/tmp/state")
_POD_MODULE, _POD_HOME = PurePosixPath("/tmp/module"), PurePosixPath("/tmp/home")


class Local:
    """The deployer's own disk and processes. As in a pod, an apply goes on when the deployer is killed."""

    def __init__(self, state: TerraformState) -> None:
        self.state_folder = Path(tempfile.gettempdir()).resolve() / f"landscaper-tfstate-{state.id}"
        self.apply = LastingProgram(self.state_folder)

    async def read(self, path: PurePath, limit: int = 0) -> bytes | None:
        with suppress(FileNotFoundError):
            return await asyncio.to_thread(Path(path).read_bytes)
        return None

    async def write(self, path: PurePath, content: bytes) -> None:
        draft = Path(f"{path}.new")
        draft.write_bytes(content)
        draft.replace(path)

    async def stamp(self, path: PurePath) -> object:
        with suppress(FileNotFoundError):
            status = Path(path).stat()
            return status.st_mtime_ns, status.st_size
        return None

    async def remove(self, path: PurePath) -> None:
        shutil.rmtree(path, ignore_errors=True)
        Path(path).unlink(missing_ok=True)

    async def link(self, path: PurePath, target: PurePath) -> None:
        await self.remove(path)
        Path(path).symlink_to(target)

    async def run(
        self,
        command: Sequence[str],
        home: PurePath,
        *,
        folder: PurePath,
        environment: Mapping[str, str],
        **more: Any,
    ) -> Finished:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | dict(
            environment
        )
        run = self.apply.run if command[1] == "apply" else partial(run_program, network=True)
        async with _ONE_INIT if command[1] == "init" else nullcontext(), _AT_ONCE:
            return await run(command, Path(home), folder=Path(folder), environment=environment, **more)


Runner = Local | Pod


def state_folder(runner: Runner) -> PurePath:
    return POD_STATE if isinstance(runner, Pod) else runner.state_folder


@asynccontextmanager
async def claimed(runner: Runner, folder: PurePath) -> AsyncIterator[None]:
    """Creates the state's folder, and keeps out a process that has lost the lock but still runs."""
    if isinstance(runner, Pod):
        await runner.make_folder(folder)
        yield
        return
    Path(folder).mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise BadInput(f"the folder {folder} belongs to another user")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TryAgain("another deployer on this machine is still working on the state") from None
        yield
    finally:
        os.close(descriptor)


@asynccontextmanager
async def runner_for(job: Job[Any], module: Module) -> AsyncIterator[tuple[Runner, PurePath, PurePath]]:
    """Yields the runner, the module's folder there, and a folder for other files."""
    config = module.config
    if "pod" not in (config.runner, os.environ.get("LANDSCAPER_TERRAFORM_RUNNER")):
        if config.service_account_name:
            raise BadInput("serviceAccountName needs `runner: pod`")
        yield Local(TerraformState.of(job)), module.checkout.folder, job.scratch()
        return
    archive = await asyncio.to_thread(lambda: pack_archive(module.files()))
    pod = await Pods(job).start(POD_STATE, service_account=config.service_account_name)
    try:
        await pod.wait_until_running()
        await pod.unpack(archive, _POD_MODULE)
        await pod.make_folder(_POD_HOME)
        yield pod, _POD_MODULE / module.folder, _POD_HOME
    finally:
        await pod.release(POD_STATE)
