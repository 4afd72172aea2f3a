"""Reads tar archives into memory. Links are replaced by copies, so nothing can point outside an archive."""

import io
import tarfile

from landscaper.base.errors import BadInput
from landscaper.formats.compression import gunzipped
from landscaper.formats.folders import (
    FILE_LIMIT,
    SIZE_LIMIT,
    Folder,
    check_limits,
    from_root,
    inner_path,
    refuse_link_out,
    with_copies,
)

_HEADER_LIMIT = 8192
_HEADER_TYPES = (b"x", b"X", b"g", tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)


class _Member(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        # Older versions of Python take quadratic time for an extended header, and block all threads.
        if self.type in _HEADER_TYPES and not 0 <= self.size <= _HEADER_LIMIT:
            raise BadInput(f"the archive has a header of more than {_HEADER_LIMIT // 1024} KiB")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]


def unpack(archive: bytes, is_source: bool = False) -> Folder:
    """Returns the files of a plain or gzipped tar archive. Links become copies of what they point to.

    A link that leads outside spoils the whole archive, unless that is a Source's, which serves many readers.
    """
    files: dict[str, bytes] = {}
    links: dict[str, str] = {}
    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(inflated(archive)), mode="r:", tarinfo=_Member) as tar:
            for count, member in enumerate(tar):
                size += member.size
                check_limits(size, count)
                if member.name.startswith("/"):
                    raise BadInput(f'the archive holds the absolute path "{member.name}"')
                name = inner_path(member.name)
                if name and (member.issym() or member.islnk()):
                    links[name] = member.linkname if member.issym() else from_root(name, member.linkname)
                    if not is_source:
                        refuse_link_out(name, links[name])
                elif name and member.isfile() and (content := tar.extractfile(member)):
                    files[name] = content.read()
    except (tarfile.TarError, RecursionError, ValueError) as error:
        raise BadInput(f"this is no tar archive, or it is damaged: {error}") from None
    return Folder(*with_copies(files, links, {}))


def inflated(archive: bytes) -> bytes:
    """Decompresses gzip data up to the size limit, which also bounds tar headers that claim any size."""
    if not archive.startswith(b"\x1f\x8b"):
        return archive
    room = SIZE_LIMIT + 1024 * FILE_LIMIT
    try:
        content = gunzipped(archive, room)
    except ValueError as error:
        raise BadInput(f"its gzip data is damaged: {error}") from None
    check_limits(len(content) if len(content) == room else 0, 0)
    return content
