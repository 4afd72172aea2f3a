"""Tests of claims, tokens and renewals that a well-behaved provider would not give cause for."""

import asyncio
import base64
import hashlib
import json
import time
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from joserfc import jwt
from joserfc.jwk import RSAKey
from yarl import URL

from landscaper.api.builtin import Secret, content_of, encoded_data
from landscaper.base.errors import BadInput
from landscaper.base.tasks import stop
from landscaper.sandbox.processes import free_port
from landscaper.web.tasks import Tasks
from landscaper.web.team.people import ClaimRules
from landscaper.web.team.provider import Provider, ProviderDown
from landscaper.web.team.sessions import Sessions
from tests.intermediaries import certificate_chain, ingress
from tests.tenant import PATIENCE, landscaper

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "one"}) for _ in range(2))
ANN = {"iss": "https://id.example.com", "sub": "7", "email": "ann@example.com"}


@pytest.mark.parametrize(
    ("rules", "claims", "person"),
    [
        ({}, {"groups": ["b", "a", 3, "", None]}, ("ann@example.com", ("a", "b"))),
        ({}, {"groups": "one", "email_verified": "true"}, ("ann@example.com", ("one",))),
        ({}, {"groups": ["system:masters", " system:masters", "a\r\nb: c"]}, ("ann@example.com", ())),
        ({}, {"groups": ["kubeadm:cluster-admins", "\tsystem:nodes"]}, ("ann@example.com", ())),
        ({"groups_prefix": "sys"}, {"groups": ["tem:masters", "op"]}, ("ann@example.com", ("sysop",))),
        ({"groups": ("a",)}, {"groups": ["a", "b"]}, ("ann@example.com", ("a",))),
        ({"username_claim": "sub"}, {}, ("https://id.example.com#7", ())),
        ({"username_claim": "sub", "username_prefix": "-"}, {}, ("7", ())),
        ({"username_prefix": "oidc:"}, {}, ("oidc:ann@example.com", ())),
    ],
)
def test_claims_name_a_user_and_groups(rules, claims, person):
    assert ClaimRules(**rules).person_of(ANN | claims) == person


@pytest.mark.parametrize(
    ("rules", "claims", "refusal"),
    [
        ({}, {"email": None}, 'no claim "email"'),
        ({}, {"email_verified": False}, "has not verified"),
        ({}, {"email": "kubernetes-admin"}, "has not verified"),
        ({}, {"email": "system:node:a@b"}, "cannot be the name"),
        ({"username_claim": "sub", "username_prefix": "-"}, {"sub": " system:admin"}, "cannot be the name"),
        ({"username_claim": "sub", "username_prefix": "system:"}, {}, "cannot be the name"),
    ],
)
def test_claims_that_name_no_person_are_refused(rules, claims, refusal):
    with pytest.raises(BadInput, match=refusal):
        ClaimRules(**rules).person_of(ANN | claims)


