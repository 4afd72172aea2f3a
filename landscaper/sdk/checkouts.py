"""Writes the files of an item's `source` into a local folder for its deployer."""

import asyncio
import gzip
import io
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.deployitem import FILES_KEY, ItemSource
from landscaper.api.meta.base import Key
from landscaper.formats.archives import unpack
from landscaper.formats.compression import unpacked
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder, inner_path
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.sourceignore import visible_files


@dataclass(frozen=True)
class Checkout:
    root: Path
    """The root of the repository or blueprint. Files in `folder` may refer to anything below it."""
    folder: Path

    def visible_files(self) -> list[Path]:
        """Returns the files below `folder`, except hidden ones and those that a `.sourceignore` lists."""
        return visible_files(self.root, self.folder)


async def source_files(fetcher: Fetcher, namespace: str, source: ItemSource) -> Folder:
    if source.pin:
        return await fetcher.files(namespace, source.pin)
    if not source.secret_ref:
        raise BadInput("it needs a pin or a secretRef")
    secret = await fetcher.client.get(Secret.kind, Key(namespace, source.secret_ref.name))
    try:
        stored = unpacked(content_of(secret or {})[FILES_KEY])
        if stored["version"] > 1:
            raise BadInput("the files were stored by a newer Landscaper; upgrade the deployer")
        return Folder.from_inline(stored["files"])
    except (KeyError, TypeError, ValueError):
        raise BadInput(f'the Secret "{source.secret_ref.name}" does not hold the files') from None


async def checked_out(files: Folder, root: Path, path: str = "") -> Checkout:
    await asyncio.to_thread(write_folder, files, root)
    return Checkout(root, root / inner_path(path))


def unpack_archive(archive: bytes) -> Mapping[str, bytes]:
    """Returns the files of a plain or gzipped tar archive by path. Raises BadInput past the size limit."""
    return unpack(archive).files


def pack_archive(files: Mapping[str, bytes]) -> bytes:
    """Returns a gzipped tar archive of the files, all executable. The same files give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(inner_path(name))
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), compresslevel=6, mtime=0)


def write_folder(files: Folder, root: Path) -> None:
    for name, content in files.files.items():
        file = root / inner_path(name)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            # File modes are not stored, so every file is made executable: a Terraform module may need to run
            # its scripts.
            file.touch(mode=0o700)
            file.write_bytes(content)
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            raise BadInput(f'"{name}" is both a file and a folder') from None
