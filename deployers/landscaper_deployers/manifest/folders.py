"""Reads the objects in a folder: what its kustomization builds, or else what Flux's scan of it finds."""

import asyncio
import json
from pathlib import Path
from typing import Any

from landscaper.sdk import BadInput, Checkout, parse_objects, parse_yaml
from landscaper_deployers.manifest.kustomize import (
    KUSTOMIZATIONS,
    built,
    kustomization_in,
    write_kustomization,
)

Object = dict[str, Any]

_SUFFIXES = (".yaml", ".yml", ".json")


async def objects_in(source: Checkout, home: Path, dropped: tuple[str, ...]) -> list[Object]:
    objects = await _read(source, home, dropped)
    for obj in objects:
        if isinstance(obj.get("sops"), dict) and "mac" in obj["sops"]:
            raise BadInput(
                f'the {obj["kind"]} "{obj["metadata"]["name"]}" is encrypted with SOPS; '
                "that needs a Source with `decryption`"
            )
    return objects


async def _read(source: Checkout, home: Path, dropped: tuple[str, ...]) -> list[Object]:
    if file := kustomization_in(source.folder):
        fields = await asyncio.to_thread(parse_yaml, file.read_bytes(), file.name) if dropped else None
        if isinstance(fields, dict):
            write_kustomization(file, {name: fields[name] for name in fields if name not in dropped})
        return await built(source, home)
    plain, nested = await asyncio.to_thread(_scan, source)
    await source.decrypt(plain)
    by_file = await asyncio.to_thread(
        lambda: {file: found for file in plain if (found := _objects_of(file, source.root))}
    )
    if nested:
        # They are built together, so that a plain file can refer to a ConfigMap that a subfolder generates.
        paths = [f"./{path.relative_to(source.folder)}" for path in sorted([*by_file, *nested])]
        write_kustomization(source.folder / KUSTOMIZATIONS[0], {"resources": paths})
        return await built(source, home)
    # An emptied folder must not read as a wish to prune everything.
    if not by_file:
        raise BadInput(
            f'the folder "{source.folder.relative_to(source.root)}" has no YAML files with objects'
        )
    return await asyncio.to_thread(
        lambda: [source.with_blueprint(obj, file) for file in by_file for obj in by_file[file]]
    )


async def overlaid(objects: list[Object], fields: dict[str, Any], folder: Path) -> list[Object]:
    """Returns the objects after kustomize has applied the kustomization `fields` to them."""
    (folder / "objects.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, ensure_ascii=False)
    )
    write_kustomization(folder / KUSTOMIZATIONS[0], fields | {"resources": ["objects.json"]})
    return await built(Checkout(folder, folder), folder)


def _scan(source: Checkout) -> tuple[list[Path], set[Path]]:
    """Returns the plain files, and the outermost subfolders that have a kustomization.

    Subfolders with a blueprint are left out, as `landscaper apply -R` leaves them out.
    """
    files = source.visible_files()
    blueprints = {file.parent for file in files if _is_blueprint(file)} - {source.folder}
    files = [file for file in files if blueprints.isdisjoint(file.parents)]
    kustomizations = {file.parent: file for file in files if file.name in KUSTOMIZATIONS}
    nested = {folder for folder in kustomizations if kustomizations.keys().isdisjoint(folder.parents)}
    for folder in sorted(nested):
        _refuse_component(kustomizations[folder], source.root)
    return [
        file for file in files if file.suffix.lower() in _SUFFIXES and nested.isdisjoint(file.parents)
    ], nested


def _is_blueprint(file: Path) -> bool:
    """A manifest that happens to have this name has metadata, which a blueprint does not."""
    fields = (
        parse_yaml(file.read_bytes().partition(b"\n---")[0], file.name)
        if file.name == "blueprint.yaml"
        else None
    )
    return isinstance(fields, dict) and "metadata" not in fields


def _refuse_component(file: Path, root: Path) -> None:
    name = str(file.relative_to(root))
    fields = parse_yaml(file.read_bytes(), name)
    if isinstance(fields, dict) and fields.get("kind") == "Component":
        raise BadInput(
            f"{name} is a Component, which cannot be built by itself; "
            "move it out of the item's folder, or give that folder a kustomization"
        )


def _objects_of(file: Path, root: Path) -> list[Object]:
    content = file.read_bytes()
    # Flux reads no JSON at all, so its repositories hold the settings of other tools, such as renovate.json.
    is_manifest = b'"apiVersion"' in content or (b'"kind"' in content and b'"metadata"' in content)
    if file.suffix.lower() == ".json" and not is_manifest:
        return []
    try:
        return parse_objects(content, str(file.relative_to(root)))
    except BadInput as error:
        raise error.reworded(f"{error}; if the file is no manifest, list it in a .sourceignore") from None
