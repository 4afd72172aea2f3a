"""Connects a command to the cluster."""

import asyncio
import functools
import sys
from collections.abc import Callable, Coroutine, MutableMapping
from dataclasses import replace
from typing import Any

import click
import structlog

from landscaper.base.errors import BadInput, printable
from landscaper.cli import options
from landscaper.kube.client import Client
from landscaper.kube.connection import own_connection
from landscaper.kube.errors import ApiError

_CONNECTION_OPTIONS = ("kubeconfig", "context", "namespace")
_COMPLETION_SECONDS = 3


def connected(function: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
    """Adds the connection options to an async command, and passes it a client as its first argument.

    The client's `connection.namespace` is the namespace to work in.
    """

    @options.cluster
    @functools.wraps(function)
    def run(kubeconfig: str | None, context: str | None, namespace: str | None, **arguments: Any) -> Any:
        async def session() -> Any:
            connection = await own_connection(kubeconfig, context)
            async with Client(replace(connection, namespace=namespace or connection.namespace)) as client:
                return await function(client, **arguments)

        print_warnings()
        return asyncio.run(session())

    return run


def print_warnings() -> None:
    """Sends the log to standard error, so that it does not mix with the data on standard output."""
    processors: list[Any] = [structlog.processors.format_exc_info, _plain_line]
    structlog.configure(processors, logger_factory=structlog.WriteLoggerFactory(sys.stderr))


def _plain_line(_: object, level: str, event: MutableMapping[str, Any]) -> str:
    text = event.pop("event")
    return printable(" ".join([f"{level}: {text}", *(f"{name}={value}" for name, value in event.items())]))


def completed_name(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    """Completes a name for the shell. It returns nothing if the cluster does not respond quickly."""
    # This loads a part of the engine that a deployer need not hold.
    from landscaper.operations.lookup import top_level_objects

    given = {name: ctx.params.get(name) or ctx.find_root().params.get(name) for name in _CONNECTION_OPTIONS}

    async def paths(client: Client) -> list[str]:
        async with asyncio.timeout(_COMPLETION_SECONDS):
            found = await top_level_objects(client, client.connection.namespace)
        return sorted(top.path for top in found if top.path.startswith(incomplete))

    try:
        return list(connected(paths)(**given))
    except (ApiError, BadInput, TimeoutError):
        return []
