"""Decides which files of a chart's folder Helm leaves out."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

HELMIGNORE = ".helmignore"

_ALWAYS_IGNORED = "templates/.?*"


@dataclass(frozen=True)
class HelmIgnore:
    rules: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads a `.helmignore`. A rule with `!` is skipped: Helm would ignore Chart.yaml for it."""
        lines = map(str.strip, text.splitlines())
        return cls((_ALWAYS_IGNORED, *(line for line in lines if line and not line.startswith(("#", "!")))))

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        """Returns whether a rule matches the path, which is relative to the chart, or a folder above it."""
        parts = path.split("/")
        return any(
            _matches(rule, parts[:length], is_folder or length < len(parts))
            for length in range(1, len(parts) + 1)
            for rule in self.rules
        )


def _matches(rule: str, parts: list[str], is_folder: bool) -> bool:
    if rule.endswith("/") and not is_folder:
        return False
    rule = rule.removesuffix("/")
    # A rule without a slash looks at the last name only, and no wildcard crosses a slash.
    patterns, names = rule.removeprefix("/").split("/"), parts if "/" in rule else parts[-1:]
    return len(patterns) == len(names) and all(
        fnmatchcase(name, pattern.replace("[^", "[!")) for name, pattern in zip(names, patterns, strict=True)
    )