class StrictProvider:
    """Takes each refresh token once, and wants the client's secret in the body."""

    def __init__(self):
        self.claims, self.key, self.failure, self.renewals, self.forms = {}, KEY, None, 0, []
        self.asked, self.may_answer = asyncio.Event(), asyncio.Event()
        self.may_answer.set()

    async def answer(self, request):
        issuer = self.issuer
        if request.path == "/keys":
            return web.json_response({"keys": [KEY.as_dict(private=False)]})
        if request.method == "GET":
            endpoints = {f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token")}
            methods = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
            return web.json_response(endpoints | methods | {"issuer": issuer, "jwks_uri": f"{issuer}/keys"})
        self.forms.append(form := await request.post())
        self.asked.set()
        await self.may_answer.wait()
        if self.failure:
            return web.json_response(self.failure[1], status=self.failure[0])
        if form["client_secret"] != "secret" or form.get("refresh_token", "r0") != f"r{self.renewals}":
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.renewals += "refresh_token" in form
        claims = ANN | {"iss": issuer, "aud": "view", "iat": int(time.time()), "exp": int(time.time()) + 60}
        signed = jwt.encode({"alg": "RS256", "kid": "one"}, claims | self.claims, self.key)
        tokens = {"access_token": "a", "id_token": signed, "refresh_token": f"r{self.renewals}"}
        return web.json_response(tokens | {"token_type": "Bearer"})


@pytest.fixture
async def strict(tmp_path):
    mock, application = StrictProvider(), web.Application()
    application.router.add_route("*", "/{rest:.*}", mock.answer)
    (tmp_path / "clientSecret").write_text("\ufeffsecret\r\n", "utf-8")
    async with TestServer(application, host="127.0.0.1") as server:
        issuer = f"http://127.0.0.1:{server.port}"
        mock.client = lambda issuer=issuer: Provider(issuer, "view", tmp_path, "https://view.example/back")
        mock.issuer, mock.port = issuer, server.port
        yield mock


async def test_the_code_is_exchanged_with_its_verifier(strict):
    client = strict.client()
    location, attempt = await client.start(asks_again=False)
    strict.claims = {"nonce": attempt.nonce}
    claims, _ = await client.finish("code", attempt)
    digest = hashlib.sha256(strict.forms[0]["code_verifier"].encode()).digest()
    asked = URL(location).query
    assert asked["code_challenge"] == base64.urlsafe_b64encode(digest).decode().rstrip("=")
    assert (asked["code_challenge_method"], asked["scope"]) == ("S256", "openid email profile")
    assert claims["email"] == "ann@example.com"


@pytest.mark.parametrize(
    ("claims", "key"),
    [
        ({"nonce": "other"}, KEY),
        ({"aud": "other"}, KEY),
        ({"iss": "https://other.example.com"}, KEY),
        ({"exp": 1}, KEY),
        ({}, OTHER_KEY),
    ],
)
async def test_a_token_that_is_not_for_this_sign_in_is_refused(strict, claims, key):
    client = strict.client()
    _, attempt = await client.start(asks_again=False)
    strict.claims, strict.key = {"nonce": attempt.nonce} | claims, key
    with pytest.raises(BadInput, match="has failed"):
        await client.finish("code", attempt)


async def test_an_issuer_that_the_provider_names_differently_is_explained(strict):
    with pytest.raises(BadInput, match="must be exactly the `issuer` in"):
        await strict.client(f"{strict.issuer}/").start(asks_again=False)


@pytest.mark.parametrize("trusted", ["root", "intermediate"])
async def test_a_provider_with_a_private_authority_is_trusted_by_its_certificate(strict, tmp_path, trusted):
    chain, port = certificate_chain(tmp_path), free_port()
    strict.issuer = f"https://127.0.0.1:{port}"
    async with ingress(port, chain.tls, ("127.0.0.1", strict.port)):
        with pytest.raises(ProviderDown, match="certificate"):
            await strict.client(strict.issuer).renew("r0")
        (tmp_path / "ca.crt").write_text(getattr(chain, trusted))
        assert (await strict.client(strict.issuer).renew("r0")).claims["sub"] == "7"


@pytest.fixture
async def replicas(tenant, strict):
    async with AsyncExitStack() as cleanup:
        started, tasks = [], [Tasks(), Tasks()]
        for own in tasks:
            started.append(Sessions(tenant.client, tenant.namespace, strict.client(), own, lambda: None))
            cleanup.push_async_callback(stop, [asyncio.create_task(started[-1].run())])
            cleanup.push_async_callback(own.close)
            await started[-1].informer.synced.wait()
        yield started


async def let_a_minute_pass(tenant, replicas, token):
    (secret,) = await tenant.all("Secret")
    session = json.loads(content_of(secret)["session"])
    session |= {"confirmed": time.time() - 60, "claimed": 0}
    data = encoded_data({"session": json.dumps(session).encode()})
    written = await tenant.client.replace(Secret.kind, secret | {"data": data})
    assert token not in json.dumps([secret["metadata"], session])
    for replica in replicas:
        replica.informer.wrote(written)


async def test_replicas_use_each_refresh_token_once(tenant, strict, replicas):
    token = await replicas[0].start(ANN, "r0", "")
    for number in range(1, 4):
        strict.claims = {"groups": [f"group-{number}"]}
        await let_a_minute_pass(tenant, replicas, token)
        async with asyncio.timeout(PATIENCE):
            answers = await asyncio.gather(*(replica.claims_of(token) for replica in replicas * 3))
        assert ([claims["groups"] for claims in answers], len(strict.forms)) == (
            [[f"group-{number}"]] * 6,
            number,
        )


@pytest.mark.parametrize(
    ("status", "body", "text"),
    [
        (503, {}, "answers 503"),
        (429, {"errorCode": "E0000047"}, "answers 429"),
        (429, {"error": "too_many_requests"}, "answers 429"),
        (401, {"error": "invalid_client"}, "check the key clientSecret"),
        (200, {}, "does not answer like an OpenID provider"),
    ],
)
async def test_a_session_waits_unused_while_it_cannot_be_renewed(
    tenant, strict, replicas, status, body, text
):
    token, strict.failure = await replicas[0].start(ANN, "r0", ""), (status, body)
    await let_a_minute_pass(tenant, replicas, token)
    with pytest.raises(ProviderDown, match=text):
        await replicas[1].claims_of(token)
    strict.failure = None
    await let_a_minute_pass(tenant, replicas, token)
    assert (await replicas[1].claims_of(token))["sub"] == "7"


async def test_a_replica_that_stops_stores_the_renewal_that_it_has_begun(tenant, strict, replicas):
    token, tasks = await replicas[0].start(ANN, "r0", ""), Tasks()
    await let_a_minute_pass(tenant, replicas, token)
    stopping = Sessions(tenant.client, tenant.namespace, strict.client(), tasks, lambda: None)
    strict.may_answer.clear()
    request = asyncio.create_task(stopping.claims_of(token))
    await strict.asked.wait()
    await stop([request])
    strict.may_answer.set()
    await tasks.close()
    (secret,) = await tenant.all("Secret")
    assert json.loads(content_of(secret)["session"])["refreshToken"] == "r1"


@pytest.mark.parametrize(("refresh_token", "claims"), [("revoked", {}), ("r0", {"sub": "somebody else"})])
async def test_a_session_ends_if_its_renewal_is_refused(tenant, strict, replicas, refresh_token, claims):
    token, strict.claims = await replicas[0].start(ANN, refresh_token, ""), claims
    await let_a_minute_pass(tenant, replicas, token)
    assert await replicas[0].claims_of(token) is None
    assert await tenant.all("Secret") == []


@pytest.mark.parametrize(
    ("flag", "refusal"),
    [
        ("--url=http://view.example.com", "--url must start with https://"),
        ("--url=https://example.com/view", "--url must have no path, as in https://example.com"),
        ("--oidc-issuer=id.example.com", "--oidc-issuer must look like https://"),
        ("--oidc-secret-dir=.", "the Secret needs the key clientSecret"),
    ],
)
async def test_the_server_does_not_start_without_a_safe_sign_in(tenant, tmp_path, flag, refusal):
    (tmp_path / "clientSecret").write_text("secret")
    usual = "--url=https://view.example.com", "--oidc-issuer=https://id.example.com", "--oidc-client-id=view"
    ran = await landscaper(
        "--kubeconfig", tenant.plane.kubeconfig, "ui-server", *usual, f"--oidc-secret-dir={tmp_path}", flag
    )
    assert (ran.status, refusal in ran.err) == (1, True), ran.err
