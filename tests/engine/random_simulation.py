"""Drives the engine through random graphs, edits, failures, crashes and orders of events.

Every node exports all that it was given, so a model can say which inputs a run must see.
"""

import random
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from landscaper.api import names
from landscaper.api.builtin import Secret, content_of
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.preview import DeployItemPreviewStatus
from landscaper.api.meta.base import Key
from landscaper.api.meta.status import Phase
from landscaper.controllers import job_annotations
from landscaper.engine.core.writes import Create, SetStatus, annotate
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
        self.deployer = SimulatedDeployer(self.cluster, self.finish_job)
        self.job_annotations = job_annotations.JobAnnotations()
        self.seconds = 0
        """The controller's own clock. When it runs ahead of the deployer, jobs come in the status again."""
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
            if not actions:
                return
            self.rng.choice(actions)()
        assert steps < STEP_LIMIT, "it never comes to rest"

    def approvals(self):
        for root in self.cluster.all(Installation):
            if root.deleting and not root.parent and root.status.pending_approval:
                yield from annotate(root, names.APPROVE, root.status.pending_approval.id)

    def step(self, subject):
        writes = self.cluster.decide(subject).writes
        self.check_run_start(subject, writes)
        for write in writes:
            starts_job = isinstance(write, SetStatus) and isinstance(write.subject, DeployItem)
            if starts_job and write.status.job_id.startswith("delete"):
                self.check_nothing_depends_on(write.subject)
        self.seconds += 0.2
        with patch.object(job_annotations, "time", SimpleNamespace(monotonic=lambda: self.seconds)):
            writes = self.job_annotations.merged(writes)
        if writes and self.rng.random() < 0.05:
            writes = writes[: self.rng.randrange(len(writes))]
            self.cluster.queued[subject] = None
        for write in writes:
            self.cluster.write(write)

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
        self.job_annotations.observe(job.replace(status=done))

    def check_nothing_is_left_over(self):
        """All that is deployed belongs to an item, and every Secret to an item or an Installation."""
        items = {item.key for item in self.cluster.all(DeployItem)}
        assert self.deployer.deployed - items == set()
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
