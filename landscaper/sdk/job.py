"""One job on one DeployItem, as a deployer sees it."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel

from landscaper.api.meta.base import Json, Key
from landscaper.apply.drift.shared_watches import SharedWatches
from landscaper.formats.errors import BadInput, located
from landscaper.formats.masking import secret_strings
from landscaper.kube.client import Client
from landscaper.kube.fairness import FairSemaphore
from landscaper.runtime.workers import Workers
from landscaper.sdk._protocol.job_inputs import JobInputs
from landscaper.sdk._protocol.status import ApprovalReason, Channel
from landscaper.sdk.checkouts import Checkout, checked_out, source_files
from landscaper.sdk.management import Management
from landscaper.sdk.targets import Clusters, Target, read_target
from landscaper.sources.fetcher import Fetcher

C = TypeVar("C", bound=BaseModel)

_SWEEPS_AT_ONCE = 4


@dataclass(frozen=True)
class Services:
    """What all jobs of one process share."""

    client: Client
    clusters: Clusters
    fetcher: Fetcher
    watches: SharedWatches = field(default_factory=SharedWatches)
    workers: Workers = field(default_factory=Workers)
    drift_checks: FairSemaphore = field(default_factory=lambda: FairSemaphore(_SWEEPS_AT_ONCE))


class Job(Generic[C]):
    """The SDK makes these. A bad configuration or Target raises only when it is used, so that an uninstall
    which does not need it can still go ahead."""

    def __init__(
        self, channel: Channel, services: Services, resources: AsyncExitStack, job_inputs: JobInputs
    ) -> None:
        item = channel.item
        self.name = item.name
        self.namespace = item.key.namespace
        self.state = job_inputs.state
        self.management = Management(services.client, item.key)
        self.provider_status: Json | None = item.status.provider_status
        """Shown in the item's status once the job ends."""
        self._channel = channel
        self._services = services
        self._resources = resources
        self._job_inputs = job_inputs
        channel.secrets = list(dict.fromkeys([*channel.secrets, *job_inputs.secrets]))
        self._spec = item.spec
        self._mode = item.status.job_mode
        self._prune_deferred = False

    @property
    def config(self) -> C:
        if isinstance(self._job_inputs.config, BadInput):
            raise self._job_inputs.config
        return cast(C, self._job_inputs.config)

    @property
    def target(self) -> Target:
        if isinstance(self._job_inputs.target, BadInput):
            raise self._job_inputs.target
        return self._job_inputs.target

    def progress(self, message: str) -> None:
        """Says what the job waits for. If that lasts, it reaches the root Installation's status."""
        self._channel.progress(message)

    def defer_prune(self) -> bool:
        """Call this in `apply` before removing what the new version dropped. If it returns True, leave that
        standing: `prune` will be called once the rest of the tree has succeeded."""
        self._prune_deferred = self._mode == "DeferPrune"
        return self._prune_deferred

    async def require_approval(self, summary: str, reason: ApprovalReason = "Removal") -> None:
        """Returns once a person has approved. The timeout stands still meanwhile.

        A Removal needs no approval when the Installation itself is being deleted, or has `prune: always`.
        """
        if reason != "Removal" or not self._channel.uninstalls or self._mode == "Drop":
            await self._channel.ask(summary, reason)

    @asynccontextmanager
    async def uninterruptible(self) -> AsyncIterator[None]:
        """A newer version waits for this block to end. The timeout and a shutdown still cancel it."""
        async with self._channel.unsafe_to_stop:
            yield

    def mask(self, value: Any) -> None:
        """Keeps the strings in this value out of status and logs."""
        self._channel.secrets = [*self._channel.secrets, *secret_strings(value)]

    def scratch(self) -> Path:
        """A new private folder, which is removed when this try ends."""
        return Path(
            self._resources.enter_context(tempfile.TemporaryDirectory(prefix="landscaper-"))
        ).resolve()

    async def source(self) -> Checkout | None:
        """A private copy of the item's files, if it has a `source`."""
        if not (source := self._spec.source):
            return None
        with located("source"):
            files = await source_files(self._services.fetcher, self.namespace, source)
            files.subfolder(source.path)
        return await checked_out(files, self.scratch(), source.path)

    async def _cluster(self, target_name: str = "") -> Client:
        key = Key(self.namespace, target_name)
        target = await read_target(self._services.client, key) if target_name else self.target
        return await self._resources.enter_async_context(self._services.clusters.connected(target))
