"""Fixtures that start real servers on loopback: Gitea and Prometheus from conda-forge, and Alertmanager."""

import asyncio
import json
import os
import pwd
import shutil
import ssl
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import aiohttp
import pytest

from landscaper.sandbox.processes import free_port
from landscaper.sandbox.tools import fetch_tools
from tests.intermediaries import certificate_chain
from tests.remotes import BASIC, PASSWORD, USER, GitRepository, listening, needs
from tests.tenant import PATIENCE, run

GITEA_PACKAGES = ("gitea==1.25.5",)
# Everything that would call another host is off: avatars, the check for updates, mirrors and migrations.
_GITEA_SETTINGS = """
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
{transports}
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[mirror]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
[openid]
ENABLE_OPENID_SIGNIN = false
[oauth2]
ENABLED = true
[actions]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""
# PASSWORD, hashed with bcrypt.
_PASSWORD_HASH = "$2b$04$abcdefghijklmnopqrstuuC7SXhJX4cg91gnoj6MHausKQZwb/cSe"
_TLS_AND_SSH = """
PROTOCOL = https
CERT_FILE = {folder}/server.pem
KEY_FILE = {folder}/server.pem
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_DOMAIN = 127.0.0.1
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = {ssh_port}
SSH_SERVER_HOST_KEYS = {folder}/host
"""


async def until(ask):
    """None of these servers has a watch."""
    async with asyncio.timeout(PATIENCE):
        while not (answer := await ask()):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return answer


@dataclass
class GiteaRepository(GitRepository):
    """A working copy, whose `origin` is a private repository in Gitea."""

    gitea: "Gitea"
    name: str
    """The owner and the name, as in deploy/shop."""

    @property
    def url(self):
        return f"{self.gitea.url}/{self.name}.git"

    async def api(self, method, path="", **body):
        return await self.gitea.api(method, f"/repos/{self.name}{path}", **body)

    async def push(self, branch, tree):
        """Commits on top of the working copy's HEAD, and returns the commit once Gitea's API knows it."""
        commit = await self.commit(tree)
        await self.git("push", "--force", "origin", f"HEAD:refs/heads/{branch}")

        async def is_known():
            if (await self.api("GET"))["empty"]:
                return False  # Until then, Gitea answers a question about a branch with 500.
            found = await self.api("GET", f"/branches/{branch}", tolerate=(404,))
            return found and found["commit"]["id"] == commit

        await until(is_known)
        return commit

    async def open_pull_request(self, branch, base="main", **fields):
        """Returns its number."""
        return (await self.api("POST", "/pulls", head=branch, base=base, title=branch, **fields))["number"]

    async def merge(self, number):
        """Returns the merge commit. Gitea refuses to merge until it has looked for conflicts."""

        async def attempt():
            await self.api("POST", f"/pulls/{number}/merge", Do="merge", tolerate=(405,))
            return (await self.api("GET", f"/pulls/{number}"))["merge_commit_sha"]

        return await until(attempt)


@dataclass
class Gitea:
    url: str
    token: str
    """A token of the administrator `USER`. It also serves as a password for git."""
    authority: Path | None = None
    known_hosts: str = ""

    @property
    def credentials(self):
        """The keys of a Source's Secret."""
        return {"username": USER, "password": self.token}

    async def api(self, method, path, tolerate=(), **body):
        """Returns the answer's JSON, or None for a status in `tolerate`. `path` is what follows /api/v1."""
        headers = {"Authorization": f"token {self.token}"}
        url = f"{self.url}/api/v1{path}"
        tls = ssl.create_default_context(cafile=self.authority) if self.authority else True
        async with aiohttp.request(method, url, json=body or None, headers=headers, ssl=tls) as answer:
            text = await answer.text()
        if answer.status in tolerate:
            return None
        assert answer.ok, f"{method} {path}: {answer.status} {text}"
        return json.loads(text or "null")

    async def repository(self, name, folder):
        """Creates an empty repository, and its working copy in `folder`."""
        await self.api("POST", "/user/repos", name=name, private=True, default_branch="main")
        folder.mkdir(parents=True, exist_ok=True)
        created = GiteaRepository(folder, self, f"{USER}/{name}")
        await created.git("init", "--initial-branch=main")
        if self.authority:
            await created.git("config", "http.sslCAInfo", str(self.authority))
        await created.git("remote", "add", "origin", created.url.replace("//", f"//{USER}:{self.token}@"))
        return created


@pytest.fixture(scope="session")
async def gitea():
    async with running_gitea() as server:
        yield server


@pytest.fixture(scope="session")
async def secure_gitea():
    """It serves HTTPS with a private certificate, and SSH."""
    needs("ssh-keygen")
    async with running_gitea(is_secure=True) as server:
        yield server


