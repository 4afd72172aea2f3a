"""Builds component versions from an OCM constructor file. The same files always give the same bytes."""

import gzip
import hashlib
import io
import tarfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from landscaper.api.files.components import normalize_descriptor
from landscaper.api.meta.base import Json, Model, Name
from landscaper.api.meta.parsing import dotted, parse
from landscaper.base.errors import BadInput, located
from landscaper.formats import yaml
from landscaper.formats.folders import SIZE_LIMIT, decoded
from landscaper.formats.manifests import documents_in
from landscaper.formats.variables import filled_text
from landscaper.sources.charts.helmignore import HELMIGNORE, HelmIgnore

_CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


class Input(Model):
    type: Literal["dir", "file", "helm"]
    path: Name
    media_type: str = ""
    compress: bool = False
    preserve_dir: bool = False
    follow_symlinks: bool = False
    exclude_files: tuple[str, ...] = ()
    include_files: tuple[str, ...] = ()
    repository: str = ""
    """A name for the ocm tool to use when it transfers the resource. It is stored as `referenceName`."""
    version: str = ""
    helm_repository: str = ""
    """With these two fields the ocm tool downloads a chart. They are known here only to be refused."""

    @model_validator(mode="before")
    @classmethod
    def _is_local(cls, given: Any) -> Any:
        kind = str(given.get("type")) if isinstance(given, dict) else ""
        if kind.lower() in ("docker", "dockermulti", "ociartifact", "ociimage"):
            raise ValueError(
                f"the input type {kind} copies images, which push does not do; push the image yourself, and "
                "give the resource an access of the type ociArtifact"
            )
        return given


class Artifact(Model):
    name: Name
    type: Name
    version: str = ""
    relation: str = ""
    extra_identity: Json | None = None
    labels: list[Json] | None = None
    src_refs: list[Json] | None = None
    input: Input | None = None
    access: Json | None = None


class ComponentPlan(Model):
    name: str = Field(pattern=r"^[a-z0-9][-.a-z0-9]*(/[a-z0-9][-._a-z0-9]*)+$")
    version: Name
    provider: str | Json
    labels: list[Json] | None = None
    resources: tuple[Artifact, ...] = ()
    sources: tuple[Artifact, ...] = ()
    component_references: tuple[Json, ...] = ()


@dataclass
class Built:
    descriptor: Json = field(default_factory=dict)
    blobs: list[tuple[str, bytes]] = field(default_factory=list)
    """The media type and the content of each local blob."""


def build(file: Path, text: str, variables: Mapping[str, str], repository_context: Json) -> list[Built]:
    def filled(scalar: str, _is_plain: bool) -> str:
        with located(str(file)):
            return filled_text(scalar, variables)

    built = []
    for document in documents_in(str(file), text, filled):
        listed = document.value.get("components") if isinstance(document.value, dict) else None
        for index, raw in enumerate(listed if isinstance(listed, list) else [document.value]):
            prefix: yaml.KeyPath = ["components", index] if isinstance(listed, list) else []

            def locate(path: yaml.KeyPath, prefix: yaml.KeyPath = prefix, start: int = document.line) -> str:
                return f"{file}:{yaml.line_of(text, [*prefix, *path], start)}: {dotted([*prefix, *path])}"

            unknown_fields: list[str] = []
            given = parse(ComponentPlan, raw, unknown_fields, locate)
            if unknown_fields:
                raise BadInput("\n".join(unknown_fields))
            with located(f"{file}: {given.name}"):
                built.append(_component(given, file.parent, repository_context))
    if not built:
        raise BadInput(f"{file} has no components")
    return built


