"""Runs the `importers` on local files. Each conversion also returns notes on what it has left behind."""

import asyncio
import tempfile
from functools import cache
from pathlib import Path

from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput, located
from landscaper.formats.folders import Folder
from landscaper.formats.patterns import EVERYTHING
from landscaper.formats.trees import Tree
from landscaper.operations.admin_target import cluster_admin_target
from landscaper.operations.files import local_sources
from landscaper.operations.importers.cluster_stack import import_stack
from landscaper.operations.importers.flux.installations import converted
from landscaper.operations.importers.flux.reader import Reader
from landscaper.operations.importers.flux.repositories import LocalCheckout, Repositories
from landscaper.operations.importers.flux.settings import FluxSettings
from landscaper.operations.importers.flux.stack import Stack
from landscaper.operations.importers.flux.wiring import Wiring
from landscaper.sandbox.tools import program
from landscaper.sources.blueprint_folders import folder_at, packed_folder
from landscaper.sources.build.checkouts import write_folder

_OWN_TARGET = "local"
_ACCOUNT = "stack-deployer"


def convert_flux(
    paths: tuple[Path, ...],
    root: Path | None,
    repository: str | None,
    target: str | None,
    namespace: str | None,
    default_service_account: str,
    offline: bool,
    sources: dict[str, Tree],
    variables: dict[str, str],
) -> tuple[list[Json], list[str]]:
    first = paths[0].resolve()
    root = (
        root or next((folder for folder in (first, *first.parents) if (folder / ".git").exists()), Path())
    ).resolve()

    stack = Stack(settings=FluxSettings(default_service_account))
    addresses, branch = local_sources.origin_of(root)
    addresses += (repository,) if repository else ()
    local = LocalCheckout(root, cache(lambda: local_sources.read_checkout(root)), addresses, branch)

    folders = {}
    for name, tree in sources.items():
        with located(f"--source {name}"):
            folders[name] = tree.folder([EVERYTHING])

    async def read(scratch: Path) -> None:
        repositories = Repositories(stack, local, scratch, folders, offline)
        await Reader(stack, repositories, await program("kustomize"), variables).read(list(paths))

    with tempfile.TemporaryDirectory(prefix="landscaper-") as scratch:
        asyncio.run(read(Path(scratch).resolve()))
    home = None if target else namespace or "default"
    objects = converted(Wiring(stack, repository or str(root), target or _OWN_TARGET, home))
    for obj in objects if namespace else ():
        obj["metadata"]["namespace"] = namespace
    if home:
        # Flux's controllers are cluster-admin too.
        binding = _ACCOUNT if home == "default" else f"{_ACCOUNT}-{home}"
        objects = [*cluster_admin_target(Key(home, _OWN_TARGET), _ACCOUNT, binding), *objects]
    return objects, stack.notes


def convert_cluster_stack(release: Path, parent: Path, target: str) -> tuple[Path, list[str]]:
    """Writes a new folder in `parent`."""
    stack = import_stack(release, packed_folder(folder_at("builtin:cluster-api/cluster")), target)
    if (folder := parent / stack.name).exists():
        raise BadInput(f"{folder} exists; remove it, or give another --to")
    write_folder(Folder(stack.files), folder)
    return folder, stack.notes
