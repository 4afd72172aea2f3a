"""Defines `Job`, through which a deployer reads its item and reports on its work."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel

from landscaper.api import names
from landscaper.api.meta.base import Json, Key
from landscaper.apply.drift.shared_watches import Connect, SharedWatches
from landscaper.apply.model.options import ApplyOptions
from landscaper.formats.errors import BadInput, located
from landscaper.formats.masking import secret_strings
from landscaper.kube.client import Client
from landscaper.kube.fairness import FairSemaphore
from landscaper.runtime.workers import Workers
from landscaper.sdk._pod_settings import PodSettings
from landscaper.sdk._protocol.job_inputs import JobInputs
from landscaper.sdk._protocol.status import ApprovalReason, Channel
from landscaper.sdk.checkouts import Checkout, Decryption, checked_out, source_files
from landscaper.sdk.management import Management
from landscaper.sdk.targets import Clusters, Target, read_target
from landscaper.sources.fetcher import Fetcher

C = TypeVar("C", bound=BaseModel)

_PARALLEL_DRIFT_CHECKS = 4


@dataclass(frozen=True)
class Services:
    """The clients, caches and workers that all jobs of one process share."""

    client: Client
    clusters: Clusters
    fetcher: Fetcher
    pod_client: Client
    """The same as `client`, except that a preview's pods are no dry run."""
    pod_settings: PodSettings | None = None
    watches: SharedWatches = field(default_factory=SharedWatches)
    workers: Workers = field(default_factory=Workers)
    drift_checks: FairSemaphore = field(default_factory=lambda: FairSemaphore(_PARALLEL_DRIFT_CHECKS))


class Job(Generic[C]):
    """One job on one DeployItem. The SDK creates it and passes it to the deployer.

    An invalid configuration or Target raises BadInput only when it is used, so that an uninstall that does
    not need it can still go ahead.
    """

    def __init__(
        self, channel: Channel, services: Services, resources: AsyncExitStack, job_inputs: JobInputs
    ) -> None:
        item = channel.item
        self.name = item.name
        self.namespace = item.key.namespace
        self.id = item.status.job_id
        """The job's ID. It stays the same when the job is retried, or goes on after a restart."""
        self.failure = ""
        """In `roll_back`, why `apply` has failed."""
        self.state = job_inputs.state
        self.management = Management(services.client, item.key)
        self.provider_status: Json | None = item.status.provider_status
        """This value is written to the item's `status.providerStatus` when the job succeeds."""
        self._channel = channel
        self._services = services
        self._resources = resources
        self._job_inputs = job_inputs
        channel.secrets = list(dict.fromkeys([*channel.secrets, *job_inputs.secrets]))
        self._spec = item.spec
        self._mode = item.status.job_mode
        self._prune_deferred = False
        self._stored_user = ""

    @property
    def config(self) -> C:
        if isinstance(self._job_inputs.config, BadInput):
            raise self._job_inputs.config
        return cast(C, self._job_inputs.config)

    @property
    def has_target(self) -> bool:
        return self._spec.target is not None

    @property
    def target(self) -> Target:
        if isinstance(self._job_inputs.target, BadInput):
            raise self._job_inputs.target
        return self._job_inputs.target

    @property
    def seconds_left(self) -> float | None:
        """The time until the job's timeout, or None if it has none."""
        deadline = self._channel.clock.when()
        return None if deadline is None else deadline - asyncio.get_running_loop().time()

    def progress(self, message: str) -> None:
        """Reports what the job is waiting for. In a longer wait, the root Installation shows the message."""
        self._channel.progress(message)

    def log(self, text: str) -> None:
        """Adds whole lines to the output that `landscaper logs` shows. They are masked like messages."""
        self._channel.log(text)

    def defer_prune(self) -> bool:
        """Returns whether pruning must wait. Call it in `apply` before removing what the new version dropped.

        If it returns True, remove nothing: `prune` is called once the rest of the tree has succeeded.
        """
        self._prune_deferred = self._mode == "DeferPrune"
        return self._prune_deferred

    async def require_approval(self, summary: str, reason: ApprovalReason = "Removal") -> None:
        """Returns once a person has approved. The timeout does not run during the wait.

        A Removal needs no approval when the Installation itself is being deleted, or has `prune: always`.
        """
        if reason != "Removal" or not self._channel.uninstalls or self._mode == "Drop":
            await self._channel.request_approval(summary, reason)

    @asynccontextmanager
    async def uninterruptible(self) -> AsyncIterator[None]:
        """Makes an interrupt or a newer spec wait for this block. A timeout or shutdown still cancels it."""
        async with self._channel.unsafe_to_stop:
            await self._channel.report_pickup()
            yield

    def mask(self, value: Any) -> None:
        """Keeps the strings in this value out of status and logs."""
        self._channel.secrets = [*self._channel.secrets, *secret_strings(value)]

    def mark_sensitive(self, *exports: str) -> None:
        """Names exports that are sensitive. Those that hold a masked string are so anyway."""
        self._channel.marked_exports.update(exports)

    @property
    def masked(self) -> list[str]:
        """The strings that are masked. Store them with a state that a later job may quote."""
        return list(dict.fromkeys(self._channel.secrets))

    def scratch(self) -> Path:
        """Returns a new private folder, which is removed when this attempt at the job ends."""
        return Path(
            self._resources.enter_context(tempfile.TemporaryDirectory(prefix="landscaper-"))
        ).resolve()

    async def source(self, decrypt: bool = True) -> Checkout | None:
        """Returns a private copy of the item's files, or None if the item has no `source`.

        The files in the item's folder pass `Checkout.decrypt`, and encrypted files elsewhere cannot be opened
        until they have. If `decrypt` is false, all files are left as they are.
        """
        if not (source := self._spec.source):
            return None
        with located("source"):
            files = await source_files(self._services.fetcher, self.namespace, source)
            files.subfolder(source.path)  # This refuses a folder that does not exist.
        checkout = self._with_keys(await checked_out(files, self.scratch(), source.path))
        if decrypt:
            await checkout._decrypt_folder(files)
        return checkout

    def _with_keys(self, checkout: Checkout) -> Checkout:
        source = self._spec.source
        if not source or not source.pin or not (keys := source.pin.decryption):
            return checkout
        read_keys = partial(self._services.fetcher.secret, self.namespace, keys.name)
        return replace(checkout, _decryption=Decryption(read_keys, self.scratch(), self.mask))

    @property
    def _user(self) -> str:
        """The user to impersonate. An invalid configuration must not give an uninstall more rights."""
        config = self._job_inputs.config
        if isinstance(config, BadInput):
            return self._stored_user
        if not isinstance(config, ApplyOptions) or not (account := config.impersonate):
            return ""
        namespace = account.namespace or getattr(config, "namespace", "default")
        if not all(map(names.is_object_name, (namespace, account.service_account))):
            raise BadInput("impersonate needs the name and the namespace of a ServiceAccount")
        return f"system:serviceaccount:{namespace}:{account.service_account}"

    async def _connector(self, target_name: str = "") -> Connect:
        """A Target that is named is used with its own rights, even if it is the item's."""
        client = self._services.client
        if not target_name:
            target = replace(self.target, _user=self._user)
        elif self._spec.target and target_name == self._spec.target.name:
            target = self.target
        else:
            target = await read_target(client, Key(self.namespace, target_name))
        # A preview's Target may not be the stored one.
        return partial(self._services.clusters.connected, target, follow=not client.is_dry_run)

    async def _cluster(self, target_name: str = "") -> Client:
        return await self._resources.enter_async_context((await self._connector(target_name))())
