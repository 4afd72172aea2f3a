"""One job on one DeployItem, as a deployer sees it."""

from contextlib import AsyncExitStack
from typing import Generic, TypeVar

from pydantic import BaseModel

from landscaper.api.base import Json, Key
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client
from landscaper.sdk.reporting import ApprovalReason, Reporter
from landscaper.sdk.storage import State
from landscaper.sdk.targets import Clusters, Target, read_target

C = TypeVar("C", bound=BaseModel)


class Job(Generic[C]):
    """The SDK makes these. A bad configuration or Target raises only when it is used, so that an uninstall
    which does not need it can still go ahead."""

    def __init__(
        self,
        reporter: Reporter,
        management: Client,
        clusters: Clusters,
        resources: AsyncExitStack,
        config: C | BadInput,
        target: Target | BadInput,
    ) -> None:
        self.name = reporter.item.name
        self.namespace = reporter.item.key.namespace
        self.state = State(management, reporter.item.key)
        self.provider_status: Json | None = reporter.item.status.provider_status
        """Shown in the item's status once the job ends."""
        self._reporter = reporter
        self._management = management
        self._clusters = clusters
        self._resources = resources
        self._config = config
        self._target = target
        self._mode = reporter.item.status.job_mode
        self._prune_deferred = False

    @property
    def config(self) -> C:
        if isinstance(self._config, BadInput):
            raise self._config
        return self._config

    @property
    def target(self) -> Target:
        if isinstance(self._target, BadInput):
            raise self._target
        return self._target

    def progress(self, message: str) -> None:
        """Says what the job waits for. If that lasts, it reaches the root Installation's status."""
        self._reporter.progress(message)

    def defer_prune(self) -> bool:
        """Call this in `apply` before removing what the new version dropped. If it returns True, leave that
        standing: `prune` will be called once the rest of the tree has succeeded."""
        self._prune_deferred = self._mode == "DeferPrune"
        return self._prune_deferred

    async def require_approval(self, summary: str, reason: ApprovalReason = "Removal") -> None:
        """Returns once a person has approved. The timeout stands still meanwhile.

        A Removal needs no approval when the Installation itself is being deleted, or has `prune: always`.
        """
        if reason != "Removal" or not self._reporter.uninstalls or self._mode == "Drop":
            await self._reporter.ask(summary, reason)

    async def _cluster(self, target_name: str = "") -> Client:
        key = Key(self.namespace, target_name)
        target = await read_target(self._management, key) if target_name else self.target
        return await self._resources.enter_async_context(self._clusters.connected(target))
