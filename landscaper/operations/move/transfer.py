"""Creates paused copies of a landscape's objects in one cluster, and removes the originals from another."""

from itertools import groupby
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import NAMESPACE
from landscaper.api.kinds.data import Context
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput, listed_briefly
from landscaper.base.tasks import concurrently
from landscaper.jobs.job_log import logs_key
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import Conflict, NotFound
from landscaper.kube.secrets import SecretStore
from landscaper.operations.move.contents import (
    KINDS,
    acts_by_itself,
    annotations_of,
    described,
    is_ours,
    labels_of,
    rank_of,
)
from landscaper.operations.move.pause import is_part_of, paused_for
from landscaper.sdk import TerraformState

_GENERATIONS = ("observedGeneration", "generation", "resolvedGeneration")
_TERRAFORM = names.qualified_type("terraform")
_Present = dict[tuple[str, Key], Json]


async def present_in(client: Client, objects: list[Json], move: str) -> _Present:
    """Returns what the destination already has. It raises BadInput if another object has a needed name."""
    places = {(obj["kind"], key_of(obj).namespace) for obj in objects}
    listings = await concurrently(lambda place: client.list_all(KINDS[place[0]], place[1]), places)
    present = {(obj["kind"], key_of(obj)): obj for listing in listings for obj in listing}

    def clashes(obj: Json, other: Json) -> bool:
        if acts_by_itself(obj):
            return not is_part_of(move, other)
        # Either controller may have made an empty default Context.
        is_default = obj["kind"] == Context.kind.name and not (_content(obj) and _content(other))
        return _content(obj) != _content(other) and not is_default

    if taken := [
        described(obj)
        for obj in objects
        if (other := present.get((obj["kind"], key_of(obj)))) and clashes(obj, other)
    ]:
        raise BadInput(f"the destination has other objects of these names: {listed_briefly(taken)}")
    return present


async def create_paused(client: Client, objects: list[Json], move: str) -> None:
    present = await present_in(client, objects, move)
    for namespace in {key_of(obj).namespace for obj in objects}:
        if not await client.get(NAMESPACE, Key("", namespace)):
            await client.create(NAMESPACE, {"metadata": {"name": namespace}})

    async def create(obj: Json) -> None:
        kind, key = KINDS[obj["kind"]], key_of(obj)
        if not (stored := present.get((kind.name, key))) or (kind == Context.kind and _content(obj)):
            stored = await (client.apply if kind == Context.kind else client.create)(
                kind, _copy(obj, present, move)
            )
            present[kind.name, key] = stored
        if "status" in obj:
            status = _renumbered(
                obj["status"], obj["metadata"]["generation"], stored["metadata"]["generation"]
            )
            await client.patch(kind, key, [{"op": "add", "path": "/status", "value": status}], "status")

    # These Secrets are created last, because their owner references need the new UIDs of their items.
    owned_secrets = [obj for obj in objects if obj["apiVersion"] == "v1" and _owners(obj)]
    others = (obj for obj in objects if obj["apiVersion"] != "v1" or not _owners(obj))
    for _, rank in groupby(others, rank_of):
        await concurrently(create, rank)
    await concurrently(create, owned_secrets)


async def remove(client: Client, objects: list[Json]) -> None:
    """Deletes the objects without an uninstall. Top-level objects go last, as they keep the rest paused."""

    async def drop(obj: Json) -> None:
        kind, key, held = KINDS[obj["kind"]], key_of(obj), obj["metadata"].get("finalizers") or []
        try:
            if kept := set(held) & set(names.OUR_FINALIZERS):
                await client.patch(
                    kind, key, {"metadata": {"finalizers": [one for one in held if one not in kept]}}
                )
            await client.delete(kind, key, obj["metadata"]["uid"])
        except (NotFound, Conflict):
            # A conflict is harmless only if another object has taken the name.
            if (live := await client.get(kind, key)) and live["metadata"]["uid"] == obj["metadata"]["uid"]:
                raise

    # The locks go first, because a second attempt finds them only through their items.
    items = [key_of(obj) for obj in objects if _is_terraform_item(obj)]
    await concurrently(lambda item: TerraformState(client, item).discard_lock(), items)
    # The garbage collector overlooks the end of an owner that is moved back while its watch is broken.
    logs = [logs_key(key_of(obj)) for obj in objects if obj["kind"] == DeployItem.kind.name]
    await concurrently(lambda key: SecretStore(client, key.namespace).delete(key.name), logs)
    ours = sorted(filter(is_ours, objects), key=rank_of, reverse=True)
    for group in ([obj for obj in ours if not acts_by_itself(obj)], filter(acts_by_itself, ours)):
        for _, rank in groupby(group, rank_of):
            await concurrently(drop, rank)


def _is_terraform_item(obj: Json) -> bool:
    return (obj["kind"], obj.get("spec", {}).get("type")) == (DeployItem.kind.name, _TERRAFORM)


def _content(obj: Json) -> Json:
    return {
        field: value
        for field, value in obj.items()
        if field not in ("apiVersion", "kind", "metadata", "status")
    }


def _owners(obj: Json) -> list[Json]:
    return [
        owner
        for owner in obj["metadata"].get("ownerReferences") or ()
        if owner["apiVersion"] == names.API_VERSION
    ]


def _copy(obj: Json, present: _Present, move: str) -> Json:
    # Only the approver may write their own name.
    annotations = {name: value for name, value in annotations_of(obj).items() if name != names.APPROVED_BY}
    key = key_of(obj)
    if acts_by_itself(obj):
        annotations = annotations | paused_for(move, obj)
    elif obj["kind"] == DeployItem.kind.name:
        annotations = annotations | {names.PAUSED: "true"}
    owners = [
        reference | {"uid": owner["metadata"]["uid"]}
        for reference in _owners(obj)
        if (owner := present.get((reference["kind"], Key(key.namespace, reference["name"]))))
    ]
    metadata = key._asdict() | {
        "labels": labels_of(obj),
        "annotations": annotations,
        "finalizers": [one for one in obj["metadata"].get("finalizers") or () if one in names.OUR_FINALIZERS],
        "ownerReferences": owners,
    }
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata} | _content(obj)


def _renumbered(status: Any, old: int, new: int) -> Any:
    """Translates the generations in a status, since they start again in the destination.

    An observed generation that was current stays current, and any other becomes 0.
    """
    if isinstance(status, list):
        return [_renumbered(one, old, new) for one in status]
    if not isinstance(status, dict):
        return status
    return {
        field: (new if value == old else 0)
        if field in _GENERATIONS and isinstance(value, int)
        else value
        if field == "providerStatus"
        else _renumbered(value, old, new)
        for field, value in status.items()
    }
