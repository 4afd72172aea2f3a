"""Adds the dependencies that a chart has not vendored to its charts/ folder, like `helm dependency build`.

All are added, whatever their conditions and tags. Helm decides which to use when it renders the chart.
"""

import asyncio
import gzip
import io
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from landscaper.base.errors import BadInput, located
from landscaper.base.limits import Budget
from landscaper.base.tasks import concurrently
from landscaper.formats.archives import unpack
from landscaper.formats.folders import SIZE_LIMIT, Folder
from landscaper.formats.versions import highest_in
from landscaper.sources.cache import size_of
from landscaper.sources.charts.helmignore import HELMIGNORE, HelmIgnore
from landscaper.sources.charts.metadata import Dependency, as_locked, chart_in, dependencies_of, identity_of
from landscaper.sources.ocm.constructor import tar_of

# Takes a repository's URL, a chart's name and a version or range.
FetchChart = Callable[[str, str, str], Awaitable[Folder]]

_MAX_DEPENDENCIES = 200
_SUBCHART = re.compile(r"charts/[^/_.][^/]*(\.tgz|/Chart\.yaml)")
_RENDERED = re.compile(r"(templates|crds)/.*|Chart\.(yaml|lock)|values\.(yaml|schema\.json)", re.DOTALL)


@dataclass(frozen=True)
class Dependencies:
    root: Folder
    """The Source or archive that holds the chart. A file:// dependency cannot leave it."""
    fetch: FetchChart
    opened: Callable[[Folder, str], Awaitable[Folder]] | None = None
    """Takes the files that Helm may read of a chart in `root`, and its path. Returns them decrypted."""
    remotes: list[Dependency] = field(default_factory=list)
    """Collects those that were fetched from a repository."""
    count: Budget = field(
        default_factory=lambda: Budget(_MAX_DEPENDENCIES, f"more than {_MAX_DEPENDENCIES} are to be fetched")
    )
    room: Budget = field(
        default_factory=lambda: Budget(
            SIZE_LIMIT, f"the dependencies have more than {SIZE_LIMIT // 2**20} MiB"
        )
    )

    async def added_to(self, path: str, dependents: tuple[str, ...] = ()) -> Folder:
        """Returns the chart at `path` with all its dependencies. The charts at `dependents` need it."""
        chart = self.root.subfolder(path)
        if self.opened or chart.unreadable:
            loaded = await asyncio.to_thread(_loaded, chart, path)
            plain = await self.opened(loaded, path) if self.opened else loaded
            chart = Folder({**chart.files, **plain.files})
        missing = await asyncio.to_thread(_missing, chart)
        packaged = dict(await concurrently(partial(self._packaged, (*dependents, path)), missing, at_once=4))
        return await asyncio.to_thread(_with_packaged, chart, packaged) if packaged else chart

    async def _packaged(self, dependents: tuple[str, ...], wanted: Dependency) -> tuple[str, bytes]:
        with located(f'dependency "{wanted.name}"'):
            self.count.spend(1)
            if wanted.repository.startswith("file://"):
                chart = await self._local(dependents, wanted)
            elif wanted.repository.startswith(("https://", "http://", "oci://")):
                self.remotes.append(wanted)
                chart = await self.fetch(wanted.repository, wanted.name, wanted.version)
            elif wanted.repository:
                raise BadInput(
                    f'its repository "{wanted.repository}" is no URL, and names from `helm repo add` are not '
                    "known here; write the repository's URL"
                )
            else:
                raise BadInput("it is not in charts/, and has no repository to fetch it from")
            self.room.spend(size_of(chart))
            return await asyncio.to_thread(_package, chart)

    async def _local(self, dependents: tuple[str, ...], wanted: Dependency) -> Folder:
        path = posixpath.normpath(posixpath.join(dependents[-1], wanted.repository.removeprefix("file://")))
        if path.startswith(("/", "../")) or path == "..":
            raise BadInput(f"{wanted.repository} is outside the Source or archive that holds the chart")
        path = "" if path == "." else path
        if path in dependents:
            raise BadInput(f"{wanted.repository} depends on itself")
        version = (await asyncio.to_thread(identity_of, self.root.subfolder(path)))[1]
        if wanted.version and not _fits(wanted, version):
            raise BadInput(f"{wanted.repository} has the version {version}, but {wanted.version} is needed")
        return await asyncio.to_thread(_without_ignored, await self.added_to(path, dependents))


