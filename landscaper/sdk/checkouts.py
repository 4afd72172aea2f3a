"""Writes the files of an item's `source` into a local folder for its deployer."""

import asyncio
import gzip
import io
import tarfile
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.deployitem import FILES_KEY, ItemSource
from landscaper.api.meta.base import Json, Key
from landscaper.formats.archives import unpack
from landscaper.formats.compression import unpacked
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import Folder, inner_path
from landscaper.runtime.tasks import each
from landscaper.sources import sops
from landscaper.sources.blueprint_folders import (
    blueprint_path,
    folder_at,
    is_builtin,
    packed_folder,
    with_inline_blueprint,
)
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.sourceignore import visible_files

_PARALLEL_DECRYPTIONS = 4


@dataclass(frozen=True)
class Checkout:
    root: Path
    """The root of the repository or blueprint. Files in `folder` may refer to anything below it."""
    folder: Path
    _decryption: "Decryption | None" = None

    def visible_files(self) -> list[Path]:
        """Returns the files below `folder`, except hidden ones and those that a `.sourceignore` lists."""
        return visible_files(self.root, self.folder)

    async def decrypt(self, files: Iterable[Path]) -> None:
        """Decrypts those of the files that SOPS has encrypted, if the Source has keys. Their values are
        masked.
        """
        if decryption := self._decryption:
            encrypted = await asyncio.to_thread(
                lambda: [one for one in set(files) if sops.is_encrypted(one.name, one.read_bytes())]
            )
            await each(
                lambda file: decryption.open(file, str(file.relative_to(self.root))),
                encrypted,
                _PARALLEL_DECRYPTIONS,
            )

    @property
    def holds_secrets(self) -> bool:
        """Whether a file has been decrypted."""
        return bool(self._decryption and self._decryption.opened)

    def with_blueprint(self, obj: Json, file: Path) -> Json:
        """Packs the folder that an Installation or a Fleet in `file` names as `blueprint.path`, as `apply`
        does.
        """
        if not (path := blueprint_path(obj)):
            return obj
        with located(f"{file.relative_to(self.root)}: blueprint.path"):
            folder = folder_at(path, file.parent).resolve()
            if not is_builtin(path) and not folder.is_relative_to(self.root):
                raise BadInput(f'"{path}" leads out of the source')
            if self._decryption and any(each.is_relative_to(folder) for each in self._decryption.opened):
                raise BadInput("the folder holds a decrypted file, which must not go into an Installation")
            try:
                return with_inline_blueprint(obj, packed_folder(folder))
            except BadInput as error:
                raise error.reworded(str(error).replace(f"{self.root}/", "")) from None


@dataclass
class Decryption:
    """The keys of a Source, which are read only once a file needs them."""

    keys: Callable[[], Awaitable[Mapping[str, bytes] | None]]
    home: Path
    mask: Callable[[list[str]], None]
    opened: list[Path] = field(default_factory=list)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def open(self, file: Path, name: str) -> None:
        async with self._lock:
            if not self.opened:
                if (keys := await self.keys()) is None:
                    raise BadInput(
                        f"{name} is encrypted, but the Secret in the Source's decryption does not exist"
                    )
                sops.store_keys(keys, self.home)
            self.opened.append(file)
        self.mask(await sops.decrypt(file, name, self.home))


async def source_files(fetcher: Fetcher, namespace: str, source: ItemSource) -> Folder:
    # The preview of a local folder has both. Its pin only names the keys.
    if source.pin and not source.secret_ref:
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
