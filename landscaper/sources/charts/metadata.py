"""Reads what a chart says about itself: Chart.yaml and Chart.lock, or their older forms."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from landscaper.base.errors import BadInput, located
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.sources.charts.index import as_string

_ESCAPED_BY_GO = re.compile("[<>&\u2028\u2029]")


@dataclass(frozen=True)
class Dependency:
    name: str
    version: str
    repository: str
    given: dict[str, Any]

    @classmethod
    def parse(cls, entry: Any) -> Self:
        if not isinstance(entry, dict) or not entry.get("name"):
            raise BadInput("each dependency needs a name")
        name, version, repository = (as_string(entry.get(key)) for key in ("name", "version", "repository"))
        return cls(name, version, repository, entry)

    @property
    def has_named_repository(self) -> bool:
        """Whether the repository is a name from somebody's `helm repo add`."""
        return self.repository.startswith(("@", "alias:"))

    def to_json(self) -> dict[str, Any]:
        """The fields that Helm hashes, in its order. It leaves out all empty ones but the repository."""
        tags = self.given.get("tags")
        fields = {
            "name": self.name,
            "version": self.version,
            "repository": self.repository,
            "condition": as_string(self.given.get("condition")),
            "tags": list(map(as_string, tags)) if isinstance(tags, list) else None,
            "enabled": self.given.get("enabled"),
            "import-values": json.loads(json.dumps(self.given.get("import-values"), sort_keys=True)),
            "alias": as_string(self.given.get("alias")),
        }
        return {key: value for key, value in fields.items() if value or key == "repository"}


def chart_in(archive: Folder) -> Folder:
    """Returns the folder of an archive that holds its Chart.yaml."""
    if "Chart.yaml" in archive.files:
        return archive
    found = [name.partition("/")[0] for name in archive.files if name.partition("/")[2] == "Chart.yaml"]
    if len(found) != 1:
        raise BadInput(f"the archive must hold one chart, but has {len(found)} folders with a Chart.yaml")
    return archive.subfolder(found[0])


def identity_of(chart: Folder) -> tuple[str, str]:
    """Returns the chart's name and version."""
    metadata = _document(chart, "Chart.yaml")
    return as_string(metadata.get("name")), as_string(metadata.get("version"))


def dependencies_of(chart: Folder) -> list[Dependency]:
    # Helm reads requirements.yaml after Chart.yaml, whatever the chart's apiVersion.
    for file in ("requirements.yaml", "Chart.yaml"):
        if file in chart.files and (listed := _dependencies(_document(chart, file), file)):
            return listed
    return []


def as_locked(chart: Folder, wanted: list[Dependency]) -> list[Dependency]:
    """Returns the dependencies with the versions from the chart's lock file, or unchanged if it has none."""
    file = next((each for each in ("requirements.lock", "Chart.lock") if each in chart.files), None)
    if not file:
        return wanted
    lock = _document(chart, file)
    locked = _dependencies(lock, file)
    # Helm puts the URL in place of a repository's name before it writes the lock and its digest.
    resolved = [
        replace(one, repository=other.repository) if one.has_named_repository else one
        for one, other in zip(wanted, locked, strict=False)
    ]
    of_helm_2 = _digest({"dependencies": [each.to_json() for each in wanted]})
    current = _digest([[each.to_json() for each in entries] for entries in (resolved, locked)])
    if len(wanted) != len(locked) or lock.get("digest") not in (current, of_helm_2):
        raise BadInput(f"{file} is out of sync with the chart's dependencies; run `helm dependency update`")
    return locked


def _document(chart: Folder, file: str) -> dict[str, Any]:
    with located(file):
        content: Any = next((each.value for each in yaml.documents(chart.text(file))), {})
        if not isinstance(content, dict):
            raise BadInput("it must be a map")
        return content


def _dependencies(document: dict[str, Any], file: str) -> list[Dependency]:
    with located(file):
        if not isinstance(listed := document.get("dependencies") or [], list):
            raise BadInput("its dependencies must be a list")
        return list(map(Dependency.parse, listed))


def _digest(value: Any) -> str:
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    escaped = _ESCAPED_BY_GO.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"sha256:{hashlib.sha256(escaped.encode()).hexdigest()}"
