"""The core controller's Prometheus metrics. A label holds an object's name only if the operator asks."""

from collections import Counter as Tally
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, get_args

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet, WaveState
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Resource
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.health import HealthState
from landscaper.api.meta.status import Phase
from landscaper.describe.states import health_of
from landscaper.engine.core.landscape import Landscape
from landscaper.runtime.shards import Shard

RECONCILES = Counter("landscaper_reconciles", "Steps of the controller", ["kind", "result"])
RECONCILE_SECONDS = Histogram(
    "landscaper_reconcile_seconds", "Time of a step", buckets=(0.01, 0.05, 0.25, 1, 5, 30)
)
RUN_SECONDS = Histogram(
    "landscaper_run_seconds",
    "Time of a root Installation's run",
    ["phase"],
    buckets=(1, 5, 15, 60, 300, 900, 3600),
)

_OTHER = "Pending"


class ObjectCollector(Collector):
    """Counts the cached objects each time that the metrics are scraped."""

    def __init__(self, landscape: Landscape, shard: Shard, root_names: bool = False) -> None:
        self._root_names = root_names
        self._stores = landscape.stores
        self._is_own = lru_cache(4096)(shard.has)

    def _own(self, model: type[Resource]) -> list[Any]:
        return [obj for key, obj in self._stores[model].objects.items() if self._is_own(key.namespace)]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        objects = GaugeMetricFamily("landscaper_objects", "Objects by phase", labels=["kind", "phase"])
        for model in (Installation, DeployItem, Fleet, Module, Source, TargetSync):
            phases = Tally(obj.status.phase for obj in self._own(model))
            for phase in Phase:
                objects.add_metric([model.kind.name, phase], phases.pop(phase, 0))
            objects.add_metric([model.kind.name, _OTHER], phases.total())
        yield objects
        health = GaugeMetricFamily("landscaper_health", "Objects by health", labels=["kind", "state"])
        for model in (Installation, DeployItem, Fleet, Module):
            found = Tally(obj.status.health.state for obj in self._own(model) if obj.status.health)
            for health_state in HealthState:
                health.add_metric([model.kind.name, health_state], found[health_state])
        yield health
        roots = [obj.status for obj in self._own(Installation) if not obj.parent]
        fleets = [fleet.status for fleet in self._own(Fleet)]
        waiting = sum(bool(status.pending_approval) for status in (*roots, *fleets))
        yield GaugeMetricFamily(
            "landscaper_pending_approvals", "Roots and Fleets that wait for a person", waiting
        )
        drifted = sum(status.reason == Reason.DRIFTED for status in roots)
        yield GaugeMetricFamily("landscaper_drifted_installations", "Roots with drift that stays", drifted)
        waves = [wave for fleet in fleets for wave in fleet.waves]
        states = GaugeMetricFamily("landscaper_fleet_waves", "Waves by state", labels=["state"])
        for state in get_args(WaveState):
            states.add_metric([state], sum(wave.state == state for wave in waves))
        yield states
        members = GaugeMetricFamily("landscaper_fleet_members", "Members of Fleets", labels=["done"])
        done = sum(wave.done for wave in waves)
        members.add_metric(["true"], done)
        members.add_metric(["false"], sum(len(wave.members) for wave in waves) - done)
        yield members
        if self._root_names:
            yield from self._of_each_root()

    def _of_each_root(self) -> Iterator[GaugeMetricFamily]:
        # Prometheus gives every series the `namespace` of the pod, and would rename ours.
        labels = ["root_namespace", "kind", "name"]
        ready = GaugeMetricFamily("landscaper_root_ready", "Whether a root is Ready", labels=labels)
        health = GaugeMetricFamily(
            "landscaper_root_health", "The health of a root", labels=[*labels, "state"]
        )
        waiting = GaugeMetricFamily(
            "landscaper_root_waiting_for_approval", "Whether a root waits for a person", labels=labels
        )
        roots = [own for own in self._own(Installation) if not own.parent]
        modules = [module for module in self._own(Module) if not module.spec.dry_run]
        for root in (*roots, *self._own(Fleet), *modules):
            named, status = [root.key.namespace, root.kind.name, root.name], root.status
            is_current = status.observed_generation == root.metadata.generation and not root.deleting
            ready.add_metric(named, bool(is_current and status.ready and status.ready.status == "True"))
            if found := health_of(root):
                health.add_metric([*named, found.state], 1)
            # A Fleet or a Module has only the reason if one of its Installations asks.
            waiting.add_metric(
                named, bool(status.pending_approval) or status.reason == Reason.WAITING_FOR_APPROVAL
            )
        yield from (ready, health, waiting)
