"""Tests of how registries, chart repositories and git are reached: certificates, proxies and redirects."""

import base64
from contextlib import AsyncExitStack
from datetime import timedelta
from email.utils import format_datetime
from functools import partial

import pytest
from aiohttp import web

from landscaper.api.meta.base import utc_now
from landscaper.base.errors import BadInput
from landscaper.formats.hosts import HostPolicy
from landscaper.formats.trees import Tree
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.charts.metadata import identity_of
from landscaper.sources.errors import Unavailable
from landscaper.sources.git.clones import Clones, Remote
from landscaper.sources.git.repository import git_remote
from landscaper.sources.git.storage import GitStorage
from landscaper.sources.oci.registry import Reference, Repository
from landscaper.sources.web import Web, is_same_origin
from tests.chart_repositories import chart_repository, charts_for, offline_fetcher
from tests.intermediaries import certificate_chain, forward_proxy, in_front_of, keep_lookups_local
from tests.remotes import BASIC, PASSWORD, USER, archive, git_backend, serving


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return certificate_chain(tmp_path_factory.mktemp("chain"))


@pytest.fixture(autouse=True)
def _no_lookups(monkeypatch):
    keep_lookups_local(monkeypatch, {"direct.test": "127.0.0.1", "link-local.test": "169.254.0.1"})


@pytest.fixture(params=["registry", "repository", "git"])
async def read(request, chain, registry, repository):
    """Reads from a remote of each kind behind TLS, at a host name, and returns whether the content came."""
    async with AsyncExitStack() as servers:
        if request.param == "registry":
            await registry.push("connections", "1", layer := archive({"a": "b"}))
            port = (await servers.enter_async_context(in_front_of(registry.host, tls=chain.tls))).port
        elif request.param == "repository":
            charts = await servers.enter_async_context(chart_repository(chain.tls))
            charts.publish("app", "1.0.0")
        else:
            await repository.commit({"a": "b"})
            port = await servers.enter_async_context(serving(git_backend(repository), chain.tls))

        async def from_remote(host, authority, allowed=()):
            policy = AccessPolicy(HostPolicy(allowed))
            credentials = Credentials.from_secret({"ca.crt": authority.encode()}, "")
            if request.param == "registry":
                remote = Repository(Reference.parse(f"{host}:{port}/connections"), credentials, policy, False)
                return await remote.layer(await remote.digest_of("1")) == layer
            if request.param == "repository":
                url = charts.url.replace("127.0.0.1", host)
                auths = [{"url": url, "customCAData": base64.b64encode(authority.encode()).decode()}]
                chart = await charts_for(offline_fetcher(policy), auths).from_repository(url, "app", "")
                return identity_of(chart) == ("app", "1.0.0")
            url = f"https://{host}:{port}/repository"
            connect = partial(git_remote, url, credentials, policy, False)
            async with connect() as git:
                revision, _ = await git.resolve("", "")
            clone, commit = await Clones().commit(Remote(("", url, ""), connect), revision)
            return Tree(GitStorage({"": (clone, commit.tree)})).read("a") == b"b"

        yield from_remote


async def test_any_certificate_of_the_chain_is_enough_to_trust_a_remote(read, chain, pki):
    stranger = (pki / "ca.crt").read_text()
    for authority in (chain.root, chain.intermediate, chain.leaf, f"# Főtanúsítvány\n{stranger}{chain.root}"):
        assert await read("127.0.0.1", authority)
    with pytest.raises((BadInput, Unavailable), match="certificate"):
        await read("127.0.0.1", stranger)


async def test_a_trusted_leaf_serves_only_its_own_names(read, chain, monkeypatch):
    async with forward_proxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.address)
        assert await read("remote.test", chain.leaf)
        with pytest.raises((BadInput, Unavailable), match="certificate"):
            await read("other.test", chain.leaf)


async def test_git_accepts_no_other_key_once_it_has_pinned_a_leaf(repository, tmp_path):
    await repository.commit({"a": "b"})
    chain = certificate_chain(tmp_path)
    async with serving(git_backend(repository), chain.tls) as port:
        url, credentials = f"https://127.0.0.1:{port}/repository", Credentials(authority=chain.leaf)
        async with git_remote(url, credentials, AccessPolicy(), False) as git:
            await git.resolve("", "")
            certificate_chain(tmp_path)
            chain.tls.load_cert_chain(tmp_path / "server.pem")
            with pytest.raises(BadInput, match="does not match pinned"):
                await git.resolve("", "")


async def test_a_remote_is_reached_through_the_proxy_and_the_host_policy_still_holds(
    read, chain, monkeypatch
):
    async with forward_proxy(BASIC) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"{USER}:{PASSWORD}@{proxy.address}")
        # Go reads this as the hosts below remote.test only, and curl as remote.test too.
        monkeypatch.setenv("NO_PROXY", ".remote.test")
        assert await read("127.0.0.1", chain.root)
        with pytest.raises(BadInput, match="--allowed-hosts"):
            await read("remote.test", chain.root, allowed=("other.test",))
        with pytest.raises(BadInput, match="link-local"):
            await read("link-local.test", chain.root)
        assert not proxy.requests
        assert await read("remote.test", chain.root, allowed=("remote.test",))
        assert set(proxy.requests) == {("CONNECT", "remote.test")}
        monkeypatch.setenv("HTTPS_PROXY", f"http://{USER}:wrong-password@{proxy.address}")
        with pytest.raises(Unavailable, match="407") as refused:
            await read("remote.test", chain.root)
        assert "wrong-password" not in str(refused.value)


