"""Holds a chart's files in memory, and writes them in the form in which Helm would have read them."""

import hashlib
import json
import re
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from landscaper.base.errors import located
from landscaper.base.masking import words_in
from landscaper.formats.folders import Folder
from landscaper.sdk import BadInput, pack_archive, parse_yaml, unpack_archive
from landscaper.sources.build.checkouts import write_folder
from landscaper.sources.cache import size_of

_TEMPLATE = re.compile(r"(charts/[^/]+/)*templates/")
_IN_CRDS_FOLDER = re.compile(r"(charts/[^/]+/)*crds/")
_PACKAGED_SUBCHART = re.compile(r"(charts/[^/]+/)*charts/[^/_.][^/]*\.tgz")
_MAKES_SECRETS = re.compile(
    rb"lookup|uuidv4|shuffle|rand(Alpha|Numeric|Ascii|Bytes|Int)|gen(PrivateKey|CA|(Self)?SignedCert)"
)
_SUBCHARTS_SIZE_LIMIT = 64 * 2**20
_SUBCHARTS_DEPTH_LIMIT = 16


@dataclass(frozen=True)
class ChartFiles:
    files: Mapping[str, bytes]
    subcharts: Mapping[str, "ChartFiles"]
    """The content of those files that are packaged subcharts."""
    packaged: bool
    """Whether the chart came as an archive. Helm applies `.helmignore` only to a folder."""

    @classmethod
    def of(cls, files: Mapping[str, bytes], packaged: bool) -> Self:
        return cls(files, _Unpacker().subcharts_in(files), packaged)

    @property
    def size(self) -> int:
        return size_of(Folder(self.files)) + sum(subchart.size for subchart in self.subcharts.values())

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}

    @property
    def version(self) -> str:
        return str(self._metadata.get("version", ""))

    def with_version(self, version: str) -> Self:
        metadata = json.dumps(self._metadata | {"version": version}, ensure_ascii=False)
        return replace(self, files={**self.files, "Chart.yaml": metadata.encode()})

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        metadata = parse_yaml(self.files.get("Chart.yaml", b""), "Chart.yaml")
        return metadata if isinstance(metadata, dict) else {}

    @cached_property
    def has_crds(self) -> bool:
        return any(_IN_CRDS_FOLDER.match(name) for name, _ in self._all_files())

    @cached_property
    def uses_lookup(self) -> bool:
        return self._mentions(b"lookup")

    @cached_property
    def may_read_clock(self) -> bool:
        return self._mentions(b"now")

    def may_make_secrets(self, values: object) -> bool:
        """Whether it may draw a password or read a Secret. With `tpl`, any file or value is a template."""
        texts = json.dumps(values).encode(), *(content for _, content in self._all_files())
        return any(b"{{" in text and _MAKES_SECRETS.search(text) for text in texts)

    def words_in_templates(self) -> set[str]:
        texts = (content for name, content in self._all_files() if _TEMPLATE.match(name))
        return words_in(b" ".join(texts).decode(errors="replace"))

    def _mentions(self, word: bytes) -> bool:
        return any(_TEMPLATE.match(name) and word in content for name, content in self._all_files())

    def with_template(self, name: str, text: str) -> Self:
        return replace(self, files={**self.files, f"templates/{name}": text.encode()})

    def without_templates(self) -> Self:
        subcharts = {name: chart.without_templates() for name, chart in self.subcharts.items()}
        files = {name: content for name, content in self.files.items() if not _TEMPLATE.match(name)}
        archives = {name: chart._archive() for name, chart in subcharts.items()}
        return replace(self, files=files | archives, subcharts=subcharts)

    def write(self, parent: Path) -> Path:
        """Writes the chart to a new place in `parent`, and returns the path to give to `helm`."""
        folder = Path(tempfile.mkdtemp(dir=parent))
        write_folder(Folder({"chart.tgz": self._archive()} if self.packaged else self.files), folder)
        return folder / "chart.tgz" if self.packaged else folder

    def _archive(self) -> bytes:
        return pack_archive(
            {f"chart/{name}": content for name, content in self.files.items()}, compresslevel=1
        )

    def _all_files(self) -> Iterator[tuple[str, bytes]]:
        yield from self.files.items()
        for subchart in self.subcharts.values():
            yield from subchart._all_files()


@dataclass
class _Unpacker:
    """Unpacks subcharts within one limit, since archives inside archives can grow without bound."""

    size: int = 0

    def subcharts_in(self, files: Mapping[str, bytes], depth: int = 1) -> dict[str, ChartFiles]:
        names = filter(_PACKAGED_SUBCHART.fullmatch, files)
        return {name: self._subchart(name, files[name], depth) for name in names}

    def _subchart(self, name: str, archive: bytes, depth: int) -> ChartFiles:
        with located(name):
            files = {path.partition("/")[2]: content for path, content in unpack_archive(archive).items()}
        files.pop("", None)
        self.size += sum(tarfile.BLOCKSIZE + len(content) for content in files.values())
        if self.size > _SUBCHARTS_SIZE_LIMIT or depth > _SUBCHARTS_DEPTH_LIMIT:
            raise BadInput(
                f"{name}: the packaged subcharts unpack to more than {_SUBCHARTS_SIZE_LIMIT // 2**20} MiB, "
                f"or are nested more than {_SUBCHARTS_DEPTH_LIMIT} deep"
            )
        return ChartFiles(files, self.subcharts_in(files, depth + 1), packaged=True)
