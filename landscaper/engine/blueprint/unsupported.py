"""Finds features of Gardener Landscaper that are not supported here, by searching a blueprint's text.

The search needs no rendering, so it works without imports.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from landscaper.formats.folders import Folder


class _Feature(NamedTuple):
    pattern: str
    advice: str
    fatal: bool = False
    """Whether using the feature stops an Installation from working."""


_FEATURES = (
    _Feature(
        r"chart:\s+fromResource:", "chart.fromResource is not supported; use chart.resourceRef", fatal=True
    ),
    _Feature(
        r"^ *continuousReconcile:",
        "continuousReconcile is ignored; use the Installation's automaticReconcile",
    ),
)


def unsupported_in(folder: Folder, folder_name: str) -> Iterator[tuple[bool, str]]:
    """Yields, for each use of such a feature, whether it is fatal and a message with its line."""
    for name, content in folder.files.items():
        text = content.decode(errors="replace")
        for feature in _FEATURES if "deployitems" in text.lower() else ():
            for found in re.finditer(feature.pattern, text, re.MULTILINE):
                line = text.count("\n", 0, found.end()) + 1
                yield feature.fatal, f"{folder_name and f'{folder_name}/'}{name}:{line}: {feature.advice}"
