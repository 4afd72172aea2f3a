"""Tells people about a new status, through the log and, where somebody must act, an Event."""

from contextlib import suppress

import structlog

from landscaper.api.base import utc_now
from landscaper.api.builtin import EVENT
from landscaper.api.installation import Installation
from landscaper.api.status import DRIFTED, FAILED_PHASES, JobStatus
from landscaper.formats.errors import shortened
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError

log = structlog.get_logger()


async def announce(client: Client, installation: Installation, status: JobStatus) -> None:
    before = installation.status
    if (before.phase, before.reason, before.message) == (status.phase, status.reason, status.message):
        return
    failed = status.phase in FAILED_PHASES
    log.info(status.phase, installation=str(installation.key), reason=status.reason, message=status.message)
    # A root repeats its children's causes, so their Events would only be more writes.
    if installation.parent or not (failed or status.pending_approval or status.reason == DRIFTED):
        return
    kind, now = installation.kind, utc_now().isoformat()
    subject = {"apiVersion": kind.api_version, "kind": kind.name, "uid": installation.metadata.uid}
    event = {
        "metadata": {
            "name": "",
            "generateName": f"{installation.name}.",
            "namespace": installation.key.namespace,
        },
        "involvedObject": subject | installation.key._asdict(),
        "type": "Normal" if status.pending_approval and not failed else "Warning",
        "reason": status.reason[:128],
        "message": shortened(status.message, 1000),
        "source": {"component": "landscaper"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    # The status says the same, and a namespace that is being deleted takes no Events.
    with suppress(ApiError):
        await client.create(EVENT, event)
