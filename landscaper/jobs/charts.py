"""Downloads Helm charts into local folders, with the credentials from the item's Context."""

import asyncio
import posixpath
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog

from landscaper.api.files.components import Blob
from landscaper.api.kinds.deployitem import ItemInput
from landscaper.api.kinds.history import ResolvedChart
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located
from landscaper.base.masking import masked
from landscaper.formats.archives import unpack
from landscaper.formats.encrypted import is_encrypted, refuse_filtered
from landscaper.formats.folders import Folder, inner_path
from landscaper.jobs.held_inputs import held_values
from landscaper.jobs.job import Job
from landscaper.sources.build.checkouts import checked_out, source_files
from landscaper.sources.charts.credentials import ContextCredentials
from landscaper.sources.charts.dependencies import Dependencies
from landscaper.sources.charts.fetch import Charts
from landscaper.sources.charts.metadata import chart_in
from landscaper.sources.errors import Unavailable

log = structlog.get_logger()


class ChartStore:
    """Each method returns a chart's folder, with the dependencies that the chart has not vendored.

    In a rollback, a version range gives the chart that it gave in that revision.
    """

    def __init__(self, job: Job[Any], plain_http: bool = False) -> None:
        self._job = job
        self._plain_http = plain_http
        self._started = time.time()
        self._fetched = Folder({})
        self._held: dict[str, ResolvedChart] = {}

    @property
    def digest(self) -> str:
        """The digest of what was last fetched, without the dependencies."""
        return self._fetched.digest

    async def from_source(self) -> Path | None:
        """Returns the chart in the item's `source`, or None if the item has none."""
        job = self._job
        if not (source := job.spec.source):
            return None
        with located("source"):
            files = await source_files(job.services.fetcher, job.namespace, source)
            files.subfolder(source.path)
        # An artifact that `helm push` has made holds the chart in a folder with the chart's name.
        if not source.path and source.pin and source.pin.kind == "oci":
            files = chart_in(files)
        self._fetched = files
        dependencies = Dependencies(files, self._fetch, self._decrypted)
        return await self._written(await dependencies.added_to(inner_path(source.path)))

    async def from_registry(self, reference: str) -> Path:
        """`reference` ends in a tag, a digest or a range. Without any, the highest version is taken."""
        return await self._local(await (await self._charts()).from_registry(reference))

    async def from_repository(self, url: str, name: str, version: str) -> Path:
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

    async def from_resource(self, key: str) -> Path:
        """Fetches a chart from a component. `key` is what `getResourceKey` returned in a template."""
        return await self._local(await (await self._charts()).from_resource(Blob.from_key(key)))

    async def from_url(self, url: str) -> Path:
        return await self._local(await (await self._charts()).from_url(url))

    async def from_archive(self, archive: bytes) -> Path:
        return await self._local(chart_in(await asyncio.to_thread(unpack, archive)))

    @staticmethod
    async def _newest(charts: Charts, reference: str, url: str, name: str, version: str) -> Folder:
        charts = replace(charts, requested=time.time(), is_first_job=False)
        return await (
            charts.from_registry(reference) if reference else charts.from_repository(url, name, version)
        )

    async def _local(self, files: Folder) -> Path:
        self._fetched = files
        return await self._written(await Dependencies(files, self._fetch).added_to(""))

    async def _written(self, chart: Folder) -> Path:
        return (await checked_out(chart, self._job.scratch())).folder

    async def _decrypted(self, chart: Folder, path: str) -> Folder:
        named = {posixpath.join(path, name): content for name, content in chart.files.items()}
        for name, content in named.items():
            refuse_filtered(name, content)
        encrypted = await asyncio.to_thread(Folder(named).only, lambda name: is_encrypted(name, named[name]))
        if not encrypted.files:
            return chart
        checkout = self._job.with_keys(await checked_out(encrypted, self._job.scratch(), path))
        files = [checkout.root / name for name in encrypted.files]
        await checkout.decrypt(files)
        return Folder({file.relative_to(checkout.folder).as_posix(): file.read_bytes() for file in files})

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