def _loaded(chart: Folder, path: str) -> Folder:
    """Returns the files that can reach the chart's objects. Like Helm, it fails on any that is unreadable."""
    with located(path or "the chart"):
        rules = _ignore_rules(chart)
    loaded = chart.only(lambda name: not rules.ignores(name, is_folder=name in chart.unreadable))
    try:
        files = loaded.all_files(path)
    except BadInput as error:
        raise error.reworded(f"{error}. If the chart does not need it, list it in {HELMIGNORE}") from None
    rendered = loaded.only(lambda name: bool(_RENDERED.fullmatch(name)))
    # A library chart can read the files of the chart that uses it.
    has_dependencies = any(name.startswith(("charts/", "requirements.")) for name in files)
    words = (b"Files", b"dependencies")
    if has_dependencies or any(word in content for content in rendered.files.values() for word in words):
        return loaded
    return rendered


def _missing(chart: Folder) -> list[Dependency]:
    """Returns the dependencies that are not in charts/, as the lock file has them."""
    try:
        wanted = dependencies_of(chart)
    except BadInput:
        return []  # Helm says what is wrong with the chart.
    vendored = list(_vendored(chart)) if wanted else []
    comparisons = Budget(100_000, "the chart has too many dependencies")
    comparisons.spend(len(wanted) * len(vendored))
    fitting = [{(name, v) for name, v in vendored if name == one.name and _fits(one, v)} for one in wanted]
    # Helm asks only that charts/ has the name. But one chart may be wanted in two versions, under aliases.
    spare = {name for name, _ in set(vendored).difference(*fitting)}
    absent = [index for index, one in enumerate(wanted) if not fitting[index] and one.name not in spare]
    locked = as_locked(chart, wanted) if absent else []
    return list(
        {(one.name, one.version, one.repository): one for one in (locked[i] for i in absent)}.values()
    )


def _vendored(chart: Folder) -> Iterator[tuple[str, str]]:
    room = Budget(4 * SIZE_LIMIT, "the charts in charts/ are too large")
    for name in filter(_SUBCHART.fullmatch, chart.files):
        subchart = Folder({"Chart.yaml": chart.files[name]})
        with suppress(BadInput):
            subchart = unpack(chart.files[name]) if name.endswith(".tgz") else subchart
            yield identity_of(chart_in(subchart))
        room.spend(size_of(subchart))


def _fits(wanted: Dependency, version: str) -> bool:
    with suppress(BadInput):
        return bool(highest_in(wanted.version, [version], short_forms=True))
    return False


def _with_packaged(chart: Folder, packaged: dict[str, bytes]) -> Folder:
    files = chart.files
    # A rule such as *.tgz would hide what was fetched, so the rules are applied here, and not again by Helm.
    if any(map(_ignore_rules(chart).ignores, packaged)):
        files = {
            name: content for name, content in _without_ignored(chart).files.items() if name != HELMIGNORE
        }
    return Folder({**files, **packaged})


def _without_ignored(chart: Folder) -> Folder:
    rules = _ignore_rules(chart)
    return Folder({name: content for name, content in chart.files.items() if not rules.ignores(name)})


def _ignore_rules(chart: Folder) -> HelmIgnore:
    return HelmIgnore.parse(chart.text(HELMIGNORE) if HELMIGNORE in chart.entries else "")


def _package(chart: Folder) -> tuple[str, bytes]:
    """Returns a file's path and content. Equal charts give equal bytes, so that no run sees a change."""
    name, version = (re.sub(r"[^-+.\w]", "-", each) for each in identity_of(chart))
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=0, mtime=0) as file:
        file.write(tar_of({f"chart/{path}": content for path, content in chart.files.items()}))
    return f"charts/{name}-{version}.tgz", packed.getvalue()
