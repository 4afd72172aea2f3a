"""Fixtures that start real remotes on loopback: git servers, an OCI registry and a web server."""

import asyncio
import base64
import getpass
import hashlib
import io
import json
import os
import shutil
import ssl
import tarfile
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from landscaper.base.tasks import until_first
from landscaper.formats.folders import Folder
from landscaper.sandbox.control_plane import ensure_certificates
from landscaper.sandbox.processes import Process, free_port
from landscaper.sandbox.tools import fetch_tools
from landscaper.sources.build.checkouts import write_folder
from tests.tenant import GO_SETTINGS, run

USER, PASSWORD = "deploy", "s3cret-password"
IDENTITY_TOKEN = "refresh me&more"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


def archive(tree):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in Folder.from_inline(tree).files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def needs(program):
    if not (found := shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"{program} is not installed")
    return found


@asynccontextmanager
async def serving(handler, tls=None, **options):
    """Yields the port."""
    runner = web.ServerRunner(web.Server(handler, access_log=None, **options), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@asynccontextmanager
async def listening(name, command, folder, port, host="127.0.0.1"):
    async def accepts():
        while True:
            with suppress(OSError):
                return (await asyncio.open_connection(host, port))[1].close()
            await asyncio.sleep(0.05)

    process = Process(name, command, folder)
    await process.start()
    try:
        await until_first(accepts(), process.fail_when_ended())
        yield
    finally:
        await process.stop()


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    ensure_certificates(folder)
    return folder


@dataclass
class GitRepository:
    folder: Path

    async def git(self, *arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        ran = await run("git", *identity, *arguments, cwd=self.folder, env={"PATH": os.environ["PATH"]})
        assert ran.status == 0, ran.err
        return ran.out.strip()

    async def commit(self, tree, tag=None):
        write_folder(Folder.from_inline(tree), self.folder)
        await self.git("add", "--all")
        await self.git("commit", "--allow-empty", "--message=change")
        if tag:
            await self.git("tag", "--annotate", "--message=release", tag)
        return await self.git("rev-parse", "HEAD")


@pytest.fixture
async def repository(tmp_path):
    needs("git")
    created = GitRepository(tmp_path / "repository")
    created.folder.mkdir()
    await created.git("init", "--initial-branch=main")
    return created


def git_backend(repository):
    """git's own CGI program, as a handler."""

    async def handle(request):
        body = await request.read()
        variables = {
            "GIT_PROJECT_ROOT": str(repository.folder.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
        }
        pipe = asyncio.subprocess.PIPE
        cgi = await asyncio.create_subprocess_exec(
            needs("git"), "http-backend", env=variables, stdin=pipe, stdout=pipe
        )
        head, _, content = (await cgi.communicate(body))[0].partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=content)

    return handle


@dataclass
class GitServer:
    url: str = ""
    down: bool = False
    fetches: int = 0


@pytest.fixture
async def git_https(repository, pki):
    """Behind TLS and a password."""
    server = GitServer()

    async def handle(request):
        if server.down:
            return web.Response(status=503)
        if request.headers.get("Authorization") != BASIC:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        server.fetches += b"command=fetch" in await request.read()
        return await git_backend(repository)(request)

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    async with serving(handle, tls) as port:
        server.url = f"https://127.0.0.1:{port}/repository"
        yield server


@pytest.fixture
async def git_ssh(repository, tmp_path):
    """Yields the URL, and the keys of a Secret that opens it."""
    sshd, port = needs("sshd"), free_port()
    for name in ("host", "client"):
        await run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name)
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": tmp_path / "host",
        "AuthorizedKeysFile": tmp_path / "client.pub",
        "AuthenticationMethods": "publickey",
        "StrictModes": "no",
        "UsePAM": "yes" if os.getuid() == 0 else "no",
        "PidFile": "none",
    }
    command = [
        sshd,
        "-D",
        "-e",
        "-f",
        "/dev/null",
        *(f"-o{name}={value}" for name, value in settings.items()),
    ]
    keys = {
        "identity": (tmp_path / "client").read_text(),
        "known_hosts": f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}",
    }
    async with listening("sshd", command, tmp_path, port):
        yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}{repository.folder}", keys


