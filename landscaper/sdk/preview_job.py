"""A job that is only asked about, as a deployer's `preview` sees and answers it."""

from dataclasses import dataclass, field
from typing import Any

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.preview import Action
from landscaper.kube.client import Client
from landscaper.sdk._protocol.status import ApprovalReason, Channel
from landscaper.sdk.job import C, Job


@dataclass(frozen=True)
class Change:
    action: Action
    subject: str
    before: Any = None
    """Any JSON value, like `after`. The fields in which they differ are shown."""
    after: Any = None
    sensitive: tuple[str, ...] = ()
    """Paths such as .data, at and below which no value is shown."""
    taken_from: str = ""


@dataclass(frozen=True)
class Preview:
    changes: list[Change] = field(default_factory=list)
    exports: dict[str, Any] | None = None
    """With UNKNOWN for what only the job can know. None if not even their names are known."""


class PreviewChannel(Channel):
    def __init__(self, item: DeployItem, uninstalls: bool) -> None:
        super().__init__(item)
        self.uninstalls = uninstalls
        self.questions: list[str] = []

    async def ask(self, summary: str, reason: ApprovalReason) -> None:
        self.questions.append(summary)


class PreviewJob(Job[C]):
    """`require_approval` notes its question and returns. Writes to `state`, through `management` and
    through a `Cluster` are dry runs."""

    async def _cluster(self, target_name: str = "") -> Client:
        return (await super()._cluster(target_name)).dry_run()
