"""Finds the data files that ship with Landscaper, such as its chart."""

from pathlib import Path

import landscaper

HOME_NAMESPACE = "landscaper-system"


def bundled(path: str) -> Path:
    """Returns the path of a data file.

    A wheel has it inside the package, and a checkout beside the package.
    """
    package = Path(landscaper.__file__).parent
    return package / path if (package / path).exists() else package.parent / path
