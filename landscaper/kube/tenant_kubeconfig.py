"""Makes a connection from a Target's kubeconfig.

Only inline fields are accepted, so a tenant can run no command and read no file.
"""

import base64
import ssl
import tempfile
from typing import Any
from urllib.parse import urlsplit

from landscaper.api.meta.base import Json
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput, located, suggestion
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.connection import Connection, fixed, tls_context

_NOT_INLINE = {
    "exec": "runs a command; use a token or a client certificate",
    "auth-provider": "runs a plugin; use a token or a client certificate",
    "tokenFile": "reads a file; use token",
    "client-certificate": "reads a file; use client-certificate-data",
    "client-key": "reads a file; use client-key-data",
    "certificate-authority": "reads a file; use certificate-authority-data",
    "as": "impersonates, which is not supported",
}


def tenant_connection(kubeconfig: Any, hosts: HostPolicy) -> Connection:
    with located("kubeconfig"):
        document = yaml.load_small(kubeconfig) if isinstance(kubeconfig, str) else kubeconfig
        if not isinstance(document, dict):
            raise BadInput("it must be a map with clusters, users and contexts")
        context = _entry(document, "context", document.get("current-context"))
        cluster = _entry(document, "cluster", context.get("cluster"))
        user = _entry(document, "user", context.get("user")) if context.get("user") else {}
        for field in _NOT_INLINE.keys() & {key for key, value in (cluster | user).items() if value}:
            raise BadInput(f"`{field}` {_NOT_INLINE[field]}")
        proxy = _url(cluster, "proxy-url", hosts) if cluster.get("proxy-url") else None
        return Connection(
            server=_url(cluster, "server", hosts),
            tls=_tls(cluster, user),
            authorize=fixed(_authorization(user)),
            namespace=str(context.get("namespace") or "default"),
            server_name=cluster.get("tls-server-name"),
            proxy=proxy,
            from_tenant=True,
            cluster_fields={
                name: cluster.get(name) for name in ("certificate-authority-data", "insecure-skip-tls-verify")
            },
            user_fields={
                name: user.get(name)
                for name in ("client-certificate-data", "client-key-data", "username", "password")
            },
        )


def _entry(document: Json, kind: str, name: Any) -> Json:
    listed = document.get(f"{kind}s")
    entries = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    by_name = {str(each.get("name")): each.get(kind) for each in entries}
    if not by_name:
        raise BadInput(f"it has no {kind}s")
    if not name and len(by_name) > 1:
        raise BadInput(f"it has several {kind}s, and does not say which to use")
    chosen = str(name or next(iter(by_name)))
    if chosen not in by_name:
        raise BadInput(f'it has no {kind} "{chosen}"{suggestion(chosen, by_name)}')
    found = by_name[chosen]
    return found if isinstance(found, dict) else {}


def _url(cluster: Json, field: str, hosts: HostPolicy) -> str:
    text = str(cluster.get(field) or "").strip()
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        usable = url.scheme in ("http", "https") and url.port != 0 and not url.query and not url.fragment
    except ValueError:
        usable = False
    if not usable or not url.hostname:
        raise BadInput(f"`{field}` must be a URL like https://host:6443")
    hosts.check(url.hostname)
    return url.geturl().rstrip("/")


def _pem(section: Json, field: str) -> str | None:
    try:
        return base64.b64decode(str(section[field])).decode("ascii") if section.get(field) else None
    except ValueError:
        raise BadInput(f"`{field}` is not base64 of a PEM block") from None


def _tls(cluster: Json, user: Json) -> ssl.SSLContext:
    verify = cluster.get("insecure-skip-tls-verify") is not True
    try:
        context = tls_context(ca_text=_pem(cluster, "certificate-authority-data"), verify=verify)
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


def _authorization(user: Json) -> str | None:
    if token := str(user.get("token") or "").strip():
        if not token.isascii() or not token.isprintable():
            raise BadInput("`token` holds a line break or another character that no token has")
        return f"Bearer {token}"
    if user.get("username"):
        return "Basic " + base64.b64encode(f"{user['username']}:{user.get('password', '')}".encode()).decode()
    return None
