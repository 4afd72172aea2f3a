"""A plan does no more work than its change calls for. These tests count, and never measure time."""

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.preview import DeployItemPreviewStatus
from landscaper.engine.core.requests import ResponseNeeded
from landscaper.engine.simulation.comparison import plan_of
from landscaper.engine.simulation.planner import Planner, PreviewResponse
from tests.builders import blueprint, installation, item
from tests.engine.test_growth import before, cluster_with, finish, settle


def deployed(*objects):
    cluster = cluster_with(objects)
    while settle(cluster) or cluster.landscape.stores[DeployItem].keys(("job open",)):
        for job in cluster.landscape.stores[DeployItem].lookup(("job open",)):
            finish(cluster, job)
    return cluster


def planned(cluster, *objects):
    """Returns the plan, and the items that were previewed together. Each item exports its own path."""
    planner, rounds = Planner(), []
    for obj in cluster.objects.values():
        planner.load(obj)
    for obj in objects:
        planner.apply(obj | {"metadata": obj["metadata"] | {"namespace": "ns"}})

    def resolved(step):
        while True:
            try:
                return step()
            except ResponseNeeded as needed:
                request = needed.request
            planner.cluster.responses[request] = cluster.respond(request)

    while requests := resolved(planner.advance):
        rounds.append([request.path for request in requests])
        for request in requests:
            status = DeployItemPreviewStatus(phase="Succeeded")
            planner.finish(request, PreviewResponse(status, {"path": request.path}))
    return resolved(lambda: plan_of(planner)), rounds


def test_a_chain_of_items_is_previewed_at_once_in_its_order_and_between_its_hooks():
    chain = [item(f"part-{n}", depends_on=before(n)) for n in range(12)]
    hooks = [item(when.lower()) | {"hook": {"when": when}} for when in ("preInstall", "postInstall")]
    files = blueprint(*chain, item("single"), *hooks, exports={"out": '{{ deployitems["part-3"].path }}'})
    user = installation("user", blueprint(item("main"), imports=["x"]), imports={"x": "out"})

    plan, rounds = planned(deployed(), installation("app", files, exports={"out": "out"}), user)

    assert plan.errors == []
    parts = ["app/part-0", "app/single", *(f"app/part-{n}" for n in range(1, 12))]
    assert rounds == [["app/preinstall"], parts, ["app/postinstall"], ["user/main"]]
    app = plan.installations[0]
    assert [own.path for own in app.items] == ["app/preinstall", *parts, "app/postinstall"]
    assert [export.after for export in app.exports] == ["app/part-3"]


def test_exports_wait_for_the_preview_of_an_item_whose_dependents_are_unchanged():
    def app(version):
        items = item("first", version=version), item("second", depends_on=["first"])
        files = blueprint(*items, exports={"out": "{{ deployitems.first.path | default(0) }}"})
        return installation("app", files, exports={"out": "out"})

    plan, rounds = planned(deployed(app(1)), app(2))

    assert rounds == [["app/first"]]
    assert (plan.errors, plan.installations[0].exports[0].after) == ([], "app/first")
