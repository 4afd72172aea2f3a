"""`landscaper wait` waits until Installations have succeeded on their latest inputs."""

import time

import click

from landscaper.cli import options
from landscaper.cli.cluster.commits import (
    commit_excuse,
    commit_id,
    require_commit,
    wait_for_bootstrap,
    wait_for_commit,
)
from landscaper.cli.cluster.session import completed_name, connected, listed, named_objects, typed_keys
from landscaper.cli.cluster.wait import follow
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client


@click.command()
@click.argument("named", metavar="[NAME]...", nargs=-1, shell_complete=completed_name)
@click.option("--commit", metavar="SHA", help="First wait until a Source has fetched this commit.")
@options.all_namespaces
@options.timeout
@connected
async def command(
    client: Client, named: tuple[str, ...], commit: str | None, all_namespaces: bool, timeout: float
) -> None:
    """Waits until Installations have succeeded on their latest inputs; all of the namespace if none is named.

    Fails as soon as one has failed and nothing else is going on.
    """
    namespace = "" if all_namespaces else client.connection.namespace
    if commit is not None:
        commit, started = commit_id(commit), time.monotonic()
        await wait_for_commit(client, namespace, commit, timeout)
        timeout = timeout and max(timeout - (time.monotonic() - started), 1)
        if named:
            # The commit may be the one that creates or changes them.
            await wait_for_bootstrap(client, timeout)
    if not named and not [obj for model in TOP_LEVEL_KINDS for obj in await listed(client, model, namespace)]:
        raise BadInput("there are no Installations" + (namespace and f" in the namespace {namespace}"))
    is_excused = await commit_excuse(client, namespace, commit) if commit else None
    subjects = typed_keys(await named_objects(client, named))
    await follow(client, namespace, subjects, timeout, is_excused=is_excused)
    if commit:
        await require_commit(client, namespace, commit)
