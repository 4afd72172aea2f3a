"""Reads the folders that `--source NAME=DIR` names, as a commit of them would be."""

import hashlib
import os
import posixpath
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from landscaper.base.errors import BadInput, located
from landscaper.formats.encrypted import LFS_POINTER
from landscaper.formats.folders import Folder, check_limits, printable, with_copies

_LISTING = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


def read_sources(given: Iterable[str]) -> dict[str, Folder]:
    folders = {}
    for name, equals, path in (argument.partition("=") for argument in given):
        if not name or not equals or not Path(path).expanduser().is_dir():
            raise BadInput(f'--source takes NAME=DIR with a folder that exists, not "{name}{equals}{path}"')
        with located(path):
            folders[name] = read_checkout(Path(path).expanduser())
    return folders


def read_checkout(root: Path) -> Folder:
    files, links, unreadable, size = dict[str, bytes](), dict[str, str](), dict[str, str](), 0
    in_lfs = set(_git(root, *_LISTING, ":(attr:filter=lfs)").split("\0"))
    for name in _names(root):
        if (file := root / name).is_symlink():
            links[name] = str(file.readlink())
        elif file.is_file():
            check_limits(size := size + (0 if name in in_lfs else file.stat().st_size), len(files))
            files[name] = _pointer_to(file) if name in in_lfs else file.read_bytes()
        elif file.is_dir():
            unreadable[printable(name.rstrip("/"))] = "is a submodule that is not checked out"
    return Folder(*with_copies(files, links, unreadable))


def _pointer_to(file: Path) -> bytes:
    """Returns what a commit holds in place of a file that is kept in Git LFS."""
    with file.open("rb") as stream:
        checksum = hashlib.file_digest(stream, "sha256").hexdigest()
    return LFS_POINTER + f"oid sha256:{checksum}\nsize {file.stat().st_size}\n".encode()


def origin_of(root: Path) -> tuple[tuple[str, ...], str]:
    """Returns the addresses of a checkout's remotes, and its branch."""
    settings = _git(root, "config", "--local", "--get-regexp", r"^remote\..*\.url$").splitlines()
    return tuple(line.partition(" ")[2] for line in settings), _git(root, "branch", "--show-current").strip()


def _names(root: Path) -> Iterator[str]:
    """In a checkout, these are the files that git does not ignore, whether they are committed or not."""
    if not (listed := _git(root, *_LISTING)):
        entries = (entry for entry in root.rglob("*") if entry.is_symlink() or not entry.is_dir())
        yield from (entry.relative_to(root).as_posix() for entry in entries if ".git" not in entry.parts)
    for name in filter(None, listed.split("\0")):
        is_submodule = (root / name / ".git").exists() and not (root / name).is_symlink()
        yield from (posixpath.join(name, inner) for inner in _names(root / name)) if is_submodule else [name]


def _git(root: Path, *arguments: str) -> str:
    """Returns nothing where there is no checkout, or no git."""
    with suppress(OSError, subprocess.CalledProcessError):
        return os.fsdecode(subprocess.check_output(["git", *arguments], cwd=root, stderr=subprocess.DEVNULL))
    return ""
