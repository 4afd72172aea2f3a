"""Compresses JSON and files, so that they fit into a Secret."""

import gzip
import io
import lzma
import zlib
from typing import Any

import orjson

from landscaper.base.errors import BadInput

_UNPACKED_LIMIT = 64 * 2**20
_FITS_A_SECRET = 2**20
_GZIP_STEP = 2**16
_XZ_START = b"\xfd7zXZ\0"
# The CRDs of a chart repeat each other over megabytes, and gzip looks back only 32 KiB.
_XZ_WINDOW = 8 * 2**20
_XZ_STEP = 2**18


def packed(value: Any) -> bytes:
    """Returns the value as gzipped JSON, or as xz if only that fits into a Secret.

    The same value always gives the same bytes.
    """
    text = orjson.dumps(value)
    if len(text) > _UNPACKED_LIMIT:
        raise BadInput(
            f"{len(text) // 2**20} MiB cannot be stored; the limit is {_UNPACKED_LIMIT // 2**20} MiB"
        )
    content = gzipped(text)
    return content if len(content) <= _FITS_A_SECRET else xz_compressed(text, _FITS_A_SECRET) or content


def unpacked(content: bytes) -> Any:
    """Raises ValueError for anything that `packed` cannot have written."""
    decompress = xz_decompressed if content.startswith(_XZ_START) else gunzipped
    return orjson.loads(decompress(content, _UNPACKED_LIMIT))


def gzipped(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=6, mtime=0)


def gunzipped(content: bytes, limit: int) -> bytes:
    """Returns at most `limit` bytes. Raises ValueError if the content is no gzip, or is damaged."""
    file, result = gzip.GzipFile(fileobj=io.BytesIO(content)), io.BytesIO()
    try:
        # A read allocates all that it is asked for, and the limit is mostly far above the size.
        while piece := file.read(min(limit - result.tell(), _GZIP_STEP)):
            result.write(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(error) from None
    return result.getvalue()


def xz_compressed(content: bytes, limit: int) -> bytes | None:
    """Returns None as soon as the result is known to take more than `limit` bytes."""
    window = min(max(len(content), _XZ_STEP), _XZ_WINDOW)
    # Higher presets take four times as long, and save a tenth.
    compressor = lzma.LZMACompressor(filters=[{"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": window}])
    result = bytearray()
    for start in range(0, len(content), _XZ_STEP):
        result += compressor.compress(content[start : start + _XZ_STEP])
        if len(result) > limit:
            return None
    result += compressor.flush()
    return bytes(result) if len(result) <= limit else None


def xz_decompressed(content: bytes, limit: int) -> bytes:
    """Raises ValueError if the content is no xz, is damaged, or holds more than `limit` bytes."""
    decompressor = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=2 * _XZ_WINDOW)
    try:
        result = decompressor.decompress(content, limit + 1)
    except lzma.LZMAError as error:
        raise ValueError(error) from None
    if len(result) > limit or not decompressor.eof:
        raise ValueError("it is cut short or too large")
    return result
