"""Lets a local folder stand for a Source, for `--source NAME=DIR`."""

import posixpath

from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.kinds.source import Pin
from landscaper.api.meta.base import Json
from landscaper.engine.core.requests import ReadSource
from landscaper.engine.render.items import named_files
from landscaper.formats.compression import packed
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.formats.links import paths_above


def local_pin(real: Pin, folder: Folder) -> Pin:
    return real.replace(revision=f"local-{folder.digest}")


def local_response(folder: Folder, request: ReadSource) -> Folder | BadInput:
    try:
        return folder.subfolder(request.path)
    except BadInput as error:
        return error


def packed_for_item(folder: Folder, path: str, config: Json | None) -> bytes:
    """Returns the files for an item's preview. Of a large folder, these are the ones that it names."""
    whole = (
        packed({"version": 1, "files": folder.to_inline()}) if _size(folder) < 8 * SECRET_SIZE_LIMIT else b""
    )
    if 0 < len(whole) < SECRET_SIZE_LIMIT * 3 // 4:
        return whole
    entries = folder.entries
    needed = {name for name in entries if name.endswith(".sourceignore")}
    places = [path, *paths_above(path, named_files(config))]
    for place in places:
        for name in (entry for entry in entries if f"{entry}/".startswith(f"{place}/".lstrip("/"))):
            needed.add(name)
            above = paths_above(posixpath.dirname(name), folder.files.get(name, b""))
            places += above.difference(places)
    return packed({"version": 1, "files": folder.only(needed.__contains__).to_inline()})


def _size(folder: Folder) -> int:
    return sum(map(len, folder.files.values()))
