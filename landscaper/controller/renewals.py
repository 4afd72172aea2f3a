"""Renews the expiring credentials of a TargetSync: its own token, and the kubeconfigs of Shoots.

The time of the next renewal is an annotation on the Secret. It is stored in one write with the credentials,
so a restart neither repeats a renewal nor misses one.
"""

import base64
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import orjson

from landscaper.api import names
from landscaper.api.builtin import Secret, content_of, encoded_data
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, utc_now
from landscaper.base.errors import BadInput
from landscaper.driver.kubeconfigs import request_admin_kubeconfig, request_token
from landscaper.engine import targetsync
from landscaper.kube.client import Client

# These are the lifetimes that Gardener Landscaper asks for. A server may grant less.
_TOKEN_LIFETIME = timedelta(days=90)
_KUBECONFIG_LIFETIME = timedelta(days=1)


class Token(NamedTuple):
    text: str
    account: Key
    issued: datetime | None
    expires: datetime | None


def renewal_time(annotations: Json) -> datetime:
    try:
        return datetime.fromisoformat(annotations.get(names.RENEW_AT, "")).astimezone(UTC)
    except ValueError:
        return utc_now()


async def shoot_secret(garden: Client, sync: TargetSync, name: str) -> Json:
    """Returns the Secret with a new admin kubeconfig for the Shoot."""
    shoot, now = Key(sync.spec.source_namespace, name), utc_now()
    status = await request_admin_kubeconfig(garden, shoot, int(_KUBECONFIG_LIFETIME.total_seconds()))
    secret = targetsync.secret_of(sync, name, status["kubeconfig"])
    due = now + (datetime.fromisoformat(status["expirationTimestamp"]) - now) / 2
    secret["metadata"]["annotations"] = {names.RENEW_AT: due.isoformat()}
    return secret


async def rotate_token(management: Client, source: Client, key: Key) -> tuple[datetime | None, datetime]:
    """Renews the token in the Secret if it is due. Returns when it was issued, and when it is due next.

    A token that was put there by hand is renewed at once, so missing rights show long before it expires.
    """
    token = _parsed((await source.connection.authorize(False) or "").removeprefix("Bearer "))
    secret = await management.get(Secret.kind, key) or {"metadata": {}}
    due = min(renewal_time(secret["metadata"].get("annotations") or {}), _due(token))
    if utc_now() < due:
        return token.issued, due
    holders = {name: text for name, text in content_of(secret).items() if token.text.encode() in text}
    if not holders:
        raise BadInput(f'the token is not in the Secret "{key.name}" as one word')
    status = await request_token(source, token.account, int(_TOKEN_LIFETIME.total_seconds()))
    new = _parsed(status["token"])
    data = {name: text.replace(token.text.encode(), new.text.encode()) for name, text in holders.items()}
    metadata = {
        "resourceVersion": secret["metadata"]["resourceVersion"],
        "annotations": {names.RENEW_AT: _due(new).isoformat()},
    }
    await management.patch(Secret.kind, key, {"metadata": metadata, "data": encoded_data(data)})
    return new.issued, _due(new)


def _due(token: Token) -> datetime:
    return (
        token.issued + (token.expires - token.issued) * 2 / 3 if token.issued and token.expires else utc_now()
    )


def _parsed(text: str) -> Token:
    """Reads the claims without verifying them. The cluster decides whether the token may be renewed."""
    try:
        claims = orjson.loads(base64.urlsafe_b64decode(text.split(".")[1] + "=="))
        _, _, namespace, name = claims["sub"].split(":")
        issued, expires = (
            claims.get(key) and datetime.fromtimestamp(claims[key], UTC) for key in ("iat", "exp")
        )
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise BadInput("the kubeconfig of secretRef has no token of a service account") from None
    return Token(text, Key(namespace, name), issued, expires)
