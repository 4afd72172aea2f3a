"""Keeps a burst of work from raising the memory of a long-running process for good."""

import gc
from asyncio import sslproto

_TLS_BUFFER = 32 * 2**10
_YOUNG_OBJECTS = 10_000


def keep_footprint_small() -> None:
    """Call it once the process has imported its code."""
    # asyncio gives each TLS connection a buffer of 256 KiB, though a TLS record has at most 16. A deployer
    # has dozens of connections to each cluster.
    sslproto.SSLProtocol.max_size = _TLS_BUFFER
    # With the code out of the collector's sight, it can afford to run more often than it does for imports.
    gc.collect()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, *gc.get_threshold()[1:])
