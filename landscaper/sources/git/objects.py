"""Reads the objects of a repository on disk. Everything here blocks, and none of it uses the network.

A few `git cat-file` processes stay open between reads, since starting one costs more than most reads do.
They end with their input, so none outlives this process.
"""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from landscaper.base.errors import BadInput, shortened
from landscaper.runtime.programs import clean_environment, installed

_IDLE_READERS = 8
# So many names fit into any pipe, so writing them never waits for answers that nobody reads yet.
_NAMES_AT_ONCE = 50
_SECONDS = 120
_SETTINGS = (
    "core.packedGitWindowSize=4m",
    "core.packedGitLimit=16m",
    "core.deltaBaseCacheLimit=8m",
    "core.ignoreCase=false",
    "core.protectNTFS=false",
)


class Object(NamedTuple):
    id: str
    """It is empty if there is no such object."""
    content: bytes | None
    """It is None if the object is missing, or over the limit."""


class _Reader(NamedTuple):
    repository: Path
    process: subprocess.Popen[bytes]

    def close(self) -> None:
        with suppress(BrokenPipeError), self.process:
            self.process.kill()
        self.process.wait()


# Whoever removes a reader from this list owns it. There is no lock, because a finalizer could wait for it.
_idle: list[_Reader] = []


def read_objects(repository: Path, names: Sequence[str], limit: int) -> Iterator[Object]:
    """Yields an Object for each name, and holds at most `limit` bytes. Raises OSError if git fails."""
    done = 0
    while done < len(names):
        some = names[done : done + _NAMES_AT_ONCE]
        try:
            found = _read_some(_idle_reader(repository) or _new_reader(repository), some, limit)
        except OSError:  # An idle reader may have been killed.
            found = _read_some(_new_reader(repository), some, limit)
        done += len(found)
        yield from found


def close_readers(repository: Path) -> None:
    while reader := _idle_reader(repository):
        reader.close()


def run_offline(
    repository: Path, *arguments: str, given: bytes = b"", work_tree: Path | None = None
) -> bytes:
    """Runs a git command that needs no remote. `work_tree` also gets the index."""
    environment = _environment(repository)
    if work_tree:
        environment |= {"GIT_WORK_TREE": str(work_tree), "GIT_INDEX_FILE": str(work_tree / "index")}
    try:
        ran = subprocess.run(
            _command(*arguments),
            input=given,
            cwd=work_tree or repository,
            env=environment,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BadInput(f"git {arguments[0]} did not end within {_SECONDS} seconds") from None
    if ran.returncode:
        raise BadInput(f"git: {shortened(ran.stderr.decode(errors='replace').strip(), 1000)}")
    return ran.stdout


def _read_some(reader: _Reader, names: Sequence[str], room: int) -> list[Object]:
    """Reads at least the first of the objects. The reader is idle or closed afterwards."""
    requests, answers = reader.process.stdin, reader.process.stdout
    assert requests
    assert answers
    found, is_reusable = list[Object](), False
    try:
        requests.write("".join(f"{name}\n" for name in names).encode())
        requests.flush()
        for _ in names:
            header = answers.readline().decode().split()
            if not header:
                raise BrokenPipeError
            if header[-1] == "missing":
                found.append(Object("", None))
                continue
            size = int(header[2])
            if size > room:
                return found or [Object(header[0], None)]
            room -= size
            found.append(Object(header[0], answers.read(size)))
            if answers.read(1) != b"\n":
                raise BrokenPipeError
        is_reusable = True
        return found
    finally:
        if is_reusable:
            _idle.append(reader)
            for oldest in filter(_take, _idle[:-_IDLE_READERS]):
                oldest.close()
        else:
            reader.close()


def _idle_reader(repository: Path) -> _Reader | None:
    return next((one for one in _idle[::-1] if one.repository == repository and _take(one)), None)


def _take(reader: _Reader) -> bool:
    try:
        _idle.remove(reader)
    except ValueError:
        return False
    return True


def _new_reader(repository: Path) -> _Reader:
    process = subprocess.Popen(
        _command("cat-file", "--batch"),
        cwd=repository,
        env=_environment(repository),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    return _Reader(repository, process)


def _command(*arguments: str) -> list[str]:
    return [installed("git"), *(flag for setting in _SETTINGS for flag in ("-c", setting)), *arguments]


def _environment(repository: Path) -> dict[str, str]:
    return clean_environment(repository, network=False) | {
        "GIT_DIR": str(repository),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_ALLOW_PROTOCOL": "",
        # A small object can be stored as its difference from a huge one.
        "GIT_ALLOC_LIMIT": "256m",
    }
