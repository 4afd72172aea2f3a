"""Connects a command to the cluster, and finds the Installations, Fleets and Modules that a user names."""

import asyncio
import functools
import sys
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import click
import structlog

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.meta.base import Key, Resource
from landscaper.api.meta.parsing import read_stored
from landscaper.cli import options
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, TopLevel, TypedKey
from landscaper.engine.inputs.part_names import part_key
from landscaper.formats.errors import BadInput, Unreadable, suggestion
from landscaper.kube.client import Client
from landscaper.kube.connection import own_connection
from landscaper.kube.errors import ApiError, NotFound

R = TypeVar("R", bound=Resource)


_CONNECTION_OPTIONS = ("kubeconfig", "context", "namespace")
_COMPLETION_SECONDS = 3
NOT_INSTALLED = "this cluster has no Landscaper, or an older one; run `landscaper init`"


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

        # A failing watch logs warnings, which must not mix with the data on standard output.
        structlog.configure(logger_factory=structlog.WriteLoggerFactory(sys.stderr))
        return asyncio.run(session())

    return run


async def key_for(client: Client, path: str) -> Key:
    """Returns the key of the Installation at `path`, which is a root's name or a path like shop/database."""
    namespace, (name, *below) = client.connection.namespace, path.strip("/").split("/")
    for part in below:
        # A part that has been renamed keeps its object, and its parent records that.
        obj = await client.get(Installation.kind, Key(namespace, name)) if name else None
        installed = read_stored(Installation, obj).status.installed if obj else None
        known = installed.subinstallations.objects if installed and installed.subinstallations else {}
        name = known.get(part) or names.part_name(name, part)
    return Key(namespace, name)


async def item_at(client: Client, path: str) -> DeployItem | None:
    """Returns the item at a path like shop/database/main, if there is one."""
    above, _, name = path.strip("/").rpartition("/")
    obj = await client.get(Installation.kind, await key_for(client, above)) if above else None
    if not obj:
        return None
    owner = read_stored(Installation, obj)
    known = owner.status.installed.items if owner.status.installed else None
    item = await client.get(DeployItem.kind, part_key(owner, known, name))
    return read_stored(DeployItem, item) if item else None


async def named_installations(client: Client, paths: Iterable[str]) -> list[Installation]:
    found = []
    for path in paths:
        key = await key_for(client, path)
        if not (key.name and (obj := await client.get(Installation.kind, key))):
            known = [each.path for each in await listed(client, Installation, key.namespace)]
            raise BadInput(
                f'there is no Installation "{path}" in the namespace {key.namespace}{suggestion(path, known)}'
            )
        found.append(read_stored(Installation, obj))
    return found


async def named_objects(client: Client, paths: Iterable[str]) -> list[TopLevel]:
    """Finds an Installation, Fleet or Module for each path. If they share a name, the Installation wins."""
    found: list[TopLevel] = []
    for path in paths:
        key = await key_for(client, path)
        for model in TOP_LEVEL_KINDS:
            if key.name and (obj := await client.get(model.kind, key)):
                found.append(read_stored(model, obj))
                break
        else:
            await named_installations(client, [path])
    return found


async def named_installations_or_fleets(client: Client, paths: Iterable[str]) -> list[Installation | Fleet]:
    """Finds an Installation or Fleet for each path, and raises BadInput for a Module."""
    found = await named_objects(client, paths)
    for module in (each for each in found if isinstance(each, Module)):
        raise BadInput(
            f"{module.name} is a Module; name its Installation {module.status.installation}".strip()
        )
    return [each for each in found if not isinstance(each, Module)]


def typed_keys(resources: Iterable[Resource]) -> list[TypedKey]:
    return [(type(each), each.key) for each in resources]


async def named_root_or_fleet(client: Client, path: str) -> Installation | Fleet:
    (installation,) = await named_installations_or_fleets(client, [path])
    if isinstance(installation, Installation) and installation.parent:
        raise BadInput(
            f"revisions are those of a whole tree; name its root, {installation.path.partition('/')[0]}"
        )
    return installation


async def listed(client: Client, model: type[R], namespace: str) -> list[R]:
    try:
        objects, readable = await client.list_all(model.kind, namespace), []
    except NotFound:
        raise BadInput(NOT_INSTALLED) from None
    for obj in objects:
        try:
            readable.append(read_stored(model, obj))
        except Unreadable as error:
            warn_of(error)
    return readable


def warn_of(error: Unreadable) -> None:
    click.echo(f"warning: {error}", err=True)


async def namespace_to_load(client: Client, namespace: str, subjects: list[TypedKey]) -> str:
    """The root `bootstrap` applies roots in any namespace. To follow it there, all are loaded, if allowed."""
    key = Key(namespace, names.BOOTSTRAP_NAME)
    if not namespace or (subjects and (Installation, key) not in subjects):
        return namespace
    with suppress(ApiError):
        root = await client.get(Installation.kind, key)
        if root and names.BOOTSTRAP in (root["metadata"].get("labels") or ()):
            await client.list_all(Installation.kind, "", {"fieldSelector": f"metadata.name={key.name}"})
            return ""
    return namespace


async def annotate(client: Client, subject: Resource, annotation: str, value: str) -> None:
    await client.patch(subject.kind, subject.key, {"metadata": {"annotations": {annotation: value}}})


def completed_name(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    """Completes a name for the shell. It returns nothing if the cluster does not respond quickly."""
    given = {name: ctx.params.get(name) or ctx.find_root().params.get(name) for name in _CONNECTION_OPTIONS}

    async def paths(client: Client) -> list[str]:
        async with asyncio.timeout(_COMPLETION_SECONDS):
            found = [
                resource
                for model in TOP_LEVEL_KINDS
                for resource in await listed(client, model, client.connection.namespace)
            ]
        return sorted(resource.path for resource in found if resource.path.startswith(incomplete))

    try:
        return list(connected(paths)(**given))
    except (ApiError, BadInput, TimeoutError):
        return []
