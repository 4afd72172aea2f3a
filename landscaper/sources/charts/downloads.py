"""Shares downloads between jobs, and asks the server whether a copy is still current."""

import asyncio
import hashlib
import time
from copy import copy
from dataclasses import dataclass, replace

from landscaper.sources.cache import ContentCache
from landscaper.sources.errors import Unavailable
from landscaper.sources.web import Web


@dataclass(frozen=True)
class Download:
    content: bytes
    sha256: str
    url: str
    """The address that has served it, after all redirects."""
    conditions: dict[str, str]
    checked: float
    """The time at which the server was last asked."""


async def download(
    cache: ContentCache, web: Web, url: str, authorization: str | None, since: float
) -> Download:
    """Returns what the URL has served at the time `since` or later.

    A copy is shared across namespaces, but only among callers that would send the very same request.
    """
    key = "download", url, authorization, web
    arrived = time.time()
    async with cache.lock(key):
        known: Download | None = cache.get(key)
        if known and known.checked >= since:
            return known
        # Those who have queued behind a failing request fail with it, and do not each wait for a timeout.
        last: tuple[float, Unavailable] | None = cache.get((key, "failure"))
        if last and last[0] > arrived:
            raise copy(last[1])
        asked = time.time()
        try:
            answer = await web.request("GET", url, authorization, known.conditions if known else {})
            if known and answer.status == 304:
                fresh = replace(known, checked=asked)
            else:
                sha256 = await asyncio.to_thread(hashlib.sha256, answer.content(without_query(url)))
                fresh = Download(answer.body, sha256.hexdigest(), answer.url, answer.conditions, asked)
        except Unavailable as failure:
            cache.put((key, "failure"), (time.time(), copy(failure)), len(str(failure)))
            raise
        cache.put(key, fresh, len(fresh.content))
        return fresh


def without_query(url: str) -> str:
    """Returns the URL as an error may show it. A query can hold a signature or a token."""
    return url.partition("?")[0]
