"""Reads the objects in a folder: what its kustomization builds, or else those in all its YAML files."""

import asyncio
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from landscaper.sdk import BadInput, Checkout, parse_objects, parse_yaml, run_program

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_SUFFIXES = (".yaml", ".yml", ".json")
# Fields whose entries are paths or, in some, inline YAML. Kustomize would download any that is a URL.
_LISTS_OF_PATHS = (
    *("resources", "bases", "components", "crds", "configurations"),
    *("generators", "transformers", "validators", "patchesStrategicMerge"),
)
_PLUGIN_LISTS = ("generators", "transformers", "validators")
_PATH_KEYS = ("path", "paths", "files", "envs", "env")


async def objects_in(source: Checkout, home: Path, dropped: tuple[str, ...]) -> list[dict[str, Any]]:
    if file := _kustomization_in(source.folder):
        fields = await asyncio.to_thread(parse_yaml, file.read_bytes(), file.name) if dropped else None
        if isinstance(fields, dict):
            file.write_text(
                json.dumps({name: fields[name] for name in fields if name not in dropped}, ensure_ascii=False)
            )
        return await _built(source, home)
    # An emptied folder must not read as a wish to prune everything.
    if not (objects := await asyncio.to_thread(_plain_objects, source)):
        raise BadInput(
            f'the folder "{source.folder.relative_to(source.root)}" has no YAML files with objects'
        )
    return objects


async def overlaid(
    objects: list[dict[str, Any]], fields: dict[str, Any], folder: Path
) -> list[dict[str, Any]]:
    """Returns the objects after kustomize has applied the kustomization `fields` to them."""
    (folder / "objects.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, ensure_ascii=False)
    )
    (folder / _KUSTOMIZATIONS[0]).write_text(
        json.dumps(fields | {"resources": ["objects.json"]}, ensure_ascii=False)
    )
    return await _built(Checkout(folder, folder), folder)


async def _built(source: Checkout, home: Path) -> list[dict[str, Any]]:
    await asyncio.to_thread(_refuse_what_is_outside, source)
    # Without a PATH, kustomize finds no git, so it clones nothing even if the check has missed a URL.
    ran = await run_program(
        ["kustomize", "build", "."], home, folder=source.folder, environment={"PATH": ""}, cpu_seconds=60
    )
    if ran.status:
        raise BadInput(f"kustomize: {ran.errors.replace(f'{source.root}/', '').removeprefix('Error: ')}")
    return await asyncio.to_thread(parse_objects, ran.output, "the output of kustomize")


def _plain_objects(source: Checkout) -> list[dict[str, Any]]:
    files = [
        file
        for file in sorted(source.folder.rglob("*"))
        if file.suffix.lower() in _SUFFIXES and file.is_file()
        if not any(part.startswith(".") for part in file.relative_to(source.folder).parts)
    ]
    for file in files:
        if file.name in _KUSTOMIZATIONS:
            raise BadInput(f"{file.relative_to(source.root)} needs a kustomization in the item's own folder")
    return [
        obj for file in files for obj in parse_objects(file.read_bytes(), str(file.relative_to(source.root)))
    ]


def _kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in _KUSTOMIZATIONS if (folder / name).is_file()), None)


def _refuse_what_is_outside(source: Checkout) -> None:
    folders = [source.folder]
    for folder in folders:
        if not (file := _kustomization_in(folder)):
            continue
        name = str(file.relative_to(source.root))
        for entry in _referred_to(parse_yaml(file.read_bytes(), name), folder, name):
            path = (folder / entry).resolve()
            if "://" in entry or not path.is_relative_to(source.root) or not path.exists():
                why = (
                    "`apply` packs no hidden files"
                    if path.name.startswith(".")
                    else "remote bases and files are not loaded"
                )
                raise BadInput(f'{name}: "{entry}" is not in the source; {why}')
            if path.is_dir() and path not in folders:
                folders.append(path)


def _referred_to(kustomization: Any, folder: Path, name: str) -> Iterator[str]:
    if not isinstance(kustomization, dict):
        raise BadInput(f"{name} must be a map")
    # Kustomize reads field names in any case.
    fields = {key.lower(): value for key, value in kustomization.items()}
    for field in _LISTS_OF_PATHS:
        for entry in _texts(fields.get(field.lower())):
            inline = "\n" in entry or entry.startswith("{")
            if not inline:
                yield entry
            if field in _PLUGIN_LISTS and b"://" in (entry.encode() if inline else _content(folder / entry)):
                raise BadInput(f"{name}: an entry of {field} holds a URL; remote files are not loaded")
    for field in (
        "patches",
        "patchesjson6902",
        "replacements",
        "configmapgenerator",
        "secretgenerator",
        "openapi",
    ):
        entries = fields.get(field)
        for given in entries if isinstance(entries, list) else [entries]:
            for key, value in given.items() if isinstance(given, dict) else ():
                if key.lower() in _PATH_KEYS:
                    yield from (text.partition("=")[2] or text for text in _texts(value))


def _texts(value: Any) -> list[str]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each
    ]


def _content(path: Path) -> bytes:
    return b"".join(file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file())
