"""Computes content digests. They end up in stored names and statuses, so their values must never change."""

import hashlib
from typing import Any

import orjson


def digest(value: Any, length: int = 32) -> str:
    """Returns the start of a JSON value's SHA-256 digest. The order of its keys does not matter."""
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]
