"""Creates and renews the webhook's self-signed certificate, in a Secret that its replicas share."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509

from landscaper.api.builtin import Secret, content_of, encoded_data
from landscaper.api.meta.base import Key, utc_now
from landscaper.kube.client import Client
from landscaper.runtime.certificates import certificate_pem, hosts_of, key_pem, name_of, new_key

_CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class Certificate:
    own: bytes
    key: bytes
    trusted: bytes
    """The CA bundle. It includes the previous certificate, which other replicas may still serve."""
    renew_at: datetime


async def current_certificate(client: Client, key: Key, host: str, lifetime: timedelta) -> Certificate:
    """Returns the stored certificate, or a new one once two thirds of its lifetime have passed.

    It raises Conflict if another replica stores a new one first.
    """
    secret, previous = await client.get(Secret.kind, key), b""
    with suppress(KeyError, ValueError):
        stored = _read(content_of(secret or {}))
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
    return _read(keys)


def _read(keys: dict[str, bytes]) -> Certificate:
    parsed = x509.load_pem_x509_certificate(keys["tls.crt"])
    made, end = parsed.not_valid_before_utc + _CLOCK_SKEW, parsed.not_valid_after_utc
    return Certificate(keys["tls.crt"], keys["tls.key"], keys["ca.crt"], made + (end - made) * 2 / 3)
