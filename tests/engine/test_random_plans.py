"""What a plan says will or may rerun covers what then reruns, whatever deployers can foresee."""

import orjson
import pytest

from landscaper.api.builtin import encoded_data
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.preview import DeployItemPreviewStatus
from landscaper.api.meta.base import ObjectReference
from landscaper.engine.core.requests import ResponseNeeded
from landscaper.engine.simulation.plan import plan_of
from landscaper.engine.simulation.planner import Planner, PreviewResponse
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.digests import digest
from tests.engine.random_simulation import Node, Play

# An export shows the item's value, hides it in a condition, fails on a stand-in, or ignores it.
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


class Exporting(Play):
    def check_run_start(self, subject, writes):
        pass

    def finish_job(self, job):
        name = f"exports-{digest(exports_of(job))}"
        data = encoded_data({"config": orjson.dumps(exports_of(job))})
        self.put({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
        super().finish_job(job.replace(status=job.status.replace(export_ref=ObjectReference(name=name))))

    def runs(self):
        return {each.path: each.status.run.number for each in self.world.all(Installation)}


def planned(play, foresight, unforeseen):
    """Makes two edits. Returns the plan for them, made on the state before."""
    planner, before = Planner(), dict(play.world.objects)
    for obj in before.values():
        planner.load(obj)
    play.edit()
    play.edit()
    for subject, obj in play.world.objects.items():
        if obj != before[subject]:
            planner.give(obj)

    def answered(step):
        while True:
            try:
                return step()
            except ResponseNeeded as need:
                request = need.request
            planner.world.responses[request] = play.world.respond(request)

    while questions := answered(planner.advance):
        for question in questions:
            known = play.rng.random() < foresight
            exports = exports_of(question.item) if known else play.rng.choice(unforeseen)
            planner.finish(question, PreviewResponse(DeployItemPreviewStatus(phase="Succeeded"), exports))
    return answered(lambda: plan_of(planner))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(
    ("node", "foresights", "unforeseen"),
    [(Reader, (0, 0.7, 1), (None, {"number": UNKNOWN})), (Hider, (0,), ({"number": UNKNOWN},))],
    ids=["any export", "hidden unknowns"],
)
def test_a_plan_covers_what_then_reruns(node, foresights, unforeseen, seed):
    play, foresight = Exporting(seed, node), foresights[seed % len(foresights)]
    play.create_all()
    play.run()
    for _ in range(2):
        before, plan = play.runs(), planned(play, foresight, unforeseen)
        play.run()
        after = play.runs()
        rerun = {path for path in before if before[path] != after.get(path)}
        said = {each.path for each in plan.installations if each.action != "continue"}
        assert plan.errors == []
        assert rerun <= said
        if foresight == 1:
            assert said == rerun | (after.keys() - before.keys())
