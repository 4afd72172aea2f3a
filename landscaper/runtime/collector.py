"""Makes Python's garbage collector fit these processes."""

import atexit
import gc


def collect_rarely() -> None:
    """Imported code and caches are large and hold no garbage, yet by default are searched all the time."""
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
