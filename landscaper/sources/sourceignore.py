"""Decides which files of a repository Flux leaves out: its own defaults, and what `.sourceignore` lists."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Self

from landscaper.base.errors import BadInput
from landscaper.base.limits import Budget
from landscaper.formats.folders import Folder, decoded
from landscaper.formats.patterns import for_fnmatch
from landscaper.sources.unreadable import refuse_unreadable

SOURCEIGNORE = ".sourceignore"

# The other files that Flux leaves out by default are hidden, or are no manifests anyway.
_DEFAULTS = ("appveyor.yml", "cloudbuild.yaml", "codeship-services.yml", "codeship-steps.yml")
_MAX_SIZE = 64 * 2**10
_MAX_COMPARISONS = 20_000_000
_TOO_MANY = f"the rules in ignore take more than {_MAX_COMPARISONS:,} comparisons"


@dataclass(frozen=True)
class _Rule:
    """One line in the syntax of `.gitignore`."""

    steps: tuple[str, ...]
    folders_only: bool
    includes: bool

    @classmethod
    def parse(cls, line: str) -> Self:
        text = line.removeprefix("!")
        text = text if text.endswith("\\ ") else text.rstrip(" ")
        pattern = for_fnmatch(text.removesuffix("/"))
        steps = tuple(step for step in pattern.split("/") if step)
        return cls(steps if "/" in pattern else ("**", *steps), text.endswith("/"), line[0] == "!")

    def matches(self, names: tuple[str, ...], may_be_folder: bool) -> bool:
        """Returns whether the rule names this file or a folder above it."""
        reached = {0}
        for index, step in enumerate(self.steps):
            if step == "**":
                is_last = index == len(self.steps) - 1
                reached = set(range(min(reached) + is_last, len(names) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], step)}
            if not reached:
                return False
        return min(reached) < len(names) or may_be_folder or not self.folders_only


def visible_files(root: Path, folder: Path) -> list[Path]:
    """Returns the files below a folder of the repository at `root` that are neither hidden nor ignored.

    Links that lead to no file are among them, so that a reader does not pass over them unawares.
    The last rule that matches a file decides. Unlike in git, it can bring back a file of an ignored folder.
    """
    rules: dict[Path, list[_Rule]] = {}
    found, comparisons = [], 0
    for file in sorted(folder.rglob("*")):
        if file.is_dir() or any(name.startswith(".") for name in file.relative_to(folder).parts):
            continue
        names, visible, is_link = file.relative_to(root).parts, file.name not in _DEFAULTS, not file.exists()
        for depth in range(len(names)):
            above = root.joinpath(*names[:depth])
            if above not in rules:
                rules[above] = _rules_in(above / SOURCEIGNORE, root)
            for rule in rules[above]:
                visible = rule.includes if rule.matches(names[depth:], is_link) else visible
                comparisons += len(rule.steps) * len(names)
        if comparisons > _MAX_COMPARISONS:
            raise BadInput(f"the rules in {SOURCEIGNORE} take more than {_MAX_COMPARISONS:,} comparisons")
        if visible:
            found.append(file)
    return found


@dataclass(frozen=True)
class Ignore:
    """A Source's `ignore`. A `.sourceignore` always stays, since it applies to the rest."""

    text: str

    def filter(self) -> Callable[[str, bool], bool]:
        """Returns a function of a path, and of whether it may be a folder, that says whether it stays."""
        rules, steps = _own_rules(self.text)
        comparisons = Budget(_MAX_COMPARISONS, _TOO_MANY)

        def stays(path: str, may_be_folder: bool) -> bool:
            names = tuple(path.split("/"))
            comparisons.spend(steps * len(names))
            deciding = next((rule for rule in reversed(rules) if rule.matches(names, may_be_folder)), None)
            return not deciding or deciding.includes or names[-1] == SOURCEIGNORE

        return stays


def without_ignored(folder: Folder, text: str) -> Folder:
    """Leaves out what the rules in `text` name."""
    if not (steps := _own_rules(text)[1]):
        return folder
    if steps * sum(path.count("/") + 1 for path in folder.entries) > _MAX_COMPARISONS:
        raise BadInput(_TOO_MANY)
    stays = Ignore(text).filter()
    return folder.only(lambda path: stays(path, path in folder.unreadable))


@lru_cache(32)
def _own_rules(text: str) -> tuple[list[_Rule], int]:
    """Returns the rules, and the number of their steps."""
    rules = _parsed(text, "ignore")
    return rules, sum(len(rule.steps) for rule in rules)


def _rules_in(file: Path, root: Path) -> list[_Rule]:
    name = str(file.relative_to(root))
    refuse_unreadable(file, root)
    return _parsed(decoded(file.read_bytes(), name), name) if file.is_file() else []


def _parsed(text: str, name: str) -> list[_Rule]:
    if len(text) > _MAX_SIZE:
        raise BadInput(f"{name} is larger than {_MAX_SIZE // 2**10} KiB")
    return [
        _Rule.parse(line) for line in text.split("\n") if line.strip(" \t!/") and not line.startswith("#")
    ]
