"""Stores JSON as gzip, so that snapshots and inventories fit into a Secret."""

import gzip
import io
import zlib
from typing import Any

import orjson

from landscaper.formats.errors import BadInput

_UNPACKED_LIMIT = 64 * 2**20


def packed(value: Any) -> bytes:
    """Returns the value as gzipped JSON. The same value always gives the same bytes."""
    text = orjson.dumps(value)
    if len(text) > _UNPACKED_LIMIT:
        raise BadInput(
            f"{len(text) // 2**20} MiB cannot be stored; the limit is {_UNPACKED_LIMIT // 2**20} MiB"
        )
    return gzip.compress(text, compresslevel=6, mtime=0)


def unpacked(content: bytes) -> Any:
    """Raises ValueError for anything that `packed` cannot have written."""
    try:
        return orjson.loads(gzip.GzipFile(fileobj=io.BytesIO(content)).read(_UNPACKED_LIMIT))
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(error) from None
