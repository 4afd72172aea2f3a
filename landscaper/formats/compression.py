"""Stores JSON as gzip, so that snapshots and inventories fit into a Secret."""

import gzip
import io
import zlib
from typing import Any

import orjson

from landscaper.base.errors import BadInput

_UNPACKED_LIMIT = 64 * 2**20


def packed(value: Any) -> bytes:
    """Returns the value as gzipped JSON. The same value always gives the same bytes."""
    text = orjson.dumps(value)
    if len(text) > _UNPACKED_LIMIT:
        raise BadInput(
            f"{len(text) // 2**20} MiB cannot be stored; the limit is {_UNPACKED_LIMIT // 2**20} MiB"
        )
    return gzipped(text)


def unpacked(content: bytes) -> Any:
    """Raises ValueError for anything that `packed` cannot have written."""
    return orjson.loads(gunzipped(content, _UNPACKED_LIMIT))


def gzipped(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=6, mtime=0)


def gunzipped(content: bytes, limit: int) -> bytes:
    """Returns at most `limit` bytes. Raises ValueError if the content is no gzip, or is damaged."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(error) from None
