"""The rendered objects of a chart and the progress of its hooks, which are stored with the inventory."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self

from landscaper.sdk import Cluster, Config
from landscaper_deployers.helm.config import HelmConfig


class Release(Config):
    inputs: str
    """The digest of the chart and the configuration that it was rendered from."""
    namespace: str
    upgrade: bool
    objects: tuple[dict[str, Any], ...]
    """The rendered objects, including the hooks."""
    finished_hooks: tuple[str, ...] = ()
    installed: bool = False
    """Whether this or an earlier version has succeeded."""
    uninstalling: bool = False

    @classmethod
    def stored_in(cls, cluster: Cluster) -> Self | None:
        stored = cluster.notes.get("release")
        return cls.model_validate(stored) if stored else None

    async def store(self, cluster: Cluster) -> None:
        cluster.notes["release"] = self.to_json()
        await cluster.save()


def inputs_digest(chart: Path, config: HelmConfig) -> str:
    files = {
        str(file.relative_to(chart)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in chart.rglob("*")
        if file.is_file()
    }
    inputs = json.dumps([files, config.name, config.namespace, config.values], sort_keys=True)
    return hashlib.sha256(inputs.encode()).hexdigest()
