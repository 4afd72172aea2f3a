"""Runs kustomize and sops on the user's own files, with the user's own settings and keys."""

import asyncio
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput, shortened
from landscaper.formats import yaml
from landscaper.formats.folders import decoded
from landscaper.sandbox.tools import program
from landscaper.sources.build.sops import parts_of

ORIGIN = "config.kubernetes.io/origin"


def kustomized(folder: Path) -> str:
    """Returns the objects as YAML. The annotation ORIGIN has each one's file, relative to the root folder."""
    with tempfile.TemporaryDirectory(prefix="landscaper-") as scratch:
        own = Path(scratch).resolve()
        fields = {
            "resources": [os.path.relpath(folder.resolve(), own)],
            "buildMetadata": ["originAnnotations"],
        }
        (own / "kustomization.yaml").write_text(json.dumps(fields))
        built = _run("kustomize", "build", "--load-restrictor=LoadRestrictionsNone", own, about=str(folder))
        return built.decode()


def origin_of(path: str) -> Path:
    """Returns the file that a path in ORIGIN stands for."""
    return Path(os.path.relpath(Path(tempfile.gettempdir(), "scratch").resolve() / path))


def decrypted(content: bytes, name: str, key: str = "") -> bytes:
    """`key` is the key of a Secret that the content fills."""
    texts = []
    with tempfile.TemporaryDirectory(prefix="landscaper-") as scratch:
        file = Path(scratch, "encrypted")
        for part in parts_of(content, name, key):
            file.write_bytes(part.content)
            texts.append(
                part.in_place(_run("sops", *part.arguments, file, about=f"{name} is encrypted"))
                if part.stored
                else part.content
            )
    return b"".join(texts)


def with_plain_values(built: Json, file: Path) -> Json:
    """SOPS cannot open what kustomize has changed, so each value is looked up in the object's file."""
    plain: dict[str, Any] = {}

    def pair(encrypted: Any, value: Any) -> None:
        if isinstance(encrypted, dict) and isinstance(value, dict):
            for name in encrypted.keys() & value.keys():
                pair(encrypted[name], value[name])
        elif isinstance(encrypted, list) and isinstance(value, list):
            for both in zip(encrypted, value, strict=False):
                pair(*both)
        elif isinstance(encrypted, str) and encrypted.startswith("ENC["):
            plain[encrypted] = value

    def opened(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: opened(inner) for name, inner in value.items()}
        return list(map(opened, value)) if isinstance(value, list) else plain.get(value, value)

    texts = (
        decoded(content, str(file))
        for content in (file.read_bytes(), decrypted(file.read_bytes(), str(file)))
    )
    pair(*([document.value for document in yaml.documents(text)] for text in texts))
    return dict(opened({name: inner for name, inner in built.items() if name != "sops"}))


def _run(name: str, *arguments: str | Path, about: str) -> bytes:
    # The commands that read files may or may not have an event loop running.
    with ThreadPoolExecutor(1) as thread:
        path = thread.submit(asyncio.run, program(name)).result()
    ran = subprocess.run([path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if ran.returncode:
        said = " ".join(ran.stderr.decode(errors="replace").removeprefix("Error: ").split())
        raise BadInput(f"{about}: {name}: {shortened(said, 1000)}")
    return ran.stdout
