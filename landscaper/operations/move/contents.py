"""Lists the objects that belong to a landscape, including the Secrets and ConfigMaps that they refer to."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from landscaper.api import names
from landscaper.api.builtin import ConfigMap, Secret, content_of
from landscaper.api.kinds.data import ComponentVersionOverwrites, Context, DataObject, ExportGrant, Target
from landscaper.api.kinds.deployitem import CONFIG_KEY, DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.notification import Notification
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.errors import BadInput
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import NotFound
from landscaper.runtime.crds import NOT_INSTALLED

_RECONCILED = (TargetSync, Fleet, Module, Installation, DeployItem)
_INPUTS = (ConfigMap, Secret, Context, ComponentVersionOverwrites, Source, DataObject, Target, ExportGrant)
KINDS: dict[str, Kind] = {model.kind.name: model.kind for model in (*_INPUTS, *_RECONCILED, Notification)}
_RECONCILED_NAMES = [model.kind.name for model in _RECONCILED]
_ORDER = list(KINDS)

_OWN_LABELS = {names.INSTALLATION, names.ITEM, names.FLEET, names.TARGET_SYNC}
_REFERENCE = re.compile(r"(secret|configmap)ref(erence)?$|registrypullsecrets|ocmconfig", re.IGNORECASE)


async def contents_of(client: Client, namespace: str) -> list[Json]:
    """Returns the objects in creation order. All kinds are read at one resource version, for consistency."""
    same_version: dict[str, str] = {}
    found: list[Json] = []
    try:
        for kind in KINDS.values():
            async for page in client.pages(kind, namespace, same_version):
                found += page["items"]
                same_version = {
                    "resourceVersion": page["metadata"]["resourceVersion"],
                    "resourceVersionMatch": "Exact",
                }
    except NotFound:
        raise BadInput(NOT_INSTALLED) from None
    ours = [obj for obj in found if is_ours(obj) and not obj.get("spec", {}).get("dryRun")]
    referred = {Key(key_of(obj).namespace, name) for obj in ours for name in _references(_readable(obj))}
    wanted = ours + [
        obj for obj in found if obj["apiVersion"] == "v1" and not is_ours(obj) and key_of(obj) in referred
    ]
    return sorted(wanted, key=rank_of)


def rank_of(obj: Json) -> tuple[int, int]:
    """Returns a sort key that puts owners before what they own."""
    depth = annotations_of(obj).get(names.PATH, "").count("/") if obj["kind"] == Installation.kind.name else 0
    return _ORDER.index(obj["kind"]), depth


def annotations_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def labels_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def is_ours(obj: Json) -> bool:
    """Returns whether Landscaper owns the object. A user's Secret or ConfigMap may have other users too."""
    return obj["apiVersion"] == names.API_VERSION or not _OWN_LABELS.isdisjoint(labels_of(obj))


def acts_by_itself(obj: Json) -> bool:
    """Returns whether the object is reconciled and has no parent. Pausing it pauses all that it owns."""
    owned = not {names.PARENT, names.INSTALLATION}.isdisjoint(labels_of(obj))
    return obj["kind"] in _RECONCILED_NAMES and not owned


def described(obj: Json) -> str:
    return f"{obj['kind']} {key_of(obj)}"


def _readable(obj: Json) -> Any:
    with suppress(KeyError, ValueError):
        return orjson.loads(content_of(obj)[CONFIG_KEY]) if obj["kind"] == Secret.kind.name else obj
    return None


def _references(value: Any) -> Iterator[str]:
    """Yields the names of the Secrets and ConfigMaps that a value refers to.

    References are recognized by their field names, which also works in the configuration of any deployer.
    """
    for field, inner in value.items() if isinstance(value, dict) else ():
        for one in inner if isinstance(inner, list) else [inner]:
            if isinstance(one, dict) and isinstance(one.get("name"), str) and _REFERENCE.search(field):
                yield one["name"]
            # A manifest refers to objects in its target cluster, which are not moved.
            yield from _references(one) if field != "manifest" else ()
