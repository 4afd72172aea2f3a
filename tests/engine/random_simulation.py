"""Drives the engine through random graphs, edits, failures, restarts, delays and orders of events.

Every node exports all that it was given, so a model can say which inputs a run must see.
"""

import random
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from landscaper.api import names
from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.deployitem import DEFER_FOR, STORE_JOB_AFTER, DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.preview import DeployItemPreviewStatus
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.engine.core.writes import Create, SetStatus, annotate, written_object
from landscaper.engine.installation.parts.jobs import DELETE_GOAL, goal_of
from landscaper.engine.simulation.cluster import InMemoryCluster
from landscaper.formats.compression import unpacked
from tests.builders import blueprint, child, data_object, installation, item, target
from tests.engine.simulated_deployer import SimulatedDeployer, holds_data

STEP_LIMIT = 20_000


@dataclass
class Node:
    name: str
    needs: list[str]
    """Keys in its scope: of siblings, or of what the scope is given."""
    version: int = 0
    children: list["Node"] = field(default_factory=list)

    def files(self):
        given = {key: f"{{{{ imports.{key} }}}}" for key in self.needs}
        made = {each.name: f"{{{{ dataobjects.{each.name} }}}}" for each in self.children}
        first = item(f"first{self.version % 2}", values=given, version=self.version)
        return blueprint(
            item("second", depends_on=[first["name"]], version=self.version),
            first,
            imports=self.needs,
            exports={"out": {"version": self.version, "given": given, "made": made} | self.read()},
            subinstallations=[
                child(each.name, each.files(), **each.wired()) for each in reversed(self.children)
            ],
        )

    def read(self):
        """More to export, which the model does not know."""
        return {}

    def wired(self):
        return {"imports": {key: key for key in self.needs}, "exports": {"out": self.name}}

    def export(self, scope):
        given = {key: scope[key] for key in self.needs}
        inner = resolved(self.children, given)
        return {
            "version": self.version,
            "given": given,
            "made": {each.name: inner[each.name] for each in self.children},
        }


def resolved(nodes, given):
    scope = dict(given)
    for node in nodes:
        scope[node.name] = node.export(scope)
    return scope


def random_nodes(make, rng, prefix, keys, depth):
    nodes = []
    for number in range(rng.randint(1, 3) + 2 * (depth == 2)):
        known = [*keys, *(node.name for node in nodes)]
        node = make(f"{prefix}{number}", rng.sample(known, min(len(known), rng.randint(0, 2))))
        if depth and rng.random() < 0.3:
            node.children = random_nodes(make, rng, f"{node.name}c{rng.randint(0, 1)}", node.needs, depth - 1)
        nodes.append(node)
    return nodes


def previews(request):
    return [
        DeployItemPreviewStatus(phase="Succeeded", destroys=("a disk",) if holds_data(item) else ())
        for item in request.items
    ]


