"""Logs each change of status, and creates an Event for a failure, drift, a Degraded health or an approval."""

from contextlib import suppress

import structlog

from landscaper.api import names
from landscaper.api.builtin import EVENT
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import utc_now
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.health import HealthState
from landscaper.api.meta.status import FAILED_PHASES, FINAL_PHASES, HealthStatus, Phase, ReadyStatus
from landscaper.base.errors import shortened
from landscaper.controller.metrics import RUN_SECONDS
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError

log = structlog.get_logger()


async def record_status_change(
    client: Client, owner: Installation | Module | Fleet, status: ReadyStatus
) -> None:
    before, kind = owner.status, owner.kind
    # A root Installation repeats its children's causes, so Events for the children would only add writes.
    is_root = names.PARENT not in owner.metadata.labels
    health = status.health if isinstance(status, HealthStatus) else None
    if is_root and health and health.state == HealthState.DEGRADED and not before.is_degraded:
        log.info(health.state, **{kind.name.lower(): str(owner.key)}, message=health.message)
        await _create_event(client, owner, Reason.DEGRADED, health.message)
    if (before.phase, before.reason, before.message) == (status.phase, status.reason, status.message):
        return
    failed, needs_approval = status.phase in FAILED_PHASES, status.reason == Reason.WAITING_FOR_APPROVAL
    log.info(
        status.phase, **{kind.name.lower(): str(owner.key)}, reason=status.reason, message=status.message
    )
    since = (
        owner.status.phase_transition_time if isinstance(owner, Installation) and not owner.parent else None
    )
    if since and before.phase == Phase.PROGRESSING and status.phase in FINAL_PHASES:
        RUN_SECONDS.labels(status.phase).observe((utc_now() - since).total_seconds())
    # A Fleet that halts for its health has had its Event above.
    is_news = is_root and status.reason != Reason.DEGRADED
    if is_news and (failed or needs_approval or status.reason == Reason.DRIFTED):
        await _create_event(client, owner, status.reason, status.message)


async def _create_event(
    client: Client, owner: Installation | Module | Fleet, reason: str, message: str
) -> None:
    kind, now = owner.kind, utc_now().isoformat()
    subject = {"apiVersion": kind.api_version, "kind": kind.name, "uid": owner.metadata.uid}
    event = {
        "metadata": {
            "name": "",
            "generateName": f"{owner.name}.",
            "namespace": owner.key.namespace,
        },
        "involvedObject": subject | owner.key._asdict(),
        "type": "Normal" if reason == Reason.WAITING_FOR_APPROVAL else "Warning",
        "reason": reason[:128],
        "message": shortened(message, 1000),
        "source": {"component": "landscaper"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    # A lost Event does no harm, as the status says the same. A terminating namespace refuses Events.
    with suppress(ApiError):
        await client.create(EVENT, event)
