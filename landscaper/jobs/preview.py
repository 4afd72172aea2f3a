"""Defines the job and the result of a deployer's `preview`, and previews a job on Kubernetes objects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.preview import Action
from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import Owner, desired_objects
from landscaper.apply.model.inventory import Entry, Identity
from landscaper.apply.model.options import ApplyOptions, DeletionGroup, Manifest
from landscaper.apply.model.pod_config import with_checksums
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.delete import preview_removal
from landscaper.apply.operations.preview import ObjectPreview, preview_export, preview_object
from landscaper.apply.operations.protection import Protection
from landscaper.apply.operations.untracked import preview_share
from landscaper.apply.operations.update import Updater, content_without_marks
from landscaper.base.tasks import concurrently
from landscaper.jobs.inventory import JobInventory
from landscaper.jobs.job import C, Job
from landscaper.jobs.status import ApprovalReason, Channel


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
    obj: dict[str, Any] | None = field(default=None, compare=False, repr=False)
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

    async def request_approval(
        self, summary: str, reason: ApprovalReason, destroys: Sequence[str] = ()
    ) -> None:
        self.approvals.append(summary)


class PreviewJob(Job[C]):
    """A job that changes nothing.

    `require_approval` records its request and returns at once. Writes to `state`, through `management` and
    through a `Cluster` are dry runs.
    """


async def preview_rollout(
    inventory: JobInventory,
    manifests: list[Manifest],
    options: ApplyOptions,
    namespace: str,
    besides: Iterable[Change] = (),
) -> Preview:
    """`besides` lists the job's other changes, such as running hooks."""
    job, context = inventory.job, dry_context(inventory)
    objects = await desired_objects(
        context.client, manifests, context.owner, namespace, allow_unknown_kinds=True
    )
    objects = with_checksums(objects, options, inventory.current.salt, is_preview=True)
    joined = inventory.joined(objects, manifests, namespace)
    updater = Updater(context.client, context.owner, options, joined)
    is_simulated = job.channel.reports_objects
    previews = await concurrently(partial(preview_object, context, updater, is_simulated), objects)
    dropped = joined.dropped_besides({one.live["metadata"]["uid"] for one in previews if one.live})
    protection = Protection(context, joined.wanted)
    changes = [
        *besides,
        *(_change_of(one, context.owner) for one in previews if one.action),
        *await removals(protection, dropped, options.deletion_groups_during_update),
    ]
    job.mark_sensitive(*(export.key for export in options.exports.exports if export.reads_secret))
    exports = {
        export.key: await preview_export(
            await job.connect(export.target_name),
            joined.resolved(export, namespace),
            namespace,
            previews,
            not changes,
        )
        for export in options.exports.exports
    }
    return Preview(changes, exports)


def dry_context(inventory: JobInventory) -> Context:
    # Other items may change in the same plan, so a preview does not count on them to keep anything.
    return replace(inventory.context, client=inventory.context.client.dry_run(), is_wanted=_by_nobody)


async def preview_shared(inventory: JobInventory, obj: Json, update: bool = False) -> list[Change]:
    """Returns what would become of an object that the item shares with others, such as its namespace."""
    found = await preview_share(dry_context(inventory), obj, update)
    return [Change(*found)] if found else []


async def removals(
    protection: Protection, entries: Sequence[Entry], groups: Sequence[DeletionGroup]
) -> list[Change]:
    to_delete = await preview_removal(protection, entries, groups) if entries else []
    return [Change("delete", str(identity), obj=identity._asdict()) for identity in to_delete]


async def _by_nobody(_other: Owner, _identity: Identity) -> bool:
    return False


def _change_of(previewed: ObjectPreview, owner: Owner) -> Change:
    assert previewed.action
    desired, other = previewed.desired, previewed.live and Owner.of(previewed.live)
    secret = (desired.kind.group, desired.kind.name) == ("", "Secret")
    return Change(
        previewed.action,
        str(desired.entry.identity),
        content_without_marks(previewed.live),
        content_without_marks(previewed.after),
        sensitive=(".data", ".stringData") if secret else (),
        taken_from=str(other.item) if other and other != owner else "",
        obj=previewed.after,
    )
