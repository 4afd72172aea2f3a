"""Leader election on a Lease."""

import asyncio
import random
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

import orjson
import structlog

from landscaper.api import names
from landscaper.api.builtin import LEASE
from landscaper.api.meta.base import Json, Key
from landscaper.base.tasks import stop, until_first
from landscaper.kube.client import Client, key_of, version_of
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.kube.fairness import FENCES, unfenced

log = structlog.get_logger()

# Only our own holders renew. Anybody else's Lease, such as a person's Terraform lock, never expires.
_IDENTITY_PREFIX = "landscaper-"


class LostLease(Exception):
    pass


class Election:
    """Competes for one Lease.

    A Lease counts as expired once it has been seen unchanged for its duration, so no two clocks need to
    agree.

    With `through_outages`, the holder goes on until it sees that the Lease has been taken away. That suits
    work that is costly to stop, and whose writes fail if somebody else has written first.
    """

    def __init__(self, client: Client, key: Key, seconds: int, through_outages: bool = False) -> None:
        self.identity = f"{_IDENTITY_PREFIX}{socket.gethostname()}-{secrets.token_hex(4)}"
        self.metadata: Json = {}
        """Labels and annotations for the Lease."""
        self.newest_seen: dict[str, int] = {}
        """The resource versions that the previous holder left. What it holds in the end is left in turn."""
        self.on_wait: Callable[[Json], None] = lambda _: None
        self.is_rival: Callable[[Json], bool] | None = None
        """Picks the other Leases of the namespace that nobody may hold while this process leads."""
        self.must_see_rivals = True
        """If not, a process that may not list Leases leads all the same."""
        self._first_seen: dict[str, tuple[int, float]] = {}
        """The resource version of each Lease, and when that was first seen."""
        self._client = client
        self._key = key
        self._seconds = seconds
        self._through_outages = through_outages
        self._renewed = 0.0
        self._held: Json = {}
        self._taking: asyncio.Task[None] | None = None

    async def lead(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """Runs `work` once this process leads. Cancels it and raises LostLease before another could lead."""
        try:
            await self._acquire()
        except asyncio.CancelledError:
            await self._release()
            raise
        # The Lease is renewed for as long as cancelled work takes to clean up.
        renewal = asyncio.create_task(self._renew_forever())

        async def lost() -> None:
            await asyncio.shield(renewal)

        async def fenced() -> Any:
            # After a long stall, other tasks may run before the renewal notices that the Lease is lost.
            FENCES.set((*FENCES.get(), lambda: time.monotonic() < self._deadline))
            return await work()

        try:
            return await until_first(fenced(), lost())
        finally:
            await stop([renewal])
            await self._release()

    async def _release(self) -> None:
        """Spares the next leader the wait, also if the write that takes the Lease is still on its way."""
        with suppress(ApiError, TimeoutError, LostLease):
            async with asyncio.timeout(2):
                if self._taking:
                    await self._taking
                    await self._write_own("")

    @property
    def _deadline(self) -> float:
        return (time.monotonic() if self._through_outages else self._renewed) + self._seconds * 0.75

    async def _acquire(self) -> None:
        while True:
            try:
                if not (obstacle := await self._try_to_acquire()):
                    return
                self.on_wait(obstacle)
            except Conflict:
                pass
            except ApiError as error:
                if 400 <= error.status < 429:
                    raise
                log.warning("cannot take the lease", lease=str(self._key), error=str(error))
                if self._through_outages:
                    # The holder could not renew either, so its time starts again.
                    self._first_seen.clear()
            # Two rivals that have stepped back for each other must not meet again.
            await asyncio.sleep(min(self._seconds / 6, 2) * random.uniform(0.5, 1))

    async def _try_to_acquire(self) -> Json | None:
        """Returns the Lease that is in the way, if there is one."""
        lease = await self._client.get(LEASE, self._key)
        for other in filter(None, (lease, *await self._rivals())):
            if self._is_held(other):
                return other
        self._taking = asyncio.create_task(self._write(lease, self.identity))
        await asyncio.shield(self._taking)
        # Each candidate writes before it looks, so at least one of two rivals sees the other.
        rivals = await self._rivals()
        if held := next(filter(self._is_held, rivals), None):
            await self._write_own("")
            return held
        if lease and all(version_of(rival) < version_of(lease) for rival in rivals):
            self.newest_seen |= _newest_seen_in(lease)
        return None

    async def _rivals(self) -> list[Json]:
        """Returns the rival Leases. It frees those that have expired, so that nobody waits for them again."""
        if not self.is_rival:
            return []
        try:
            leases = await self._client.list_all(LEASE, self._key.namespace)
        except ApiError as error:
            if error.status == 403 and not self.must_see_rivals:
                return []
            raise
        rivals = [lease for lease in leases if key_of(lease) != self._key and self.is_rival(lease)]
        for index, rival in enumerate(rivals):
            if rival.get("spec", {}).get("holderIdentity") and not self._is_held(rival):
                freed = rival | {"spec": rival["spec"] | {"holderIdentity": None}}
                rivals[index] = await self._client.replace(LEASE, freed)
        return rivals

    def _is_held(self, lease: Json) -> bool:
        """Whether somebody else holds the Lease, and it has not expired."""
        spec, name = lease.get("spec", {}), lease["metadata"]["name"]
        if name not in self._first_seen or self._first_seen[name][0] != version_of(lease):
            self._first_seen[name] = version_of(lease), time.monotonic()
        unchanged_for = time.monotonic() - self._first_seen[name][1]
        expired = unchanged_for > spec.get("leaseDurationSeconds", self._seconds)
        holder = spec.get("holderIdentity") or self.identity
        return holder != self.identity and not (expired and holder.startswith(_IDENTITY_PREFIX))

    async def _renew_forever(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._seconds / 6)
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    await self._write_own(self.identity)
            except TimeoutError:
                if not self._through_outages:
                    raise LostLease(f"the lease {self._key} could not be renewed in time") from None
            except ApiError as error:
                log.warning("cannot renew the lease", lease=str(self._key), error=str(error))

    async def _write_own(self, holder: str) -> None:
        # Such work may have to be finished after the process has lost its own Lease.
        with unfenced() if self._through_outages else nullcontext():
            try:
                await self._write(self._held, holder)
            except (Conflict, NotFound):
                # An earlier write may have arrived although its answer did not.
                lease = await self._client.get(LEASE, self._key)
                if not lease or lease.get("spec", {}).get("holderIdentity") != self.identity:
                    raise LostLease(f"the lease {self._key} was taken away") from None
                await self._write(lease, holder)

    async def _write(self, lease: Json | None, holder: str) -> None:
        started = time.monotonic()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = dict(lease.get("spec", {})) if lease else {}
        if holder and spec.get("holderIdentity") != holder:
            spec.update(acquireTime=now, leaseTransitions=spec.get("leaseTransitions", -1) + 1)
        spec.update(holderIdentity=holder or None, leaseDurationSeconds=self._seconds, renewTime=now)
        metadata = (lease["metadata"] if lease else self._key._asdict()) | self.metadata
        annotations = dict(metadata.get("annotations") or {})
        annotations.pop(names.NEWEST_SEEN, None)
        if self.newest_seen and not holder:
            annotations[names.NEWEST_SEEN] = orjson.dumps({"at": now, "versions": self.newest_seen}).decode()
        metadata["annotations"] = annotations
        body = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata, "spec": spec}
        self._held = await (self._client.replace if lease else self._client.create)(LEASE, body)
        self._renewed = started


def _newest_seen_in(lease: Json) -> dict[str, int]:
    """Returns the versions that the last holder left. Those of an earlier holder may be long outdated."""
    try:
        left = orjson.loads(lease["metadata"]["annotations"][names.NEWEST_SEEN])
        is_latest = left["at"] == lease["spec"]["renewTime"]
        return {kind: int(version) for kind, version in left["versions"].items() if is_latest}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
