"""Waits until a Source has fetched a commit, for `landscaper wait --commit`."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile

from landscaper.api import names
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json
from landscaper.api.meta.status import Phase
from landscaper.base.errors import BadInput
from landscaper.engine.holds import HeldBack, Holdable, pinned_commit
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError
from landscaper.operations.actions import annotate
from landscaper.operations.lookup import listed
from landscaper.runtime.watch import Located, Selection, wait_until

# Returns whether a wait may end although the object holds this back.
Excuse = Callable[[Holdable, HeldBack], bool]

# A commit that has left a Source may just have been pushed again, which the next poll would show.
_RETURN_SECONDS = 15


def commit_id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{7,64}", commit := text.strip().lower()):
        raise BadInput("--commit takes the ID of a commit, with at least seven digits")
    return commit


async def wait_for_commit(client: Client, namespace: str, commit: str, timeout: float) -> None:
    """Returns once a Source is at the commit, or at one that descends from it."""
    sources = {source.key: source for source in await listed(client, Source, namespace) if source.spec.git}
    if not sources:
        raise BadInput(
            "there is no Source with a git repository" + (namespace and f" in the namespace {namespace}")
        )
    if any(_contains(source, commit) for source in sources.values()):
        return
    for source in sources.values():
        # A viewer may not ask for a poll, and then waits for the next one.
        with suppress(ApiError):
            await annotate(client, source, names.POLL_REQUESTED, datetime.now(UTC).isoformat())

    def check(seen: Mapping[Located, Json]) -> str | None:
        sources.update((key, Source.model_validate(obj)) for (_, key), obj in seen.items())
        return None if any(_contains(source, commit) for source in sources.values()) else "not fetched"

    if _that_had(sources.values(), commit):
        timeout = min(timeout or _RETURN_SECONDS, _RETURN_SECONDS)
    try:
        async with asyncio.timeout(timeout or None):
            await wait_until(client, [Selection(Source.kind, namespace)], check)
    except TimeoutError:
        if left := _that_had(sources.values(), commit):
            raise _removed(left, commit) from None
        states = (f'Source "{source.name}": {_state(source)}' for source in sources.values())
        raise BadInput(
            "\n".join([f"timed out: no Source has fetched the commit {commit}", *states])
        ) from None


async def require_commit(client: Client, namespace: str, commit: str) -> None:
    """Raises BadInput if the Sources have lost a commit that one of them had."""
    sources = await listed(client, Source, namespace)
    if not any(_contains(source, commit) for source in sources):
        left = _that_had(sources, commit)
        raise _removed(left, commit) if left else BadInput(f"no Source has the commit {commit} any more")


async def commit_excuse(client: Client, namespace: str, commit: str) -> Excuse:
    """Returns the test for whether what a pinned object holds back is no part of this commit's news."""
    onwards = {commit}
    for source in await listed(client, Source, namespace):
        if source.status.pin and _contains(source, commit):
            newest_first = source.status.pin.revision, *source.status.commits
            onwards.update(takewhile(lambda known: not known.startswith(commit), newest_first))

    def is_excused(subject: Holdable, held: HeldBack) -> bool:
        if pinned_commit(subject).startswith(tuple(onwards)):
            return True
        undone = held.rolled_back_from
        return undone is not None and not undone.startswith(tuple(onwards))

    return is_excused


def _contains(source: Source, commit: str) -> bool:
    pin = source.status.pin
    return pin is not None and any(
        known.startswith(commit) for known in (pin.revision, *source.status.commits)
    )


def _that_had(sources: Iterable[Source], commit: str) -> Source | None:
    for source in sources:
        if any(revision.startswith(commit) for revision in source.status.earlier_revisions):
            return source
    return None


def _removed(source: Source, commit: str) -> BadInput:
    return BadInput(
        f"the commit {commit} is not deployed: it is no longer in the recent history of the Source "
        f'"{source.name}", as after a force push; {_state(source)}'
    )


def _state(source: Source) -> str:
    status = source.status
    return (
        f"it is at {status.pin.revision[:12]}"
        if status.pin and status.phase != Phase.FAILED
        else status.message
    )
