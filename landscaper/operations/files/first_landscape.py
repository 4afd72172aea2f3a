"""Writes the first Installation for a folder, with a part for each thing that `discovery` finds there."""

import asyncio
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput, listed_briefly, printable
from landscaper.base.values import map_at
from landscaper.engine.reads.terraform_interface import interface_of
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.formats.links import KUSTOMIZATIONS
from landscaper.formats.manifests import parse_yaml
from landscaper.operations.files.discovery import Found, discover
from landscaper.operations.files.packing import with_local_parts
from landscaper.operations.importers.flux.decryption import DryRun
from landscaper.sandbox.tools import program
from landscaper.sources.build.checkouts import Checkout, write_folder
from landscaper.sources.build.kustomize import Kustomize

FILE = "landscape.yaml"
_LONGEST_RELEASE_NAME = 53
_REQUIRED_VALUE = re.compile(
    rb'required\s+"[^"\n]*"\s+\$?\.Values\.([\w.]+)|\.Values\.([\w.]+)\s*\|\s*required\b'
)


def write_first_landscape(root: Path) -> tuple[Path, list[str]]:
    """Returns the new file, and what the user has to see to."""
    if (file := root / FILE).exists() or file.is_symlink():
        raise BadInput(f"{file} exists already; rename it to get a new one")
    name, parts = _name(root.resolve().name), dict[str, Json]()
    lines, notes = list[str](), list[str]()
    for found in discover(root):
        key = _free_name(found, name, parts)
        part = {found.kind: _path(found.folder)}
        if found.kind != "terraform":
            part["namespace"] = name
        try:
            part |= _own_namespace(_checked_objects(root, found, parts | {key: part}))
            problem = ""
        except BadInput as error:
            problem = str(error)
        text = yaml.dump({key: part}).splitlines()
        if problem:
            notes.append(f"{_path(found.folder)} is left out: {' '.join(problem.split())}")
            lines += (f"# {printable(line)}" for line in (notes[-1], *text))
            continue
        parts[key] = part
        lines += text
        if found.alternatives:
            others = listed_briefly([_path(folder) for folder in found.alternatives])
            notes.append(f"{key} deploys {_path(found.folder)}, and not {others}")
            lines.append(printable(f"  # In its place: {others}. A Fleet deploys several environments."))
        option = "variables" if found.kind == "terraform" else "values"
        if required := sorted(set(_required(root, found))):
            notes.append(f"{key} needs {option} that have no default: {', '.join(required)}")
            stubs = yaml.dump({option: _nested(required)}).splitlines()
            lines += ["  # Fill in these, which have no default:", *(f"  # {line}" for line in stubs)]
    if not parts:
        nothing = f"{root} has no Helm chart, Terraform module, kustomization or manifests to deploy"
        raise BadInput("\n".join([nothing, *notes]))
    head = yaml.dump({"apiVersion": names.API_VERSION, "kind": "Installation", "metadata": {"name": name}})
    with file.open("x", encoding="utf-8") as stream:
        stream.write(head + "spec:\n  parts:\n" + "".join(f"    {line}\n" for line in lines))
    return file, notes


def _path(folder: str) -> str:
    return f"./{folder}" if folder else "."


def _name(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:_LONGEST_RELEASE_NAME].strip("-") or "app"


def _free_name(found: Found, root_name: str, taken: Json) -> str:
    steps = [step for step in found.steps if step] or [root_name if not found.environment else found.kind]
    numbered = (f"{_name(steps[-1])[:40]}-{number}" for number in range(2, len(taken) + 3))
    choices = steps[-1], "-".join(steps[-2:]), f"{steps[-1]}-{found.kind}", *numbered
    return next(name for name in map(_name, choices) if name not in taken)


def _own_namespace(objects: list[Json]) -> Json:
    """A part creates only its own namespace, so that must be the one which its objects name, if they do."""
    named = {map_at(obj, "metadata").get("namespace") for obj in objects} - {None, ""}
    return {"namespace": named.pop()} if len(named) == 1 else {}


def _checked_objects(root: Path, found: Found, parts: Json) -> list[Json]:
    """Returns the manifests of the last of the parts. Raises BadInput if it is not to be deployed."""

    def packed(chosen: Json) -> Json:
        obj = {"apiVersion": names.API_VERSION, "kind": "Installation", "spec": {"parts": chosen}}
        return map_at(with_local_parts(obj, root, lambda path: str(path[-1]), warns=False), "spec", "files")

    if found.problem:
        raise BadInput(found.problem)
    files, objects = packed(dict([*parts.items()][-1:])), []
    if found.kind == "manifests":
        objects = asyncio.run(_build(Folder.from_inline(files["filesystem"]), files.get("path", ""), found))
    packed(parts)
    return objects


async def _build(files: Folder, base: str, found: Found) -> list[Json]:
    with tempfile.TemporaryDirectory(prefix="landscaper-") as scratch:
        home = Path(scratch).resolve()
        kustomize, root = Kustomize(home), home / "files"
        if any(name.endswith(tuple(KUSTOMIZATIONS)) for name in files.files):
            try:
                kustomize = replace(kustomize, program=await program("kustomize"))
            except BadInput:
                return []
        write_folder(files, root)
        return await kustomize.build(Checkout(root, root / base / found.folder, DryRun(has_keys=True)))


def _required(root: Path, found: Found) -> Iterator[str]:
    folder = root / found.folder
    with suppress(BadInput, OSError, UnicodeDecodeError):
        if found.kind == "terraform":
            files = {file.name: file.read_bytes() for file in folder.glob("*.t*") if file.is_file()}
            yield from interface.required if (interface := interface_of(files)) else ()
        elif found.kind == "chart":
            values = folder / "values.yaml"
            given = parse_yaml(values.read_bytes(), values.name) if values.is_file() else {}
            templates = b"\n".join(
                file.read_bytes() for file in folder.glob("templates/**/*") if file.is_file()
            )
            for path in (b"".join(groups).decode() for groups in _REQUIRED_VALUE.findall(templates)):
                *parents, last = path.split(".")
                yield from [path] if map_at(given, *parents).get(last) in (None, "") else []


def _nested(paths: list[str]) -> Json:
    tree: Json = {}
    for *parents, last in (path.split(".") for path in sorted(paths, reverse=True)):
        reduce(lambda holder, name: holder.setdefault(name, {}), parents, tree).setdefault(last, "")
    return dict(sorted(tree.items()))
