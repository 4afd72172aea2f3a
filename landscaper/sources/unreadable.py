"""Represents on disk the entries of a Folder that have no content.

Each becomes a dangling link, so that a program which opens it fails. The link's target holds the reason.
"""

import os
from pathlib import Path

from landscaper.base.errors import BadInput, shortened

# Nothing can exist below this path, and nothing can be created there.
_NOWHERE = "/dev/null/"


def write_unreadable(file: Path, why: str) -> None:
    file.symlink_to(_NOWHERE + shortened(why, 250).replace("\0", ""))


def refuse_unreadable(path: Path, root: Path) -> None:
    """Raises BadInput if the path, or a folder on the way to it from `root`, is a dangling link."""
    for place in (*reversed(path.parents), path):
        if place.is_relative_to(root) and place.is_symlink() and not place.exists():
            target = str(place.readlink())
            why = f'is a link to "{target}", which does not exist'
            name = os.path.relpath(place, root)
            raise BadInput(
                f'"{name}" {target.removeprefix(_NOWHERE) if target.startswith(_NOWHERE) else why}'
            )
