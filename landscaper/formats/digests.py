"""Content digests. They end up in stored names and statuses, so their values must never change."""

import hashlib
from typing import Any

import orjson


def digest(value: Any, length: int = 32) -> str:
    """Of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]
