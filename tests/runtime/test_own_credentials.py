"""Tests that our own kubeconfig gives us the same identity on a real API server as it gives kubectl."""

import asyncio
import base64
import json
import os
import pty
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest
from aiohttp import web

from landscaper.api.builtin import SERVICE_ACCOUNT
from landscaper.api.meta.base import Key, utc_now
from landscaper.base.errors import BadInput
from landscaper.base.tasks import until_first
from landscaper.formats import yaml
from landscaper.formats.hosts import HostPolicy
from landscaper.kube import own_kubeconfig
from landscaper.kube.client import Client, path_of
from landscaper.kube.connection import kubeconfig_for, own_connection
from landscaper.kube.errors import ApiError, Unreachable
from landscaper.kube.targets import Clusters, Target
from tests.builders import kube
from tests.intermediaries import certificate_chain, forward_proxy, keep_lookups_local
from tests.launcher import PYTHON
from tests.remotes import serving
from tests.tenant import Tenant, landscaper, run

V1 = "client.authentication.k8s.io/v1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
ADMIN = {"client-certificate": "admin.crt", "client-key": "admin.key"}


async def who(client):
    info = (await client.request("POST", REVIEWS, {}))["status"]["userInfo"]
    return info | {"name": info["username"].rpartition(":")[2]}


@dataclass
class Setup:
    """A kubeconfig in a folder that also holds the cluster's certificates."""

    tenant: Tenant
    folder: Path

    @property
    def file(self):
        return self.folder / "config"

    @property
    def port(self):
        return int(self.tenant.client.connection.server.rpartition(":")[2])

    def write(self, user, cluster=None):
        usual = {"server": self.tenant.client.connection.server, "certificate-authority": "ca.crt"}
        content = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": usual | (cluster or {})}],
            "users": [{"name": "it", "user": user}],
        }
        self.file.write_text(yaml.dump(content))

    def plugin(self, **settings):
        """Returns a user whose plugin notes each call, and prints what `issue` has left for it."""
        script = self.folder / "login"
        script.write_text(
            '#!/bin/sh\ncd "$(dirname "$0")"\necho "please log in" >&2\n'
            'printf "%s|%s|%s;" "$KUBERNETES_EXEC_INFO" "$GREETING" "$*" >> calls\ncat answer\n'
        )
        script.chmod(0o700)
        usual = {"apiVersion": V1, "command": "./login", "interactiveMode": "IfAvailable", "env": None}
        return {"exec": usual | settings}

    def issue(self, version=V1, **status):
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(answer))

    @property
    def calls(self):
        lines = (line.split("|") for line in (self.folder / "calls").read_text().split(";")[:-1])
        return [(json.loads(request), *rest) for request, *rest in lines]

    async def token(self, account):
        await self.tenant.put(kube("v1", "ServiceAccount", account))
        path = path_of(SERVICE_ACCOUNT, Key(self.tenant.namespace, account)) + "/token"
        return (await self.tenant.client.request("POST", path, {"spec": {}}))["status"]["token"]

    async def client(self):
        return Client(await own_connection(str(self.file)))

    async def kubectl(self, file=None, **environment):
        command = "--kubeconfig", file or self.file, "create", f"--raw={REVIEWS}", "-f", "-"
        environment = {"HOME": str(self.folder), "PATH": os.environ["PATH"]} | environment
        return await run(self.tenant.plane.tools / "kubectl", *command, stdin=b"{}", env=environment)

    async def identity(self, **environment):
        """Returns who we are, once it has checked that kubectl is the same."""
        theirs = await self.kubectl(**environment)
        assert theirs.status == 0, theirs.err
        async with await self.client() as client:
            ours = await who(client)
        assert json.loads(theirs.out)["status"]["userInfo"] | {"name": ours["name"]} == ours
        return ours


