"""`landscaper state` reads and replaces the Terraform state of an item."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import IO, Any, TypeVar

import click

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.cli import options
from landscaper.cli.cluster.session import connected, listed
from landscaper.cli.output.printing import print_data, print_table, printable
from landscaper.formats.errors import BadInput, located, suggestion
from landscaper.kube.client import Client
from landscaper.runtime.leases import LostLease
from landscaper.sdk import StateFile, TerraformState

T = TypeVar("T")

_TERRAFORM = names.qualified_type("terraform")


@click.group()
@click.pass_context
def command(ctx: click.Context) -> None:
    """Reads or replaces the Terraform state of an item. ITEM is a path such as shop/network/main."""
    # This passes on the connection options that came before `state`.
    ctx.default_map = dict.fromkeys(command.commands, ctx.default_map)


@command.command("pull")
@click.argument("item")
@click.option("--version", type=int, metavar="N", help="Print a version that `state versions` lists.")
@options.timeout
@connected
async def pull(client: Client, item: str, version: int | None, timeout: float) -> None:
    """Prints the state of an item, once no run holds its lock. The state holds secrets in plain text."""
    state = await _state_of(client, item)

    async def read() -> StateFile | None:
        if version is None:
            await _refuse_own_backend(state, item, "pull")
        return await state.read(version)

    if not (await state.exists() and (file := await _locked(state, read, timeout))):
        raise BadInput(f"{item} has no state yet")
    click.echo(file.content, nl=False)


@command.command("push")
@click.argument("item")
@click.argument("file", type=click.File("rb"))
@click.option("--force", is_flag=True, help="Push a state of another lineage, or with an older serial.")
@options.timeout
@connected
async def push(client: Client, item: str, file: IO[bytes], force: bool, timeout: float) -> None:
    """Replaces the state of an item with FILE, or with standard input for -.

    The previous state is kept as a version. No run is started.
    """
    with located(file.name):
        if len(content := file.read(StateFile.LIMIT + 1)) > StateFile.LIMIT:
            raise BadInput(f"it is larger than the limit of a state, {StateFile.LIMIT // 2**20} MiB")
        new = StateFile.parse(content)
    state = await _state_of(client, item)

    async def write() -> None:
        await _refuse_own_backend(state, item, "push")
        try:
            await state.push(new, force)
        except BadInput as error:
            raise BadInput(f"cannot push {file.name}: {error}; to push it anyway, add --force") from None

    await _locked(state, write, timeout)
    click.echo(f"pushed serial {new.serial} to {item}")


@command.command("versions")
@click.argument("item")
@options.output
@connected
async def versions(client: Client, item: str, output: str | None) -> None:
    """Lists the versions that are kept beside the current state of an item."""
    kept = await (await _state_of(client, item)).versions()
    if output:
        print_data({"versions": [each.model_dump(mode="json", exclude={"parts"}) for each in kept]}, output)
    elif not kept:
        click.echo(f"No earlier state of {item} is kept.", err=True)
    else:
        rows = [
            (
                str(each.number),
                each.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
                str(each.serial),
                "-" if each.resources is None else str(each.resources),
                "unsaved" if each.unsaved else "replaced",
            )
            for each in kept
        ]
        print_table(("VERSION", "KEPT", "SERIAL", "RESOURCES", "REASON"), rows)


@command.command("resolve")
@click.argument("item")
@options.timeout
@connected
async def resolve(client: Client, item: str, timeout: float) -> None:
    """Lets an item that has stopped over its state go on with the state as it is now.

    Unsaved versions become ordinary ones. If the state is in the module's backend, Landscaper forgets that
    backend: the next run uses what it finds in the backend that the item names, and copies nothing there.
    """
    state = await _state_of(client, item)

    async def write() -> None:
        if await state.backend():
            await state.move_out({})
        await state.clear_unsaved()

    if not await state.exists():
        raise BadInput(f"{item} has no state yet")
    await _locked(state, write, timeout)
    click.echo(f"resolved; to run {item} again: landscaper reconcile {item.strip('/').partition('/')[0]}")


async def _state_of(client: Client, path: str) -> TerraformState:
    namespace, path = client.connection.namespace, path.strip("/")
    owners = {each.name: each.path for each in await listed(client, Installation, namespace)}
    items = [
        (f"{owners[each.installation]}/{each.short_name}" if each.installation in owners else each.name, each)
        for each in await listed(client, DeployItem, namespace)
    ]
    named = [each for own, each in items if path in (own, each.name)]
    for found in (each for each in named if each.spec.type == _TERRAFORM):
        return TerraformState(client, found.key)
    # A state outlives an item that was deleted without an uninstall.
    left = TerraformState(client, Key(namespace, functools.reduce(names.part_name, path.split("/"))))
    if await left.exists():
        return left
    if named:
        raise BadInput(f"{path} has no Terraform state: its type is {named[0].spec.type}")
    known = [own for own, each in items if each.spec.type == _TERRAFORM]
    raise BadInput(
        f'there is no Terraform item "{path}" in the namespace {namespace}{suggestion(path, known)}'
    )


async def _refuse_own_backend(state: TerraformState, item: str, verb: str) -> None:
    if backend := await state.backend():
        raise BadInput(
            f'the state of {item} is in the module\'s backend "{backend["type"]}"; use `tofu state {verb}`'
        )


async def _locked(state: TerraformState, work: Callable[[], Coroutine[Any, Any, T]], timeout: float) -> T:
    """Runs `work` under the state's lock. The timeout covers only the wait for the lock."""
    messages = ["the API server does not answer"]

    def waiting(message: str) -> None:
        if message != messages[-1]:
            messages.append(message)
            click.echo(printable(message), err=True)

    async def start() -> T:
        clock.reschedule(None)
        return await work()

    try:
        async with asyncio.timeout(timeout or None) as clock:
            return await state.locked(start, waiting)
    except TimeoutError:
        raise BadInput(f"timed out: {printable(messages[-1])}") from None
    except LostLease as error:
        raise BadInput(str(error)) from None
