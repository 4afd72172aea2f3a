"""Finds the objects that a user names."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import structlog

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key, Resource
from landscaper.api.meta.parsing import read_stored
from landscaper.base.errors import BadInput, Unreadable, suggestion
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS, TopLevel, TypedKey
from landscaper.engine.inputs.part_names import part_key
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, NotFound
from landscaper.runtime.crds import NOT_INSTALLED

log = structlog.get_logger()

R = TypeVar("R", bound=Resource)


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
    """Returns the item at a path like shop/database/main, or with that name, which deployers advise."""
    above, _, name = path.strip("/").rpartition("/")
    if not above:
        key = Key(client.connection.namespace, name)
        found = await client.get(DeployItem.kind, key) if names.is_object_name(name) else None
        named = found and read_stored(DeployItem, found)
        return named if named and named.installation else None
    if not (obj := await client.get(Installation.kind, await key_for(client, above))):
        return None
    owner = read_stored(Installation, obj)
    known = owner.status.installed.items if owner.status.installed else None
    item = await client.get(DeployItem.kind, part_key(owner, known, name))
    return read_stored(DeployItem, item) if item else None


async def owner_path(client: Client, path: str) -> str:
    """Returns the name of the Installation if the path is that of its item, and otherwise the path."""
    item = await item_at(client, path)
    return (item and item.installation) or path


async def asking_below(client: Client, subject: TopLevel, request: str) -> TopLevel:
    """A root shows one request at a time. Returns the part that has this one, or else the subject."""
    shown = subject.status.pending_approval
    if isinstance(subject, Installation) and not subject.spec.suspend and shown and shown.id != request:
        for own in await listed(client, Installation, subject.key.namespace):
            asked = own.status.pending_approval
            if asked and asked.id == request and own.path.startswith(f"{subject.path}/"):
                return own
    return subject


async def source_at(client: Client, path: str) -> Source | None:
    """Returns the Source at a path like source/NAME, if there is one."""
    key = Key(client.connection.namespace, path.removeprefix("source/"))
    is_source = key.name != path and names.is_object_name(key.name)
    obj = await client.get(Source.kind, key) if is_source else None
    return Source.model_validate(obj) if obj else None


async def named_objects(client: Client, paths: Iterable[str]) -> list[TopLevel]:
    """Finds an Installation, Fleet or Module for each path. If they share a name, the Installation wins."""
    return [await named_object(client, path, TOP_LEVEL_KINDS) for path in paths]


async def named_object(client: Client, path: str, models: Iterable[type[R]]) -> R:
    key = await key_for(client, path)
    for model in models:
        if key.name and (obj := await client.get(model.kind, key)):
            return read_stored(model, obj)
    hint = suggestion(path, [own.path for own in await listed(client, Installation, key.namespace)])
    raise BadInput(f'there is no Installation "{path}" in the namespace {key.namespace}{hint}')


async def named_installations_or_fleets(client: Client, paths: Iterable[str]) -> list[Installation | Fleet]:
    """Finds an Installation or Fleet for each path, and raises BadInput for a Module."""
    found = await named_objects(client, paths)
    for module in (top for top in found if isinstance(top, Module)):
        raise BadInput(
            f"{module.name} is a Module; name its Installation {module.status.installation}".strip()
        )
    return [top for top in found if not isinstance(top, Module)]


def typed_keys(resources: Iterable[Resource]) -> list[TypedKey]:
    return [(type(top), top.key) for top in resources]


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
            log.warning(str(error))
    return readable


async def top_level_objects(client: Client, namespace: str) -> list[TopLevel]:
    """Returns all Installations, Fleets and Modules."""
    return [obj for model in TOP_LEVEL_KINDS for obj in await listed(client, model, namespace)]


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
