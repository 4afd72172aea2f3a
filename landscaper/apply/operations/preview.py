"""Works out what applying would do, with dry runs on the API server."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from landscaper.api import names
from landscaper.api.kinds.preview import Action
from landscaper.api.meta.base import Json, Key
from landscaper.apply.model.desired import Desired, Owner
from landscaper.apply.model.marks import SKIP, has_mark
from landscaper.apply.model.options import Export
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.guards import (
    changes_immutable_field,
    guard_recreate,
    guard_scale_down,
    may_recreate,
    raise_unless_recreatable,
)
from landscaper.apply.operations.restore import can_make_way
from landscaper.apply.operations.update import Updater, as_finished, changed_fields
from landscaper.apply.operations.write import create
from landscaper.apply.wait.readiness import read_export
from landscaper.base.errors import BadInput
from landscaper.base.values import merged
from landscaper.formats import jsonpath
from landscaper.formats.diff import UNKNOWN, holds_unknown
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, Invalid, NotFound

_TRIES = 5
_PREDICTABLE_PATHS = ("spec", "metadata.uid", "metadata.name", "metadata.namespace")


class Refused(BadInput):
    """The API server has refused an object, and not for a value that is known only after apply."""


@dataclass(frozen=True)
class ObjectPreview:
    desired: Desired
    action: Action | None
    live: Json | None
    after: Json


async def preview_object(
    context: Context, updater: Updater, is_simulated: bool, desired: Desired
) -> ObjectPreview:
    """Returns what a job would do to one object. The context and the updater must have a dry-run client.

    With `is_simulated`, the plan goes on with the object. It then finds what Landscaper's webhook would
    refuse, and unlike the webhook it sees the other objects too.
    """
    for _ in range(_TRIES):
        with suppress(Conflict):
            try:
                return await _preview_once(context, updater, as_finished(desired))
            except ApiError as error:
                if is_simulated and error.reason == names.REFUSED:
                    live = await updater.read(desired)
                    return ObjectPreview(desired, "update" if live else "create", live, desired.body)
                message = f"{desired.entry.identity}: {error}"
                if error.refused and (
                    not holds_unknown(desired.body) or _changes_known_immutable(error, desired)
                ):
                    raise Refused(message) from None
                raise error.with_message(message) from None
    raise Conflict(f"{desired.entry.identity} keeps changing")


async def _preview_once(context: Context, updater: Updater, desired: Desired) -> ObjectPreview:
    client, owner, body = context.client, context.owner, desired.body
    # The server cannot validate an unknown value, or an object whose CRD is not applied yet.
    unverifiable = desired.defined_alongside or holds_unknown(body)
    if not (live := await updater.read(desired)):
        with suppress(NotFound, Invalid) if unverifiable else suppress(NotFound):
            await create(client, desired.kind, body, owner.manager)
        return ObjectPreview(desired, "create", None, body)
    if has_mark(SKIP, live) or (
        desired.manifest.policy == "fallback" and Owner.of(live) not in (None, owner)
    ):
        return ObjectPreview(desired, None, live, live)
    try:
        after = await updater.update(desired, live)
    except Invalid as error:
        recreates = may_recreate(updater.options, desired, live)
        if not unverifiable or _changes_known_immutable(error, desired):
            await raise_unless_recreatable(client, recreates, desired, error)
        after = merged(live, updater.wanted_of(desired, live))
        if recreates and changes_immutable_field(error):
            await guard_recreate(context, desired, live, error)
            return ObjectPreview(desired, "replace", live, after)
    await guard_scale_down(context, updater, desired, live)
    changes = changed_fields(live, after) or can_make_way(desired.kind, live)
    return ObjectPreview(desired, "update" if changes else None, live, after)


def _changes_known_immutable(error: ApiError, desired: Desired) -> bool:
    """Whether the server refuses the change of an immutable field whose new value is known."""
    for cause in error.causes:
        with suppress(BadInput):
            found = jsonpath.find_all(f".{cause.field}", desired.body) if cause.immutable else []
            if found and not holds_unknown(found) and not desired.defined_alongside:
                return True
    return False


async def preview_export(
    client: Client, export: Export, namespace: str, objects: Iterable[ObjectPreview], unchanged: bool
) -> Any:
    """Returns the value that an export would have after the job, or UNKNOWN.

    `unchanged` says that the job changes nothing, so the live value holds. Otherwise only a spec, an object's
    identity and what the manifest sets are known, because controllers may change the rest.
    """
    if unchanged or not (named := export.from_resource):
        with suppress(_Missing):
            return await read_export(client, export, namespace, _raise_missing)
        return UNKNOWN
    wanted = {(named.kind, Key(place, named.name)) for place in (named.namespace or namespace, "")}
    own = next((found for found in objects if (found.desired.kind.name, found.desired.key) in wanted), None)
    if not own or export.from_object_ref or export.target_name:
        return UNKNOWN
    predictable = own.action in (None, "update") and export.json_path.lstrip("{$. ").startswith(
        _PREDICTABLE_PATHS
    )
    with suppress(LookupError):
        if predictable or jsonpath.find_all(export.json_path, own.desired.body):
            return jsonpath.find_one(export.json_path, own.after)
    return UNKNOWN


class _Missing(Exception):
    pass


def _raise_missing(_: str) -> None:
    raise _Missing
