"""Defines `Job`, through which a deployer reads its item and reports on its work."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel

from landscaper.api import names
from landscaper.api.meta.base import Json, Key
from landscaper.apply.drift.shared_watches import Connect, SharedWatches
from landscaper.apply.health.item import ItemJudge
from landscaper.apply.model.options import ApplyOptions, CelCheck, ReadinessChecks
from landscaper.base.errors import BadInput, located
from landscaper.base.masking import secret_strings
from landscaper.formats.folders import Folder
from landscaper.jobs.job_inputs import JobInputs
from landscaper.jobs.management import Management
from landscaper.jobs.status import ApprovalReason, Channel
from landscaper.kube.client import Client
from landscaper.kube.targets import Clusters, Target, read_target
from landscaper.pods.manifest import PodSettings
from landscaper.runtime.workers import Workers
from landscaper.sources.build.checkouts import Checkout, Decryption, checked_out, source_files
from landscaper.sources.build.key_services import KeyServices
from landscaper.sources.fetcher import Fetcher

C = TypeVar("C", bound=BaseModel)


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
    health_rules: tuple[CelCheck, ...] = ()

    def judge(self, cluster: Client, checks: ReadinessChecks, namespace: str) -> ItemJudge:
        return ItemJudge(cluster, checks, namespace, self.health_rules, self.workers)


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
        channel.secrets = list(dict.fromkeys([*channel.secrets, *job_inputs.secrets]))

        # These are for the shared packages and the built-in deployers, like the methods after `source`.
        self.key = item.key
        self.spec = item.spec
        self.channel = channel
        self.services = services
        self.inputs = job_inputs
        self.resources = resources
        """What is closed when this attempt at the job ends."""
        self.is_preview = services.client.is_dry_run
        self.prune_deferred = False
        self.stored_user = ""
        """The user that the last job impersonated."""
        self._mode = item.status.job_mode

    @property
    def config(self) -> C:
        if isinstance(self.inputs.config, BadInput):
            raise self.inputs.config
        return cast(C, self.inputs.config)

    @property
    def has_target(self) -> bool:
        return self.spec.target is not None

    @property
    def target(self) -> Target:
        if isinstance(self.inputs.target, BadInput):
            raise self.inputs.target
        return self.inputs.target

    @property
    def seconds_left(self) -> float | None:
        """The time until the job's timeout, or None if it has none."""
        deadline = self.channel.clock.when()
        return None if deadline is None else deadline - asyncio.get_running_loop().time()

    def progress(self, message: str) -> None:
        """Reports what the job is waiting for. In a longer wait, the root Installation shows the message."""
        self.channel.progress(message)

    def log(self, text: str) -> None:
        """Adds whole lines to the output that `landscaper logs` shows. They are masked like messages."""
        self.channel.log(text)

    def defer_prune(self) -> bool:
        """Returns whether pruning must wait. Call it in `apply` before removing what the new version dropped.

        If it returns True, remove nothing: `prune` is called once the rest of the tree has succeeded.
        """
        self.prune_deferred = self._mode == "DeferPrune"
        return self.prune_deferred

    async def require_approval(
        self, summary: str, reason: ApprovalReason = "Removal", destroys: Sequence[str] = ()
    ) -> None:
        """Returns once a person has approved. The timeout does not run during the wait.

        A Removal needs no approval when the Installation itself is being deleted, or has `prune: always`.
        `destroys` names each thing that would be deleted or replaced.
        """
        if reason != "Removal" or not self.channel.uninstalls or self._mode == "Drop":
            await self.channel.request_approval(summary, reason, destroys)

    @asynccontextmanager
    async def uninterruptible(self) -> AsyncIterator[None]:
        """Makes an interrupt or a newer spec wait for this block. A timeout or shutdown still cancels it."""
        async with self.channel.unsafe_to_stop:
            await self.channel.report_pickup()
            yield

    async def forbid_retry(self) -> None:
        """Call it before a step that must not be repeated unasked. If the job fails, no new one follows."""
        await self.channel.forbid_retry()

    def mask(self, value: Any) -> None:
        """Keeps the strings in this value out of status and logs."""
        self.channel.secrets = [*self.channel.secrets, *secret_strings(value)]

    def mark_sensitive(self, *exports: str) -> None:
        """Names exports that are sensitive. Those that hold a masked string are so anyway."""
        self.channel.marked_exports.update(exports)

    @property
    def masked(self) -> list[str]:
        """The strings that are masked. Store them with a state that a later job may quote."""
        return list(dict.fromkeys(self.channel.secrets))

    def scratch(self) -> Path:
        """Returns a new private folder, which is removed when this attempt at the job ends."""
        folder = tempfile.TemporaryDirectory(prefix="landscaper-")
        # It may hold thousands of files, and the event loop must go on renewing the lease.
        self.resources.push_async_callback(asyncio.to_thread, folder.cleanup)
        return Path(folder.name).resolve()

    async def source(self, decrypt: bool = True) -> Checkout | None:
        """Returns a private copy of the item's files, or None if the item has no `source`.

        The files in the item's folder pass `Checkout.decrypt`, and encrypted files elsewhere cannot be opened
        until they have. If `decrypt` is false, all files are left as they are.
        """
        if not self.spec.source:
            return None
        checkout = await self.checked_out(files := await self.source_files())
        if decrypt:
            await checkout.decrypt_folder(files)
        return checkout

    async def source_files(self) -> Folder:
        """Returns the files of the item's `source` as they are stored. Other jobs share them."""
        source = self.spec.source
        assert source
        with located("source"):
            files = await source_files(self.services.fetcher, self.namespace, source)
            files.subfolder(source.path)  # This refuses a folder that does not exist.
        return files

    async def checked_out(self, files: Folder) -> Checkout:
        """Writes files of the item's `source`, with the means to decrypt them if its Source has keys."""
        source = self.spec.source
        assert source
        checkout = await checked_out(files, self.scratch(), source.path)
        if not source.pin or not source.pin.decrypts:
            return checkout
        fetcher, keys, services = self.services.fetcher, source.pin.decryption, None
        if identity := source.pin.decryption_identity:
            account = fetcher.account(self.namespace, identity.service_account)
            services = KeyServices(account, identity, fetcher.access_policy)

        async def read_keys() -> Mapping[str, bytes] | None:
            self.channel.has_decrypted = True
            return await fetcher.secret(self.namespace, keys.name) if keys else {}

        decryption = Decryption(read_keys, self.scratch(), self.mask, self.inputs.withholds_secrets, services)
        return replace(checkout, decryption=decryption)

    @property
    def user(self) -> str:
        """The user to impersonate. An invalid configuration must not give an uninstall more rights."""
        config = self.inputs.config
        if isinstance(config, BadInput):
            return self.stored_user
        if not isinstance(config, ApplyOptions) or not (account := config.impersonate):
            return ""
        namespace = account.namespace or getattr(config, "namespace", "default")
        if not all(map(names.is_object_name, (namespace, account.service_account))):
            raise BadInput("impersonate needs the name and the namespace of a ServiceAccount")
        return f"system:serviceaccount:{namespace}:{account.service_account}"

    async def connector(self, target_name: str = "") -> Connect:
        """Returns what opens a connection. A named Target is used with its own rights, even the item's."""
        client = self.services.client
        if not target_name:
            target = replace(self.target, user=self.user)
        elif self.spec.target and target_name == self.spec.target.name:
            target = self.target
        else:
            target = await read_target(client, Key(self.namespace, target_name))
        # A preview's Target may not be the stored one.
        return partial(self.services.clusters.connected, target, follow=not self.is_preview)

    async def connect(self, target_name: str = "") -> Client:
        """Returns a client for the item's Target or the named one. In a preview, its writes are dry runs."""
        connector = await self.connector(target_name)
        client = await self.resources.enter_async_context(connector())
        return client.dry_run() if self.is_preview else client
