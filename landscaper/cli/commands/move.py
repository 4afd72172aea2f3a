"""`landscaper move` moves a landscape to another cluster, backs it up or restores it."""

import asyncio
from contextlib import suppress
from pathlib import Path

import click

from landscaper.api.kinds.data import Target
from landscaper.api.meta.base import Json
from landscaper.apply.model.inventory import identity_of
from landscaper.cli import options
from landscaper.cli.cluster.move import backups, pause, transfer
from landscaper.cli.cluster.move.contents import acts_by_itself, contents_of, described
from landscaper.cli.cluster.session import connected
from landscaper.cli.output.printing import counted
from landscaper.formats.digests import digest
from landscaper.formats.errors import BadInput, listed_briefly, located
from landscaper.kube.client import Client, key_of
from landscaper.kube.connection import own_connection
from landscaper.sdk.targets import target_from

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.option(
    "--to-kubeconfig",
    type=options.PATH,
    metavar="FILE",
    help="The management cluster to move to. It must have Landscaper.",
)
@click.option("--to-context", metavar="NAME", help="A context of that kubeconfig.")
@click.option("--to-dir", type=_FOLDER, help="Write a backup here, and leave the landscape running.")
@click.option("--from-dir", type=_FOLDER, help="Restore all of this backup.")
@options.all_namespaces
@options.timeout
@connected
async def command(
    client: Client,
    to_kubeconfig: str | None,
    to_context: str | None,
    to_dir: Path | None,
    from_dir: Path | None,
    all_namespaces: bool,
    timeout: float,
) -> None:
    """Moves a namespace's landscape, with its Secrets and state, and redeploys nothing.

    If it is stopped, run it again.
    """
    if sum(map(bool, (to_kubeconfig or to_context, to_dir, from_dir))) != 1:
        raise click.UsageError("give one of --to-kubeconfig, --to-dir and --from-dir")
    namespace = "" if all_namespaces else client.connection.namespace
    if to_dir:
        # A restore would install terminating objects again, so they block the backup.
        objects = _refuse_terminating(await contents_of(client, namespace), "back up")
        if not objects:
            raise BadInput("there is nothing to back up")
        click.echo(
            f"wrote {counted(len(objects), 'object')} to {backups.save(objects, to_dir)}; it holds Secrets"
        )
    elif from_dir:
        await _restore(client, backups.load(from_dir))
    else:
        async with Client(await own_connection(to_kubeconfig, to_context)) as destination:
            await _move(client, destination, namespace, timeout)


async def _move(source: Client, destination: Client, namespace: str, timeout: float) -> None:
    here, there = await identity_of(source), await identity_of(destination)
    if here.same_as(there):
        raise BadInput("the source and the destination are the same cluster")
    # The ID is the same in both directions, so that moving back undoes a move that was stopped.
    move = digest(sorted(each.uid or each.server for each in (here, there)), 12)
    objects = _refuse_terminating(await contents_of(source, namespace), "move")
    await _refuse_own_cluster(source, objects)
    with located("the destination"):
        await contents_of(destination, namespace)
    await transfer.present_in(destination, objects, move)
    messages = [""]

    def progress(message: str) -> None:
        if message != messages[-1]:
            messages.append(message)
            click.echo(message, err=True)

    try:
        async with asyncio.timeout(timeout or None):
            await pause.wait_for_jobs(source, namespace, progress)
            # A Fleet or Module may have made another Installation meanwhile.
            while await pause.pause(source, objects := await contents_of(source, namespace), move):
                pass
            await pause.stop_items(source, objects, namespace, progress)
    except TimeoutError:
        raise BadInput(f"timed out {messages[-1]}; run this again to go on") from None
    objects = _refuse_terminating(await contents_of(source, namespace), "move")
    await transfer.create_paused(destination, objects, move)
    await transfer.remove(source, objects)
    if not await pause.resume(destination, await contents_of(destination, namespace), move) and not objects:
        raise BadInput("there is nothing to move")
    click.echo(f"moved to {there.server}")


async def _restore(client: Client, objects: list[Json]) -> None:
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
    click.echo(f"restored {counted(len(objects), 'object')} in {listed_briefly(namespaces)}")


def _refuse_terminating(objects: list[Json], verb: str) -> list[Json]:
    """Returns the objects, or raises BadInput if one of Landscaper's kinds is being deleted."""
    terminating = [obj for obj in objects if "deletionTimestamp" in obj["metadata"]]
    if blockers := [described(obj) for obj in terminating if obj["apiVersion"] != "v1"]:
        raise BadInput(f"cannot {verb} while these are being deleted: {listed_briefly(blockers)}")
    return objects


async def _refuse_own_cluster(source: Client, objects: list[Json]) -> None:
    for obj in (each for each in objects if each["kind"] == Target.kind.name):
        content = None
        with suppress(BadInput):
            content = (await target_from(source, Target.model_validate(obj))).content
        if isinstance(content, dict) and content.get("selfConfig"):
            raise BadInput(
                f"the {described(obj)} has selfConfig, which would then mean the other cluster; "
                "give it a kubeconfig first"
            )