async def test_git_goes_around_the_proxy_where_go_would(repository, monkeypatch):
    commit = await repository.commit({"a": "b"})
    async with forward_proxy() as proxy, serving(git_backend(repository)) as port:
        # git itself would read only the variable in lower case, and would use it for loopback too.
        for variable, host in (("http_proxy", "127.0.0.1"), ("HTTP_PROXY", "remote.test")):
            assert not proxy.requests
            monkeypatch.setenv(variable, proxy.address)
            async with git_remote(
                f"http://{host}:{port}/repository", Credentials(), AccessPolicy(), True
            ) as git:
                assert await git.resolve("", "") == (commit, "HEAD")
        assert ("GET", "remote.test") in proxy.requests


async def test_the_proxy_is_chosen_again_for_each_redirect(monkeypatch):
    async def handle(request):
        following = {"/start": "remote.test", "/remote.test": "direct.test"}.get(request.path)
        return web.Response(
            status=302 if following else 200, headers={"Location": f"//{following}:{port}/{following}"}
        )

    async with forward_proxy() as proxy, serving(handle) as port:
        monkeypatch.setenv("http_proxy", proxy.address)
        monkeypatch.setenv("no_proxy", "direct.test")
        start = f"http://127.0.0.1:{port}/start"
        assert (await Web(AccessPolicy(), plain_http=True).request("GET", start)).url.endswith("/direct.test")
        with pytest.raises(BadInput, match=r'"remote\.test" is not among --allowed-hosts'):
            await Web(AccessPolicy(HostPolicy(("127.0.0.1",))), plain_http=True).request("GET", start)
        assert proxy.requests == [("GET", "remote.test")]


async def test_a_proxy_may_speak_tls_but_not_socks(chain, monkeypatch):
    async def handle(_):
        return web.Response(text="hello")

    async with forward_proxy(tls=chain.tls) as proxy, serving(handle, chain.tls) as port:
        client, url = Web(AccessPolicy(), authority=chain.root), f"https://remote.test:{port}"
        monkeypatch.setenv("HTTPS_PROXY", f"https://{proxy.address}")
        assert (await client.request("GET", url)).body == b"hello"
        monkeypatch.setenv("HTTPS_PROXY", f"socks5://{proxy.address}")
        with pytest.raises(BadInput, match="HTTPS_PROXY must be an http"):
            await client.request("GET", url)


@pytest.mark.parametrize(
    "signed", ["/a%2Fb/%7Ec%3d?key=AK%2F2026%2Feu&sig=a%2Bb%3D%3d+c&empty=&x=%7e", "//a;b/c:d?q=a/b?c=%zz|[]"]
)
async def test_a_blobs_signed_address_is_sent_as_given_and_without_credentials(registry, signed):
    layer, seen = archive({"a": "b"}), []
    digest = await registry.push("signed", "1", layer)

    async def storage(request):
        seen.append((request.raw_path, request.headers.get("Authorization")))
        return web.Response(body=layer)

    def redirect(request):
        if "/blobs/" in request.path and "Authorization" in request.headers:
            return web.Response(status=307, headers={"Location": f"http://127.0.0.1:{port}{signed}"})
        return None

    async with serving(storage) as port, in_front_of(registry.guarded, intercept=redirect) as front:
        remote = Repository(Reference.parse(f"{front.host}/signed"), Credentials(BASIC), AccessPolicy(), True)
        assert await remote.layer(digest) == layer
    assert seen == [(signed, None)]


async def test_credentials_follow_a_redirect_only_until_it_leaves_the_host():
    seen = []

    async def handle(request):
        seen.append((request.raw_path, request.headers.get("Authorization")))
        route = {
            "/a": "b c",
            "/b c": f"//direct.test:{port}/d",
            "/d": f"//127.0.0.1:{port}/e",
            "/loop": "loop",
        }
        if request.path not in route:
            return web.Response()
        return web.Response(status=307, headers={"Location": route[request.path]})

    async with serving(handle) as port:
        client = Web(AccessPolicy(), plain_http=True)
        await client.request("GET", f"http://127.0.0.1:{port}/a", BASIC)
        assert seen == [("/a", BASIC), ("/b%20c", BASIC), ("/d", None), ("/e", None)]
        with pytest.raises(BadInput, match="redirects a login to direct"):
            await client.request("POST", f"http://127.0.0.1:{port}/a", None, {}, b"refresh_token=x", 100)
        with pytest.raises(BadInput, match="without end"):
            await client.request("GET", f"http://127.0.0.1:{port}/loop")


def test_an_origin_is_a_scheme_a_host_and_a_port():
    assert is_same_origin("https://a.test", "https://A.test:443/path")
    assert is_same_origin("http://a.test", "https://a.test")
    for other in ("http://a.test", "https://a.test:8443", "https://b.a.test", "https://a.test:port"):
        assert not is_same_origin("https://a.test", other)


async def test_retry_after_may_be_a_date_and_a_long_one_is_handed_to_the_caller():
    dates = [format_datetime(utc_now() + timedelta(minutes=each), usegmt=True) for each in (-1, 5)]

    async def handle(_):
        return web.Response(status=429, headers={"Retry-After": dates.pop(0)})

    async with serving(handle) as port:
        with pytest.raises(Unavailable, match="429") as throttled:
            await charts_for().from_repository(f"http://127.0.0.1:{port}", "app", "")
    assert not dates
    assert 10 < throttled.value.retry_after <= 300
