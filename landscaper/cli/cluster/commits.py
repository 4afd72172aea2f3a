"""Waits until a Source has fetched a commit, for `landscaper wait --commit`."""

import asyncio
import re
from contextlib import suppress
from datetime import UTC, datetime

from landscaper.api import names
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.status import Phase
from landscaper.cli.cluster.session import annotate, listed
from landscaper.cli.cluster.wait import follow
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.runtime.informer import Informer
from landscaper.runtime.tasks import until_first


async def wait_for_commit(client: Client, namespace: str, commit: str, timeout: float) -> None:
    """A commit counts also if a later one has taken its place."""
    if not re.fullmatch("[0-9a-f]{7,64}", commit := commit.strip().lower()):
        raise BadInput("--commit takes the ID of a commit, with at least seven digits")
    sources = {each.key: each for each in await listed(client, Source, namespace) if each.spec.git}
    if not sources:
        raise BadInput(
            "there is no Source with a git repository" + (namespace and f" in the namespace {namespace}")
        )
    if any(_has_had(each, commit) for each in sources.values()):
        return
    for source in sources.values():
        # A viewer may not ask for a poll, and then waits for the next one.
        with suppress(ApiError):
            await annotate(client, source, names.POLL_REQUESTED, datetime.now(UTC).isoformat())
    fetched = asyncio.Event()

    def observe(key: Key, obj: Json | None) -> None:
        if obj:
            sources[key] = Source.model_validate(obj)
            if _has_had(sources[key], commit):
                fetched.set()

    try:
        async with asyncio.timeout(timeout or None):
            await until_first(fetched.wait(), Informer(client, Source.kind, observe, namespace).run())
    except TimeoutError:
        states = (f'Source "{each.name}": {_state(each)}' for each in sources.values())
        raise BadInput(
            "\n".join([f"timed out: no Source has fetched the commit {commit}", *states])
        ) from None


async def wait_for_bootstrap(client: Client, timeout: float) -> None:
    """Waits until the root `bootstrap`, if there is one, has applied its folder."""
    key = Key(client.connection.namespace, names.BOOTSTRAP_NAME)
    if await client.get(Installation.kind, key):
        await follow(client, key.namespace, [(Installation, key)], timeout, through_bootstrap=False)


def _has_had(source: Source, commit: str) -> bool:
    pin = source.status.pin
    return any(
        each.startswith(commit) for each in (pin.revision if pin else "", *source.status.earlier_revisions)
    )


def _state(source: Source) -> str:
    status = source.status
    return (
        f"it is at {status.pin.revision[:12]}"
        if status.pin and status.phase != Phase.FAILED
        else status.message
    )