@pytest.fixture
def setup(tenant, tmp_path, monkeypatch):
    keep_lookups_local(monkeypatch)
    for name in ("ca.crt", "admin.crt", "admin.key"):
        (tmp_path / name).write_bytes((tenant.plane.folder / "pki" / name).read_bytes())
    return Setup(tenant, tmp_path)


@pytest.mark.parametrize("version", [V1, f"{V1}beta1"])
async def test_a_plugin_gets_the_same_request_as_from_kubectl(setup, version):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": ["a", 1]}}]
    extensions.append({"name": "other", "extension": {}})
    env, args = [{"name": "GREETING", "value": "a $b"}], ["$(x)", "y z"]
    user = setup.plugin(apiVersion=version, provideClusterInfo=True, env=env, args=args)
    setup.write(user, {"extensions": extensions, "tls-server-name": "localhost"})
    setup.issue(version, token=await setup.token("robot"))
    assert (await setup.identity())["name"] == "robot"
    theirs, ours = setup.calls
    assert ours == theirs
    assert ours[0]["spec"]["cluster"]["config"] == {"audience": ["a", 1]}


async def test_a_plugin_talks_to_the_person_and_gets_a_terminal_if_there_is_one(setup):
    certificate, key = ((setup.folder / name).read_text() for name in ADMIN.values())
    setup.issue(clientCertificateData=certificate, clientKeyData=key)
    setup.write(setup.plugin())
    ran = await landscaper("--kubeconfig", setup.file, "-n", setup.tenant.namespace, "list")
    assert (ran.status, ran.err.count("please log in")) == (0, 1), ran.err

    connect = (
        f"import asyncio, landscaper.kube.connection as c; asyncio.run(c.own_connection('{setup.file}'))"
    )
    ends = pty.openpty()
    try:
        assert await (await asyncio.create_subprocess_exec(PYTHON, "-c", connect, stdin=ends[1])).wait() == 0
    finally:
        for end in ends:
            os.close(end)
    assert [call[0]["spec"] for call in setup.calls] == [{"interactive": False}, {"interactive": True}]


async def test_a_plugin_runs_again_only_when_its_credential_has_expired_or_is_refused(setup):
    setup.write(setup.plugin())
    certificate, key = ((setup.folder / name).read_text() for name in ADMIN.values())
    past, future = ((utc_now() + timedelta(hours=hours)).isoformat() for hours in (-1, 1))
    setup.issue(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp=past)
    async with await setup.client() as client:
        assert (await who(client))["name"] == "admin"
        setup.issue(token="refused", expirationTimestamp=future)
        before = len(setup.calls)
        headers = await asyncio.gather(*(client.connection.authorize(False) for _ in range(5)))
        assert (set(headers), len(setup.calls)) == ({"Bearer refused"}, before + 1)
        setup.issue(token=await setup.token("second"))
        assert (await who(client))["name"] == "second"
        await asyncio.gather(*(who(client) for _ in range(5)))
        assert len(setup.calls) == before + 2


@pytest.mark.parametrize(
    ("settings", "answer", "cause"),
    [
        ({"command": "no-such-plugin", "installHint": "Get it here."}, {}, "not installed\nGet it here."),
        ({"command": "false"}, {}, "false failed: it ended with status 1"),
        ({"command": "echo", "args": ["hush"]}, {}, "it printed no ExecCredential"),
        ({"interactiveMode": "Always"}, {"token": "hush"}, "standard input is not a terminal"),
        ({"apiVersion": f"{V1}alpha1"}, {"token": "hush"}, "apiVersion"),
        ({}, {"version": f"{V1}beta1", "token": "hush"}, "not of the apiVersion"),
        ({}, {}, "neither a token nor a client certificate"),
        ({}, {"clientKeyData": "hush"}, "together"),
        ({}, {"token": "hush", "expirationTimestamp": "soon"}, "expirationTimestamp"),
    ],
)
async def test_a_plugin_that_fails_kubectl_fails_with_its_cause(setup, settings, answer, cause):
    setup.write(setup.plugin(**settings))
    setup.issue(**answer)
    assert (await setup.kubectl()).status == 1
    with pytest.raises(BadInput, match=cause) as raised:
        await setup.client()
    assert "hush" not in str(raised.value)


