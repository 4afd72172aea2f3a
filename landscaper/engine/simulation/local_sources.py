"""Lets a local folder stand for a Source, for `--source NAME=DIR`."""

import posixpath
import re

from landscaper.api.builtin import SECRET_SIZE_LIMIT
from landscaper.api.kinds.source import Pin
from landscaper.api.meta.base import Json
from landscaper.engine.core.requests import ReadSource
from landscaper.engine.render.items import named_files
from landscaper.formats.compression import packed
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder

_UPWARD_PATH = re.compile(rb"(?:\.\./)+[-\w./]*")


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
    files = {name: content for name, content in folder.files.items() if name.endswith(".sourceignore")}
    places = [path, *_outside(path, named_files(config))]
    for place in places:
        for name in (each for each in folder.files if f"{each}/".startswith(f"{place}/".lstrip("/"))):
            files[name] = folder.files[name]
            places += [each for each in _outside(posixpath.dirname(name), files[name]) if each not in places]
    return packed({"version": 1, "files": Folder(files).to_inline()})


def _outside(folder: str, content: bytes) -> set[str]:
    return {
        posixpath.normpath(posixpath.join(folder, each.decode())) for each in _UPWARD_PATH.findall(content)
    }


def _size(folder: Folder) -> int:
    return sum(map(len, folder.files.values()))
