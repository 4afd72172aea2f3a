"""Serves the admission webhook over TLS, and keeps its certificate and its registration up to date."""

import asyncio
import base64
import ssl
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import orjson
import structlog
from aiohttp import web
from cryptography import x509

from landscaper.api import names
from landscaper.api.builtin import MUTATING_WEBHOOKS, WEBHOOKS, Secret, content_of, encoded_data
from landscaper.api.meta.approval import APPROVABLE, annotation_changes
from landscaper.api.meta.base import Json, Key, Kind, utc_now
from landscaper.base.limits import load_json
from landscaper.base.tasks import until_first
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict
from landscaper.runtime.certificates import certificate_pem, hosts_of, key_pem, name_of, new_key
from landscaper.runtime.service import READY
from landscaper.runtime.watch import Changes, Selection, Watch
from landscaper.webhook.admission import Admission

log = structlog.get_logger()

# An AdmissionReview holds both the old and the new object.
_BODY_LIMIT = 8 * 2**20
# A new certificate is served after this delay, because nothing signals when every API server has seen the new
# CA bundle.
_PROPAGATION_SECONDS = 2
_CLOCK_SKEW = timedelta(hours=1)
_APPROVER_PATH = "/approver"

# This match condition skips objects that the core owns, terminating objects, and updates of metadata alone,
# such as finalizers.
_MATCH_CONDITION = f"""
[object == null ? oldObject : object].all(it,
  !has(it.metadata.deletionTimestamp) && !(has(it.metadata.labels) &&
    ('{names.PARENT}' in it.metadata.labels || '{names.INSTALLATION}' in it.metadata.labels)))
&& (object == null || oldObject == null || object.metadata.generation != oldObject.metadata.generation)
"""


@dataclass(frozen=True)
class Certificate:
    """The self-signed certificate, which the webhook's replicas share through a Secret."""

    own: bytes
    key: bytes
    trusted: bytes
    """The CA bundle. It includes the previous certificate, which other replicas may still serve."""
    renew_at: datetime


async def _current_certificate(client: Client, key: Key, host: str, lifetime: timedelta) -> Certificate:
    """Returns the stored certificate, or a new one once two thirds of its lifetime have passed.

    It raises Conflict if another replica stores a new one first.
    """
    secret, previous = await client.get(Secret.kind, key), b""
    with suppress(KeyError, ValueError):
        stored = _certificate_in(content_of(secret or {}))
        if host in hosts_of(x509.load_pem_x509_certificate(stored.own)) and utc_now() < stored.renew_at:
            return stored
        previous = stored.own
    private, now = new_key(), utc_now()
    own = certificate_pem(
        name_of(f"landscaper-webhook-{now:%Y%m%d%H%M%S}"),
        private,
        (now - _CLOCK_SKEW, now + lifetime),
        [host],
    )
    keys = {"tls.crt": own, "tls.key": key_pem(private), "ca.crt": own + previous}
    body = (secret or {"metadata": key._asdict()}) | {"data": encoded_data(keys)}
    await (client.replace if secret else client.create)(Secret.kind, body)
    return _certificate_in(keys)


def _certificate_in(keys: dict[str, bytes]) -> Certificate:
    parsed = x509.load_pem_x509_certificate(keys["tls.crt"])
    made, end = parsed.not_valid_before_utc + _CLOCK_SKEW, parsed.not_valid_after_utc
    return Certificate(keys["tls.crt"], keys["tls.key"], keys["ca.crt"], made + (end - made) * 2 / 3)


@dataclass(frozen=True)
class WebhookOptions:
    listen: tuple[str | None, int]
    url: str | None
    service: tuple[str, int] | None
    namespaces: tuple[str, ...]
    lifetime: timedelta