@asynccontextmanager
async def running_gitea(is_secure=False, host="127.0.0.1"):
    needs("git")
    tools, port = await fetch_tools(GITEA_PACKAGES), free_port()
    server, transports = (
        Gitea(f"{'https' if is_secure else 'http'}://{host}:{port}", ""),
        "DISABLE_SSH = true",
    )
    # Gitea does not run as root, and another user can enter neither pytest's folders nor root's cache.
    with TemporaryDirectory(prefix="gitea-") as name:
        folder = Path(name)
        shutil.copy(tools / "gitea", folder)
        if is_secure:
            server.authority, ssh_port = folder / "ca.crt", free_port()
            server.authority.write_text(certificate_chain(folder, host).root)
            await run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "host")
            server.known_hosts = f"[127.0.0.1]:{ssh_port} {(folder / 'host.pub').read_text()}"
            transports = _TLS_AND_SSH.format(folder=folder, ssh_port=ssh_port)
        settings = _GITEA_SETTINGS.format(
            folder=folder, host=host, port=port, url=server.url, transports=transports
        )
        (folder / "app.ini").write_text(settings)
        command = ["env", "-i", f"--chdir={folder}", f"HOME={folder}", f"PATH={os.defpath}:/usr/local/bin"]
        if os.getuid() == 0:
            user = pwd.getpwnam("nobody")
            for path in (folder, *folder.iterdir()):
                os.chown(path, user.pw_uid, user.pw_gid)
            switch = f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", "--pdeathsig=keep"
            command += [needs("setpriv"), *switch]
        command += [folder / "gitea", f"--config={folder}/app.ini"]
        async with listening("gitea", [*command, "web"], folder, port, host):
            account = f"--username={USER}", f"--password={PASSWORD}", "--email=deploy@example.com", "--admin"
            created = await run(*command, "admin", "user", "create", *account, "--access-token")
            assert created.status == 0, created.out + created.err
            line = next(line for line in created.out.splitlines() if "Access token" in line)
            server.token = line.split()[-1]
            yield server


@dataclass
class Prometheus:
    """It scrapes `series` twice a second. All tests share it, so each should use labels of its own."""

    url: str
    series: dict[str, float] = field(default_factory=dict)

    async def query(self, expression):
        async with aiohttp.request("GET", f"{self.url}/api/v1/query", params={"query": expression}) as answer:
            return (await answer.json())["data"]["result"] if answer.status != 503 else []

    async def report(self, series, value):
        """Gives a series such as `errors{app="shop"}` a value, or ends it with None. Waits for the scrape."""
        if value is None:
            del self.series[series]
        else:
            self.series[series] = float(value)

        async def is_scraped():
            found = [str(float(sample["value"][1])) for sample in await self.query(series)]
            return found == ([] if value is None else [str(float(value))])

        await until(is_scraped)


@contextmanager
def _exporting(series):
    """Yields the port. It has a thread, because a scrape that a busy test lets time out ends all series."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(f"{name} {value}\n" for name, value in dict(series).items()).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as exporter:
        Thread(target=exporter.serve_forever, daemon=True).start()
        try:
            yield exporter.server_port
        finally:
            exporter.shutdown()


@pytest.fixture(scope="session")
async def prometheus(tmp_path_factory):
    tools, port = await fetch_tools(("prometheus==2.34.0",)), free_port()
    folder, server = tmp_path_factory.mktemp("prometheus"), Prometheus(f"http://127.0.0.1:{port}")

    with _exporting(server.series) as exporter:
        targets = [{"targets": [f"127.0.0.1:{exporter}"]}]
        scrape = {"job_name": "test", "scrape_interval": "500ms", "honor_labels": True}
        config = {"scrape_configs": [scrape | {"static_configs": targets}]}
        (folder / "config.json").write_text(json.dumps(config))
        flags = (
            f"--config.file={folder}/config.json",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address=127.0.0.1:{port}",
            f"--web.external-url={server.url}",
        )
        async with listening("prometheus", [tools / "prometheus", *flags], folder, port):
            await until(lambda: server.query("up == 1"))
            yield server


@dataclass
class Alertmanager:
    """One of two replicas that form a cluster. It wants the password of `USER`."""

    folder: Path
    cluster_port: int
    peer_port: int
    port: int = field(default_factory=free_port)
    running: AsyncExitStack = field(default_factory=AsyncExitStack)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def start(self):
        command = [
            needs("prometheus-alertmanager"),
            f"--config.file={self.folder}/config.json",
            f"--web.config.file={self.folder}/web.json",
            f"--storage.path={self.folder}/{self.port}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            f"--web.external-url={self.url}",
            f"--cluster.listen-address=127.0.0.1:{self.cluster_port}",
            f"--cluster.advertise-address=127.0.0.1:{self.cluster_port}",
            f"--cluster.peer=127.0.0.1:{self.peer_port}",
        ]
        await self.running.enter_async_context(
            listening(f"alertmanager-{self.port}", command, self.folder, self.port)
        )

    async def stop(self):
        await self.running.aclose()

    async def get(self, path):
        async with aiohttp.request(
            "GET", f"{self.url}/api/v2/{path}", headers={"Authorization": BASIC}
        ) as answer:
            return await answer.json()

    async def fires(self, *names):
        """Waits until it has just the alerts for the objects of these names, and returns them."""

        async def has_them():
            alerts = await self.get("alerts")
            return [alerts] if sorted(alert["labels"]["name"] for alert in alerts) == sorted(names) else None

        return (await until(has_them))[0]


@pytest.fixture
async def alertmanagers(tmp_path):
    config = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "web.json").write_text(json.dumps({"basic_auth_users": {USER: _PASSWORD_HASH}}))
    ports = free_port(), free_port()
    replicas = Alertmanager(tmp_path, *ports), Alertmanager(tmp_path, *reversed(ports))

    async def have_met():
        return len((await replicas[0].get("status"))["cluster"]["peers"]) == 2

    async with AsyncExitStack() as running:
        for replica in replicas:
            running.push_async_callback(replica.stop)
            await replica.start()
        await until(have_met)
        yield replicas
