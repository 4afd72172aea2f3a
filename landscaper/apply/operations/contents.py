"""Finds the objects that Kubernetes deletes together with a Namespace, a CRD or a StatefulSet."""

import re
from dataclasses import dataclass, field
from functools import partial

from landscaper.api.builtin import CLAIM, CRD, NAMESPACE
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.model.inventory import Identity
from landscaper.base.tasks import concurrently
from landscaper.base.values import map_at
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError

_EVENT_GROUPS = ("", "events.k8s.io")


@dataclass(frozen=True)
class Contents:
    objects: dict[Identity, Json] = field(default_factory=dict)
    """The objects, with their metadata only."""
    complete: bool = True
    """False if the credentials may not list every kind, or an aggregated API is down."""


async def contents_of(client: Client, kind: Kind, live: Json) -> Contents:
    if kind == NAMESPACE:
        kinds, discovered = await _namespaced_kinds(client)
        found = await concurrently(partial(_list, client, live["metadata"]["name"]), kinds)
        objects = {identity: obj for one in found for identity, obj in one.objects.items()}
        return Contents(objects, discovered and all(one.complete for one in found))
    if kind == CRD:
        return await _custom_objects(client, live["spec"])
    if deletes_claims(kind, live, "whenDeleted"):
        return await claims_of(client, live)
    return Contents()


def deletes_claims(kind: Kind, obj: Json, occasion: str) -> bool:
    """Whether the object is a StatefulSet whose retention policy is Delete for this occasion."""
    policy = map_at(obj, "spec", "persistentVolumeClaimRetentionPolicy")
    return (kind.group, kind.name) == ("apps", "StatefulSet") and policy.get(occasion) == "Delete"


async def claims_of(client: Client, stateful_set: Json) -> Contents:
    """Returns the claims of a StatefulSet. Their names are `<template>-<StatefulSet>-<ordinal>`."""
    namespace, name = key_of(stateful_set)
    templates = stateful_set["spec"].get("volumeClaimTemplates") or []
    prefixes = {f"{template['metadata'].get('name')}-{name}" for template in templates}
    listed = await _list(client, namespace, CLAIM) if prefixes else Contents()
    claims = {
        identity: obj
        for identity, obj in listed.objects.items()
        if (parts := re.fullmatch(r"(.*)-\d+", identity.name)) and parts[1] in prefixes
    }
    return Contents(claims, listed.complete)


async def _custom_objects(client: Client, spec: Json) -> Contents:
    # The stored version comes first, because it can be read without a conversion webhook.
    served = sorted((one for one in spec["versions"] if one["served"]), key=lambda one: not one["storage"])
    if not served:
        return Contents(complete=False)
    api_version = f"{spec['group']}/{served[0]['name']}"
    return await _list(client, "", Kind(api_version, spec["names"]["kind"], spec["names"]["plural"]))


async def _list(client: Client, namespace: str, kind: Kind) -> Contents:
    try:
        listed = [
            obj async for page in client.pages(kind, namespace, metadata_only=True) for obj in page["items"]
        ]
    except ApiError as error:
        if error.status not in (403, 404, 405):
            raise
        return Contents(complete=error.status != 403)
    return Contents({Identity(kind.group, kind.name, *key_of(obj)): obj for obj in listed})


async def _namespaced_kinds(client: Client) -> tuple[list[Kind], bool]:
    """Returns the kinds that go with a namespace, and whether every API group has answered."""

    async def kinds_in(api_version: str) -> list[Kind] | None:
        try:
            answer = await client.request("GET", "/api/v1" if api_version == "v1" else f"/apis/{api_version}")
        except ApiError as error:
            if error.status not in (403, 404, 503):
                raise
            return [] if error.status == 404 else None
        return [
            Kind(api_version, one["kind"], one["name"])
            for one in answer.get("resources") or []
            if one["namespaced"] and "/" not in one["name"] and {"list", "delete"} <= set(one["verbs"])
        ]

    groups = (await client.request("GET", "/apis"))["groups"]
    found = await concurrently(
        kinds_in, ["v1", *(one["groupVersion"] for g in groups for one in g["versions"])]
    )
    # A group lists its preferred version first, so in reverse that one wins.
    kinds = {(kind.group, kind.name): kind for listed in reversed(found) for kind in listed or ()}
    for group in _EVENT_GROUPS:
        kinds.pop((group, "Event"), None)
    return list(kinds.values()), None not in found
