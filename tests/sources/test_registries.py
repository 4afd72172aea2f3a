"""Tests of logins, tokens and polling, against a real registry."""

import base64
import json
import os

import pytest
from aiohttp import web

from landscaper.base.errors import BadInput
from landscaper.operations.files.push import docker_login
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.cache import ContentCache
from landscaper.sources.errors import Missing
from landscaper.sources.oci.keyring import basic
from landscaper.sources.oci.registry import IMAGE_MANIFEST, Reference, Repository, described
from tests.builders import secret, source
from tests.intermediaries import in_front_of
from tests.remotes import BASIC, IDENTITY_TOKEN, PASSWORD, USER, archive, serving
from tests.sources.polling import poll
from tests.tenant import message

GOOD, WRONG = {"username": USER, "password": PASSWORD}, {"username": USER, "password": "wrong"}


def config(auths):
    return {".dockerconfigjson": json.dumps({"auths": auths}).encode()}


def opened(address, *secrets, cache=None):
    named = [(f"secret-{number}", keys) for number, keys in enumerate(secrets)]
    credentials = Credentials.from_pull_secrets(named, address)
    return Repository(Reference.parse(address), credentials, AccessPolicy(), True, cache)


@pytest.mark.parametrize(
    ("image", "tried", "passed_over"),
    [
        ("r.test/a/b", "r.test/a/b r.test/a r.test *.test", "r.test/b r.test:5000 a.r.test test *"),
        ("a.r.test/x", "a.*.test a*.r.test ?.r.test *.r.test", "*.test r.test *.a.r.test b.r.test"),
        ("r.test:5000/a", "r.test:5000 *.test:5000/a", "r.test r.test:* r.test:500"),
        ("r.test/a", "https://r.test/v2/a http://r.test/v1/ R.test/", "https://r.test/v2/b"),
        ("r.test/a", "r.test/v2 r.test/other", "other.test/a"),
        ("docker.io/team/app", "docker.io/team https://index.docker.io/v1/ *.docker.io", "docker.io/other"),
        ("[::1]:5000/a", "[::1]:5000", "[::1]:5001"),
    ],
)
def test_logins_are_matched_and_ordered_as_by_the_kubelet(image, tried, passed_over):
    auths = {key: {"username": key, "password": "-"} for key in f"{passed_over} {tried}".split()}
    found = Credentials.from_pull_secrets([("pull", config(auths))], Reference.parse(image).repository)
    assert [each.authorization for each in found.logins] == [basic(key, "-") for key in tried.split()]


async def test_each_form_of_a_pull_secret_opens_the_registry(registry):
    digest, host = await registry.push("team/app", "1", archive({"a": "b"})), registry.guarded
    unpadded = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode().rstrip("=")
    for secrets in (
        [config({f"{host}/team": GOOD, f"{host}/other": WRONG})],
        [config({host.replace("127.", "*."): GOOD})],
        [config({f"{host}/team/app": WRONG, host: GOOD})],
        [None, {".dockerconfigjson": b"["}, config({host: WRONG}), config({host: GOOD})],
        [{".dockercfg": json.dumps({f"https://{host}/v1/": {"auth": unpadded}}).encode()}],
        [config({host: {"identitytoken": IDENTITY_TOKEN, "auth": base64.b64encode(b"0000:").decode()}})],
        [
            config({host: {"identitytoken": "expired"}}),
            config({host: {"Username": USER, "Password": PASSWORD}}),
        ],
    ):
        assert await opened(f"{host}/team/app", *secrets).digest_of("1") == digest, secrets


async def test_a_refusal_names_its_cause(registry):
    host = registry.guarded
    for secrets, cause in (
        ([None], r'missing credentials \(401\); the pull secret "secret-0" does not exist'),
        ([{".dockerconfigjson": b"["}], "is no Docker configuration"),
        ([config({host: {"identitytoken": "expired"}})], "the identity token is refused"),
        ([config({"127.0.0.1": GOOD})], "wrong or missing credentials"),
    ):
        with pytest.raises(BadInput, match=cause):
            await opened(f"{host}/team/app", *secrets).digest_of("1")
    with pytest.raises(Missing, match="manifest unknown"):
        await opened(f"{host}/team/app", config({host: WRONG}), config({host: GOOD})).digest_of("absent")


async def test_a_token_is_shared_by_those_with_the_same_login_and_by_nobody_else(registry):
    await registry.push("tokens", "1", archive({"a": "b"}))
    address, cache = f"{registry.guarded}/tokens", ContentCache()
    for _ in range(3):
        await opened(address, config({registry.guarded: GOOD}), cache=cache).digest_of("1")
    assert registry.issued.count("repository:tokens:pull") == 1
    for secrets in ([], [config({registry.guarded: WRONG})]):
        with pytest.raises(BadInput, match="wrong or missing credentials"):
            await opened(address, *secrets, cache=cache).digest_of("1")


