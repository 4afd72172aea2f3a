"""Runs a move, a backup or a restore from its checks to its end."""

import asyncio
from contextlib import suppress
from pathlib import Path

from landscaper.api.kinds.data import Target
from landscaper.api.meta.base import Json
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, counted, listed_briefly, located
from landscaper.kube.client import Client, key_of
from landscaper.kube.targets import identity_of, target_from
from landscaper.operations.console import Console, ProgressNotes
from landscaper.operations.move import backups, pause, transfer
from landscaper.operations.move.contents import acts_by_itself, contents_of, described


async def back_up(client: Client, console: Console, namespace: str, folder: Path) -> None:
    # A restore would install terminating objects again, so they block the backup.
    objects = _refuse_terminating(await contents_of(client, namespace), "back up")
    if not objects:
        raise BadInput("there is nothing to back up")
    file = backups.save(objects, folder)
    console.say(f"wrote {counted(len(objects), 'object')} to {file}; it holds Secrets")


async def move_to(
    source: Client, destination: Client, console: Console, namespace: str, timeout: float
) -> None:
    here, there = await identity_of(source), await identity_of(destination)
    if here.same_as(there):
        raise BadInput("the source and the destination are the same cluster")
    # The ID is the same in both directions, so that moving back undoes a move that was stopped.
    move = digest(sorted(side.uid or side.server for side in (here, there)), 12)
    objects = _refuse_terminating(await contents_of(source, namespace), "move")
    await _refuse_own_cluster(source, objects)
    with located("the destination"):
        await contents_of(destination, namespace)
    await transfer.present_in(destination, objects, move)
    progress = ProgressNotes(console)
    try:
        async with asyncio.timeout(timeout or None):
            await pause.wait_for_jobs(source, namespace, progress)
            # A Fleet or Module may have made another Installation meanwhile.
            while await pause.pause(source, objects := await contents_of(source, namespace), move):
                pass
            await pause.stop_items(source, objects, namespace, progress)
    except TimeoutError:
        raise BadInput(f"timed out {progress.latest}; run this again to go on") from None
    objects = _refuse_terminating(await contents_of(source, namespace), "move")
    await transfer.create_paused(destination, objects, move)
    await transfer.remove(source, objects)
    if not await pause.resume(destination, await contents_of(destination, namespace), move) and not objects:
        raise BadInput("there is nothing to move")
    console.say(f"moved to {there.server}")


async def restore(client: Client, console: Console, objects: list[Json]) -> None:
    move, namespaces = digest(objects, 12), sorted({key_of(obj).namespace for obj in objects})

    async def restored() -> list[Json]:
        return [obj for namespace in namespaces for obj in await contents_of(client, namespace)]

    # Nothing is resumed before everything is created. So if only some objects are still paused, an earlier
    # attempt got that far, and only the resuming is left.
    wanted = {described(obj) for obj in objects if acts_by_itself(obj)}
    present = [obj for obj in await restored() if described(obj) in wanted]
    marked = [pause.is_part_of(move, obj) for obj in present]
    if all(marked) or not any(marked) or len(present) < len(wanted):
        await transfer.create_paused(client, objects, move)
    await pause.resume(client, await restored(), move)
    console.say(f"restored {counted(len(objects), 'object')} in {listed_briefly(namespaces)}")


def _refuse_terminating(objects: list[Json], verb: str) -> list[Json]:
    """Returns the objects, or raises BadInput if one of Landscaper's kinds is being deleted."""
    terminating = [obj for obj in objects if "deletionTimestamp" in obj["metadata"]]
    if blockers := [described(obj) for obj in terminating if obj["apiVersion"] != "v1"]:
        raise BadInput(f"cannot {verb} while these are being deleted: {listed_briefly(blockers)}")
    return objects


async def _refuse_own_cluster(source: Client, objects: list[Json]) -> None:
    for obj in (one for one in objects if one["kind"] == Target.kind.name):
        content = None
        with suppress(BadInput):
            content = (await target_from(source, Target.model_validate(obj))).content
        if isinstance(content, dict) and content.get("selfConfig"):
            raise BadInput(
                f"the {described(obj)} has selfConfig, which would then mean the other cluster; "
                "give it a kubeconfig first"
            )
