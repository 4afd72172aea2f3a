"""A chart repository on loopback, and our chart client without a cluster."""

import asyncio
import hashlib
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from landscaper.formats import yaml
from landscaper.sources.access import AccessPolicy
from landscaper.sources.charts.credentials import ContextCredentials
from landscaper.sources.charts.fetch import Charts
from landscaper.sources.fetcher import Fetcher
from tests.remotes import archive, serving
from tests.tenant import PATIENCE

TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}}
data: {version: "{{ .Chart.Version }}", note: "{{ .Values.note }}"}
"""


def named_chart(name, version="1.0.0", note="", dependencies=None):
    metadata = {"apiVersion": "v2", "name": name, "version": version}
    return {
        "Chart.yaml": yaml.dump(metadata | ({"dependencies": dependencies} if dependencies else {})),
        "values.yaml": yaml.dump({"note": note}),
        "templates": {"it.yaml": TEMPLATE},
    }


@dataclass
class ChartRepository:
    url: str = ""
    entries: dict = field(default_factory=dict)
    archives: dict = field(default_factory=dict)
    authorization: str | None = None
    answers: list[tuple[str, int]] = field(default_factory=list)
    """The path with its query, and the status, of each request."""
    answered: asyncio.Event = field(default_factory=asyncio.Event)

    def publish(self, name, version, note="", files=None, **listed):
        """Lists the chart first, and leaves an earlier entry of its version in place."""
        file = f"{name}-{version}.tgz"
        self.archives[file] = archive({name: named_chart(name, version, note) | (files or {})})
        entry = {"apiVersion": "v2", "name": name, "version": version, "urls": [file]}
        entry["digest"] = hashlib.sha256(self.archives[file]).hexdigest()
        self.entries.setdefault(name, []).insert(0, entry | listed)

    def statuses(self, file):
        return [status for path, status in self.answers if file in path]

    async def until_asked(self, times):
        """Waits until the index has been asked for that often in all."""
        async with asyncio.timeout(PATIENCE):
            while len(self.statuses("index.yaml")) < times:
                self.answered.clear()
                await self.answered.wait()


@asynccontextmanager
async def chart_repository(tls=None, etags=True):
    repository = ChartRepository()

    def answer(request):
        if request.headers.get("Authorization") != repository.authorization:
            return web.Response(status=401)
        index = yaml.dump({"apiVersion": "v1", "entries": repository.entries}).encode()
        if not (body := (repository.archives | {"index.yaml": index}).get(request.url.name)):
            return web.Response(status=404)
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        if request.headers.get("If-None-Match") == tag:
            return web.Response(status=304)
        return web.Response(body=body, headers={"ETag": tag} if etags else {})

    async def handle(request):
        response = answer(request)
        repository.answers.append((request.raw_path, response.status))
        repository.answered.set()
        return response

    async with serving(handle, tls) as port:
        repository.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}/charts"
        yield repository


def offline_fetcher(policy=None):
    """It has no cluster, so it serves only where no Secret is needed."""
    return Fetcher(None, policy or AccessPolicy())


def charts_for(fetcher=None, auths=(), namespace="tenant", is_first_job=True):
    """The client of a job that is requested now."""
    fetcher = fetcher or offline_fetcher()
    credentials = ContextCredentials(fetcher, namespace, settings={"auths": list(auths)})
    return Charts(fetcher, credentials, False, time.time(), is_first_job)