async def test_of_several_credentials_the_same_one_wins_as_with_kubectl(setup):
    inline = {"token": await setup.token("inline")}
    (setup.folder / "token").write_text(await setup.token("file") + "\n")
    for user, name in (
        (inline | {"tokenFile": "token"}, "file"),
        (inline | {"tokenFile": "missing"}, "inline"),
        (inline | setup.plugin(command="false"), "inline"),
        (ADMIN | setup.plugin(command="false"), "admin"),
    ):
        setup.write(user)
        assert (await setup.identity())["name"] == name


@pytest.mark.parametrize("place", ["tokenFile", "kubeconfig", "pod"])
async def test_a_token_that_is_replaced_on_disk_is_read_again(setup, monkeypatch, place):
    def store(token):
        (setup.folder / "token").write_text(f"{token}\n")
        setup.write({"token": token} if place == "kubeconfig" else {"tokenFile": "token"})

    store("expired")
    if place == "pod":
        (setup.folder / "namespace").write_text("home")
        monkeypatch.setattr(own_kubeconfig, "_POD_ACCOUNT", setup.folder)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(setup.port))
    monkeypatch.setenv("KUBECONFIG", str(setup.folder / "missing" if place == "pod" else setup.file))
    async with Client(await own_connection()) as client:
        store(await setup.token("new"))
        assert (await who(client))["name"] == "new"
        assert client.connection.namespace == ("home" if place == "pod" else "default")


async def test_a_kubeconfig_that_now_names_another_server_is_not_followed(setup):
    setup.write({"token": "expired"})
    async with await setup.client() as client:
        setup.write(ADMIN, {"server": "https://127.0.0.1:1"})
        with pytest.raises(ApiError, match="Unauthorized"):
            await who(client)


async def test_the_id_token_of_an_oidc_provider_is_sent(setup):
    config = {
        "id-token": await setup.token("oidc"),
        "idp-issuer-url": "https://127.0.0.1:1",
        "client-id": "x",
    }
    setup.write({"auth-provider": {"name": "oidc", "config": config}})
    assert (await setup.identity())["name"] == "oidc"


async def test_impersonation_reaches_the_server_and_helm_but_not_a_targets_service_account(setup):
    groups, extra = ["system:masters", "b"], {"example.com/A b": ["1", "2"]}
    setup.write(ADMIN | {"as": "jane", "as-uid": "7", "as-groups": groups, "as-user-extra": extra})
    ours = await setup.identity()
    assert (ours["name"], ours["uid"], ours["groups"][:2]) == ("jane", "7", groups)
    await setup.token("robot")
    async with await setup.client() as client:
        (setup.folder / "passed").write_text(json.dumps(await kubeconfig_for(client.connection)))
        assert '"jane"' in (await setup.kubectl(setup.folder / "passed")).out
        clusters, content = (
            Clusters(client, HostPolicy()),
            {"selfConfig": {"serviceAccount": {"name": "robot"}}},
        )
        async with clusters.connected(Target("self", setup.tenant.namespace, "", content)) as robot:
            assert (await who(robot))["name"] == "robot"
        await clusters.close()


