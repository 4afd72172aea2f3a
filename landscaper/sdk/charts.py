"""Downloads Helm charts into local folders, with the credentials from the item's Context."""

import asyncio
from pathlib import Path
from typing import Any

from landscaper.api.files.components import Blob
from landscaper.formats.archives import unpack
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.sdk.checkouts import checked_out
from landscaper.sdk.job import Job
from landscaper.sources.charts import Charts


class ChartStore:
    def __init__(self, job: Job[Any], plain_http: bool = False) -> None:
        self._job = job
        self._plain_http = plain_http
        self._charts = Charts(job._services.fetcher, job.namespace, job._spec.context)

    async def from_registry(self, reference: str) -> Path:
        return await self._local(await self._charts.from_registry(reference, self._plain_http))

    async def from_repository(self, url: str, name: str, version: str) -> Path:
        return await self._local(await self._charts.from_repository(url, name, version, self._plain_http))

    async def from_resource(self, key: str) -> Path:
        """Fetches a chart from a component. `key` is what `getResourceKey` returned in a template."""
        return await self._local(await self._charts.from_resource(Blob.from_key(key), self._plain_http))

    async def from_url(self, url: str) -> Path:
        return await self.from_archive(await self._charts.download(url, self._plain_http))

    async def from_archive(self, archive: bytes) -> Path:
        return await self._local(await asyncio.to_thread(unpack, archive))

    async def _local(self, files: Folder) -> Path:
        found = [
            name.removesuffix("Chart.yaml") for name in files.files if name.rpartition("/")[2] == "Chart.yaml"
        ]
        outermost = [""] if "" in found else [folder for folder in found if folder.count("/") == 1]
        if len(outermost) != 1:
            raise BadInput(
                f"the archive must hold one chart, but has {len(outermost)} folders with a Chart.yaml"
            )
        return (await checked_out(files, self._job.scratch(), outermost[0])).folder
