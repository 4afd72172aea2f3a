"""Lists the objects that an item has deployed, with what is known of their readiness and drift."""

from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError

from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.managed_resources import ManagedResources, ResourceReference
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.apply.health.judge import is_ready
from landscaper.apply.model.desired import Owner
from landscaper.base.tasks import concurrently
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError

_MOST_READ = 50
_WORKLOAD_GROUPS = ("apps/", "batch/")


@dataclass(frozen=True)
class Deployed:
    item: Key
    reference: ResourceReference
    ready: bool | None
    drifted: bool
    is_live: bool = False
    """Whether `ready` was read just now. If not, it is what the item's last job has seen."""


def reported_objects(item: DeployItem) -> tuple[list[Deployed], int]:
    """Returns the objects that the status names, those with a problem first, and the number of all."""
    try:
        status = ManagedResources.model_validate(item.status.provider_status or {})
    except ValidationError:
        return [], 0  # Another deployer may give these fields a shape of its own.
    unready, drifted = status.unready_resources, status.drifted_resources
    others_ready = True if item.status.phase == Phase.SUCCEEDED else None
    named = dict.fromkeys([*unready, *drifted, *(one.resource for one in status.managed_resources)])
    found = [
        Deployed(item.key, one, False if one in unready else others_ready, one in drifted) for one in named
    ]
    return found, max(status.managed_resource_count, len(found))


async def with_live_readiness(client: Client, objects: list[Deployed]) -> dict[Deployed, Deployed]:
    """Reads some of the objects again, workloads first. It finds only those in the client's own cluster."""

    async def read(deployed: Deployed) -> Deployed:
        reference = deployed.reference
        with suppress(ApiError):
            kind = await client.kind(reference.api_version, reference.kind)
            live = kind != Secret.kind and await client.get(kind, Key(reference.namespace, reference.name))
            # An object of that name without the item's mark is another one than that in the Target's cluster.
            if live and Owner.of(live) == Owner(deployed.item):
                return replace(deployed, ready=is_ready(live), is_live=True)
        return deployed

    ranked = sorted(objects, key=lambda one: not one.reference.api_version.startswith(_WORKLOAD_GROUPS))
    chosen = ranked[:_MOST_READ]
    return dict(zip(chosen, await concurrently(read, chosen), strict=True))
