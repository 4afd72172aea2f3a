"""Lets the jobs of a namespace share what is made from the same files."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from landscaper.sources.cache import ContentCache

T = TypeVar("T")


class Made(NamedTuple, Generic[T]):
    value: T
    size: int
    is_private: bool = False
    """Whether it took more than the key names, such as decrypting a file. Then no other job gets it."""


async def made_once(
    cache: ContentCache, namespace: str, key: Hashable, make: Callable[[], Awaitable[Made[T]]]
) -> Made[T]:
    """Calls `make` unless a job has done so for this key. Nobody may modify the value."""
    key = namespace, "made", key
    lock = cache.lock(key)

    async def known_or_new() -> Made[T]:
        made: Made[T] | None = cache.get(key)
        if made is None:
            made = await make()
            if not made.is_private:
                cache.put(key, made, made.size)
        return made

    if not lock.locked():
        async with lock:
            return await known_or_new()
    # If the first job fails or must keep its result, the others go on together, and do not take turns.
    async with lock:
        pass
    return await known_or_new()
