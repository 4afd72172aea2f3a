"""Handles objects that an item puts into a cluster without listing them in its inventory.

They are never pruned. An annotation on such an object names the item, so that no other item deletes it.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import CRD
from landscaper.api.kinds.preview import Action
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.health.judge import judge, waits_for
from landscaper.apply.model.desired import Owner, with_namespace
from landscaper.apply.model.field_sets import below, fields_of
from landscaper.apply.model.fields import without_filled_in_fields
from landscaper.apply.model.inventory import Identity
from landscaper.apply.model.managers import SHARED_MANAGER, Managers
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.protection import Protection
from landscaper.apply.operations.update import changed_fields, content_without_marks
from landscaper.apply.wait.readiness import wait_until_ready
from landscaper.apply.wait.workloads import wait_and_diagnose
from landscaper.base.errors import BadInput
from landscaper.base.values import map_at
from landscaper.kube.client import key_of
from landscaper.kube.errors import ApiError, Invalid, NotFound
from landscaper.runtime.watch import Located, wait_until_gone

# Is called with the failure of a Job or Pod, or with None after its success.
OnEnd = Callable[[BadInput | None], Awaitable[None]]

_RUNNING_KINDS = (("batch", "Job"), ("", "Pod"))
_TTL = "ttlSecondsAfterFinished"
_HELD_SECONDS = 24 * 3600


def namespace_named(name: str) -> Json:
    """Returns the Namespace that `helm install --create-namespace` makes."""
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}}


async def share(context: Context, obj: Json, update: bool = False) -> None:
    """Creates an object that several items may need, such as a namespace. It is never deleted.

    With `update` an existing one is updated, unless another item manages it or others need more of it.
    """
    (kind, key), body = await _locate(context, obj, "default")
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
    if kind == CRD and _is_used_by_others(context.owner, live) and _defines_only_a_part_of(body, live):
        return False
    return not await _is_managed(context, kind, live)


def _is_used_by_others(owner: Owner, definition: Json) -> bool:
    entries = Managers(definition, owner.manager).entries
    foreign = fields_of(
        entry for entry in entries if entry.get("manager") not in (SHARED_MANAGER, owner.manager)
    )
    return bool(set(Owner.sharers_of(definition)) - {owner} or below(foreign, ("f:spec", "f:versions")))


async def _is_managed(context: Context, kind: Kind, live: Json) -> bool:
    other, identity = Owner.of(live), Identity(kind.group, kind.name, *key_of(live))
    return other is not None and other != context.owner and await context.is_claimed(other, identity)


async def preview_share(
    context: Context, obj: Json, update: bool
) -> tuple[Action, str, Json | None, Json | None] | None:
    """Returns what `share` would do: the action, its subject, and the object before and after.

    The context's client must be a dry-run client.
    """
    (kind, key), body = await _locate(context, obj, "default")
    if not (live := await context.client.get(kind, key)):
        return "create", f"{kind.name} {key}", None, None
    updates = update and await _may_update(context, kind, body, live)
    after = await _apply_shared(context, kind, body, live) if updates else live
    if not changed_fields(live, after):
        return None
    return "update", f"{kind.name} {key}", content_without_marks(live), content_without_marks(after)


async def run_to_end(context: Context, obj: Json, namespace: str, ended: OnEnd | None = None) -> None:
    """Applies an object. For a Job or Pod it waits for success, and raises BadInput on failure.

    A Job or Pod that exists is only waited for. `ended` is called before a Job can expire.
    """
    place, body = await _locate(context, obj, namespace)
    failure = None
    try:
        await _run(context, place, with_long_ttl(body))
    except BadInput as error:
        failure = error
    if ended:
        await ended(failure)
    if patch := releasing_patch(body):
        with suppress(NotFound):
            await context.client.patch(*place, patch, manager=SHARED_MANAGER)
    if failure:
        raise failure


async def _run(context: Context, place: Located, body: Json) -> None:
    kind, key = place
    runs = (kind.group, kind.name) in _RUNNING_KINDS
    try:
        started = await context.client.get(*place) if runs else None
        live = started or await context.client.apply(kind, body, SHARED_MANAGER)
    except Invalid as error:
        raise BadInput(f"{kind.name} {key}: {error}") from None
    if Owner.of(live):
        await note_sharing(context, kind, live)

    has_time_to_live = runs and _TTL in live["spec"]

    def why_waiting(_: Kind, current: Json | None) -> str | None:
        # An admission webhook may have given it a time to live, which starts only once it has ended.
        if not current and (_TTL in body["spec"] or not has_time_to_live):
            raise BadInput("it was deleted before it ended")
        unfinished = current and (waits_for(judge(current)) or current["status"].get("phase") == "Running")
        return " to end" if unfinished else None

    if runs:
        await wait_and_diagnose(
            context.client, {place: live}, why_waiting, context.progress, context.log, item=context.owner.item
        )
    elif kind == CRD:
        await wait_until_ready(context.client, {place: live}, context.progress)


async def exists(context: Context, obj: Json, namespace: str) -> bool:
    place, _ = await _locate(context, obj, namespace)
    return await context.client.get(*place) is not None


async def discard(context: Context, obj: Json, namespace: str, unless_data: bool = False) -> None:
    """Deletes the object, unless it is kept or an item has applied it as one of its own.

    A Job or Pod is always deleted, because it could not run again otherwise. With `unless_data`, any
    other object stays if its deletion would need approval.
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
    kind, body = await with_namespace(context.client, obj, namespace)
    return (kind, key_of(body)), body


def _defines_only_a_part_of(definition: Json, other: Json) -> bool:
    """Whether the CRD lacks something that the other has, and adds nothing, as an older copy of it does."""
    return _defined(definition) < _defined(other)


def _defined(definition: Json) -> set[tuple[str, ...]]:
    versions = map_at(definition, "spec").get("versions")
    return {
        path
        for version in (versions if isinstance(versions, list) else ())
        for path in _paths(map_at(version, "schema", "openAPIV3Schema"), (str(map_at(version).get("name")),))
    }


def _paths(schema: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    yield path
    for name, inner in map_at(schema, "properties").items():
        yield from _paths(inner, (*path, name))
    for members in ("items", "additionalProperties"):
        if inner := map_at(schema).get(members):
            yield from _paths(inner, (*path, ""))


def with_long_ttl(obj: Json) -> Json:
    """Returns the object with a time to live that outlasts an outage.

    With a short one, a hook's Job could end and go while the deployer is down. Nothing would then tell
    whether it has failed, or has run at all.
    """
    return obj | {"spec": obj["spec"] | {_TTL: _HELD_SECONDS}} if releasing_patch(obj) else obj


def releasing_patch(obj: Json) -> Json | None:
    """Returns the patch that undoes `with_long_ttl`, or None if that leaves the object as it is."""
    spec = obj.get("spec") if (obj["apiVersion"], obj["kind"]) == ("batch/v1", "Job") else None
    seconds = spec.get(_TTL) if isinstance(spec, dict) else None
    return {"spec": {_TTL: seconds}} if isinstance(seconds, int) and 0 <= seconds < _HELD_SECONDS else None
