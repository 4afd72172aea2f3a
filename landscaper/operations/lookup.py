"""Finds the objects that a user names: by a name, a path like shop/database, or a kind as in fleet/shop."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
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
from landscaper.kube.errors import ApiError, Forbidden, NotFound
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
    kind, rest = split_kind(path, [Installation])
    return (await _item_at(client, rest) if kind and "/" in rest else None) or await _item_at(client, path)


async def _item_at(client: Client, path: str) -> DeployItem | None:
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


async def _asking_below(client: Client, subject: TopLevel, request: str) -> TopLevel:
    """A root shows one request at a time. Returns the part that has this one, or else the subject."""
    shown = subject.status.pending_approval
    if isinstance(subject, Installation) and not subject.spec.suspend and shown and shown.id != request:
        for own in await listed(client, Installation, subject.key.namespace):
            asked = own.status.pending_approval
            if asked and asked.id == request and own.path.startswith(f"{subject.path}/"):
                return own
    return subject


def split_kind(
    name: str, models: Iterable[type[Resource]] = (*TOP_LEVEL_KINDS, Source)
) -> tuple[type[Resource] | None, str]:
    """Reads a name like fleet/shop. It may also be the path of a part, unless it has a capital letter."""
    first, _, rest = name.strip("/").partition("/")
    model = next((model for model in models if model.kind.name.lower() == first.lower()), None)
    return (model, rest) if model and rest else (None, name)


async def _meanings(client: Client, name: str, models: Sequence[type[R]]) -> list[R]:
    """Returns all that the name can stand for. What it names with its kind comes first."""
    kind, rest = split_kind(name)
    readings = [(model, rest) for model in models if model is kind]
    readings += [(model, name) for model in models if model.kind != Source.kind]
    found: list[R] = []
    for model, path in readings:
        if "/" in path.strip("/") and model.kind != Installation.kind:
            continue
        # Whoever may not read a kind cannot mean it.
        with suppress(Forbidden) if found else nullcontext():
            key = await key_for(client, path)
            if names.is_object_name(key.name) and (obj := await client.get(model.kind, key)):
                found.append(read_stored(model, obj))
    return found


async def _first(client: Client, name: str, found: Sequence[R]) -> R:
    if found:
        return found[0]
    namespace, (kind, rest) = client.connection.namespace, split_kind(name)
    model = kind or Installation
    hint = suggestion(rest, [own.path for own in await listed(client, model, namespace)])
    raise BadInput(f'there is no {model.kind.name} "{rest}" in the namespace {namespace}{hint}')


async def _only(client: Client, name: str, found: Sequence[R]) -> R:
    if len(found) > 1:
        spelt = str if split_kind(name)[0] else str.lower
        choices = " or ".join(f"{spelt(meant.kind.name)}/{meant.path}" for meant in found)
        raise BadInput(f'"{name}" names more than one object; say which you mean: {choices}')
    return await _first(client, name, found)


async def named_objects(client: Client, named: Iterable[str]) -> list[TopLevel]:
    """Finds Installations, Fleets or Modules to look at. If they share a name, the Installation wins."""
    return [await _first(client, name, await _meanings(client, name, TOP_LEVEL_KINDS)) for name in named]


async def objects_to_change(client: Client, named: Iterable[str], models: Sequence[type[R]]) -> list[R]:
    """Raises BadInput for a name that more than one object of these kinds has."""
    return [await _one_to_change(client, name, await _meanings(client, name, models)) for name in named]


async def _one_to_change(client: Client, name: str, found: Sequence[R]) -> R:
    for other in () if found else await _meanings(client, name, (*TOP_LEVEL_KINDS, Source)):
        way = "this command does not take one"
        if isinstance(other, Module):
            way = f"name its Installation {other.status.installation}".strip()
        raise BadInput(f"{other.name} is a {other.kind.name}; {way}")
    return await _only(client, name, found)


async def object_to_reconcile(client: Client, name: str) -> Installation | Fleet | Source:
    """An item stands for its Installation."""
    found: list[Installation | Fleet | Source] = await _meanings(client, name, (Installation, Fleet, Source))
    if (item := await item_at(client, name)) and item.installation:
        owner = await _meanings(client, item.installation, [Installation])
        found = [*owner, *(other for other in found if not isinstance(other, Installation))]
    return await _one_to_change(client, name, found)


async def object_to_approve(client: Client, name: str, request: str | None) -> TopLevel:
    """The ID of a request tells apart objects that share a name."""
    found: list[TopLevel] = await _meanings(client, name, TOP_LEVEL_KINDS)
    if request:
        found = [await _asking_below(client, subject, request) for subject in found]
    asking = [own for own in found if (asked := own.status.pending_approval) and asked.id == request]
    return await _only(client, name, asking or found)


def typed_keys(resources: Iterable[Resource]) -> list[TypedKey]:
    return [(type(top), top.key) for top in resources]


async def named_root_or_fleet(client: Client, name: str, to_change: bool = False) -> Installation | Fleet:
    found: list[Installation | Fleet] = await _meanings(client, name, (Installation, Fleet))
    root = await _one_to_change(client, name, found if to_change else found[:1])
    if isinstance(root, Installation) and root.parent:
        raise BadInput(f"revisions are those of a whole tree; name its root, {root.path.partition('/')[0]}")
    return root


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
