"""The address of an API server and the credentials for it.

This module loads only the process's own kubeconfig. A tenant's goes through `tenant_kubeconfig`.
"""

import base64
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from landscaper.api.meta.base import Json
from landscaper.formats.errors import BadInput
from landscaper.kube.own_kubeconfig import kubeconfig_files, merged_kubeconfig

# Takes whether the last header was refused, and returns an Authorization header or None.
Authorize = Callable[[bool], Awaitable[str | None]]

_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_SHORTEST_REFRESH_SECONDS = 5


@dataclass(frozen=True)
class Connection:
    server: str
    tls: ssl.SSLContext
    authorize: Authorize
    namespace: str = "default"
    server_name: str | None = None
    proxy: str | None = None
    from_tenant: bool = False
    cluster_fields: Json = field(default_factory=dict, repr=False)
    user_fields: Json = field(default_factory=dict, repr=False)
    """These and `cluster_fields` are what another program needs in a kubeconfig to connect likewise."""
    anonymous_tls: ssl.SSLContext | None = None
    """Trusts the same server, but sends no client certificate, which would take precedence over a token."""


async def kubeconfig_for(connection: Connection) -> Json:
    """Builds a new kubeconfig from the connection, so that no unchecked field reaches helm or tofu."""
    named = {
        "server": connection.server,
        "tls-server-name": connection.server_name,
        "proxy-url": connection.proxy,
    }
    user = dict(connection.user_fields)
    header = await connection.authorize(False) or ""
    if header.startswith("Bearer ") and "tokenFile" not in user:
        user["token"] = header.removeprefix("Bearer ")
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": _given(named | connection.cluster_fields)}],
        "users": [{"name": "it", "user": _given(user)}],
    }


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _inline(file: str | None) -> str | None:
    return base64.b64encode(Path(file).read_bytes()).decode() if file else None


def fixed(header: str | None) -> Authorize:
    async def authorize(_: bool) -> str | None:
        return header

    return authorize


def tls_context(
    ca_file: str | None = None, ca_text: str | None = None, verify: bool = True
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_text)
    # Python 3.13 demands certificate extensions that many clusters' authorities lack, and Go does not.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


async def own_connection(kubeconfig: str | None = None, context: str | None = None) -> Connection:
    """Finds credentials as kubectl does: in the given file, KUBECONFIG, ~/.kube/config, or the pod's service
    account.
    """
    # The import takes most of a second, which `--help` and offline commands must not pay.
    from kubernetes_asyncio import client, config

    paths = kubeconfig_files(kubeconfig)
    files, settings = os.pathsep.join(map(str, paths)), client.Configuration()

    async def load(content: Json | None) -> Json:
        """Fills in `settings`, and returns the fields of the context."""
        try:
            loader = await config.load_kube_config_from_dict(content, context, settings)
        except Exception as error:
            raise BadInput(f"cannot use the kubeconfig {files}: {error}") from None
        return dict((loader.current_context or {})["context"])

    if merged := merged_kubeconfig(paths):
        # New credentials are read for the same context, even if `current-context` has changed meanwhile.
        if not (context := context or merged["current-context"]):
            raise BadInput(f"the kubeconfig {files} has no current-context; choose one with --context")
        namespace = (await load(merged)).get("namespace") or "default"
    elif not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
        config.load_incluster_config(client_configuration=settings)
        namespace = (_POD_ACCOUNT / "namespace").read_text().strip()
    else:
        raise BadInput(
            f"there is no kubeconfig at {files}; set KUBECONFIG, or start a cluster with `landscaper up`"
        )
    try:
        tls, anonymous = (tls_context(settings.ssl_ca_cert, verify=settings.verify_ssl) for _ in range(2))
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        raise BadInput(f"cannot use the certificates in the kubeconfig {files}: {error}") from None
    refreshed = time.monotonic()

    async def authorize(refused: bool) -> str | None:
        nonlocal refreshed
        if refused and merged and time.monotonic() - refreshed > _SHORTEST_REFRESH_SECONDS:
            refreshed = time.monotonic()
            await load(merged_kubeconfig(paths))
        header: str | None = await settings.get_api_key_with_prefix("BearerToken")
        return header and header.strip()  # A tokenFile usually ends with a line break.

    server = str(settings.host).rstrip("/")
    return Connection(
        server,
        tls,
        authorize,
        namespace,
        settings.tls_server_name,
        settings.proxy,
        cluster_fields={
            "certificate-authority-data": settings.verify_ssl and _inline(settings.ssl_ca_cert),
            "insecure-skip-tls-verify": not settings.verify_ssl,
        },
        user_fields={
            "client-certificate-data": _inline(settings.cert_file),
            "client-key-data": _inline(settings.key_file),
        }
        if merged
        else {"tokenFile": str(_POD_ACCOUNT / "token")},
        anonymous_tls=anonymous,
    )
