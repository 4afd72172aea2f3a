"""Pauses and resumes a landscape for a move.

Each paused object is annotated with the ID of the move. The annotation also records whether a user had paused
the object before, in which case it stays paused afterwards.
"""

from collections.abc import Mapping

from landscaper.api import names
from landscaper.api.builtin import LEASE
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput
from landscaper.base.tasks import concurrently
from landscaper.kube.client import Client, key_of
from landscaper.operations.move.contents import KINDS, acts_by_itself, annotations_of, described
from landscaper.runtime.watch import Located, Progress, Selection, wait_until

_PAUSED_BY_USER = "+paused"


def paused_for(move: str, obj: Json) -> dict[str, str]:
    """Returns the annotations that pause the object for this move."""
    annotations = annotations_of(obj)
    mark = annotations.get(names.MOVING)
    by_user = mark.endswith(_PAUSED_BY_USER) if mark else annotations.get(names.PAUSED) == "true"
    return {names.PAUSED: "true", names.MOVING: move + _PAUSED_BY_USER if by_user else move}


def is_part_of(move: str, obj: Json) -> bool:
    return annotations_of(obj).get(names.MOVING, "").removesuffix(_PAUSED_BY_USER) == move


async def pause(client: Client, objects: list[Json], move: str) -> bool:
    """Pauses the top-level objects, and returns whether any was not yet paused for this move."""
    due = [obj for obj in objects if acts_by_itself(obj) and not is_part_of(move, obj)]
    for obj in (one for one in due if names.MOVING in annotations_of(one)):
        raise BadInput(f"{described(obj)} is part of another move; finish that, or run it the other way")
    await concurrently(lambda obj: _annotate(client, obj, paused_for(move, obj)), due)
    return bool(due)


async def resume(client: Client, objects: list[Json], move: str) -> int:
    """Resumes the objects of this move, and returns their number."""

    async def unpause(obj: Json) -> None:
        stays = annotations_of(obj)[names.MOVING].endswith(_PAUSED_BY_USER)
        await _annotate(client, obj, {names.MOVING: None, names.PAUSED: "true" if stays else None})

    return len(await concurrently(unpause, [obj for obj in objects if is_part_of(move, obj)]))


async def wait_for_jobs(client: Client, namespace: str, progress: Progress) -> None:
    """Waits for running jobs to end. A pause would cancel them, even in a hook or a Terraform run."""

    def check(seen: Mapping[Located, Json]) -> str | None:
        for item in map(DeployItem.model_validate, seen.values()):
            status = item.status
            if (
                status.job_open
                and status.picked_up
                and not (status.pending_approval or item.flag(names.PAUSED))
            ):
                return f"waiting for the job of DeployItem {item.key} to end"
        return None

    await wait_until(client, [Selection(DeployItem.kind, namespace)], check, progress)


async def stop_items(client: Client, objects: list[Json], namespace: str, progress: Progress) -> None:
    """Pauses the DeployItems directly, so that no controller is needed.

    It returns once all Terraform locks are released, when no run can write its state any more.
    """
    items = [
        obj
        for obj in objects
        if obj["kind"] == DeployItem.kind.name and names.PAUSED not in annotations_of(obj)
    ]
    await concurrently(lambda obj: _annotate(client, obj, {names.PAUSED: "true"}), items)

    def check(seen: Mapping[Located, Json]) -> str | None:
        locks = (key for (_, key), lease in seen.items() if lease.get("spec", {}).get("holderIdentity"))
        held = next((key for key in locks if key.name.startswith("lock-tfstate-")), None)
        if held:
            return f"waiting for the Terraform lock {held}; if its holder is dead, delete that Lease"
        return None

    await wait_until(client, [Selection(LEASE, namespace)], check, progress)


async def _annotate(client: Client, obj: Json, annotations: Mapping[str, str | None]) -> None:
    await client.patch(KINDS[obj["kind"]], key_of(obj), {"metadata": {"annotations": dict(annotations)}})
