"""Checks the files of the items whose `source` is at hand, by building them as their deployer would."""

import asyncio
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import orjson
from pydantic import ValidationError

from landscaper.api import names
from landscaper.engine.simulation.offline import ItemFiles, OfflineResult
from landscaper.formats.errors import BadInput
from landscaper.formats.links import KUSTOMIZATIONS
from landscaper.importers.flux.decryption import DryRun
from landscaper.sandbox.tools import program
from landscaper.sdk.checkouts import Checkout, write_folder
from landscaper.sdk.kustomize import BuildOptions, Kustomize

_MANIFEST = names.qualified_type("kubernetes-manifest")
_PLACEHOLDER = re.compile(rb"<[^<>\n]+>")


def check_item_files(result: OfflineResult) -> None:
    """Adds its findings to the result."""
    if result.item_files:
        with tempfile.TemporaryDirectory(prefix="landscaper-") as scratch:
            asyncio.run(_check_all(result, Path(scratch).resolve()))


async def _check_all(result: OfflineResult, scratch: Path) -> None:
    # The members of a Fleet all build the same.
    seen = set()
    for item in result.item_files:
        assert item.spec.source
        path, options = item.spec.source.path, _build_options(item)
        build = orjson.dumps([item.spec.type, path, options and options.to_json()])
        if (item.files.digest, build) in seen:
            continue
        seen.add((item.files.digest, build))
        if _PLACEHOLDER.search(build):
            result.notes.append(f"not checked: the files of {item.path}, which depend on a stand-in")
            continue
        try:
            item.files.subfolder(path)
            if options:
                await _build(result, item, path, options, scratch)
        except BadInput as error:
            result.errors.append(f"{item.path}: source: {error}")


def _build_options(item: ItemFiles) -> BuildOptions | None:
    """Returns None if there is nothing to build. The check of the configuration reports invalid options."""
    if item.spec.type != _MANIFEST:
        return None
    try:
        return BuildOptions.model_validate((item.spec.config or {}).get("fromSource") or {})
    except ValidationError:
        return None


async def _build(
    result: OfflineResult, item: ItemFiles, path: str, options: BuildOptions, scratch: Path
) -> None:
    kustomize = Kustomize(scratch)
    own = item.files.subfolder(path).files
    if options.components or options.edit or any(name.endswith(tuple(KUSTOMIZATIONS)) for name in own):
        try:
            kustomize = replace(kustomize, program=await program("kustomize"))
        except BadInput as error:
            result.warnings.append(f"{item.path}: its kustomization was not checked: {error}")
            return
    if not (root := scratch / item.files.digest).exists():
        write_folder(item.files, root)
    # Placeholders take the place of encrypted values.
    await kustomize.build(Checkout(root, root / path, DryRun(has_keys=True)), options)
