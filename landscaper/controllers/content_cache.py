"""Caches the data of Secrets and ConfigMaps, and for the most recent ones what was parsed from it."""

from collections.abc import Mapping

from cachetools import LRUCache

from landscaper.engine.core.requests import Content, Request

_DATA_BYTES = 4 * 2**20
_PARSED_BYTES = 32 * 2**20
_MOST_PARSED = 256
_ENTRY_BYTES = 1024


def _data_size(keys: Mapping[str, bytes]) -> int:
    return _ENTRY_BYTES + sum(map(len, keys.values()))


def _parsed_size(content: Content) -> int:
    """Estimates the memory of a Content. A parsed snapshot takes many times its gzipped size."""
    return max(8 * _data_size(content.keys), _PARSED_BYTES // _MOST_PARSED)


class RecentContents(LRUCache[Request, Content]):
    def __init__(self) -> None:
        super().__init__(_PARSED_BYTES, _parsed_size)
        self._data: LRUCache[Request, Mapping[str, bytes]] = LRUCache(_DATA_BYTES, _data_size)

    def __missing__(self, request: Request) -> Content:
        return self.add(request, self._data[request])

    def add(self, request: Request, keys: Mapping[str, bytes]) -> Content:
        self._data[request] = keys
        self[request] = content = Content(keys)
        return content