async def test_a_revoked_token_is_replaced_and_a_challenge_may_lack_its_scope():
    tokens, scopes = [], set()

    async def handle(request):
        if request.path == "/token":
            scopes.add(request.query["scope"])
            tokens.append(f"token-{len(tokens)}")
            return web.json_response({"token": tokens[-1], "expires_in": 300})
        if tokens and request.headers.get("Authorization") == f"Bearer {tokens[-1]}":
            return web.json_response({"tags": ["1"]})
        challenges = 'Basic realm="registry"', 'bearer Realm="/token", service=test'
        return web.Response(status=401, headers=[("WWW-Authenticate", each) for each in challenges])

    async with serving(handle) as port:
        remote = opened(f"127.0.0.1:{port}/app")
        assert await remote.tags() == ["1"]
        tokens.append("revoked")
        assert await remote.tags() == ["1"]
    assert (len(tokens), scopes) == (3, {"repository:app:pull"})


async def test_a_host_that_a_registry_redirects_to_cannot_ask_for_the_login():
    seen = []

    async def elsewhere(request):
        seen.append(request.headers.get("Authorization"))
        if request.path == "/token":
            return web.json_response({"token": "anonymous"})
        challenge = {"WWW-Authenticate": 'Bearer realm="/token"'}
        return web.json_response({"tags": ["1"]}, status=200 if seen[-1] else 401, headers=challenge)

    async def vanity(_):
        return web.Response(status=307, headers={"Location": f"http://127.0.0.1:{other}/v2/app/tags/list"})

    async with serving(elsewhere) as other, serving(vanity) as port:
        remote = Repository(
            Reference.parse(f"127.0.0.1:{port}/app"), Credentials(BASIC), AccessPolicy(), True
        )
        assert await remote.tags() == ["1"]
    assert seen == [None, None, "Bearer anonymous"]


async def test_the_command_line_pushes_with_an_identity_token_from_a_helper(registry, tmp_path, monkeypatch):
    helper, address = tmp_path / "docker-credential-token", f"{registry.guarded}/pushed"
    helper.write_text(f"#!/bin/sh\necho '{json.dumps({'Username': '<token>', 'Secret': IDENTITY_TOKEN})}'")
    helper.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    manifest = {
        "schemaVersion": 2,
        "mediaType": IMAGE_MANIFEST,
        "config": described("a/b", b"{}"),
        "layers": [],
    }
    for tag, settings in {
        "store": {"credsStore": "token", "auths": {registry.guarded: {}}},
        "helper": {"credHelpers": {registry.guarded: "token"}},
        "file": {"auths": {registry.guarded: {"identitytoken": IDENTITY_TOKEN}}},
    }.items():
        (tmp_path / "config.json").write_text(json.dumps(settings))
        remote = Repository(Reference.parse(address), docker_login(address), AccessPolicy(), False)
        await remote.push(tag, json.dumps(manifest).encode(), [b"{}"])
        assert tag in await remote.tags()


@pytest.mark.parametrize(
    ("without", "asked"),
    [
        ((), ["HEAD"]),
        (("Docker-Content-Digest",), ["HEAD"]),
        (("Docker-Content-Digest", "Etag"), ["HEAD", "GET"]),
    ],
)
async def test_polling_an_unchanged_source_pulls_nothing_if_head_tells_enough(
    tenant, registry, without, asked
):
    async with in_front_of(registry.guarded, without) as front:
        keys = {".dockerconfigjson": json.dumps({"auths": {f"{front.host}/{tenant.namespace}": GOOD}})}
        remote = {"url": f"{front.host}/{tenant.namespace}", "plainHttp": True}
        first = await registry.push(tenant.namespace, "latest", archive({"v": "1"}))
        await tenant.put(secret("pull", **keys), source("platform", secret_name="pull", oci=remote))
        assert (await poll(tenant))["status"]["pin"]["revision"] == first
        front.requests.clear()
        await poll(tenant)
        assert set(front.requests) == {(method, "manifests") for method in asked}
        second = await registry.push(tenant.namespace, "latest", archive({"v": "2"}))
        assert (await poll(tenant))["status"]["pin"]["revision"] == second
        await tenant.delete("platform", "Source")


async def test_a_registry_that_refuses_head_is_asked_with_get(registry):
    digest = await registry.push("no-head", "1", archive({"a": "b"}))

    def refuse(request):
        return web.Response(status=405) if request.method == "HEAD" else None

    async with in_front_of(registry.host, intercept=refuse) as front:
        assert await opened(f"{front.host}/no-head").digest_of("1") == digest


async def test_a_throttled_source_can_still_be_polled_on_request(tenant, registry):
    digest = await registry.push(tenant.namespace, "latest", archive({"a": "b"}))
    answers = [web.Response(status=429, headers={"Retry-After": "3600"})]
    async with in_front_of(registry.host, intercept=lambda _: answers.pop() if answers else None) as front:
        await tenant.put(source("platform", oci={"url": f"{front.host}/{tenant.namespace}"}))
        await tenant.until("Source", "platform", lambda obj: "429" in message(obj))
        assert (await poll(tenant))["status"]["pin"]["revision"] == digest
        await tenant.delete("platform", "Source")
