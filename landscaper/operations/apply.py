"""Applies the objects from files to the cluster, for `apply` and `up`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import structlog

from landscaper.api import names
from landscaper.api.builtin import CRD, ConfigMap
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Kind, utc_now
from landscaper.apply.model.desired import with_namespace
from landscaper.apply.operations.restore import can_make_way, make_way
from landscaper.apply.wait.readiness import wait_until_ready
from landscaper.base.advice import command
from landscaper.base.errors import BadInput
from landscaper.base.imports import lazy_module
from landscaper.base.tasks import concurrently
from landscaper.engine.core.landscape import TOP_LEVEL_KINDS
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, UnknownKind
from landscaper.operations.console import Console
from landscaper.operations.files.objects import Loaded
from landscaper.runtime.crds import NOT_INSTALLED
from landscaper.runtime.watch import Located

if TYPE_CHECKING:
    from landscaper.operations.files import part_checks
else:
    part_checks = lazy_module("landscaper.operations.files.part_checks")

log = structlog.get_logger()

MANAGER = "landscaper-cli"

_LONGEST_APPLY = timedelta(minutes=5)
_LONGEST_RESTORE = timedelta(minutes=2)
_STAGES = {"Namespace": 0, CRD.name: 0, **{model.kind.name: 2 for model in TOP_LEVEL_KINDS}}


async def apply_files(client: Client, console: Console, loaded: list[Loaded]) -> list[Located]:
    """Applies the objects, and returns their kinds and keys.

    Installations go last, so that they do not start on the old values of what they import. Objects that the
    webhook refuses are retried as long as others succeed, because one may depend on another.
    """
    if any(given.has_parts for given in loaded):
        await part_checks.refuse_wrong_parts(client, loaded)
    applied: list[Located] = []
    async with _without_pruning(client, loaded, applied):
        await _apply_in_stages(client, console, loaded, applied)
    return applied


@asynccontextmanager
async def _without_pruning(
    client: Client, loaded: list[Loaded], applied: list[Located]
) -> AsyncIterator[None]:
    """Keeps a root from pruning an object before the root that takes it over has been written.

    If the files are applied only in part, the marker stays until it expires, which leaves time for a fix.
    """
    namespaces = {
        given.obj["metadata"].get("namespace") or client.connection.namespace
        for given in loaded
        if len(loaded) > 1 and _STAGES.get(given.obj["kind"]) == 2
    }
    markers = await concurrently(partial(_create_marker, client), sorted(namespaces))
    finished = False
    try:
        yield
        finished = True
    finally:
        for marker in filter(None, markers if finished or not applied else ()):
            # The version spares a marker that another `apply` has renewed since.
            with suppress(ApiError):
                version = marker["metadata"]["resourceVersion"]
                await client.delete(ConfigMap.kind, key_of(marker), version=version)


async def _create_marker(client: Client, namespace: str) -> Json | None:
    """Returns None if the namespace does not exist yet, or the user may not write ConfigMaps."""
    annotations = {names.EXPIRES: (utc_now() + _LONGEST_APPLY).isoformat()}
    marker = ConfigMap.manifest(Key(namespace, names.APPLY_MARKER), {"annotations": annotations})
    with suppress(ApiError):
        return await client.apply(ConfigMap.kind, marker, MANAGER)
    return None


async def _apply_in_stages(
    client: Client, console: Console, loaded: list[Loaded], applied: list[Located]
) -> None:
    while True:
        refused: list[tuple[Loaded, str]] = []
        for stage in range(3):
            due = [given for given in loaded if _STAGES.get(given.obj["kind"], 1) == stage]
            for given, result in zip(
                due, await concurrently(partial(_apply_one, client, console), due), strict=True
            ):
                if isinstance(result, str):
                    refused.append((given, result))
                else:
                    applied.append(result)
        if not refused:
            return
        if len(refused) == len(loaded):
            raise BadInput("\n".join(f"{given.place}: {why}" for given, why in refused))
        loaded = [given for given, _ in refused]


def is_refusal(error: ApiError) -> bool:
    """Returns whether Landscaper's own webhook has refused the request."""
    return error.reason == names.REFUSED


def refusal_text(error: ApiError) -> str:
    return "\n".join(cause.message for cause in error.causes)


async def _restore(client: Client, console: Console, kind: Kind, obj: Json, live: Json) -> Json:
    subject = f"{kind.name.lower()}/{key_of(live).name}"
    console.note(f"{subject} is being deleted; undoing that")
    try:
        async with asyncio.timeout(_LONGEST_RESTORE.total_seconds()):
            await make_way(client, kind, live, lambda _: None)
    except TimeoutError:
        why = command(key_of(live).namespace, "explain", subject)
        raise BadInput(
            f"{subject} has not made way yet; see why with {why}, and then apply it again"
        ) from None
    return await client.apply(kind, obj, MANAGER)


async def _apply_one(client: Client, console: Console, given: Loaded) -> Located | str:
    """Returns the applied object's kind and key, or the webhook's reason for refusing it."""
    try:
        kind, obj = await with_namespace(client, given.obj, client.connection.namespace)
        live = await client.apply(kind, obj, MANAGER)
        if can_make_way(kind, live):
            live = await _restore(client, console, kind, obj, live)
    except ApiError as error:
        if is_refusal(error):
            return refusal_text(error)
        ours = isinstance(error, UnknownKind) and given.obj["apiVersion"] == names.API_VERSION
        raise BadInput(NOT_INSTALLED if ours else f"{given.place}: {error}") from None
    key = key_of(live)
    if "deletionTimestamp" in live["metadata"]:
        raise BadInput(
            f'the {kind.name} "{key.name}" is being deleted, which cannot be undone; apply it '
            f"again once it is gone"
        )
    if kind == CRD:
        await wait_until_ready(client, {(kind, key): live}, lambda _: None)
    console.say(f"{kind.name.lower()}/{key.name} applied")
    if kind == Installation.kind and live["spec"].get("revision") != obj["spec"].get("revision"):
        log.warning(
            f"{key.name} stays on revision {live['spec']['revision']}; "
            f"to follow this spec, run: {command(key.namespace, 'rollback', key.name, '--unpin')}"
        )
    return kind, key
