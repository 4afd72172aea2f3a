"""Reads tar archives into memory. Links are replaced by copies, so nothing can point outside an archive."""

import gzip
import io
import posixpath
import tarfile
import zlib

from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder, inner_path

SIZE_LIMIT = 64 * 2**20
FILE_LIMIT = 50_000
_LINK_ROUNDS = 8
_HEADER_LIMIT = 8192
_HEADER_TYPES = (b"x", b"X", b"g", tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)


class _Member(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        # Older versions of Python take quadratic time for an extended header, and block all threads.
        if self.type in _HEADER_TYPES and not 0 <= self.size <= _HEADER_LIMIT:
            raise BadInput(f"the archive has a header of more than {_HEADER_LIMIT // 1024} KiB")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]


def unpack(archive: bytes) -> Folder:
    """Returns the files of a plain or gzipped tar archive. Links become copies of what they point to."""
    files: dict[str, bytes] = {}
    links: dict[str, str] = {}
    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(inflated(archive)), mode="r:", tarinfo=_Member) as tar:
            for count, member in enumerate(tar):
                size += member.size
                _check_limits(size, count)
                if member.name.startswith("/"):
                    raise BadInput(f'the archive holds the absolute path "{member.name}"')
                name = inner_path(member.name)
                if member.issym() or member.islnk():
                    links[name] = _link_target(name, member)
                elif name and member.isfile() and (content := tar.extractfile(member)):
                    files[name] = content.read()
    except (tarfile.TarError, RecursionError, ValueError) as error:
        raise BadInput(f"this is no tar archive, or it is damaged: {error}") from None
    return Folder(_with_copies(files, links, size))


def inflated(archive: bytes) -> bytes:
    """Decompresses gzip data up to the size limit, which also bounds tar headers that claim any size."""
    if not archive.startswith(b"\x1f\x8b"):
        return archive
    room = SIZE_LIMIT + 1024 * FILE_LIMIT
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(room)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BadInput(f"its gzip data is damaged: {error}") from None
    _check_limits(len(content) if len(content) == room else 0, 0)
    return content


def _check_limits(size: int, count: int) -> None:
    if size > SIZE_LIMIT or count > FILE_LIMIT:
        raise BadInput(f"it unpacks to more than {SIZE_LIMIT // 2**20} MiB or {FILE_LIMIT} files")


def _link_target(name: str, member: tarfile.TarInfo) -> str:
    target = posixpath.normpath(
        posixpath.join(posixpath.dirname(name) if member.issym() else "", member.linkname)
    )
    if target.startswith(("/", "../")) or target == "..":
        raise BadInput(f'the link "{name}" leads out of its folder')
    return target


def _with_copies(files: dict[str, bytes], links: dict[str, str], size: int) -> dict[str, bytes]:
    """Adds a copy for each link. A dangling link, or one to a folder above itself, is left out."""
    pointing_at: dict[str, list[str]] = {}
    for name, target in links.items():
        if not name.startswith(f"{target}/"):
            pointing_at.setdefault(target, []).append(name)
    fresh, count = list(files) if links else [], len(files)
    for _ in range(_LINK_ROUNDS):
        originals, fresh = fresh, []
        for original in originals:
            place = original
            while place:
                for copy in (link + original.removeprefix(place) for link in pointing_at.get(place, ())):
                    count += 1
                    if inner_path(copy) not in files:
                        files[copy] = files[original]
                        fresh.append(copy)
                        size += len(files[copy])
                    _check_limits(size, count)
                place = posixpath.dirname(place)
    return files
