"""A deployer for a cluster in memory, which takes the SDK's steps one at a time.

It picks a job up, does the work, and reports. The controller may act between any two of these steps, and does
not hear of a deferred pickup.
"""

from dataclasses import dataclass

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployerInfo, DeployItem, InventorySummary
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine.core.writes import Create, SetStatus, finalize_and_delete, remove_finalizers
from landscaper.engine.installation.parts.jobs import DELETE_GOAL, goal_of


@dataclass
class _Job:
    item: DeployItem
    has_worked: bool = False


class SimulatedDeployer:
    def __init__(self, cluster, finish, defers_pickup=True):
        """`finish` reports the end of a job that applies an item."""
        self.cluster, self._finish = cluster, finish
        self.defers_pickup = defers_pickup
        """If not, it is like a deployer for Gardener Landscaper: it sees no annotation and no interrupt."""
        self.deployed = {}
        """By the key of each item that has objects in the target cluster: the config that they are from."""
        self.unreported_jobs = 0
        self._running = {}

    def ready(self):
        """Returns the keys of the items for which there is a step to take."""
        with_jobs = self.cluster.landscape.stores[DeployItem].lookup(("job open",))
        due = [item.key for item in with_jobs if self.defers_pickup or not item.status.job_annotated]
        return sorted({*due, *self._running})

    def report_late_pickups(self):
        """Keeps the deployer's promise to report a pickup in time. Call it whenever the clock has moved."""
        for key, job in self._running.items():
            item = self._get(DeployItem, key)
            if _is_open(job, item) and not item.status.picked_up:
                self._report_pickup_if_due(item)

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
            if _is_open(job, item):
                self._report(item)

    def _pick_up(self, item):
        self._running[item.key] = _Job(item)
        self.unreported_jobs += bool(item.status.time_to_report(self.cluster.now))
        self._report_pickup_if_due(item)

    def _report_pickup_if_due(self, item):
        if not item.status.time_to_report(self.cluster.now):
            self.cluster.write(SetStatus(item, self._picked_up(item)))

    def _work(self, item):
        key = Key(item.key.namespace, names.part_name(item.name, "deployer-state"))
        state = self._get(Secret, key)
        if goal_of(item) == DELETE_GOAL:
            self.deployed.pop(item.key, None)
            writes = finalize_and_delete(state) if state else []
        else:
            self.deployed[item.key] = item.spec.config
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
            deployer=DeployerInfo(
                name="simulated", identity="it", version="1", defers_pickup=self.defers_pickup
            ),
            interruptible=self.defers_pickup,
            last_reconcile_time=self.cluster.now,
        )

    def _get(self, model, key):
        return self.cluster.landscape.stores[model].objects.get(key)


def holds_data(item):
    return item.short_name == "first1"


def _is_open(job, item):
    same_item = item and item.metadata.uid == job.item.metadata.uid
    return same_item and item.status.job_open and item.status.job_id == job.item.status.job_id
