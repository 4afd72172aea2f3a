"""Handles objects that an item puts into a cluster without listing them in its inventory.

They are never pruned. An annotation on such an object names the item, so that no other item deletes it.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from landscaper.api import names
from landscaper.api.builtin import CRD
from landscaper.api.kinds.preview import Action
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.model import time_to_live
from landscaper.apply.model.definitions import defines_only_a_part_of
from landscaper.apply.model.desired import Owner
from landscaper.apply.model.field_sets import below, fields_of
from landscaper.apply.model.fields import without_filled_in_fields
from landscaper.apply.model.inventory import Identity
from landscaper.apply.model.managers import SHARED_MANAGER, Managers
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.protection import Protection
from landscaper.apply.operations.update import changed_fields, content_without_marks
from landscaper.apply.wait.kstatus import why_not_ready
from landscaper.apply.wait.readiness import wait_until_ready
from landscaper.apply.wait.watch import Located, wait_until_gone
from landscaper.apply.wait.workloads import wait_and_diagnose
from landscaper.formats.errors import BadInput
from landscaper.kube.client import key_of
from landscaper.kube.errors import ApiError, Invalid, NotFound

# Is called with the failure of a Job or Pod, or with None after its success.
OnEnd = Callable[[BadInput | None], Awaitable[None]]

_RUNNING_KINDS = (("batch", "Job"), ("", "Pod"))


async def share(context: Context, obj: Json, namespace: str, update: bool) -> None:
    """Creates an object that several items may need, such as a namespace.

    With `update` an existing one is updated, unless another item manages it or others need more of it.
    """
    (kind, key), body = await _locate(context, obj, namespace)
    live = await context.client.get(kind, key)
    if not live or (update and await _may_update(context, kind, body, live)):
        live = await _apply_shared(context, kind, body, live)
    await note_sharing(context, kind, live)
    if kind == CRD:
        await wait_until_ready(context.client, {(kind, key): live}, context.progress)


async def _apply_shared(context: Context, kind: Kind, body: Json, live: Json | None) -> Json:
    wanted = without_filled_in_fields(body, Managers(live, SHARED_MANAGER)) if live else body
    return await context.client.apply(kind, wanted, SHARED_MANAGER)


async def note_sharing(context: Context, kind: Kind, live: Json) -> None:
    """Records on the object that this item needs it, if the credentials may change the object."""
    if context.owner in Owner.sharers_of(live):
        return
    patch = {"metadata": {"annotations": context.owner.sharing_annotation}}
    try:
        await context.client.patch(kind, key_of(live), patch, manager=f"{names.GROUP}/shared-by")
    except ApiError as error:
        if error.status not in (403, 422):
            raise


async def _may_update(context: Context, kind: Kind, body: Json, live: Json) -> bool:
    # Many charts ship a copy of somebody else's CRD. An older one would prune fields from all its objects.
    if kind == CRD and _is_used_by_others(context.owner, live) and defines_only_a_part_of(body, live):
        return False
    return not await _is_managed(context, kind, live)


def _is_used_by_others(owner: Owner, definition: Json) -> bool:
    entries = Managers(definition, owner.manager).entries
    foreign = fields_of(
        each for each in entries if each.get("manager") not in (SHARED_MANAGER, owner.manager)
    )
    return bool(set(Owner.sharers_of(definition)) - {owner} or below(foreign, ("f:spec", "f:versions")))


async def _is_managed(context: Context, kind: Kind, live: Json) -> bool:
    other, identity = Owner.of(live), Identity(kind.group, kind.name, *key_of(live))
    return other is not None and other != context.owner and await context.is_claimed(other, identity)


async def preview_share(
    context: Context, obj: Json, namespace: str, update: bool
) -> tuple[Action, str, Json | None, Json | None] | None:
    """Returns what `share` would do: the action, its subject, and the object before and after.

    The context's client must be a dry-run client.
    """
    (kind, key), body = await _locate(context, obj, namespace)
    if not (live := await context.client.get(kind, key)):
        return "create", f"{kind.name} {key}", None, None
    updates = update and await _may_update(context, kind, body, live)
    after = await _apply_shared(context, kind, body, live) if updates else live
    if not changed_fields(live, after):
        return None
    return "update", f"{kind.name} {key}", content_without_marks(live), content_without_marks(after)


async def run_to_end(context: Context, obj: Json, namespace: str, resume: bool, ended: OnEnd | None) -> None:
    """Applies an object. For a Job or Pod it waits for success, and raises BadInput on failure."""
    place, body = await _locate(context, obj, namespace)
    failure = None
    try:
        await _run(context, place, time_to_live.held(body), resume)
    except BadInput as error:
        failure = error
    if ended:
        await ended(failure)
    if patch := time_to_live.releasing_patch(body):
        with suppress(NotFound):
            await context.client.patch(*place, patch, manager=SHARED_MANAGER)
    if failure:
        raise failure


async def _run(context: Context, place: Located, body: Json, resume: bool) -> None:
    kind, key = place
    runs = (kind.group, kind.name) in _RUNNING_KINDS
    try:
        started = await context.client.get(*place) if resume and runs else None
        live = started or await context.client.apply(kind, body, SHARED_MANAGER)
    except Invalid as error:
        raise BadInput(f"{kind.name} {key}: {error}") from None
    if Owner.of(live):
        await note_sharing(context, kind, live)

    has_time_to_live = runs and "ttlSecondsAfterFinished" in live["spec"]

    def why_waiting(_: Kind, current: Json | None) -> str | None:
        # An admission webhook may have given it a time to live, which starts only once it has ended.
        if not current and ("ttlSecondsAfterFinished" in body["spec"] or not has_time_to_live):
            raise BadInput("it was deleted before it ended")
        unfinished = current and (why_not_ready(current) or current["status"].get("phase") == "Running")
        return " to end" if unfinished else None

    if runs:
        await wait_and_diagnose(context.client, {place: live}, why_waiting, context.progress, context.log)
    elif kind == CRD:
        await wait_until_ready(context.client, {place: live}, context.progress)


async def exists(context: Context, obj: Json, namespace: str) -> bool:
    place, _ = await _locate(context, obj, namespace)
    return await context.client.get(*place) is not None


async def discard(context: Context, obj: Json, namespace: str, unless_data: bool) -> None:
    """Deletes the object, unless it is kept or an item has applied it as one of its own.

    A Job or Pod is always deleted, because it could not run again otherwise.
    """
    place, _ = await _locate(context, obj, namespace)
    if ((kind := place[0]).group, kind.name) not in _RUNNING_KINDS:
        if not (live := await context.client.get(*place)) or Owner.of(live):
            return
        verdict = await Protection(context).verdict(context.client, kind, live, comes_back=True)
        if verdict.stays_because or (unless_data and verdict.needs_approval):
            return
    if terminating := await context.client.delete(*place):
        await wait_until_gone(context.client, {place: terminating["metadata"]["uid"]}, context.progress)


async def _locate(context: Context, obj: Json, namespace: str) -> tuple[Located, Json]:
    kind = await context.client.kind(obj["apiVersion"], obj["kind"])
    metadata = {name: value for name, value in obj["metadata"].items() if name != "namespace"}
    if kind.namespaced:
        metadata["namespace"] = obj["metadata"].get("namespace") or namespace
    body = obj | {"metadata": metadata}
    return (kind, key_of(body)), body
