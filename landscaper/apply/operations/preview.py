"""Works out what applying would do, by dry runs on the API server."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from landscaper.api.kinds.preview import Action
from landscaper.api.meta.base import Json, Key
from landscaper.apply.model import fields
from landscaper.apply.model.desired import Desired, Owner
from landscaper.apply.model.options import ApplyOptions, Export
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.recreate import changes_immutable_field, raise_unless_recreatable
from landscaper.apply.operations.update import changed_fields, final_body, update, wanted_of
from landscaper.apply.wait.readiness import read_export
from landscaper.formats import jsonpath
from landscaper.formats.diff import UNKNOWN, holds_unknown
from landscaper.formats.values import merged
from landscaper.kube.client import Client
from landscaper.kube.errors import Conflict, Invalid, NotFound

_TRIES = 5
_SET_BY_UPDATE_ALONE = ("spec", "metadata.uid", "metadata.name", "metadata.namespace")


@dataclass(frozen=True)
class ObjectPreview:
    desired: Desired
    action: Action | None
    live: Json | None
    after: Json


async def preview_object(context: Context, options: ApplyOptions, desired: Desired) -> ObjectPreview:
    """The context's client makes dry runs only."""
    for _ in range(_TRIES):
        with suppress(Conflict):
            try:
                return await _foresee(context, options, desired)
            except Invalid as error:
                raise error.with_message(f"{desired.entry.identity}: {error}") from None
    raise Conflict(f"{desired.entry.identity} keeps changing")


async def _foresee(context: Context, options: ApplyOptions, desired: Desired) -> ObjectPreview:
    client, owner, body = context.client, context.owner, final_body(desired)
    # The server cannot judge a value, or against a schema, that is yet to come.
    unjudged = desired.defined_alongside or holds_unknown(body)
    if not (live := await client.get(desired.kind, desired.key)):
        with suppress(NotFound, *[Invalid] * unjudged):
            await client.apply(desired.kind, body, owner.manager)
        return ObjectPreview(desired, "create", None, body)
    if desired.manifest.policy == "fallback" and Owner.of(live) not in (None, owner):
        return ObjectPreview(desired, None, live, live)
    try:
        after = await update(client, owner, options, desired, live)
        cleans = not options.merges and desired.manifest.policy != "immutable"
        if cleans and (cleaned := fields.without_adopted_fields(after, owner.manager)):
            after = await client.replace(desired.kind, cleaned)
    except Invalid as error:
        if not unjudged:
            await raise_unless_recreatable(client, options, desired, error)
        after = merged(live, wanted_of(owner, options, desired, live))
        if options.recreate and changes_immutable_field(error):
            await context.guard([desired.entry.identity], "replacing")
            return ObjectPreview(desired, "replace", live, after)
    return ObjectPreview(desired, "update" if changed_fields(live, after) else None, live, after)


async def preview_export(
    client: Client, export: Export, namespace: str, objects: Iterable[ObjectPreview], calm: bool
) -> Any:
    """`calm` says that the job changes nothing. Otherwise controllers may change anything but a spec."""
    if calm or not (named := export.from_resource):
        with suppress(_Missing):
            return await read_export(client, export, namespace, _give_up)
        return UNKNOWN
    wanted = {(named.kind, Key(each, named.name)) for each in (named.namespace or namespace, "")}
    own = next((each for each in objects if (each.desired.kind.name, each.desired.key) in wanted), None)
    if not own or export.from_object_ref or export.target_name:
        return UNKNOWN
    stays = own.action in (None, "update") and export.json_path.lstrip("{$. ").startswith(
        _SET_BY_UPDATE_ALONE
    )
    with suppress(LookupError):
        if stays or jsonpath.find_all(export.json_path, own.desired.body):
            return jsonpath.find_one(export.json_path, own.after)
    return UNKNOWN


class _Missing(Exception):
    pass


def _give_up(_: str) -> None:
    raise _Missing
