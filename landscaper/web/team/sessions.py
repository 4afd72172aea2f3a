"""Keeps each session in a Secret, so that every replica serves it and a sign-out ends it everywhere.

The cookie holds only a random token, and the Secret is named by its digest. A provider may accept a refresh
token only once, so a replica claims a renewal by a write before it asks.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

import structlog
from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.builtin import Secret, content_of, encoded_data
from landscaper.api.meta.base import Json, Key, Model
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.base.tasks import until_first
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.runtime.informer import Informer
from landscaper.runtime.watch import Changes
from landscaper.web.reads import in_time
from landscaper.web.tasks import Tasks
from landscaper.web.team.people import RENEW_SECONDS, VALID_SECONDS
from landscaper.web.team.provider import ANSWER_SECONDS, Provider, ProviderDown

log = structlog.get_logger()

LABEL = f"{names.GROUP}/session"
LONGEST_SECONDS = 8 * 3600
_UNCONFIRMED_SECONDS = 15 * 60
_CLAIM_SECONDS = 2 * ANSWER_SECONDS + 2
_SWEEP_SECONDS = 300
_MOST_OF_ONE_PERSON = 20
_KEY = "session"


class Session(Model):
    claims: Json | None = None
    """It is None after a sign-out. That is kept, or another open tab would sign the person in again."""
    refresh_token: str = ""
    started: float
    confirmed: float
    """When the provider last sent the claims."""
    claimed: float = 0
    """When a replica last began a renewal."""

    @property
    def has_expired(self) -> bool:
        now = time.time()
        is_idle = self.claims is not None and now > self.confirmed + _UNCONFIRMED_SECONDS
        return is_idle or now > self.started + LONGEST_SECONDS

    def is_older_than(self, seconds: int) -> bool:
        """Claims that cannot be renewed hold until the session expires."""
        return bool(self.refresh_token) and time.time() > self.confirmed + seconds


class _Stored(NamedTuple):
    session: Session
    version: str


class Sessions:
    def __init__(
        self, client: Client, namespace: str, provider: Provider, tasks: Tasks, on_end: Callable[[], None]
    ) -> None:
        self._client, self._namespace, self._provider = client, namespace, provider
        self._tasks, self._on_end = tasks, on_end
        self._stored: dict[Key, _Stored] = {}
        self._changes = Changes()
        self.informer = Informer(client, Secret.kind, self._observe, namespace, {"labelSelector": LABEL})

    async def run(self) -> NoReturn:
        async def sweep() -> NoReturn:
            await self.informer.synced.wait()
            while True:
                with suppress(ApiError):
                    for key in [key for key, stored in self._stored.items() if stored.session.has_expired]:
                        await self._delete(key)
                await asyncio.sleep(_SWEEP_SECONDS)

        await until_first(self.informer.run(), sweep())
        raise AssertionError

    async def start(self, claims: Json, refresh_token: str, replaced: str) -> str:
        """Returns the token for the cookie. `replaced` is the one that the browser had before."""
        token, now = secrets.token_urlsafe(32), time.time()
        others = sorted(
            (stored.session.confirmed, key)
            for key, stored in self._stored.items()
            if stored.session.claims and stored.session.claims["sub"] == claims["sub"]
        )
        for key in {self._key_of(replaced), *(key for _, key in others[: 1 - _MOST_OF_ONE_PERSON])}:
            await self._delete(key)
        session = Session(claims=claims, refresh_token=refresh_token, started=now, confirmed=now)
        self.informer.wrote(await self._client.create(Secret.kind, _secret(self._key_of(token), session)))
        return token

    async def find(self, token: str) -> Session | None:
        key = self._key_of(token)
        if token and key not in self._stored:
            # Another replica may have made it a moment ago.
            await in_time(partial(self.informer.refresh, key))
        return self._session_at(key)

    async def claims_of(self, token: str) -> Json | None:
        """Returns what the provider says of the person now. It raises if the provider cannot be asked."""
        key, session = self._key_of(token), await self.find(token)
        if session and session.is_older_than(RENEW_SECONDS):
            renewal = self._tasks.start(partial(self._renew, key), (Session, key))
            if session.is_older_than(VALID_SECONDS):
                # A browser takes the server for lost if this lasts as long as a claim and a renewal may.
                if (await asyncio.wait([renewal], timeout=ANSWER_SECONDS + 1))[0]:
                    renewal.result()
                session = self._session_at(key)
        if session and session.is_older_than(VALID_SECONDS):
            raise ProviderDown(f"your session could not be renewed at {self._provider.issuer} in time")
        return session.claims if session else None

    async def sign_out(self, token: str) -> None:
        if session := await self.find(token):
            ended = _secret(self._key_of(token), session.replace(claims=None, refresh_token=""))
            with suppress(NotFound):
                self.informer.wrote(await self._client.replace(Secret.kind, ended))

    async def _renew(self, key: Key) -> None:
        """Returns once this replica or another one has renewed the session, or has ended it."""
        while (session := self._session_at(key)) and session.is_older_than(RENEW_SECONDS):
            if (left := session.claimed + _CLAIM_SECONDS - time.time()) > 0:
                await self._changes.since(self._changes.count, left)
                continue
            exchange = asyncio.create_task(in_time(partial(self._exchange, key, self._stored[key])))
            try:
                await asyncio.shield(exchange)
            except (Conflict, NotFound):
                await self.informer.refresh(key)
            finally:
                # A replica that stops must still store the new refresh token, as the old one is spent.
                await asyncio.wait([exchange])

    async def _exchange(self, key: Key, stored: _Stored) -> None:
        claimed = stored.session.replace(claimed=time.time())
        version = await self._replace(key, claimed, stored.version)
        if renewed := await self._renewed(claimed):
            await self._replace(key, renewed, version)
        else:
            await self._delete(key)

    async def _renewed(self, session: Session) -> Session | None:
        assert session.claims
        try:
            claims, refresh_token = await self._provider.renew(session.refresh_token)
        except ProviderDown as error:
            log.warning("cannot renew a session", error=str(error))
            raise
        except BadInput as error:
            log.info("the provider has ended a session", error=str(error))
            return None
        if not claims:
            return session.replace(refresh_token="")
        renewed = session.replace(claims=claims, refresh_token=refresh_token, confirmed=session.claimed)
        return renewed if claims["sub"] == session.claims["sub"] else None

    async def _replace(self, key: Key, session: Session, version: str) -> str:
        secret = _secret(key, session)
        secret["metadata"]["resourceVersion"] = version
        self.informer.wrote(written := await self._client.replace(Secret.kind, secret))
        return str(written["metadata"]["resourceVersion"])

    async def _delete(self, key: Key) -> None:
        if stored := self._stored.get(key):
            await self._client.delete(Secret.kind, key)
            self.informer.removed(key, int(stored.version))

    def _key_of(self, token: str) -> Key:
        """A session of another provider or client is not found."""
        provider = self._provider
        return Key(self._namespace, f"session-{digest([token, provider.issuer, provider.client_id], 48)}")

    def _session_at(self, key: Key) -> Session | None:
        stored = self._stored.get(key)
        return stored.session if stored and not stored.session.has_expired else None

    def _observe(self, key: Key, obj: Json | None) -> None:
        self._stored.pop(key, None)
        if obj:
            with suppress(ValidationError):
                session = Session.model_validate_json(content_of(obj).get(_KEY, b""))
                self._stored[key] = _Stored(session, obj["metadata"]["resourceVersion"])
        self._changes.notify()
        if key not in self._stored or not self._stored[key].session.claims:
            self._on_end()


def _secret(key: Key, session: Session) -> Json:
    metadata = key._asdict() | {"labels": {LABEL: ""}}
    data = encoded_data({_KEY: session.model_dump_json(by_alias=True).encode()})
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
