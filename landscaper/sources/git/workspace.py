"""The folder in which this process keeps repositories, and the credentials of a running git."""

import atexit
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = "landscaper-repositories-"


def new_folder() -> Path:
    """Returns an empty folder that only this user can read, and that does not outlast the process."""
    if not _workspace().is_dir():
        _workspace.cache_clear()
    return Path(tempfile.mkdtemp(dir=_workspace()))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = new_folder()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@cache
def _workspace() -> Path:
    """A process holds a lock on its workspace, so one that is not locked was left by a killed process."""
    fresh = Path(tempfile.mkdtemp(prefix="landscaper-new-"))
    fcntl.flock(os.open(fresh, os.O_RDONLY), fcntl.LOCK_EX)
    # It gets its name only now, or another process could take it for abandoned.
    own = fresh.rename(fresh.with_name(_PREFIX + fresh.name.rpartition("-")[2]))
    atexit.register(shutil.rmtree, own, ignore_errors=True)
    for other in own.parent.glob(f"{_PREFIX}*"):
        if other != own:
            with suppress(OSError):
                _remove_unless_locked(other)
    return own


def _remove_unless_locked(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(handle).st_uid == os.getuid():
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
    finally:
        os.close(handle)
