"""Puts a module on disk, and records the module that was last applied, for `destroy` and drift checks."""

import asyncio
import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landscaper.formats.links import TERRAFORM_SUFFIXES
from landscaper.formats.patterns import EVERYTHING
from landscaper.sdk import Archives, BadInput, Checkout, Job, pack_archive, unpack_archive
from landscaper.sources.build.checkouts import read_folder
from landscaper.sources.build.module_files import used_files
from landscaper_deployers.terraform.config import TerraformConfig, environment_of

_VERSION = 1
_MAX_INLINE_SIZE = 512 * 2**10
_FORMER_SECRETS_KEPT = 50


@dataclass(frozen=True)
class Module:
    """A module on the deployer's disk, with what it runs with."""

    checkout: Checkout
    config: TerraformConfig
    environment: dict[str, str]

    @property
    def folder(self) -> str:
        return str(self.checkout.folder.relative_to(self.checkout.root))

    def files(self) -> dict[str, bytes]:
        return read_folder(self.checkout.root)


async def current_module(job: Job[TerraformConfig]) -> Module:
    return Module(await _checkout(job, job.config), job.config, await environment_of(job, job.config))


async def module_texts(job: Job[TerraformConfig]) -> list[str]:
    """Returns the code of the module and of the local modules that it can reach."""
    module = Module(await _checkout(job, job.config), job.config, {})
    files = await asyncio.to_thread(lambda: used_files(module.files(), module.folder, b""))
    return [
        text.decode(errors="replace") for name, text in files.items() if name.endswith(TERRAFORM_SUFFIXES)
    ]


async def last_applied(job: Job[TerraformConfig], destroy: bool) -> Module:
    """For a destroy, the variables of `env` whose Secret or Target has gone have their last values."""
    record = await _stored_record(job)
    config = TerraformConfig.model_validate(record["config"]) if record else job.config
    former = {name: json.loads(value) for name, value in record.get("environment", {}).items() if destroy}
    environment = await environment_of(job, config, former)
    if "archive" in record:
        files = await asyncio.to_thread(unpack_archive, await Archives.of(job).load(record["archive"]))
    elif "files" in record:
        files = {name: base64.b64decode(content) for name, content in record["files"].items()}
    else:
        return Module(await _checkout(job, config), config, environment)
    root = job.scratch()
    _write(root, files)
    return Module(Checkout(root, _inside(root, record["folder"])), config, environment)


async def save_record(job: Job[Any], module: Module, files: Mapping[str, bytes]) -> None:
    """`files` are those of the module from before Terraform has added its own."""
    record: dict[str, Any] = {
        "version": _VERSION,
        "config": module.config.to_json(),
        "folder": module.folder,
        "masked": job.masked,
    }
    if fetched := [variable.name for variable in module.config.env if variable.value is None]:
        # The bytes of a Secret need not be UTF-8.
        record["environment"] = {name: json.dumps(module.environment[name]) for name in fetched}
    # An item with narrower paths has got only the files that it reads.
    paths = job.spec.source.paths if job.spec.source else ()
    if _size_of(files) > _MAX_INLINE_SIZE and paths in ((), (EVERYTHING,)):
        settings = json.dumps([module.config.variables, module.environment]).encode()
        files = await asyncio.to_thread(used_files, files, module.folder, settings)
    archives = Archives.of(job)
    if _size_of(files) > _MAX_INLINE_SIZE:
        record["archive"] = await archives.store(await asyncio.to_thread(pack_archive, files))
    else:
        record["files"] = {name: base64.b64encode(content).decode() for name, content in files.items()}
    await job.state.save(record)
    await archives.keep_only(record.get("archive", ()))


async def complete_record(job: Job[TerraformConfig]) -> None:
    """Adds the files that 0.4.0 and earlier left out, while the source still is what was applied."""
    with suppress(BadInput):
        record = await _stored_record(job)
        if record and "folder" not in record:
            module = await current_module(job)
            await mask_former_secrets(job)
            await save_record(job, module, await asyncio.to_thread(module.files))


async def mask_former_secrets(job: Job[Any]) -> None:
    """A plan quotes the state, which may still hold a sensitive value that has been replaced since."""
    recorded, current = (await job.state.load() or {}).get("masked", []), set(job.masked)
    for former in [text for text in recorded if text not in current][:_FORMER_SECRETS_KEPT]:
        job.mask(former)


async def _stored_record(job: Job[Any]) -> dict[str, Any]:
    record: dict[str, Any] = await job.state.load() or {}
    if record.get("version", _VERSION) > _VERSION:
        raise BadInput("the item was applied by a newer Landscaper; upgrade the deployer")
    return record


async def _checkout(job: Job[Any], config: TerraformConfig) -> Checkout:
    root = job.scratch()
    checkout = await job.source() or Checkout(root, root)
    _write(checkout.folder, {name: text.encode() for name, text in config.files.items()})
    # An empty module is a plan to destroy everything.
    if not any(file.name.endswith(TERRAFORM_SUFFIXES) for file in checkout.folder.iterdir()):
        raise BadInput("there is no .tf file in config.files or in the item's source")
    return checkout


def _size_of(files: Mapping[str, bytes]) -> int:
    return sum(map(len, files.values()))


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        try:
            file = _inside(folder, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(mode=0o700)
            file.write_bytes(content)
        except (OSError, ValueError):
            raise BadInput(f'"{name}" cannot be the name of a file here') from None


def _inside(folder: Path, name: str) -> Path:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder):
        raise BadInput(f'the path "{name}" leads out of its folder')
    return path
