"""A deployer for a cluster in memory, which takes the SDK's steps one at a time.

It picks a job up, does the work, and reports. The controller may act between any two of these steps, and does
not hear of the pickup of a job that came in an annotation.
"""

from dataclasses import dataclass

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployerInfo, DeployItem, InventorySummary
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine.core.writes import Create, SetStatus, finalize_and_delete, remove_finalizers
from landscaper.engine.installation.parts.jobs import DELETE_GOAL, goal_of

_IDENTITY = DeployerInfo(name="simulated", identity="it", version="1", defers_pickup=True)


@dataclass
class _Job:
    item: DeployItem
    has_worked: bool = False


class SimulatedDeployer:
    def __init__(self, cluster, finish):
        """`finish` reports the end of a job that applies an item."""
        self.cluster, self._finish = cluster, finish
        self.deployed = set()
        """The keys of the items that have objects in the target cluster."""
        self.unreported_jobs = 0
        self._running = {}

    def ready(self):
        """Returns the keys of the items for which there is a step to take."""
        due = self.cluster.landscape.stores[DeployItem].keys(("job open",))
        return sorted({*due, *self._running})

    def step(self, key):
        item, job = self._get(DeployItem, key), self._running.get(key)
        if not job:
            self._pick_up(item)
        elif not job.has_worked:
            # Its requests are under way, whatever has become of the item.
            self._work(job.item)
            job.has_worked = True
        else:
            del self._running[key]
            if item and item.status.job_open and _job_of(item) == _job_of(job.item):
                self._report(item)

    def _pick_up(self, item):
        self._running[item.key] = _Job(item)
        if item.status.job_annotated:
            self.unreported_jobs += 1
        else:
            self.cluster.write(SetStatus(item, self._picked_up(item)))

    def _work(self, item):
        key = Key(item.key.namespace, names.part_name(item.name, "deployer-state"))
        state = self._get(Secret, key)
        if goal_of(item) == DELETE_GOAL:
            self.deployed.discard(item.key)
            writes = finalize_and_delete(state) if state else []
        else:
            self.deployed.add(item.key)
            metadata = {"labels": {names.ITEM: item.name}, "finalizers": [names.SECRET_FINALIZER]}
            writes = [] if state else [Create(Secret, key, {"data": {}}, metadata)]
        for write in writes:
            self.cluster.write(write)

    def _report(self, item):
        if goal_of(item) == DELETE_GOAL:
            self.cluster.write(*remove_finalizers(item))
            return
        inventory = InventorySummary(job_id=item.status.job_id, stateless=not holds_data(item))
        self._finish(item.replace(status=self._picked_up(item).replace(inventory=inventory)))

    def _picked_up(self, item):
        return item.status.replace(
            phase=Phase.DELETING if item.deleting else Phase.PROGRESSING,
            deployer=_IDENTITY,
            interruptible=True,
            last_reconcile_time=self.cluster.now,
        )

    def _get(self, model, key):
        return self.cluster.landscape.stores[model].objects.get(key)


def holds_data(item):
    return item.short_name == "first1"


def _job_of(item):
    return item.metadata.uid, item.status.job_id
