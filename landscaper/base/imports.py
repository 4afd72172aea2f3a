"""Puts off the import of a heavy library until it is used, so that other processes do not hold it in memory.

    if TYPE_CHECKING:
        import networkx as nx
    else:
        nx = lazy_module("networkx")

The first use blocks for as long as the import takes. So a library that takes more than a few hundredths of a
second should first be used in a worker process or a thread.
"""

import importlib
import signal
import sys
from types import ModuleType
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(_imported(self.__name), attribute)


def lazy_module(name: str) -> Any:
    """Returns a placeholder that imports the module when one of its attributes is read."""
    return _LazyModule(name)


def import_without(name: str, *unwanted: str) -> None:
    """Imports a module as if its optional dependencies in `unwanted` were not installed."""
    hidden: dict[str, Any] = dict.fromkeys(unwanted - sys.modules.keys())
    sys.modules.update(hidden)
    try:
        importlib.import_module(name)
    finally:
        for dependency in hidden:
            del sys.modules[dependency]


def _imported(name: str) -> ModuleType:
    if name in sys.modules:
        return importlib.import_module(name)
    # In a worker, this timer is the CPU limit of a template, which must not pay for the import.
    left, interval = signal.setitimer(signal.ITIMER_PROF, 0)
    try:
        return importlib.import_module(name)
    finally:
        signal.setitimer(signal.ITIMER_PROF, left, interval)
