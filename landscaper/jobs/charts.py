"""Gets the Helm charts of items, with the credentials from the item's Context."""

import asyncio
import posixpath
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import structlog

from landscaper.api.files.components import Blob
from landscaper.api.kinds.deployitem import ItemInput
from landscaper.api.kinds.history import ResolvedChart
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.base.masking import masked
from landscaper.formats.encrypted import is_encrypted, refuse_filtered
from landscaper.formats.folders import Folder, inner_path
from landscaper.jobs.held_inputs import held_values
from landscaper.jobs.job import Job
from landscaper.sources.build.checkouts import checked_out
from landscaper.sources.build.shared_work import Made, made_once
from landscaper.sources.cache import size_of
from landscaper.sources.charts.credentials import ContextCredentials
from landscaper.sources.charts.dependencies import Dependencies
from landscaper.sources.charts.fetch import Charts, unpacked_once
from landscaper.sources.charts.metadata import chart_in
from landscaper.sources.errors import Unavailable

log = structlog.get_logger()


T = TypeVar("T")


class BaseChartStore(ABC, Generic[T]):
    """Each method returns a chart, with the dependencies that it has not vendored.

    In a rollback, a version range gives the chart that it gave in that revision.
    """

    def __init__(self, job: Job[Any], plain_http: bool = False) -> None:
        self._job = job
        self._plain_http = plain_http
        self._started = time.time()
        self._fetched = Folder({})
        self._has_decrypted = False
        self._held: dict[str, ResolvedChart] = {}

    @property
    def digest(self) -> str:
        """The digest of what was last fetched, without the dependencies."""
        return self._fetched.digest

    async def from_source(self) -> T | None:
        """Returns the chart in the item's `source`, or None if the item has none."""
        job = self._job
        if not (source := job.spec.source):
            return None
        files = await job.source_files()
        # An artifact that `helm push` has made holds the chart in a folder with the chart's name.
        if not source.path and source.pin and source.pin.kind == "oci":
            files = chart_in(files)
        return await self._local(files, inner_path(source.path), is_source=True)

    async def from_registry(self, reference: str) -> T:
        """`reference` ends in a tag, a digest or a range. Without any, the highest version is taken."""
        return await self._local(await (await self._charts()).from_registry(reference))

    async def from_repository(self, url: str, name: str, version: str) -> T:
        return await self._local(await self._fetch(url, name, version))

    async def follow(self, reference: str = "", url: str = "", name: str = "", version: str = "") -> None:
        """Names the range that the monitor polls, if any. In a Fleet, it gives what the wave has accepted."""
        job, latest = self._job, dict[str, ResolvedChart]()
        if not job.channel.item.member:
            return
        if (reference or url) and not job.spec.charts:
            await self._newest(
                replace(await self._charts(), pinned={}, resolved=latest), reference, url, name, version
            )
        found = [
            (
                ItemInput(kind="Chart", name=chart.name, id=chart.id, digest=digest(chart.to_json(), 12)),
                chart.to_json(),
            )
            for chart in latest.values()
        ]
        values = await held_values(job.services.client, job.channel, ("Chart",), found)
        self._held = {range_id: ResolvedChart.model_validate(value) for range_id, value in values.items()}

    async def current_digest(
        self, reference: str = "", url: str = "", name: str = "", version: str = ""
    ) -> str | None:
        """Returns the `digest` that `from_registry` or `from_repository` would give now. It writes no file.

        If the chart cannot be fetched, it logs why and returns None.
        """
        try:
            await self.follow(reference, url, name, version)
            chart = await self._newest(
                replace(await self._charts(), resolved={}), reference, url, name, version
            )
        except (BadInput, Unavailable) as error:
            cause = masked(str(error), self._job.channel.secrets)
            log.warning("cannot look for a new chart", item=str(self._job.channel.item.key), error=cause)
            return None
        return await asyncio.to_thread(lambda: chart.digest)

    async def from_resource(self, key: str) -> T:
        """Fetches a chart from a component. `key` is what `getResourceKey` returned in a template."""
        return await self._local(await (await self._charts()).from_resource(Blob.from_key(key)))

    async def from_url(self, url: str) -> T:
        return await self._local(await (await self._charts()).from_url(url))

    async def from_archive(self, archive: bytes) -> T:
        return await self._local(
            chart_in(await unpacked_once(self._job.services.fetcher.cache, self._job.namespace, archive))
        )

    @staticmethod
    async def _newest(charts: Charts, reference: str, url: str, name: str, version: str) -> Folder:
        charts = replace(charts, requested=time.time(), is_first_job=False)
        return await (
            charts.from_registry(reference) if reference else charts.from_repository(url, name, version)
        )

    async def _local(self, files: Folder, path: str = "", is_source: bool = False) -> T:
        self._fetched, job = files, self._job

        async def complete() -> Made[Folder]:
            dependencies = Dependencies(files, self._fetch, self._decrypted if is_source else None)
            chart = await dependencies.added_to(path)
            # What a repository gives depends on the time, and on the item's credentials and pins.
            return Made(chart, size_of(chart), self._has_decrypted or bool(dependencies.remotes))

        key = "chart", await asyncio.to_thread(lambda: files.digest), path, is_source
        made = await made_once(job.services.fetcher.cache, job.namespace, key, complete)
        return await self._delivered(made.value)

    @abstractmethod
    async def _delivered(self, chart: Folder) -> T: ...

    async def _decrypted(self, chart: Folder, path: str) -> Folder:
        named = {posixpath.join(path, name): content for name, content in chart.files.items()}
        for name, content in named.items():
            refuse_filtered(name, content)
        encrypted = await asyncio.to_thread(Folder(named).only, lambda name: is_encrypted(name, named[name]))
        if not encrypted.files:
            return chart
        self._has_decrypted, checkout = True, await self._job.checked_out(encrypted)
        files, folder = [checkout.root / name for name in encrypted.files], checkout.root / path
        await checkout.decrypt(files)
        return Folder({file.relative_to(folder).as_posix(): file.read_bytes() for file in files})

    async def _fetch(self, url: str, name: str, version: str) -> Folder:
        return await (await self._charts()).from_repository(url, name, version)

    async def _charts(self) -> Charts:
        job, requested = self._job, self._started
        fetcher, status = job.services.fetcher, job.channel.item.status
        if status.job_id_generation_time and not job.is_preview:
            # The status counts whole seconds.
            requested = min(requested, status.job_id_generation_time.timestamp() + 1)
        credentials = await ContextCredentials.read(fetcher, job.namespace, job.spec.context)
        return Charts(
            fetcher,
            credentials,
            self._plain_http,
            requested,
            not status.job_id_finished,
            pinned=self._held | {chart.id: chart for chart in job.spec.charts},
            resolved=job.inputs.charts,
        )


class ChartStore(BaseChartStore[Path]):
    """Each method returns a private folder with a chart, and the dependencies that it has not vendored."""

    async def _delivered(self, chart: Folder) -> Path:
        return (await checked_out(chart, self._job.scratch())).folder
