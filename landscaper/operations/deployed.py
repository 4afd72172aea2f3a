"""Lists the objects that an item has deployed, with their health, their pods and their drift.

It reads only statuses, so it needs no Target's credentials. What a status does not vouch for is Unknown.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.managed_resources import (
    MOST_LISTED,
    ManagedResources,
    ResourceDifference,
    ResourcePods,
    ResourceReference,
)
from landscaper.api.meta.base import Json, Kind
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.health import HealthState
from landscaper.api.meta.status import Phase
from landscaper.apply.health.judge import has_health
from landscaper.base.errors import BadInput
from landscaper.describe.hierarchy import Subject, applied_by, items_below, path_of, shown_as
from landscaper.describe.states import health_of, message_of
from landscaper.driver.cache import read_landscape
from landscaper.engine.core.landscape import View
from landscaper.kube.client import Client
from landscaper.operations.lookup import item_at, named_objects, namespace_to_load, typed_keys


class Place(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str


class Deployed(NamedTuple):
    place: Place
    health: str
    """It is empty if nobody judges the object."""
    message: str
    is_missing: bool
    is_last_known: bool
    """Whether the trouble is from before the deployer has lost sight of the object."""
    is_dropped: bool
    is_drifted: bool
    difference: ResourceDifference | None
    pods: ResourcePods | None

    @property
    def needs_no_health(self) -> bool:
        """Whether it is Healthy only because nothing is asked of its kind, or of a Job that has ended."""
        kind = Kind(self.place.api_version, self.place.kind, "")
        return self.health == HealthState.HEALTHY and (
            not has_health(kind) or (kind.group, kind.name) == ("batch", "Job")
        )


@dataclass
class DeployedObjects:
    """What the status of one item says. An item may have thousands of objects, so each is made on demand."""

    item: DeployItem

    def __post_init__(self) -> None:
        try:
            listed = ManagedResources.model_validate(self.item.status.provider_status or {})
        except ValidationError:
            listed = ManagedResources()  # Another deployer may give these fields a shape of its own.
        self._listed = listed
        self._unhealthy = {_place(one.resource): one for one in listed.unhealthy_resources}
        self._unready = dict.fromkeys(map(_place, listed.unready_resources))
        self._drifted = dict.fromkeys(map(_place, listed.drifted_resources))
        self._dropped = set(map(_place, listed.dropped_resources))
        self._differences = {_place(one.resource): one for one in listed.resource_differences}
        self._pods = {_place(one.resource): one for one in listed.resource_pods}

    @cached_property
    def places(self) -> list[Place]:
        """Those with a problem come first, and then the workloads."""
        first = [_place(one.resource) for one in self._listed.managed_resources]
        more = [
            Place(group.api_version, group.kind, group.namespace, name)
            for group in self._listed.more_resources
            for name in group.names
        ]
        return list(
            dict.fromkeys([*self._unhealthy, *self._unready, *self._drifted, *self._pods, *first, *more])
        )

    @property
    def unnamed(self) -> int:
        """How many objects the status has no room for."""
        return max(self._listed.managed_resource_count - len(self.places), 0)

    @cached_property
    def is_compared(self) -> bool:
        """False if it is known that drift in an object would not be listed now."""
        item, status = self.item, self.item.status
        is_held = item.flag(names.PAUSED) or item.flag(names.HOLD_REPAIR) or item.deleting
        is_exempt = (
            names.HOOK in item.metadata.annotations or (item.spec.config or {}).get("drift") == "ignore"
        )
        is_idle = status.phase == Phase.SUCCEEDED and not (status.job_open or status.job_wanted)
        can_tell = status.reason != Reason.DRIFT_UNKNOWN and len(self._drifted) < MOST_LISTED
        return is_idle and can_tell and not (is_held or is_exempt)

    @cached_property
    def _is_watched(self) -> bool:
        status, health = self.item.status, health_of(self.item)
        is_idle = not (status.job_open or self.item.flag(names.PAUSED))
        return health is not None and health.state != HealthState.UNKNOWN and is_idle

    @cached_property
    def _others_are_healthy(self) -> bool:
        """A job that has failed while it applied may have left out any object."""
        status = self.item.status
        has_applied_all = status.phase == Phase.SUCCEEDED or status.awaits_readiness
        names_all_trouble = 0 < len(self._unhealthy) < MOST_LISTED
        is_healthy = status.health is not None and status.health.state == HealthState.HEALTHY
        return self._is_watched and has_applied_all and (is_healthy or names_all_trouble)

    def at(self, place: Place) -> Deployed:
        problem, difference = self._unhealthy.get(place), self._differences.get(place)
        is_missing = bool(problem and problem.missing) or bool(difference and difference.missing)
        health, message = self._health_at(place, is_missing)
        return Deployed(
            place,
            health,
            message,
            is_missing,
            is_last_known=bool(problem or is_missing)
            and bool(self.item.status.health)
            and not self._is_watched,
            is_dropped=place in self._dropped,
            is_drifted=place in self._drifted,
            difference=difference,
            pods=None if is_missing else self._pods.get(place),
        )

    def _health_at(self, place: Place, is_missing: bool) -> tuple[str, str]:
        if problem := self._unhealthy.get(place):
            return problem.health, problem.message
        if is_missing:
            return HealthState.DEGRADED, "it does not exist"
        if place in self._dropped:
            return "", ""
        if self._others_are_healthy:
            return HealthState.HEALTHY, ""
        if place in self._unready:
            return HealthState.PROGRESSING if self.item.status.job_open else HealthState.DEGRADED, ""
        is_judged = self.item.status.health or self.item.status.phase != Phase.SUCCEEDED
        return HealthState.UNKNOWN if is_judged else "", ""


def _place(reference: ResourceReference) -> Place:
    return Place(reference.api_version, reference.kind, reference.namespace, reference.name)


async def health_of_objects(client: Client, name: str) -> tuple[list[Json], int]:
    """Returns a row for each object below the named one, and the number of objects that no status lists."""
    item = await item_at(client, name)
    named = [] if item else await named_objects(client, [name])
    namespace = await namespace_to_load(client, client.connection.namespace, typed_keys(named))
    landscape = await read_landscape(client, namespace, statuses_only=True)
    if not item and DeployItem in landscape.forbidden:
        raise BadInput(
            "your user may not list deployitems, which report the health; ask for landscaper-viewer"
        )
    view = View(landscape, {})
    tops = [*named, *(applied for top in named for applied in applied_by(view, top))]
    rows, unlisted = list[Json](), 0
    for one in [item] if item else [below for top in tops for below in items_below(view, top)]:
        objects = DeployedObjects(one)
        rows += [{"item": path_of(view, one)} | row for row in _rows(objects, shown_as(view, one))]
        unlisted += objects.unnamed
    order: list[str] = list(HealthState)
    return sorted(rows, key=lambda row: order.index(row["health"]) if row["health"] in order else 0), unlisted


def _rows(objects: DeployedObjects, shown: Subject) -> Iterator[Json]:
    """The item has a row of its own if none of its objects shows its health."""
    item, health = objects.item, objects.item.status.health
    wanted = [one for one in map(objects.at, objects.places) if not one.is_dropped]
    if health and not any(one.health == health.state for one in wanted):
        place = {"kind": shown.kind.name, **shown.key._asdict()}
        yield place | {"health": health.state, "message": health.message}
    for one in wanted:
        state = one.health or HealthState.UNKNOWN
        is_unwell = state in (HealthState.PROGRESSING, HealthState.DEGRADED)
        message = one.message or (message_of(item) if is_unwell else "")
        row: Json = {"kind": one.place.kind, "namespace": one.place.namespace, "name": one.place.name}
        row |= {
            "health": str(state),
            "message": f"when last seen, {message}" if one.is_last_known else message,
        }
        details = {
            "missing": one.is_missing,
            "pods": one.pods and [pod.model_dump(by_alias=True) for pod in one.pods.pods],
            "differences": one.difference and [field.to_json() for field in one.difference.fields],
        }
        yield row | {name: value for name, value in details.items() if value}
