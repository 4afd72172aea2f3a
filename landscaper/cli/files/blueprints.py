"""Reads a blueprint's folder from disk, so that it can be stored inline in an Installation."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder

BLUEPRINT_FILE = "blueprint.yaml"
_BUILTIN = "builtin:"
_PACKED_LIMIT = 2**20
_READ_BY_TOOLS = (".helmignore", ".terraform.lock.hcl")
_SOURCE_CODE = (".yaml", ".yml", ".json", ".j2", ".tpl", ".tf")


def folder_at(path: str, base: Path = Path()) -> Path:
    """Returns the folder that a path names. `builtin:NAME` is a blueprint that comes with Landscaper."""
    if not path.startswith(_BUILTIN):
        return base / path
    name, known = path.removeprefix(_BUILTIN), ("item", "cluster-api/class", "cluster-api/cluster")
    if name not in known:
        raise BadInput(f'there is no built-in blueprint "{name}"; there are: {", ".join(known)}')
    return Path(__file__).parents[2] / "blueprints" / name


def packed_folder(root: Path) -> Folder:
    if not (root / BLUEPRINT_FILE).is_file():
        raise BadInput(f"{root} is no folder with a {BLUEPRINT_FILE}")
    files, size = {}, 0
    for file in _files(root, (root.resolve(),)):
        size += file.stat().st_size + len(file.name)
        if size > _PACKED_LIMIT:
            raise BadInput(f"{root} holds more than 1 MiB, which does not fit into an Installation")
        files[file.relative_to(root).as_posix()] = _content(file)
    return Folder(files)


def _content(file: Path) -> bytes:
    """Reads a file, and normalizes the line endings and byte order mark of source code.

    Otherwise a checkout on Windows would count as a changed blueprint, and everything would run again.
    """
    content = file.read_bytes()
    return content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n") if file.suffix in _SOURCE_CODE else content


def _files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Yields a blueprint's files. Hidden ones are skipped, except those that Helm and Terraform read.

    Editors and git leave hidden files behind, and people keep credentials in them.
    """
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") and entry.name not in _READ_BY_TOOLS:
            continue
        real = entry.resolve()
        if not real.is_relative_to(above[0]) or real in above:
            raise BadInput(f"the link {entry} leads out of the blueprint's folder, or in a circle")
        if entry.is_dir():
            yield from _files(entry, (*above, real))
        elif entry.is_file():
            yield entry
