"""Finds the Flux objects of a stack, following each Kustomization into its folder."""

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import members_of
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, located
from landscaper.formats.folders import SIZE_LIMIT, decoded, inner_path
from landscaper.formats.variables import filled_text
from landscaper.runtime.programs import run_program
from landscaper.sources.sourceignore import visible_files

FLUX = ".toolkit.fluxcd.io"
GROUPS = tuple(f"{name}{FLUX}" for name in ("helm", "image", "kustomize", "notification", "source"))
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class Id(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass
class Found:
    """A Flux object, with what was learnt from its folder."""

    id: Id
    spec: Json
    parent: Id | None
    children: list[Id] = field(default_factory=list)
    """The Kustomizations and HelmReleases that it applies."""
    has_objects: bool = True
    """Whether it applies anything other than Flux objects."""
    unknown_fields: list[str] = field(default_factory=list)
    """The fields of its kustomization.yaml that Flux ignores and kustomize refuses."""

    def reference(self, given: Any, kind: str = "") -> Id:
        if not isinstance(given, dict) or not given.get("name"):
            raise BadInput("a reference to another object has no name")
        return Id(given.get("kind") or kind, given.get("namespace") or self.id.namespace, given["name"])


@dataclass
class Stack:
    root: Path
    kustomize: str
    variables: Mapping[str, str]
    objects: dict[Id, Found] = field(default_factory=dict)
    config_maps: dict[Id, Json] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    async def read(self, paths: list[Path]) -> None:
        for path in paths:
            plain = self._record(await self._objects_at(path, []), None)
            if plain:
                self.notes.append(
                    f"{path}: {plain} objects that no Kustomization applies are not carried over"
                )
        done: set[Id] = set()
        while due := [
            each for each in self.objects.values() if each.id.kind == "Kustomization" and each.id not in done
        ]:
            for found in due:
                done.add(found.id)
                with located(str(found.id)):
                    await self._read_folder(found)

    async def _read_folder(self, found: Found) -> None:
        folder = self.root / inner_path(str(found.spec.get("path") or ""))
        if not folder.is_dir():
            if found.reference(found.spec.get("sourceRef")) not in self.objects:
                raise BadInput(f"there is no folder {folder}; name the repository's top with --root")
            self.notes.append(
                f"{found.id}: its folder is not in {self.root}, so Flux objects in it are not carried over"
            )
            return
        found.has_objects = bool(self._record(await self._objects_at(folder, found.unknown_fields), found))

    def _record(self, objects: list[Json], parent: Found | None) -> int:
        """Records the Flux objects and the ConfigMaps. Returns the number of objects that are not Flux's."""
        plain, forced = 0, parent.spec.get("targetNamespace") if parent else None
        for obj in objects:
            is_flux = obj["apiVersion"].partition("/")[0].endswith(FLUX)
            obj = self._substituted(obj, parent) if is_flux else obj
            own = Id(
                obj["kind"], forced or obj["metadata"].get("namespace") or "default", obj["metadata"]["name"]
            )
            plain += not is_flux
            if own.kind == "ConfigMap":
                self.config_maps[own] = obj.get("data") or {}
            if not is_flux or own in self.objects:
                continue
            if not isinstance(spec := obj.get("spec"), dict):
                raise BadInput(f"{own} has no spec")
            self.objects[own] = Found(own, spec, parent.id if parent else None)
            if parent and own.kind in ("Kustomization", "HelmRelease"):
                parent.children.append(own)
        return plain

    def _substituted(self, obj: Json, parent: Found | None) -> Json:
        """Substitutes variables.

        An unknown ${...} in what a Kustomization applies is kept, because it may belong to a script.
        """
        inherited = ((parent.spec.get("postBuild") or {}).get("substitute") or {}) if parent else {}
        known = {**inherited, **self.variables}

        def substituted(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: substituted(each) for key, each in value.items()}
            if isinstance(value, list):
                return list(map(substituted, value))
            return filled_text(value, known, strict=not parent) if isinstance(value, str) else value

        return dict(substituted(obj))

    async def _built(self, folder: Path, dropped: list[str]) -> list[Json]:
        """Runs `kustomize build`.

        Fields that kustomize does not know are left out, and added to `dropped`.
        """
        while True:
            with tempfile.TemporaryDirectory() as home:
                place = _copy_without(dropped, folder.resolve(), Path(home)) if dropped else folder
                command = [self.kustomize, "build", "--load-restrictor=LoadRestrictionsNone", "."]
                # Without a PATH it finds no git, and so clones no remote base.
                ran = await run_program(command, Path(home), folder=place, environment={"PATH": ""})
            if not ran.status:
                return _parsed(ran.output, f"the output of kustomize for {folder}")
            unknown = _unknown_field_in(ran.errors)
            if not unknown or not (holder := _field_to_drop(unknown, folder)) or holder in dropped:
                raise BadInput(f"kustomize: {ran.errors.removeprefix('Error: ').strip()}")
            dropped.append(holder)

    async def _objects_at(self, path: Path, dropped: list[str]) -> list[Json]:
        if path.name in _KUSTOMIZATIONS or _is_kustomization(path):
            return await self._built(path if path.is_dir() else path.parent, dropped)
        if path.is_dir():
            files = visible_files(self.root if path.is_relative_to(self.root) else path, path)
            nested = {file.parent for file in files if file.name in _KUSTOMIZATIONS}
            plain = (file for file in files if file.suffix in (".yaml", ".yml", ".json"))
            wanted = sorted(each for each in {*plain, *nested} if nested.isdisjoint(each.parents))
            return [obj for each in wanted for obj in await self._objects_at(each, [])]
        if path.stat().st_size > SIZE_LIMIT:
            raise BadInput(f"{path} is larger than {SIZE_LIMIT // 2**20} MiB")
        return _parsed(path.read_bytes(), str(path))


def _unknown_field_in(stderr: str) -> str | None:
    # kustomize offers only text here: it exits with 1 for every failure. No other code reads that text.
    found = re.match(r'Error: invalid Kustomization: json: unknown field "(.+)"', stderr)
    return found[1] if found else None


def _is_kustomization(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _KUSTOMIZATIONS)


def _field_to_drop(unknown: str, folder: Path) -> str | None:
    """Returns the top-level field to drop for an unknown field.

    Dropping all of `metadata` does not change what is built.
    """
    file = next(folder / name for name in _KUSTOMIZATIONS if (folder / name).is_file())
    given = yaml.load(decoded(file.read_bytes(), str(file)))
    return unknown if unknown in given else "metadata" if unknown in (given.get("metadata") or ()) else None


def _copy_without(fields: list[str], folder: Path, cache: Path) -> Path:
    """Mirrors the folder and its parents with symlinks, and leaves `fields` out of the kustomization.

    Its relative paths still work there.
    """
    for real in (*reversed(folder.parents), folder):
        copy = cache / real.relative_to(real.anchor)
        copy.mkdir(exist_ok=True)
        for entry in real.iterdir() if os.access(real, os.R_OK) else ():
            if real == folder and entry.name in _KUSTOMIZATIONS:
                given = yaml.load(decoded(entry.read_bytes(), str(entry)))
                (copy / entry.name).write_text(
                    yaml.dump({key: given[key] for key in given if key not in fields})
                )
            elif not folder.is_relative_to(entry):
                (copy / entry.name).symlink_to(entry)
    return copy


def _parsed(content: bytes, name: str) -> list[Json]:
    """Returns the Kubernetes objects in a file.

    Other documents are skipped, as repositories hold other YAML too.
    """
    try:
        documents = [each.value for each in yaml.documents(decoded(content, name), unique_keys=True)]
    except yaml.YamlError as error:
        raise BadInput(f"{name}:{error.line}: {error.problem}") from None
    with located(name):
        return [
            obj for each in documents if isinstance(each, dict) and "kind" in each for obj in members_of(each)
        ]