class Webhook:
    def __init__(self, client: Client, options: WebhookOptions) -> None:
        self._client = client
        self._options = options
        self._secret = Key(client.connection.namespace, names.WEBHOOK_NAME)
        self._admission = Admission(client, options.namespaces)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._served = b""

    async def run(self) -> None:
        by_name = (("fieldSelector", f"metadata.name={names.WEBHOOK_NAME}"),)
        async with Watch(self._client) as watch:
            watch.start(Selection(Secret.kind, self._secret.namespace, by_name), metadata_only=True)
            for kind in (WEBHOOKS, MUTATING_WEBHOOKS):
                watch.start(Selection(kind, "", by_name), metadata_only=True)
            failures = map(watch.until_failure, watch.informers)
            await until_first(self._admission.run(), self._serve(watch.changes), *failures)

    async def _serve(self, changes: Changes) -> None:
        await self._admission.synced()
        application = web.Application(client_max_size=_BODY_LIMIT)
        application.add_routes([web.post("/{path:.*}", self._handle)])
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=10)
        await runner.setup()
        try:
            await web.TCPSite(runner, *self._options.listen, ssl_context=self._tls).start()
            while True:
                seen = changes.count
                pause = await self._keep_current()
                await changes.since(seen, pause)
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            review = load_json(await request.read())["request"]
            uid = review["uid"]
        except (KeyError, TypeError, ValueError):
            raise web.HTTPBadRequest(text="this is no AdmissionReview") from None
        envelope = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        is_approval = request.path.endswith(_APPROVER_PATH)
        response = _naming_approver(review) if is_approval else await self._admission.respond(review)
        return web.json_response(envelope | {"response": {"uid": uid} | response})

    async def _keep_current(self) -> float:
        """Renews the certificate if needed and registers it. It returns the seconds until the next check."""
        try:
            certificate = await _current_certificate(
                self._client, self._secret, self._host, self._options.lifetime
            )
            if not self._served:
                self._load_certificate(certificate)
            await self._client.apply(MUTATING_WEBHOOKS, self._registration(MUTATING_WEBHOOKS, certificate))
            await self._client.apply(WEBHOOKS, self._registration(WEBHOOKS, certificate))
        except Conflict:
            return 0.1
        except ApiError as error:
            log.warning("cannot register the webhook", error=str(error))
            return 5
        if certificate.own != self._served:
            await asyncio.sleep(_PROPAGATION_SECONDS)
            self._load_certificate(certificate)
        return max(certificate.renew_at.timestamp() - time.time(), 1)

    def _load_certificate(self, certificate: Certificate) -> None:
        with tempfile.TemporaryDirectory(prefix="landscaper-") as folder:
            (file := Path(folder, "tls.pem")).write_bytes(certificate.key + certificate.own)
            self._tls.load_cert_chain(file)
        self._served = certificate.own
        READY.set()
        log.info("serving a certificate", renew_at=certificate.renew_at.isoformat())

    @property
    def _host(self) -> str:
        service = self._options.service
        return (
            f"{service[0]}.{self._secret.namespace}.svc"
            if service
            else urlsplit(self._options.url or "").hostname or ""
        )

    def _registration(self, kind: Kind, certificate: Certificate) -> Json:
        options, ours = self._options, {"apiGroups": [names.GROUP], "apiVersions": [names.VERSION]}
        path = _APPROVER_PATH if kind == MUTATING_WEBHOOKS else ""
        where: Json = {"url": f"{options.url}".rstrip("/") + path if path else options.url}
        if options.service:
            name, port = options.service
            service = {"namespace": self._secret.namespace, "name": name, "port": port}
            where = {"service": service | ({"path": path} if path else {})}
        chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": options.namespaces}
        webhook = {
            "name": f"admission.{names.GROUP}",
            "clientConfig": where | {"caBundle": base64.b64encode(certificate.trusted).decode()},
            "rules": [
                ours | {"resources": ["installations"], "operations": ["CREATE", "UPDATE", "DELETE"]},
                ours | {"resources": ["fleets"], "operations": ["CREATE", "UPDATE"]},
                ours | {"resources": ["dataobjects"], "operations": ["UPDATE", "DELETE"]},
                ours | {"resources": ["targets"], "operations": ["DELETE"]},
            ],
            "matchConditions": [{"name": "by-a-user", "expression": _MATCH_CONDITION}],
            "namespaceSelector": {"matchExpressions": [chosen]} if options.namespaces else {},
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "timeoutSeconds": 10,
            "admissionReviewVersions": ["v1"],
        }
        if kind == MUTATING_WEBHOOKS:
            webhook |= {
                "rules": [APPROVABLE | {"operations": ["UPDATE"]}],
                "matchConditions": [{"name": "approves", "expression": annotation_changes(names.APPROVE)}],
            }
        identity = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": {"name": names.WEBHOOK_NAME},
        }
        return identity | {"webhooks": [webhook]}


def _naming_approver(review: Json) -> Json:
    """Records who sets the approval's annotation. `landscaper approve` does that itself, but kubectl does
    not.
    """
    try:
        value = (
            f"{review['object']['metadata']['annotations'][names.APPROVE]} {review['userInfo']['username']}"
        )
    except (KeyError, TypeError):
        return {"allowed": True}
    path = f"/metadata/annotations/{names.APPROVED_BY.replace('/', '~1')}"
    patch = orjson.dumps([{"op": "add", "path": path, "value": value}])
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
