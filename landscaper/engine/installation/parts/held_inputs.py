"""Tells the items of a Fleet's member which changes of their own inputs they may take.

Their deployers hold back every other change, for example of a Secret in `valuesFrom`.
"""

from landscaper.api.builtin import ConfigMap, Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Key
from landscaper.engine.core.controls import Controls
from landscaper.engine.core.landscape import View


def annotation_for(controls: Controls, item: DeployItem | None) -> str | None:
    """Returns the member's name and the accepted changes, or None outside a Fleet."""
    root = controls.lineage[-1]
    if not root.spec.snapshot_ref or not root.spec.snapshot_ref.of_fleet:
        return None
    return " ".join([root.name, *(_accepted(controls, item) if item else ())])


def has_change_to_take(controls: Controls, item: DeployItem) -> bool:
    """Whether an accepted change needs a job, because the last one was not told of it."""
    return any(change not in item.accepted_inputs for change in _accepted(controls, item))


def needs_other_job(view: View, controls: Controls, item: DeployItem) -> bool:
    """Whether a change of the item's inputs replaces its open or failed job."""
    has_ended = not item.status.job_open
    return has_change_to_take(controls, item) or (has_ended and _has_outdated_report(view, item))


def _has_outdated_report(view: View, item: DeployItem) -> bool:
    """Whether an object that a failed job has read has changed. No deployer watches for a failed item."""
    for read in item.status.inputs:
        if read.resource_version is not None:
            key = Key(item.key.namespace, read.name)
            live = view.get(Secret, key) if read.kind == "Secret" else view.get(ConfigMap, key)
            # The cache may be behind what the job has read.
            if live and int(live.metadata.resource_version) > int(read.resource_version or 0):
                return True
    return False


def _accepted(controls: Controls, item: DeployItem) -> list[str]:
    spec, held = controls.lineage[-1].spec, [read for read in item.status.inputs if read.held]
    if spec.revision:
        # A rollback never stays on an old password.
        return [read.digest for read in held if read.kind == "Secret"]
    given = spec.snapshot_ref.accepted_inputs if spec.snapshot_ref else ()
    return [read.digest for read in held if read.digest in given]
