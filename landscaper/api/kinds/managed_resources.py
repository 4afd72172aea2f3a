"""The part of an item's `providerStatus` in which the SDK lists the Kubernetes objects of the item."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice

from landscaper.api.meta.base import Json, Key, Kind, Model, utc_now

MOST_LISTED = 50
UNREADY = "unreadyResources"
DRIFTED = "driftedResources"
UNHEALTHY = "unhealthyResources"
LEFT_OUT = "leftOutResources"
PODS = "resourcePods"
DIFFERENCES = "resourceDifferences"
DETAILS = PODS, DIFFERENCES
"""These are only for people. No decision may depend on them, since their change requeues nothing."""


class ResourceReference(Model):
    api_version: str
    kind: str
    namespace: str = ""
    name: str


class ManagedResource(Model):
    resource: ResourceReference


class ResourceNames(Model):
    api_version: str
    kind: str
    namespace: str = ""
    names: tuple[str, ...]


class UnhealthyResource(ManagedResource):
    health: str
    message: str = ""
    missing: bool = False


class PodSummary(Model):
    name: str
    ready: int
    """How many of its containers are."""
    containers: int
    reason: str
    """Such as Running or CrashLoopBackOff."""
    restarts: int = 0
    exit_code: int | None = None
    """That of the last container to end."""


class ResourcePods(ManagedResource):
    time: datetime
    """When the deployer has seen this."""
    count: int = 0
    pods: tuple[PodSummary, ...] = ()
    """Some of the workload's pods, with those that are not ready first."""


class FieldDifference(Model):
    """A value is JSON, or *** if it is withheld. It is absent if the field has none."""

    path: str
    wanted: str | None = None
    found: str | None = None


class ResourceDifference(ManagedResource):
    time: datetime
    """When the deployer has seen this."""
    missing: bool = False
    count: int = 0
    fields: tuple[FieldDifference, ...] = ()


class ManagedResources(Model):
    managed_resources: tuple[ManagedResource, ...] = ()
    more_resources: tuple[ResourceNames, ...] = ()
    """Those after the first 50, in a form that takes less room."""
    managed_resource_count: int = 0
    dropped_resources: tuple[ResourceReference, ...] = ()
    """Those that the item no longer wants, and has yet to prune."""
    unready_resources: tuple[ResourceReference, ...] = ()
    """What the job is waiting for, or was waiting for when it failed."""
    drifted_resources: tuple[ResourceReference, ...] = ()
    unhealthy_resources: tuple[UnhealthyResource, ...] = ()
    """The objects that keep the item from being Healthy, worst first. They stay while it is Unknown."""
    left_out_resources: tuple[ResourceReference, ...] | None = None
    """It is set if the job has failed only for some roots, and has applied all objects but these."""
    resource_pods: tuple[ResourcePods, ...] = ()
    resource_differences: tuple[ResourceDifference, ...] = ()


def reference_to(kind: Kind, key: Key) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name} | key._asdict()


def with_entries(provider_status: Json | None, field: str, entries: list[Json]) -> Json | None:
    """Returns the status with the entries under the field. An empty list is left out."""
    others = {name: value for name, value in (provider_status or {}).items() if name != field}
    return others | {field: entries} if entries else provider_status and others


def with_listed(provider_status: Json | None, field: str, places: Iterable[tuple[Kind, Key]]) -> Json | None:
    """Returns the status with the objects under UNREADY or DRIFTED."""
    listed = [reference_to(*place) for place in islice(places, MOST_LISTED)]
    return with_entries(provider_status, field, listed)


def dated(entries: Iterable[Json], before: list[Json]) -> list[Json]:
    """Adds the time to entries of DETAILS. An unchanged one keeps its time, so that it needs no write."""
    now = utc_now().isoformat()
    return [
        next((old for old in before if old == entry | {"time": old["time"]}), entry | {"time": now})
        for entry in entries
    ]


def details_in(provider_status: Mapping[str, list[Json]] | None, field: str) -> list[Json]:
    return (provider_status or {}).get(field, [])
