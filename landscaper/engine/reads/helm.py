"""Finds what a Helm item reads: its chart, the charts that it depends on by `file://`, and values files."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import orjson

from landscaper.base.errors import BadInput
from landscaper.engine.reads.search import Search, joined, strings_in, within
from landscaper.formats import yaml
from landscaper.formats.diff import holds_unknown
from landscaper.formats.encrypted import is_encrypted
from landscaper.formats.folders import decoded
from landscaper.formats.patterns import literal

_METADATA = ("Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock")
# Helm fails on a dangling link anywhere in the chart. A pattern with ** takes those as it passes them.
_NOT_TEMPLATES = ("values.schema.json", "crds", "**/.helmignore")
_FILES = re.compile(rb"\bFiles\b|\bto[A-Z]\w+ \$(?![\w.])")
_TPL = re.compile(rb"(?<![\w.])tpl\b")
_LOCAL = "file://"


@dataclass(frozen=True)
class ChartReads:
    values_files: tuple[str, ...]
    has_unknown_values_files: bool
    values_may_use_files: bool
    """Whether a value may be a template that reads `.Files`, once the chart passes it to `tpl`."""

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        values_files = config.get("valuesFiles")
        is_unknown = holds_unknown(values_files)
        from_cluster = bool(config.get("valuesFrom") or config.get("substituteFrom"))
        given = orjson.dumps([config.get("values"), config.get("substitute")])
        return cls(
            () if is_unknown else strings_in(values_files), is_unknown, from_cluster or b"Files" in given
        )

    def find(self, search: Search, folder: str) -> None:
        if self.has_unknown_values_files:
            search.cannot_know()
        charts, has_remote = _local_charts(search, folder)
        code = search.files(*(within(chart, name) for chart in charts for name in ("templates", "charts")))
        named = filter(None, (joined(folder, name) for name in self.values_files))
        values = search.files(*(within(chart, "values.yaml") for chart in charts), *map(literal, named))
        in_code, in_values = (search.facts(files, _uses, len).values() for files in (code, values))
        in_templates = has_remote or any(uses.files for uses in in_code)
        given_to_tpl = self.values_may_use_files or any(uses.files for uses in in_values)
        # A library chart reads the files of the chart that uses it, so one use counts for all charts.
        if in_templates or (given_to_tpl and any(uses.tpl for uses in in_code)):
            for chart in charts:
                search.take_own_folder(chart)


def _local_charts(search: Search, folder: str) -> tuple[list[str], bool]:
    """Returns the folders of the chart and its local dependencies, and whether there are others."""
    charts, seen, has_remote = [folder], {folder}, False
    for chart in charts:
        search.take(*(within(chart, name) for name in _NOT_TEMPLATES))
        metadata = search.files(*(within(chart, name) for name in _METADATA))
        if joined(chart, "Chart.yaml") not in metadata:
            # That is an error, except in an artifact of `helm push`, which has the chart in a subfolder.
            search.take(literal(chart))
            if chart != folder:
                # The deployer's message suggests a chart from beside the missing one.
                search.take(within(posixpath.dirname(chart), "*/Chart.yaml"))
        for repositories in search.facts(metadata, _repositories).values():
            if repositories is None:
                search.cannot_know()
            for repository in repositories or ():
                if not repository.startswith(_LOCAL):
                    has_remote = True
                    continue
                path = joined(chart, repository.removeprefix(_LOCAL))
                if path is not None and path not in seen:
                    seen.add(path)
                    charts.append(path)
    return charts, has_remote


def _repositories(content: bytes) -> tuple[str, ...] | None:
    """Returns the repositories of the dependencies in a file, or None if it is encrypted."""
    if is_encrypted("", content):
        return None
    with suppress(BadInput):
        match next(yaml.documents(decoded(content, "")), None):
            case yaml.Document({"dependencies": list(listed)}):
                given = [entry.get("repository") for entry in listed if isinstance(entry, dict)]
                return tuple(filter(None, strings_in(given)))
    return ()


class _Uses(NamedTuple):
    files: bool
    tpl: bool


def _uses(content: bytes) -> _Uses:
    is_opaque = content.startswith(b"\x1f\x8b") or is_encrypted("", content)
    return _Uses(is_opaque or bool(_FILES.search(content)), bool(_TPL.search(content)))
