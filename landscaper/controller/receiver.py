"""Receives the webhooks of git hosts and registries, and has the Source polled at once.

A request only says that something may have changed, and nothing in its body is used. The receiver keeps no
state and asks through an annotation, so every replica and shard can serve every Source.
"""

import asyncio
import hmac
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web
from cachetools import LRUCache, TTLCache
from prometheus_client import Counter

from landscaper.api import names
from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.source import Source, webhook_path
from landscaper.api.meta.base import Key
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError

_REQUESTS = Counter("landscaper_webhook_requests", "Requests to the receiver of webhooks", ["code"])

_BODY_LIMIT = 2 * 2**20
_BODY_SECONDS = 10
_TOKEN_SECONDS = 5


@dataclass
class _Bucket:
    per_second: float
    burst: float
    used: float = 0
    since: float = field(default_factory=time.monotonic)

    def take(self) -> None:
        now = time.monotonic()
        self.used, self.since = max(self.used - (now - self.since) * self.per_second, 0), now
        if self.used + 1 > self.burst:
            raise web.HTTPTooManyRequests(headers={"Retry-After": "1"})
        self.used += 1


class Receiver:
    def __init__(self, client: Client) -> None:
        self._client = client
        # Strangers must not be able to load the API server, or to use up a Source's own allowance.
        self._tokens: TTLCache[Key, bytes] = TTLCache(10_000, _TOKEN_SECONDS)
        self._lookups = _Bucket(20, 100)
        self._polls: LRUCache[Key, _Bucket] = LRUCache(10_000)

    async def run(self, host: str | None, port: int) -> None:
        application = web.Application(client_max_size=_BODY_LIMIT)
        application.add_routes([web.post(webhook_path(Key("{namespace}", "{name}")), self._handle)])
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=2, auto_decompress=False)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            await self._request_poll(request, Key(**request.match_info))
        except web.HTTPException as refusal:
            _REQUESTS.labels(refusal.status).inc()
            raise
        _REQUESTS.labels(202).inc()
        return web.Response(status=202, text="the Source will be polled\n")

    async def _request_poll(self, request: web.Request, key: Key) -> None:
        try:
            token = await self._token(key) if all(map(names.is_object_name, key)) else b""
            async with asyncio.timeout(_BODY_SECONDS):
                body = await request.read()
            # A Source that does not exist gets the same answer as a wrong token.
            if not token or not _is_authentic(request, body, token):
                raise web.HTTPUnauthorized(text="the signature or the token is wrong\n")
            self._polls.setdefault(key, _Bucket(2, 20)).take()
            patch = {"metadata": {"annotations": {names.POLL_REQUESTED: datetime.now(UTC).isoformat()}}}
            await self._client.patch(Source.kind, key, patch)
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        except ApiError:
            raise web.HTTPServiceUnavailable from None

    async def _token(self, key: Key) -> bytes:
        if (token := self._tokens.get(key)) is None:
            self._lookups.take()
            obj = await self._client.get(Source.kind, key)
            hook = Source.model_validate(obj).spec.webhook if obj else None
            secret = (
                await self._client.get(Secret.kind, Key(key.namespace, hook.secret_ref.name))
                if hook
                else None
            )
            token = self._tokens[key] = content_of(secret).get("token", b"").strip() if secret else b""
        return token


def _is_authentic(request: web.Request, body: bytes, token: bytes) -> bool:
    expected = {
        "X-Hub-Signature-256": b"sha256=" + hmac.new(token, body, "sha256").hexdigest().encode(),
        "X-Gitlab-Token": token,
        "Authorization": b"Bearer " + token,
    }
    return any(
        hmac.compare_digest(request.headers.get(name, "").encode(errors="replace"), value)
        for name, value in expected.items()
    )
