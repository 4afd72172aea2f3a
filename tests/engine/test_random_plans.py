"""Property test: everything that reruns after a change was listed in the plan for that change."""

import orjson
import pytest

from landscaper.api.builtin import encoded_data
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.preview import DeployItemPreviewStatus
from landscaper.api.meta.base import ObjectReference
from landscaper.base.digests import digest
from landscaper.engine.core.requests import ResponseNeeded
from landscaper.engine.simulation.comparison import plan_of
from landscaper.engine.simulation.planner import Planner, PreviewResponse
from landscaper.formats.diff import UNKNOWN
from tests.engine.random_simulation import Node, Simulation

# An export shows the item's value, hides it in a condition, fails on a placeholder, or ignores it.
READINGS = (
    "{{ deployitems.second.number }}",
    "{{ deployitems.second.number == 1 }}",
    "{{ deployitems.second.number + 1 }}",
    "nothing",
)


class Reader(Node):
    def read(self):
        """Half of them export nothing else, so that a change may stop there."""
        choice, quiet = divmod(int(digest(self.name), 16), 2)
        return {"read": READINGS[choice % len(READINGS)]} | ({"version": 0, "given": 0} if quiet else {})


class Hider(Node):
    """Its export looks the same for an unknown number as for half of the real ones."""

    def read(self):
        return {"read": "{{ deployitems.second.number == 1 }}", "version": 0, "given": 0, "made": 0}


def exports_of(item):
    return {"number": int(digest([item.name, item.spec.config]), 16) % 3}


class Exporting(Simulation):
    def check_run_start(self, subject, writes):
        pass

    def finish_job(self, job):
        name = f"exports-{digest(exports_of(job))}"
        data = encoded_data({"config": orjson.dumps(exports_of(job))})
        self.put({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
        super().finish_job(job.replace(status=job.status.replace(export_ref=ObjectReference(name=name))))

    def runs(self):
        return {each.path: each.status.run.number for each in self.cluster.all(Installation)}


def planned(simulation, preview_rate, unknown_exports):
    """Makes two edits. Returns the plan for them, made on the state before."""
    planner, before = Planner(), dict(simulation.cluster.objects)
    for obj in before.values():
        planner.load(obj)
    simulation.edit()
    simulation.edit()
    for subject, obj in simulation.cluster.objects.items():
        if obj != before[subject]:
            planner.apply(obj)

    def answered(step):
        while True:
            try:
                return step()
            except ResponseNeeded as need:
                request = need.request
            planner.cluster.responses[request] = simulation.cluster.respond(request)

    while questions := answered(planner.advance):
        for question in questions:
            known = simulation.rng.random() < preview_rate
            exports = exports_of(question.item) if known else simulation.rng.choice(unknown_exports)
            planner.finish(question, PreviewResponse(DeployItemPreviewStatus(phase="Succeeded"), exports))
    return answered(lambda: plan_of(planner))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(
    ("node", "preview_rates", "unknown_exports"),
    [(Reader, (0, 0.7, 1), (None, {"number": UNKNOWN})), (Hider, (0,), ({"number": UNKNOWN},))],
    ids=["any export", "hidden unknowns"],
)
def test_a_plan_covers_what_then_reruns(node, preview_rates, unknown_exports, seed):
    simulation, preview_rate = Exporting(seed, node), preview_rates[seed % len(preview_rates)]
    simulation.create_all()
    simulation.run()
    for _ in range(2):
        before, plan = simulation.runs(), planned(simulation, preview_rate, unknown_exports)
        simulation.run()
        after = simulation.runs()
        rerun = {path for path in before if before[path] != after.get(path)}
        said = {each.path for each in plan.installations if each.action != "continue"}
        assert plan.errors == []
        assert rerun <= said
        if preview_rate == 1:
            assert said == rerun | (after.keys() - before.keys())
