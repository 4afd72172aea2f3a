"""Handles objects that an item puts into a cluster without listing them in its inventory.

They are never pruned.
"""

from collections.abc import Mapping

from landscaper.api.builtin import CRD
from landscaper.api.kinds.preview import Action
from landscaper.api.meta.base import Json
from landscaper.apply.model.desired import Owner
from landscaper.apply.operations.context import Context
from landscaper.apply.operations.update import changed_fields, content_without_marks
from landscaper.apply.wait.kstatus import why_not_ready
from landscaper.apply.wait.readiness import wait_until_ready
from landscaper.apply.wait.watch import Located, selections_for, wait_until, wait_until_gone
from landscaper.formats.errors import BadInput, located
from landscaper.kube.client import key_of

_SHARED_MANAGER = "landscaper-shared"


async def share(context: Context, obj: Json, namespace: str, update: bool) -> None:
    """Creates an object that several items may need, such as a namespace.

    With `update` an existing one is updated, unless an item manages it.
    """
    (kind, key), body = await _locate(context, obj, namespace)
    live = await context.client.get(kind, key)
    if not live or (update and not Owner.of(live)):
        live = await context.client.apply(kind, body, _SHARED_MANAGER)
    if kind == CRD:
        await wait_until_ready(context.client, {(kind, key): live}, context.progress)


async def preview_share(
    context: Context, obj: Json, namespace: str, update: bool
) -> tuple[Action, str, Json | None, Json | None] | None:
    """Returns what `share` would do: the action, its subject, and the object before and after.

    The context's client must be a dry-run client.
    """
    (kind, key), body = await _locate(context, obj, namespace)
    if not (live := await context.client.get(kind, key)):
        return "create", f"{kind.name} {key}", None, None
    after = await context.client.apply(kind, body, _SHARED_MANAGER) if update and not Owner.of(live) else live
    if not changed_fields(live, after):
        return None
    return "update", f"{kind.name} {key}", content_without_marks(live), content_without_marks(after)


async def run_to_end(context: Context, obj: Json, namespace: str) -> None:
    """Applies an object. For a Job or Pod it waits for success, and raises BadInput on failure."""
    place, body = await _locate(context, obj, namespace)
    kind, key = place
    live = await context.client.apply(kind, body, _SHARED_MANAGER)

    def check(seen: Mapping[Located, Json]) -> str | None:
        with located(f"{kind.name} {key} has failed"):
            current = seen.get(place)
            if not current and "ttlSecondsAfterFinished" not in live["spec"]:
                raise BadInput("it was deleted before it ended")
            unfinished = current and (why_not_ready(current) or current["status"].get("phase") == "Running")
        return f"waiting for {kind.name} {key} to end" if unfinished else None

    if (kind.group, kind.name) in (("batch", "Job"), ("", "Pod")):
        await wait_until(context.client, selections_for([place]), check, context.progress)
    elif kind == CRD:
        await wait_until_ready(context.client, {place: live}, context.progress)


async def discard(context: Context, obj: Json, namespace: str) -> None:
    place, _ = await _locate(context, obj, namespace)
    if terminating := await context.client.delete(*place):
        await wait_until_gone(context.client, {place: terminating["metadata"]["uid"]}, context.progress)


async def _locate(context: Context, obj: Json, namespace: str) -> tuple[Located, Json]:
    kind = await context.client.kind(obj["apiVersion"], obj["kind"])
    metadata = {name: value for name, value in obj["metadata"].items() if name != "namespace"}
    if kind.namespaced:
        metadata["namespace"] = obj["metadata"].get("namespace") or namespace
    body = obj | {"metadata": metadata}
    return (kind, key_of(body)), body