class Simulation:
    def __init__(self, seed, make=Node):
        self.rng = random.Random(seed)
        self.cluster = InMemoryCluster()
        self.cluster.respond_external = previews
        self.deployer = SimulatedDeployer(self.cluster, self.finish_job, defers_pickup=seed % 4 != 3)
        self.timers = {}
        """By subject: when it has asked to be reconciled again."""
        self.lost_phases = set()
        """The phases of the deferred statuses that restarts have lost."""
        self.restart_rate = 0.0
        self.sources = {"s0": 0, "s1": 0}
        self.roots = random_nodes(make, self.rng, "n", list(self.sources), 2)
        self.failure_rate = 0.0
        self.models = {}
        """By snapshot: the children that its run was rendered from, and what they are given."""

    def put(self, obj):
        self.cluster.put(obj | {"metadata": obj["metadata"] | {"namespace": "ns"}})

    def put_root(self, node):
        self.put(installation(node.name, node.files(), **node.wired()))

    def create_all(self):
        objects = [
            target("cluster", {"kubeconfig": "x"}),
            *(data_object(*source) for source in self.sources.items()),
        ]
        objects += [installation(node.name, node.files(), **node.wired()) for node in self.roots]
        for obj in self.rng.sample(objects, len(objects)):
            self.put(obj)
            self.run(self.rng.randint(0, 10))

    def edit(self):
        rng = self.rng
        if rng.random() < 0.4:
            name = rng.choice(list(self.sources))
            self.sources[name] += 1
            self.put(data_object(name, self.sources[name]))
            return
        index = rng.randrange(len(self.roots))
        old = self.roots[index]
        children = (
            random_nodes(type(old), rng, f"{old.name}c{rng.randint(0, 1)}", old.needs, 1)
            if rng.random() < 0.5
            else old.children
        )
        self.roots[index] = type(old)(old.name, old.needs, old.version + 1, children)
        self.put_root(self.roots[index])

    def run(self, steps=STEP_LIMIT):
        for _ in range(steps):
            actions = [partial(self.deployer.step, key) for key in self.deployer.ready()]
            actions += [partial(self.step, subject) for subject in self.cluster.queued]
            actions += [partial(self.cluster.write, write) for write in self.approvals()]
            if actions and self.rng.random() < 0.005:
                self.let_time_pass(self.rng.choice([DEFER_FOR / 2, DEFER_FOR, STORE_JOB_AFTER]))
            elif actions:
                self.rng.choice(actions)()
            elif self.timers and min(self.timers.values()) <= self.cluster.now + STORE_JOB_AFTER:
                self.let_time_pass(min(self.timers.values()) - self.cluster.now)
            else:
                assert not self.cluster.landscape.stored_statuses, "a deferred status is never stored"
                return
        assert steps < STEP_LIMIT, "it never comes to rest"

    def let_time_pass(self, duration):
        self.cluster.now += max(duration, timedelta())
        self.deployer.report_late_pickups()
        for subject, due in list(self.timers.items()):
            if due <= self.cluster.now:
                self.cluster.queued[subject] = None
                del self.timers[subject]

    def restart(self):
        landscape = self.cluster.landscape
        deferred = [landscape.stores[Installation].objects[key] for key in landscape.stored_statuses]
        self.lost_phases.update(owner.status.phase for owner in deferred)
        self.cluster.restart()
        self.timers.clear()

    def replace_deployer(self):
        self.deployer.defers_pickup = not self.deployer.defers_pickup

    def approvals(self):
        for root in self.cluster.all(Installation):
            if root.deleting and not root.parent and root.status.pending_approval:
                yield from annotate(root, names.APPROVE, root.status.pending_approval.id)

    def step(self, subject):
        """Reconciles one object. Any write may fail, and the controller may die before or after it."""
        cluster, decision = self.cluster, self.cluster.decide(subject)
        self.timers.pop(subject, None)
        if decision.requeue_at:
            self.timers[subject] = decision.requeue_at
        writes = decision.writes
        self.check_run_start(subject, writes)
        is_cut_short = writes and self.rng.random() < 0.05
        for write in writes[: self.rng.randint(0, len(writes))] if is_cut_short else writes:
            self.make(write)
        if is_cut_short and self.rng.random() < 0.4:
            self.restart()
        elif is_cut_short:
            cluster.queued[subject] = None
        elif writes and self.rng.random() < self.restart_rate:
            self.restart()

    def make(self, write):
        model, key = written_object(write)
        objects = self.cluster.landscape.stores[model].objects
        before = objects.get(key)
        self.cluster.write(write)
        after = objects.get(key)
        if model is DeployItem and after and after.status.job_id != (before.status.job_id if before else ""):
            assert not (before and before.status.job_open), f"the open job of {key} is replaced"
            if goal_of(after) == DELETE_GOAL:
                self.check_nothing_depends_on(after)
        if model is Secret and before and not after:
            self.check_no_stored_status_names(before)
        if model is Installation and after and after.parent and not before:
            parent = self.cluster.objects[Installation, Key("ns", after.parent)]
            stored_run = parent.get("status", {}).get("run", {})
            assert after.spec.snapshot_ref.name == stored_run.get("snapshot"), (
                "its parent's run is not stored"
            )

    def check_no_stored_status_names(self, secret):
        owner = self.cluster.objects.get(
            (Installation, Key("ns", secret.metadata.labels.get(names.INSTALLATION)))
        )
        if owner and "deletionTimestamp" not in owner["metadata"]:
            stored_run = owner.get("status", {}).get("run", {})
            assert stored_run.get("snapshot") != secret.name, "the snapshot of a stored run is deleted"

    def check_run_start(self, subject, writes):
        for write in writes:
            if isinstance(write, Create) and write.model is Secret and "snapshot" in write.fields["data"]:
                own = self.cluster.landscape.stores[Installation].objects[subject[1]]
                siblings, given = (
                    self.models[own.spec.snapshot_ref.name] if own.parent else (self.roots, self.sources)
                )
                node = next(each for each in siblings if each.name == own.short_name)
                expected = node.export(resolved(siblings, given))["given"]
                stored = unpacked(content_of(write.body)["snapshot"])
                assert stored.get("data", {}) == expected, f"{own.path} runs on mixed inputs"
                self.models[write.key.name] = node.children, expected

    def finish_job(self, job):
        phase = Phase.FAILED if self.rng.random() < self.failure_rate else Phase.SUCCEEDED
        done = job.status.replace(
            phase=phase,
            job_id_finished=job.status.job_id,
            observed_generation=job.metadata.generation,
            pending_prune=job.status.job_mode == "DeferPrune" and self.rng.random() < 0.3,
        )
        self.cluster.write(SetStatus(job, done))

    def check_nothing_is_left_over(self):
        """All that is deployed belongs to an item, and every Secret to an item or an Installation."""
        items = {item.key for item in self.cluster.all(DeployItem)}
        assert self.deployer.deployed.keys() - items == set()
        owners = {key.name for key in items} | {each.name for each in self.cluster.all(Installation)}
        for secret in self.cluster.all(Secret):
            labels = secret.metadata.labels
            assert labels.get(names.ITEM, labels.get(names.INSTALLATION)) in owners, secret.name

    def check_nothing_depends_on(self, job):
        installations = {each.name: each for each in self.cluster.all(Installation)}
        owner = installations[job.installation]
        for other in self.cluster.all(DeployItem):
            if other.installation == owner.name:
                assert other.metadata.annotations.get(names.ITEM_DEPENDS_ON) != job.short_name
        while owner and owner.deleting:
            same_run = [
                each
                for each in installations.values()
                if (each.parent, each.spec.snapshot_ref) == (owner.parent, owner.spec.snapshot_ref)
            ]
            assert not [
                each.path
                for each in same_run
                for wanted in each.spec.imports.data
                if wanted.data_ref == owner.short_name
            ]
            # What an update has dropped goes whether or not its parent may.
            owner = None if owner.flag(names.DROPPED) else installations.get(owner.parent)

    def root(self, node):
        return self.cluster.landscape.stores[Installation].objects[Key("ns", node.name)]
