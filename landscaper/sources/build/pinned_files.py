"""Fetches the files that an item reads from a Source, and looks among the others for one that is missing."""

import asyncio
from contextlib import suppress

from landscaper.api.kinds.deployitem import ItemSource
from landscaper.api.kinds.source import Pin, Source
from landscaper.api.meta.base import Key
from landscaper.base.errors import BadInput
from landscaper.formats.folders import Folder, inner_path
from landscaper.formats.patterns import EVERYTHING
from landscaper.formats.trees import TOO_LARGE
from landscaper.kube.errors import ApiError
from landscaper.sources.fetcher import Fetcher


async def pinned_files(fetcher: Fetcher, namespace: str, source: ItemSource) -> Folder:
    """Returns the files at `source.paths`, among which is the item's folder."""
    assert source.pin
    paths = source.paths or (EVERYTHING,)
    try:
        files = await fetcher.files(namespace, source.pin, paths)
    except BadInput as error:
        if error.code == TOO_LARGE:
            raise error.reworded(f"{error}; list those that the item needs in source.include") from None
        # An item stays on a revision while its files are unchanged, and the remote may drop that revision.
        if not (current := await _current_with_same_files(fetcher, namespace, source)):
            raise
        files = await fetcher.files(namespace, current, paths)
    try:
        await asyncio.to_thread(files.subfolder, source.path)
    except BadInput:
        folder = inner_path(source.path)
        if hint := await hint_for(fetcher, namespace, source, folder):
            raise BadInput(f'there is no folder "{folder}"{hint}') from None
        raise
    return files


async def hint_for(fetcher: Fetcher, namespace: str, source: ItemSource, missing: str) -> str:
    """Returns the end of a message about a path that the item's files lack, or "" if nothing is like it."""
    with suppress(BadInput, ApiError):
        if source.pin and not source.secret_ref:
            tree = await fetcher.tree(namespace, source.pin)
            return await asyncio.to_thread(tree.hint_for, missing)
    return ""


async def _current_with_same_files(fetcher: Fetcher, namespace: str, source: ItemSource) -> Pin | None:
    if not (source.pin and source.name and source.digest):
        return None
    # Another author's deployer may lack the right to read Sources. The first error then says more.
    with suppress(BadInput, ApiError):
        found = await fetcher.client.get(Source.kind, Key(namespace, source.name))
        current = Source.model_validate(found).status.pin if found else None
        if current and current.settings == source.pin.settings and current.revision != source.pin.revision:
            tree = await fetcher.tree(namespace, current)
            if await asyncio.to_thread(tree.digest, source.paths or (EVERYTHING,)) == source.digest:
                return current
    return None
