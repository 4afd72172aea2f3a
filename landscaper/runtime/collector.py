"""Tunes Python's garbage collector for processes with large caches."""

import atexit
import gc


def collect_rarely() -> None:
    """Raises the thresholds. Imported code and caches hold no garbage, yet by default are scanned often."""
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
