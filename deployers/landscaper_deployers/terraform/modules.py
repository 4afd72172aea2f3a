"""Puts a module on disk, and records the module that was last applied, for `destroy` and drift checks."""

import base64
from pathlib import Path
from typing import Any

from landscaper.sdk import BadInput, Checkout, Job
from landscaper_deployers.terraform.config import TerraformConfig

_VERSION = 1
_MAX_STORED_SIZE = 512 * 2**10
_FORMER_SECRETS_KEPT = 50


async def current_module(job: Job[Any], config: TerraformConfig) -> Checkout:
    root = job.scratch()
    module = await job.source() or Checkout(root, root)
    _write(module.folder, {name: text.encode() for name, text in config.files.items()})
    # An empty module is a plan to destroy everything.
    if not any(
        file.name.endswith((".tf", ".tf.json", ".tofu", ".tofu.json")) for file in module.folder.iterdir()
    ):
        raise BadInput("there is no .tf file in config.files or in the item's source")
    return module


def record_of(module: Checkout, config: TerraformConfig) -> dict[str, Any]:
    """Returns the record to store for a module.

    The files of a large source are left out, and are fetched again when they are needed.
    """
    record: dict[str, Any] = {"version": _VERSION, "config": config.to_json()}
    files = [file for file in module.root.rglob("*") if file.is_file()]
    if sum(file.stat().st_size for file in files) <= _MAX_STORED_SIZE:
        record["folder"] = str(module.folder.relative_to(module.root))
        record["files"] = {
            str(file.relative_to(module.root)): base64.b64encode(file.read_bytes()).decode() for file in files
        }
    return record


async def mask_former_secrets(job: Job[Any]) -> None:
    """A plan quotes the state, which may still hold a sensitive value that has been replaced since."""
    recorded, current = (await job.state.load() or {}).get("masked", []), set(job.masked)
    for former in [each for each in recorded if each not in current][:_FORMER_SECRETS_KEPT]:
        job.mask(former)


async def last_applied(job: Job[TerraformConfig]) -> tuple[Checkout, TerraformConfig]:
    record = await job.state.load() or {}
    if record.get("version", _VERSION) > _VERSION:
        raise BadInput("the item was applied by a newer Landscaper; upgrade the deployer")
    config = TerraformConfig.model_validate(record["config"]) if record else job.config
    if "files" not in record:
        return await current_module(job, config), config
    root = job.scratch()
    _write(root, {name: base64.b64decode(content) for name, content in record["files"].items()})
    return Checkout(root, _inside(root, record["folder"])), config


def _write(folder: Path, files: dict[str, bytes]) -> None:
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
