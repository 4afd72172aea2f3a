"""Files that come with Landscaper, and are no part of its code."""

from pathlib import Path

import landscaper

HOME_NAMESPACE = "landscaper-system"


def bundled(path: str) -> Path:
    """A wheel has them inside the package, and a checkout beside it."""
    package = Path(landscaper.__file__).parent
    return package / path if (package / path).exists() else package.parent / path