def tar_of(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    folders = {str(parent) for name in files for parent in Path(name).parents[:-1]}
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name in sorted({*files, *folders}):
            member = tarfile.TarInfo(name)
            if name in folders:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            member.size = len(files.get(name, b""))
            tar.addfile(member, io.BytesIO(files.get(name, b"")))
    return packed.getvalue()


def _component(given: ComponentPlan, base: Path, repository_context: Json) -> Built:
    built = Built()
    component: Json = given.to_json() | {
        "provider": given.provider if isinstance(given.provider, str) else given.provider.get("name"),
        "repositoryContexts": [repository_context],
    }
    for section, artifacts in (("resources", given.resources), ("sources", given.sources)):
        component[section] = []
        for artifact in artifacts:
            with located(f'"{artifact.name}"'):
                component[section].append(_entry(artifact, section == "resources", given, base, built))
        identities = [(each.name, str(each.extra_identity), each.version) for each in artifacts]
        if len(set(identities)) < len(identities):
            raise BadInput(f"two of its {section} have the same name and identity")
    built.descriptor = normalize_descriptor({"component": component})
    return built


def _entry(artifact: Artifact, is_resource: bool, owner: ComponentPlan, base: Path, built: Built) -> Json:
    if (artifact.input is None) == (artifact.access is None):
        raise BadInput("give exactly one of input and access")
    entry: Json = artifact.replace(input=None).to_json() | {"version": artifact.version or owner.version}
    if is_resource:
        entry.setdefault("relation", "local" if artifact.input else "external")
    if artifact.input:
        media_type, content = _blob(artifact.input, base / artifact.input.path)
        built.blobs.append((media_type, content))
        value = hashlib.sha256(content).hexdigest()
        entry["access"] = {"type": "localBlob", "localReference": f"sha256:{value}", "mediaType": media_type}
        if repository := artifact.input.repository:
            entry["access"]["referenceName"] = f"{owner.name}/{repository}:{entry['version']}"
        checksum = {
            "hashAlgorithm": "SHA-256",
            "normalisationAlgorithm": "genericBlobDigest/v1",
            "value": value,
        }
        entry |= {"digest": checksum} if is_resource else {}
    return entry


def _blob(given: Input, path: Path) -> tuple[str, bytes]:
    if given.helm_repository or given.version:
        raise BadInput("push neither downloads a chart nor sets its version; give an access of the type helm")
    if given.type == "helm":
        return _CHART, _read(path) if path.is_file() else gzip.compress(
            tar_of(_chart_files(given, path)), mtime=0
        )
    if given.type == "dir":
        prefix = f"{path.resolve().name}/" if given.preserve_dir else ""
        files = {prefix + name: data for name, data in _folder(given, path)}
        content, default_type = tar_of(files), "application/x-tar"
    else:
        content, default_type = _read(path), "application/octet-stream"
    if given.compress:
        return given.media_type or "application/gzip", gzip.compress(content, mtime=0)
    return given.media_type or default_type, content


def _chart_files(given: Input, path: Path) -> dict[str, bytes]:
    metadata: Any = yaml.load(decoded(_read(path / "Chart.yaml"), "Chart.yaml"))
    if not isinstance(metadata, dict) or not metadata.get("name"):
        raise BadInput(f"{path}/Chart.yaml has no name")
    file = path / HELMIGNORE
    rules = HelmIgnore.parse(decoded(file.read_bytes(), file.name) if file.exists() else "")
    files = _folder(given.replace(exclude_files=()), path, rules.ignores)
    return {f"{metadata['name']}/{name}": data for name, data in files}


def _folder(
    given: Input, root: Path, ignores: Callable[[str, bool], bool] | None = None
) -> Iterator[tuple[str, bytes]]:
    if not root.is_dir():
        raise BadInput(f"{root} is no folder")
    size = 0
    for file in sorted(root.rglob("*")):
        relative = file.relative_to(root)
        spellings = [*relative.parts, *(each.as_posix() for each in (relative, *relative.parents[:-1]))]
        excluded, included = (
            any(fnmatchcase(one, pattern) for one in spellings for pattern in patterns)
            for patterns in (given.exclude_files, given.include_files or ("*",))
        )
        if excluded or not included or (ignores and ignores(relative.as_posix(), file.is_dir())):
            continue
        if file.is_symlink() and (
            file.is_dir() or not (given.follow_symlinks or file.resolve().is_relative_to(root.resolve()))
        ):
            raise BadInput(f"the link {file} leads to a folder, or out of its own without followSymlinks")
        if file.is_file():
            size += file.stat().st_size
            if size > SIZE_LIMIT:
                raise BadInput(f"{root} holds more than {SIZE_LIMIT // 2**20} MiB")
            yield relative.as_posix(), file.read_bytes()


def _read(file: Path) -> bytes:
    if not file.is_file() or file.stat().st_size > SIZE_LIMIT:
        raise BadInput(f"{file} is no file of at most {SIZE_LIMIT // 2**20} MiB")
    return file.read_bytes()
