"""Defines the job that a deployer's `preview` receives, and the result that it returns."""

from dataclasses import dataclass, field
from typing import Any

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.preview import Action
from landscaper.kube.client import Client
from landscaper.sdk._protocol.status import ApprovalReason, Channel
from landscaper.sdk.job import C, Job


@dataclass(frozen=True)
class Change:
    """One thing that a job would do, such as creating an object or running a hook."""

    action: Action
    subject: str
    before: Any = None
    """The old content, as any JSON value. The plan shows the fields in which it differs from `after`."""
    after: Any = None
    sensitive: tuple[str, ...] = ()
    """Paths such as `.data`. Values at or below them are masked."""
    taken_from: str = ""
    _object: dict[str, Any] | None = field(default=None, compare=False, repr=False)
    """For a Kubernetes object, its whole new form or, if it is deleted, its group, kind, namespace and name.
    """


@dataclass(frozen=True)
class Preview:
    changes: list[Change] = field(default_factory=list)
    exports: dict[str, Any] | None = None
    """The exports, with UNKNOWN for values known after apply. None means that their names are unknown too."""
    destroys: str = ""
    """What `delete` would destroy without calling `require_approval`. `deletionPolicy: approve` lists it."""


class PreviewChannel(Channel):
    """Records the approvals that a real job would wait for."""

    def __init__(self, item: DeployItem, uninstalls: bool) -> None:
        super().__init__(item)
        self.uninstalls = uninstalls
        self.approvals: list[str] = []

    async def request_approval(self, summary: str, reason: ApprovalReason) -> None:
        self.approvals.append(summary)


class PreviewJob(Job[C]):
    """A job that changes nothing.

    `require_approval` records its request and returns at once. Writes to `state`, through `management` and
    through a `Cluster` are dry runs.
    """

    async def _cluster(self, target_name: str = "") -> Client:
        return (await super()._cluster(target_name)).dry_run()
