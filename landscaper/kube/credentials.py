"""Turns the `cluster` and `user` of a kubeconfig into TLS settings and request headers."""

import asyncio
import base64
import copy
import ssl
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.kube.errors import ApiError

# Takes whether the last header was refused, and returns an Authorization header or None.
Authorize = Callable[[bool], Awaitable[str | None]]

IMPERSONATION_FIELDS = ("as", "as-uid", "as-groups", "as-user-extra")
_TOKEN_FILE_SECONDS = 60


@dataclass(frozen=True)
class ClientCertificate:
    tls: ssl.SSLContext
    user_fields: Json = field(repr=False)


def kubeconfig_of(cluster: Json, user: Json) -> Json:
    """Returns a kubeconfig with one context. It leaves out the fields that are empty."""
    cluster, user = ({name: value for name, value in entry.items() if value} for entry in (cluster, user))
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    }


def tls_context(ca_text: str | None = None, verify: bool = True) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=ca_text)
    # Python 3.13 demands certificate extensions that many clusters' authorities lack, and Go does not.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go trusts every certificate of a bundle, also an intermediate whose root is not there.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def tls_for(cluster: Json, user: Json) -> ssl.SSLContext:
    """Reads only the fields that hold their certificates inline."""
    verify = cluster.get("insecure-skip-tls-verify") is not True
    try:
        context = tls_context(_pem(cluster, "certificate-authority-data"), verify)
    except ssl.SSLError:
        raise BadInput("`certificate-authority-data` holds no certificate") from None
    if certificate := _pem(user, "client-certificate-data"):
        # Python loads client certificates from files only.
        with tempfile.NamedTemporaryFile("w", suffix=".pem") as file:
            file.write(f"{certificate}\n{_pem(user, 'client-key-data') or ''}")
            file.flush()
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise BadInput(
                    "`client-certificate-data` and `client-key-data` are no matching pair"
                ) from None
    return context


def _pem(section: Json, name: str) -> str | None:
    try:
        content = base64.b64decode(str(section[name])) if section.get(name) else None
    except ValueError:
        raise BadInput(f"`{name}` is not base64 of a PEM block") from None
    # The comments between the certificates of a bundle may be in any encoding.
    return None if content is None else content.decode("ascii", errors="ignore") + "\n"


def fixed(header: str | None) -> Authorize:
    async def authorize(_: bool) -> str | None:
        return header

    return authorize


def bearer(token: object, origin: str = "`token`") -> str | None:
    text = str(token or "").strip()
    if not text.isascii() or not text.isprintable():
        raise BadInput(f"{origin} holds a line break or another character that no token has")
    return f"Bearer {text}" if text else None


def inline_header(user: Json) -> str | None:
    if header := bearer(user.get("token")):
        return header
    if user.get("username"):
        return "Basic " + base64.b64encode(f"{user['username']}:{user.get('password', '')}".encode()).decode()
    return None


def from_token_file(path: Path, fallback: str | None) -> Authorize:
    """Reads the file again every minute and after a refusal. If that fails, the last token serves."""

    def read(otherwise: str | None) -> str:
        try:
            header = bearer(path.read_text(errors="replace"), f"the token file {path}") or otherwise
        except OSError as error:
            if not (header := otherwise):
                raise BadInput(f"cannot read the token file {path}: {error.strerror}") from None
        if not header:
            raise BadInput(f"the token file {path} is empty")
        return header

    header, read_at = read(fallback), time.monotonic()

    async def authorize(refused: bool) -> str:
        nonlocal header, read_at
        if refused or time.monotonic() - read_at > _TOKEN_FILE_SECONDS:
            try:
                header, read_at = read(header), time.monotonic()
            except BadInput as error:
                raise ApiError(str(error)) from None
        return header

    return authorize


def from_auth_provider(provider: Json) -> Authorize:
    """Serves the `oidc` provider, which kubectl still has built in. New tokens are kept in memory only."""
    # The import takes most of a second, which other kubeconfigs must not pay.
    from kubernetes_asyncio import client, config

    kubeconfig = kubeconfig_of({"server": "unused"}, {"auth-provider": copy.deepcopy(provider)})
    settings, one_at_a_time = client.Configuration(), asyncio.Lock()

    async def authorize(refused: bool) -> str | None:
        # The issuer may accept each refresh token only once.
        async with one_at_a_time:
            if refused or not settings.api_key:
                try:
                    await config.load_kube_config_from_dict(kubeconfig, None, settings)
                except Exception as error:
                    raise ApiError(f"the auth-provider gave no token: {error}") from None
        return bearer(str(settings.api_key.get("BearerToken", "")).removeprefix("Bearer "))

    return authorize


def impersonation_headers(user: Json) -> tuple[tuple[str, str], ...]:
    groups, extra = user.get("as-groups") or [], user.get("as-user-extra") or {}
    if not isinstance(extra, dict) or not all(isinstance(each, list) for each in (groups, *extra.values())):
        raise BadInput("`as-groups` must be a list, and `as-user-extra` a map of lists")
    given = [
        ("Impersonate-User", user.get("as")),
        ("Impersonate-Uid", user.get("as-uid")),
        *(("Impersonate-Group", group) for group in groups),
        *((f"Impersonate-Extra-{quote(key, safe='')}", each) for key in extra for each in extra[key]),
    ]
    headers = tuple((name, str(value)) for name, value in given if value)
    if headers and not user.get("as"):
        raise BadInput("`as-uid`, `as-groups` and `as-user-extra` need a user in `as`")
    if not all(value.isprintable() for _, value in headers):
        raise BadInput("a name to impersonate holds a line break or another control character")
    return headers