@dataclass
class Registry:
    """Two servers on one storage: `host` is open, and `guarded` wants a token."""

    host: str
    guarded: str
    storage: Path
    issued: list[str]
    """The scope of each token that the token service has issued."""

    @property
    def pull_secret(self):
        return {
            ".dockerconfigjson": json.dumps(
                {"auths": {self.guarded: {"username": USER, "password": PASSWORD}}}
            )
        }

    async def push(self, name, tag, layer):
        """Returns the manifest's digest. `layer` may also be several, by their media types."""
        layers = layer if isinstance(layer, dict) else {"application/vnd.oci.image.layer.v1.tar+gzip": layer}
        base = f"http://{self.host}/v2/{name}"
        async with aiohttp.ClientSession(raise_for_status=True) as session:

            async def upload(media_type, content):
                digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
                started = await session.post(f"{base}/blobs/uploads/")
                await session.put(f"{started.headers['Location']}&digest={digest}", data=content)
                return {"mediaType": media_type, "digest": digest, "size": len(content)}

            manifest = {
                "schemaVersion": 2,
                "mediaType": "application/vnd.oci.image.manifest.v1+json",
                "config": await upload("application/vnd.oci.image.config.v1+json", b"{}"),
                "layers": [await upload(*each) for each in layers.items()],
            }
            stored = await session.put(
                f"{base}/manifests/{tag}",
                data=json.dumps(manifest),
                headers={"Content-Type": manifest["mediaType"]},
            )
            return stored.headers["Docker-Content-Digest"]


def _token(pki, scope):
    def encoded(value):
        return base64.urlsafe_b64encode(
            value if isinstance(value, bytes) else json.dumps(value).encode()
        ).rstrip(b"=")

    kind, name, actions = scope.split(":")
    certificate = "".join((pki / "admin.crt").read_text().splitlines()[1:-1])
    claims = {"iss": "test", "aud": "test", "exp": int(time.time()) + 600}
    claims["access"] = [{"type": kind, "name": name, "actions": actions.split(",")}]
    signed = encoded({"typ": "JWT", "alg": "ES256", "x5c": [certificate]}) + b"." + encoded(claims)
    key = serialization.load_pem_private_key((pki / "admin.key").read_bytes(), None)
    halves = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
    return (signed + b"." + encoded(b"".join(half.to_bytes(32) for half in halves))).decode()


@pytest.fixture(scope="session")
async def registry(tmp_path_factory, pki):
    program, folder = needs("docker-registry"), tmp_path_factory.mktemp("registry")

    issued = []

    async def issue(request):
        if request.method == "POST":
            form = await request.post()
            given = form.get("grant_type"), form.get("refresh_token"), form.get("service")
            if given != ("refresh_token", IDENTITY_TOKEN, "test") or not form.get("client_id"):
                return web.json_response({"error": "invalid_grant"}, status=400)
            issued.append(form["scope"])
            return web.json_response({"access_token": _token(pki, form["scope"])})
        if request.headers.get("Authorization") != BASIC:
            return web.Response(status=401)
        issued.append(request.query["scope"])
        return web.json_response({"token": _token(pki, request.query["scope"])})

    def server(name, port, **settings):
        settings |= {"version": "0.1", "http": {"addr": f"127.0.0.1:{port}"}}
        settings["storage"] = {"filesystem": {"rootdirectory": str(folder / "storage")}}
        (folder / f"{name}.json").write_text(json.dumps(settings))
        return listening(name, [program, "serve", folder / f"{name}.json"], folder, port)

    async with serving(issue) as token_port, server("open", open_port := free_port()):
        token = {
            "realm": f"http://127.0.0.1:{token_port}/",
            "service": "test",
            "issuer": "test",
            "rootcertbundle": str(pki / "ca.crt"),
        }
        async with server("guarded", guarded_port := free_port(), auth={"token": token}):
            yield Registry(f"127.0.0.1:{open_port}", f"127.0.0.1:{guarded_port}", folder / "storage", issued)


@pytest.fixture
async def helm_program(tmp_path):
    """Runs the real `helm` in the test's folder, without a cluster."""
    program = await fetch_tools() / "helm"

    async def helm(*arguments, status=0):
        environment = GO_SETTINGS | {"HOME": str(tmp_path), "PATH": os.defpath}
        ran = await run(program, *arguments, cwd=tmp_path, env=environment)
        assert status in (None, ran.status), ran.err
        return ran

    return helm
