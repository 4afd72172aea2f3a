"""Finds, in a blueprint's text, what Gardener Landscaper has and we do not. It needs no rendering."""

import re
from collections.abc import Iterator

from landscaper.formats.folders import Folder

# Each with whether it stops an Installation from working.
_SIGNS = {
    r"""type:\s*["']?landscaper\.gardener\.cloud/container""": (
        False,
        "there is no container deployer here; Gardener's own must run beside Landscaper",
    ),
    r"chart:\s+fromResource:": (True, "chart.fromResource is not supported; use chart.resourceRef"),
    r"^ *continuousReconcile:": (
        False,
        "continuousReconcile is ignored; use the Installation's automaticReconcile",
    ),
    r"^ *(atomic|force): true": (False, "in helmDeploymentConfig, atomic and force have no effect"),
}


def unsupported_in(folder: Folder, folder_name: str) -> Iterator[tuple[bool, str]]:
    for name, content in folder.files.items():
        text = content.decode(errors="replace")
        for sign, (fatal, advice) in _SIGNS.items() if "deployitems" in text.lower() else ():
            if "helmDeploymentConfig" in text or "helmDeploymentConfig" not in advice:
                for found in re.finditer(sign, text, re.MULTILINE):
                    line = text.count("\n", 0, found.end()) + 1
                    yield fatal, f"{folder_name and f'{folder_name}/'}{name}:{line}: {advice}"
