"""Saves a landscape's objects to a folder, and loads them again."""

import os
from pathlib import Path

import orjson

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.operations.move.contents import KINDS, rank_of

VERSION = 1
_FILE = "landscape.json"


def save(objects: list[Json], folder: Path) -> Path:
    """Writes a backup that only its owner can read. It replaces an earlier one once it is complete."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lean = [
        obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k != "managedFields"}}
        for obj in objects
    ]
    draft = folder / f".{_FILE}.new"
    with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(
            orjson.dumps(
                {"version": VERSION, "objects": lean}, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
            )
        )
        file.flush()
        os.fsync(file.fileno())
    return draft.replace(folder / _FILE)


def load(folder: Path) -> list[Json]:
    file = folder / _FILE
    try:
        stored = orjson.loads(file.read_text("utf-8-sig"))
        if stored["version"] > VERSION:
            raise BadInput(f"{file} was written by a newer Landscaper")
        objects = [obj for obj in stored["objects"] if KINDS[obj["kind"]] and obj["metadata"]["name"]]
    except (KeyError, TypeError, ValueError):
        raise BadInput(f"{file} is no backup of Landscaper, or it is damaged") from None
    return sorted(objects, key=rank_of)
