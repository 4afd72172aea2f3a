"""The files and the environment that a container's program gets."""

import asyncio
import json
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from landscaper.sdk import BadInput, ComponentStore, Job, pack_archive, parse_yaml
from landscaper.sources.build.checkouts import read_folder
from landscaper_deployers.container.config import ContainerConfig

SHARED = PurePosixPath("/data/ls/shared")
IN_MEMORY = SHARED / "secret"
STATE, EXPORTS, CONTENT = SHARED / "state", SHARED / "exports/values", SHARED / "content"
SIZE_LIMIT = 16 * 2**20
PATHS = {
    "IMPORTS_PATH": IN_MEMORY / "imports.json",
    "TARGET_PATH": IN_MEMORY / "target.json",
    "COMPONENT_DESCRIPTOR_PATH": SHARED / "component_descriptor.json",
    "CONTENT_PATH": CONTENT,
    "STATE_PATH": STATE,
    "EXPORTS_PATH": EXPORTS,
}


async def input_archive(job: Job[ContainerConfig]) -> bytes:
    """Returns the files below `SHARED` as a tar archive."""
    config, store = job.config, ComponentStore(job)
    descriptors = await store.descriptors(config.component_descriptor) if config.component_descriptor else []
    values = {
        "IMPORTS_PATH": {} if config.import_values is None else config.import_values,
        "TARGET_PATH": _target(job) if job.has_target else {},
        "COMPONENT_DESCRIPTOR_PATH": {"meta": {"schemaVersion": "v2"}, "components": descriptors},
    }
    files = {PATHS[name]: json.dumps(value, ensure_ascii=False).encode() for name, value in values.items()}
    if source := await job.source():
        files |= {CONTENT / name: content for name, content in read_folder(source.folder).items()}
    elif config.blueprint:
        blueprint = await store.blueprint(config.blueprint, config.component_descriptor)
        files |= {CONTENT / name: content for name, content in blueprint.items()}
    inner = {str(path.relative_to(SHARED)): content for path, content in files.items()}
    archive = await asyncio.to_thread(pack_archive, inner)
    if len(archive) > SIZE_LIMIT:
        raise BadInput(f"its input files take more than {SIZE_LIMIT // 2**20} MiB compressed")
    return archive


def mask_credentials(job: Job[ContainerConfig]) -> None:
    """The program gets the Target's kubeconfig, and may print it."""
    with suppress(BadInput, AttributeError, KeyError, TypeError):
        content = job.target.content
        kubeconfig = content.get("kubeconfig", content) if isinstance(content, dict) else content
        if isinstance(kubeconfig, str):
            kubeconfig = parse_yaml(kubeconfig.encode(), "kubeconfig")
        job.mask([user["user"] for user in kubeconfig["users"]])


def _target(job: Job[ContainerConfig]) -> dict[str, Any]:
    target = job.target
    metadata = {name: getattr(target, name) for name in ("name", "namespace", "labels", "annotations")}
    obj = {
        "apiVersion": "landscaper.gardener.cloud/v1alpha1",
        "kind": "Target",
        "metadata": metadata,
        "spec": {"type": target.type, "config": target.content},
    }
    text = target.content if isinstance(target.content, str) else json.dumps(target.content)
    return {"target": obj, "content": text}
