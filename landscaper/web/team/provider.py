"""Talks to the OpenID provider through Authlib, which checks each ID token."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.base_client.errors import MismatchingIssuerError
from authlib.integrations.httpx_client import AsyncOAuth2Client

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.sources.trust import tls_trusting

ANSWER_SECONDS = 5
_SECRET_KEY, _AUTHORITY_KEY = "clientSecret", "ca.crt"
_SCOPES = ("openid", "email", "profile")
# Some providers refuse a scope that they do not know.
_SCOPES_IF_KNOWN = ("groups", "offline_access")
_PASSING_ERRORS = ("server_error", "temporarily_unavailable")


class ProviderDown(Exception):
    """The provider has given no usable answer. A refusal is a BadInput."""


class Attempt(NamedTuple):
    """What the browser keeps while the person is at the provider."""

    state: str
    nonce: str
    verifier: str


class Tokens(NamedTuple):
    claims: Json | None
    """A provider need not send an ID token with a renewal."""
    refresh_token: str


class _Application(AsyncOAuth2Mixin[Any], AsyncOpenIDMixin):
    client_cls = AsyncOAuth2Client


def _checked(response: httpx2.Response) -> httpx2.Response:
    """Authlib takes any JSON without `error` for tokens. A rate limit says nothing about the person."""
    if response.status_code == 429 or (not response.is_success and b'"error"' not in response.content):
        response.raise_for_status()
    if response.is_success and not {"access_token", "error"}.intersection(response.json()):
        raise ValueError
    return response


class Provider:
    def __init__(
        self, issuer: str, client_id: str, secret_dir: Path, redirect_uri: str, scopes: tuple[str, ...] = ()
    ) -> None:
        self.issuer, self.client_id = issuer, client_id
        self._secret_file, self._redirect_uri, self._scopes = secret_dir / _SECRET_KEY, redirect_uri, scopes
        self._discovery = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
        authority = secret_dir / _AUTHORITY_KEY
        try:
            tls = tls_trusting(authority.read_text() if authority.exists() else None, with_system=True)
        except (OSError, UnicodeError, BadInput):
            raise BadInput(f"{authority} holds no certificate in PEM") from None
        self._application = _Application(
            FrameworkIntegration("oidc"),
            client_id=client_id,
            client_secret=self._secret(),
            server_metadata_url=self._discovery,
            client_kwargs={"code_challenge_method": "S256", "verify": tls, "timeout": ANSWER_SECONDS},
            compliance_fix=lambda client: client.register_compliance_hook("access_token_response", _checked),
            issuer=issuer,
        )

    async def start(self, asks_again: bool) -> tuple[str, Attempt]:
        """Returns where to send the browser. With `asks_again`, the provider's own session does not do."""
        async with self._talking() as metadata:
            known = [scope for scope in _SCOPES_IF_KNOWN if scope in metadata.get("scopes_supported", ())]
            scope = " ".join(dict.fromkeys(["openid", *(self._scopes or (*_SCOPES, *known))]))
            more = {"prompt": "login"} if asks_again else {}
            made = await self._application.create_authorization_url(self._redirect_uri, scope=scope, **more)
        return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])

    async def finish(self, code: str, attempt: Attempt) -> Tokens:
        async with self._talking():
            answer = await self._application.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=attempt.verifier
            )
            claims = await self._application.parse_id_token(answer, attempt.nonce)
        return Tokens(claims and dict(claims), answer.get("refresh_token") or "")

    async def renew(self, refresh_token: str) -> Tokens:
        async with self._talking():
            answer = await self._application.fetch_access_token(
                grant_type="refresh_token", refresh_token=refresh_token
            )
            # No browser has carried this token, and Gitea gives it the nonce of the person's latest sign-in.
            claims = await self._application.parse_id_token(answer, None)
        return Tokens(claims and dict(claims), answer.get("refresh_token") or refresh_token)

    def _secret(self) -> str:
        """It is read for each request, so that a new one needs no restart."""
        with suppress(OSError, UnicodeError):
            if secret := self._secret_file.read_text("utf-8-sig").strip():
                return secret
        raise BadInput(
            f"{self._secret_file} is missing, empty or not UTF-8; the Secret needs the key {_SECRET_KEY}"
        )

    @asynccontextmanager
    async def _talking(self) -> AsyncIterator[Json]:
        application = self._application
        application.client_secret = self._secret()
        try:
            metadata = await application.load_server_metadata()
            methods = metadata.get("token_endpoint_auth_methods_supported", ())
            if "client_secret_post" in methods and "client_secret_basic" not in methods:
                application.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
            yield metadata
        except MismatchingIssuerError:
            raise BadInput(
                f'the setting "{self.issuer}" must be exactly the `issuer` in {self._discovery}'
            ) from None
        except AuthlibBaseError as error:
            # After a rotation, a new secret takes a while to arrive here. The sessions must outlast that.
            if error.error == "invalid_client":
                raise ProviderDown(
                    f"{self.issuer} refuses the view's client; check the key {_SECRET_KEY} and the client ID"
                ) from None
            if error.error in _PASSING_ERRORS:
                raise ProviderDown(f"{self.issuer} answers: {error}") from None
            raise BadInput(f"the sign-in at {self.issuer} has failed: {error}") from None
        except httpx2.HTTPStatusError as error:
            raise ProviderDown(f"{error.request.url} answers {error.response.status_code}") from None
        except httpx2.HTTPError as error:
            raise ProviderDown(f"cannot reach {self.issuer}: {str(error) or 'no answer in time'}") from None
        except (ValueError, TypeError, RuntimeError):
            raise ProviderDown(f"{self.issuer} does not answer like an OpenID provider") from None
