"""Reads the folders that `--source NAME=DIR` names, as a commit of them would be."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import Folder, check_limits, link_target, with_copies


def _read_all(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Folder]:
    folders = {}
    for name, equals, path in (each.partition("=") for each in given):
        if not name or not equals or not Path(path).expanduser().is_dir():
            raise BadInput(f'--source takes NAME=DIR with a folder that exists, not "{name}{equals}{path}"')
        with located(path):
            folders[name] = read_checkout(Path(path).expanduser())
    return folders


option = click.option(
    "--source",
    "sources",
    multiple=True,
    callback=_read_all,
    metavar="NAME=DIR",
    help="Take this folder, the top of a checkout, for the Source of that name.",
)


def read_checkout(root: Path) -> Folder:
    files, links, size = dict[str, bytes](), dict[str, str](), 0
    for name in _names(root):
        if (file := root / name).is_symlink():
            links[name] = link_target(name, str(file.readlink()), relative=True)
        elif file.is_file():
            check_limits(size := size + file.stat().st_size, len(files))
            files[name] = file.read_bytes()
    return Folder(with_copies(files, links, size))


def origin_of(root: Path) -> tuple[tuple[str, ...], str]:
    """Returns the addresses of a checkout's remotes, and its branch."""
    settings = _git(root, "config", "--local", "--get-regexp", r"^remote\..*\.url$").splitlines()
    return tuple(line.partition(" ")[2] for line in settings), _git(root, "branch", "--show-current").strip()


def _names(root: Path) -> Iterator[str]:
    """In a checkout, these are the files that git does not ignore, whether they are committed or not."""
    if not (listed := _git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")):
        yield from (each.relative_to(root).as_posix() for each in root.rglob("*") if ".git" not in each.parts)
    for name in filter(None, listed.split("\0")):
        is_submodule = (root / name / ".git").is_file() and not (root / name).is_symlink()
        yield from (f"{name}/{each}" for each in _names(root / name)) if is_submodule else [name]


def _git(root: Path, *arguments: str) -> str:
    """Returns nothing where there is no checkout, or no git."""
    with suppress(OSError, subprocess.CalledProcessError):
        return os.fsdecode(subprocess.check_output(["git", *arguments], cwd=root, stderr=subprocess.DEVNULL))
    return ""
