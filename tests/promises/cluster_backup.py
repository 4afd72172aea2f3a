"""A backup of a whole cluster, as an upgrade finds it.

`objects.jsonl` has Landscaper's objects and what they have deployed. Unlike a backup by `landscaper move`, it
keeps UIDs and holds what is being deleted. `remotes.json` has what the servers for git, OCI, charts and
Terraform states hold.
"""

import asyncio
import base64
import errno
import json
import ssl
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from landscaper.api import names
from landscaper.api.crds import KINDS
from tests.remotes import GitRepository, git_backend
from tests.tenant import PATIENCE, Tenant

CLUSTERS = Path(__file__).parent / "clusters"
NAMESPACES = "stored", "granting", "leaving", "deployed"
DEPLOYED_KINDS = (
    *("Namespace", "ConfigMap", "Secret", "PersistentVolumeClaim", "Deployment"),
    "admissionregistration.k8s.io/v1:ValidatingWebhookConfiguration",
)


def identity(obj):
    return obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def recorded(folder):
    return [json.loads(line) for line in (folder / "objects.jsonl").read_text().splitlines()]


async def objects_in(plane):
    """Returns every object of Landscaper's kinds, and of those that the recorded landscape deploys."""
    kinds = [(await Tenant(plane, "").locate(name))[0] for name in DEPLOYED_KINDS]
    kinds += [model.kind for model in KINDS]
    found = [obj for kind in kinds for obj in await plane.client.list_all(kind, "")]

    def belongs(kind, namespace, name):
        if kind == "Namespace":
            return name in (*NAMESPACES, "kube-system")
        if kind == "ClusterDeployerSchema":
            return name == "foreign"
        return namespace in ("", *NAMESPACES) and name != "kube-root-ca.crt"

    return [obj for obj in found if belongs(*identity(obj))]


async def put_into_etcd(plane, objects):
    """The API server would give each object a new UID, and inventories know the old ones.

    Owners come first, or the garbage collector would delete what they own.
    """
    pki = plane.folder / "pki"
    tls = ssl.create_default_context(cafile=pki / "etcd-ca.crt")
    tls.load_cert_chain(pki / "etcd.crt", pki / "etcd.key")
    flags = dict(flag.partition("=")[::2] for flag in plane.processes["etcd"].command)
    async with aiohttp.ClientSession(flags["--listen-client-urls"], raise_for_status=True) as session:
        for obj in sorted(objects, key=_after_its_owners):
            kind = await plane.client.kind(obj["apiVersion"], obj["kind"])
            group = "" if kind.group == "apps" or kind.group.endswith("k8s.io") else kind.group
            key = "/".join(filter(None, ("/registry", group, kind.plural, *identity(obj)[1:])))
            pair = {"key": _text(key.encode()), "value": _text(json.dumps(obj).encode())}
            (await session.post("/v3/kv/put", json=pair, ssl=tls)).release()


def _after_its_owners(obj):
    metadata = obj["metadata"]
    rank = {"Installation": 0, "DeployItem": 1, "DeployItemPreview": 1}.get(obj["kind"], 2)
    return "ownerReferences" in metadata, rank, metadata.get("annotations", {}).get(names.PATH, "").count("/")


class Remotes:
    """One server for a git repository, for files by path, and for a receiver of messages that is down."""

    def __init__(self, scratch, port):
        self.address = f"127.0.0.1:{port}"
        self.repository = GitRepository(scratch / "repository")
        self.repository.folder.mkdir()
        self.files = {}
        self._port = port
        self._bundle = scratch / "repository.bundle"

    @classmethod
    async def load(cls, folder, scratch):
        stored = json.loads((folder / "remotes.json").read_text())
        remotes = cls(scratch, stored["port"])
        remotes.files = {path: base64.b64decode(content) for path, content in stored["files"].items()}
        remotes._bundle.write_bytes(base64.b64decode(stored["git"]))
        await remotes.repository.git("clone", "--branch=main", remotes._bundle, ".")
        await remotes.repository.git("fetch", remotes._bundle, "refs/heads/preview/*:refs/heads/preview/*")
        return remotes

    async def save(self, folder):
        await self.repository.git("bundle", "create", self._bundle, "--all")
        files = {path: _text(content) for path, content in self.files.items()}
        stored = {"port": self._port, "git": _text(self._bundle.read_bytes()), "files": files}
        (folder / "remotes.json").write_text(json.dumps(stored, indent=1) + "\n")

    @asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=1)
        await runner.setup()
        try:
            # The port is part of what is stored, and another run of the tests may have it just now.
            async with asyncio.timeout(5 * PATIENCE):
                while not await self._listen(runner):  # noqa: ASYNC110
                    await asyncio.sleep(1)
            yield self
        finally:
            await runner.cleanup()

    async def _listen(self, runner):
        try:
            await web.TCPSite(runner, "127.0.0.1", self._port).start()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True

    async def _handle(self, request):
        if request.path.startswith("/repository/"):
            return await git_backend(self.repository)(request)
        if request.path.startswith("/receiver"):
            return web.Response(status=503)
        if request.method == "POST":
            self.files[request.path] = await request.read()
        if request.path not in self.files:
            return web.Response(status=404)
        return web.Response(body=self.files[request.path])


def _text(content):
    return base64.b64encode(content).decode()
