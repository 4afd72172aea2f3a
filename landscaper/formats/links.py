"""Replaces symbolic links by copies of what the operating system would find behind them."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping

from landscaper.base.errors import shortened
from landscaper.base.limits import Budget

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
TERRAFORM_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_UPWARD_PATH = re.compile(rb"(?<![-\w.])\.\.(?![-\w.])(?:/[-\w./]*)?")
# Linux follows no more links than this for one path.
_MAX_HOPS = 40
_MAX_STEPS = 50_000_000
_COST_OF_A_STEP = 100


class BrokenLink(Exception):
    """The argument continues a sentence about the link."""


def paths_above(folder: str, content: bytes) -> set[str]:
    """Returns where the paths with `..` lead that a file in this folder names."""
    return {_joined(folder, upward) for upward in set(_UPWARD_PATH.findall(content))}


def may_refer_upward(name: str) -> bool:
    return name in KUSTOMIZATIONS or name.endswith(TERRAFORM_SUFFIXES)


def behind_link(original: str) -> str:
    """Ends the sentence about a copy for which `differs_behind_link` holds."""
    return f'has a path with ".." and lies behind a link; use "{original}" by its own path'


def differs_behind_link(
    path: str, real_folder: str, content: bytes, resolved: Callable[[str], str | None]
) -> bool:
    """Whether a copy of a file in a linked folder would refer to other files than the original does.

    kustomize and Terraform go up from the folder that a link points to, and not from the link.
    """
    folder, name = posixpath.split(path)
    if not may_refer_upward(name):
        return False
    return any(
        resolved(_joined(folder, upward)) != resolved(_joined(real_folder, upward))
        for upward in set(_UPWARD_PATH.findall(content))
    )


def _joined(folder: str, path: bytes) -> str:
    return posixpath.normpath(posixpath.join(folder, path.decode()))


class LinkResolver(ABC):
    """Follows links. It asks only about paths whose parent is a folder, and not a link to one."""

    def __init__(self) -> None:
        self._steps = Budget(_MAX_STEPS, "its links are too many, or too long, to be followed")

    @abstractmethod
    def _exists(self, path: str) -> bool: ...

    @abstractmethod
    def _is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def _link_at(self, path: str) -> str | None:
        """Returns the target as it is written, if there is a link."""

    def differs_as_copy(self, copy: str, content: bytes) -> bool:
        folder = posixpath.dirname(copy)
        real_folder = self._resolved_or_none(folder)
        if real_folder is None or real_folder == folder:
            return False
        return differs_behind_link(copy, real_folder, content, self._resolved_or_none)

    def target(self, followed: tuple[str, ...]) -> str:
        """Returns where the last link leads. The others are those that were followed to get to it."""
        link = followed[-1]
        try:
            target = self._resolved(link)
            if (
                not target
                or len(followed) > _MAX_HOPS
                or any(f"{one}/".startswith(f"{target}/") for one in followed)
            ):
                raise BrokenLink("leads in a circle")
        except BrokenLink as problem:
            written = shortened(self._link_at(link) or "", 200)
            raise BrokenLink(f'is a link to "{written}", which {problem}') from None
        return target

    def _resolved_or_none(self, path: str) -> str | None:
        try:
            return self._resolved(path)
        except BrokenLink:
            return None

    def _resolved(self, path: str) -> str:
        place, due, hops = "", path.split("/")[::-1], 0
        while due:
            step = due.pop()
            self._steps.spend(_COST_OF_A_STEP + len(place))
            if not self._is_folder(place):
                raise BrokenLink("does not exist")
            if step == ".." and not place:
                raise BrokenLink("leads out of the source")
            if step in ("", ".", ".."):
                place = posixpath.dirname(place) if step == ".." else place
            elif (target := self._link_at(posixpath.join(place, step))) is None:
                place = posixpath.join(place, step)
            elif target.startswith("/"):
                raise BrokenLink("leads out of the source")
            elif (hops := hops + 1) > _MAX_HOPS:
                raise BrokenLink("leads in a circle")
            else:
                due += reversed(target.split("/"))
        if not self._exists(place):
            raise BrokenLink("does not exist")
        return place


class Links(LinkResolver):
    """The links of a folder, each with its target as written. `files` are the paths of all other entries."""

    def __init__(self, links: Mapping[str, str], files: Collection[str]) -> None:
        super().__init__()
        self._links = links
        self._files = files
        self._children: dict[str, list[str]] = {"": []}
        for path in (*files, *links):
            while path:
                self._steps.spend(len(path))
                parent = posixpath.dirname(path)
                is_known = parent in self._children
                self._children.setdefault(parent, []).append(path)
                path = "" if is_known else parent

    def copies(self) -> Iterator[tuple[str, str | BrokenLink]]:
        """Yields each path that exists only through a link, with the file behind it or the lack of one."""
        due = [(link, link, tuple[str, ...]()) for link in self._links]
        while due:
            copy, path, followed = due.pop()
            self._steps.spend(_COST_OF_A_STEP + len(copy))
            if path in self._links:
                followed = (*followed, path)
                try:
                    path = self.target(followed)
                except BrokenLink as problem:
                    yield copy, problem
                    continue
            if path in self._children:
                due += ((f"{copy}/{posixpath.basename(one)}", one, followed) for one in self._children[path])
            else:
                yield copy, path

    def _exists(self, path: str) -> bool:
        return path in self._children or path in self._files

    def _is_folder(self, path: str) -> bool:
        return path in self._children

    def _link_at(self, path: str) -> str | None:
        return self._links.get(path)