async def test_the_proxy_is_that_of_the_kubeconfig_or_else_of_the_environment(setup, monkeypatch):
    remote = {"server": f"https://remote.test:{setup.port}", "tls-server-name": "localhost"}
    login = "Basic " + base64.b64encode(b"me:hush").decode()
    async with forward_proxy(login) as usual, forward_proxy() as named:
        monkeypatch.setenv("HTTPS_PROXY", proxy := f"http://me:hush@{usual.address}")
        for cluster in (remote, remote | {"proxy-url": f"http://{named.address}"}, {}):
            setup.write(ADMIN, cluster)
            await setup.identity(HTTPS_PROXY=proxy)
        assert usual.requests == named.requests == [("CONNECT", "remote.test")] * 2

        setup.write(ADMIN, remote)
        monkeypatch.setenv("HTTPS_PROXY", f"http://you:hush@{usual.address}")
        async with await setup.client() as client:
            with pytest.raises(Unreachable, match=r"the proxy answered 407$"):
                await who(client)
        monkeypatch.setenv("NO_PROXY", ".test")
        assert (await own_connection(str(setup.file))).effective_proxy is None


@asynccontextmanager
async def socks_proxy():
    """Yields its URL and the logins and hosts that it has seen. It takes every host for 127.0.0.1."""
    seen = []

    async def pump(reader, writer):
        while chunk := await reader.read(2**16):
            writer.write(chunk)

    async def handle(reader, writer):
        async def counted(after):
            return await reader.readexactly((await reader.readexactly(after + 1))[-1])

        await counted(1)
        writer.write(b"\5\2")
        login = await counted(1), await counted(0)
        writer.write(b"\1\0")
        seen.append((*login, await counted(4)))
        there = await asyncio.open_connection("127.0.0.1", int.from_bytes(await reader.readexactly(2)))
        writer.write(b"\5\0\0\1" + bytes(6))
        with suppress(OSError):
            await until_first(pump(reader, there[1]), pump(there[0], writer))
        there[1].close()
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield f"socks5://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}", seen


async def test_a_socks_proxy_looks_up_the_servers_name(setup):
    async with socks_proxy() as (url, seen):
        remote = {"server": f"https://remote.test:{setup.port}", "tls-server-name": "localhost"}
        setup.write(ADMIN, remote | {"proxy-url": url})
        assert (await setup.identity())["name"] == "admin"
    assert seen == [(b"me", b"p@ss", b"remote.test")] * 2


async def test_a_gateway_with_a_path_an_intermediate_or_no_tls_gets_the_same_as_from_kubectl(setup):
    chain, seen = certificate_chain(setup.folder), []
    (setup.folder / "ca.crt").write_text(f"# Türkiye\n{chain.intermediate}")

    async def handle(request):
        seen.append((request.path, request.headers.get("Authorization")))
        return web.json_response({"status": {"userInfo": {"username": "anybody"}}})

    async with serving(handle, chain.tls) as secure, serving(handle) as plain:
        for server in (
            f"https://127.0.0.1:{secure}/k8s/c-1/?a=b",
            f"http://127.0.0.1:{plain}",
            f"127.0.0.1:{plain}",
        ):
            setup.write({"token": "t"}, {"server": server})
            await setup.identity()
    assert seen == [(f"/k8s/c-1{REVIEWS}", "Bearer t")] * 2 + [(REVIEWS, None)] * 4


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        (ADMIN, {"insecure-skip-tls-verify": True}, "exclude each other"),
        (ADMIN, {"certificate-authority": "missing"}, "cannot read .*missing"),
        (ADMIN, {"proxy-url": "ftp://127.0.0.1:1"}, "`proxy-url` must start"),
        (ADMIN, {"tls-server-name": "other.test"}, "other.test"),
        (ADMIN | {"as-groups": ["a"]}, {}, "need a user in `as`"),
        (ADMIN | {"client-key-data": "YQ=="}, {}, "both `client-key` and `client-key-data`"),
        ({"tokenFile": "missing"}, {}, "cannot read the token file"),
    ],
)
async def test_what_kubectl_cannot_use_is_refused_with_its_cause(setup, user, cluster, cause):
    setup.write(user, cluster)
    assert (await setup.kubectl()).status == 1
    with pytest.raises((BadInput, Unreachable), match=cause):
        async with await setup.client() as client:
            await who(client)
