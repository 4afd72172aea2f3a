"""Parts in a deletion, a rollback and a pin, and between jobs."""

import orjson

from landscaper.api import names
from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.data import Target
from landscaper.api.kinds.deployitem import CONFIG_KEY, DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.meta.base import Key, ObjectReference
from landscaper.api.meta.health import HealthState
from landscaper.engine.core.writes import SetStatus
from landscaper.engine.installation.pending import pending_of_fleet
from tests.builders import ours, secret, target
from tests.parts.test_references import MOCK, mock, root


def page(value, **data):
    metadata = {"name": "page", "namespace": "tenant"}
    data = {"value": value} | data
    return {"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}]}


async def test_parts_are_uninstalled_after_those_that_refer_to_them(in_memory):
    chain = {"a": mock(out=1), "b": mock(out="${{ parts.a.out }}"), "c": mock() | {"after": ["b"]}}
    for remove in (lambda: in_memory.put(root({"other": page("x")})), lambda: in_memory.delete("shop")):
        await in_memory.deploy(root(chain))
        async with in_memory.history("DeployItem") as changes:
            await remove()
        gone = [name.split("-")[1] for name, obj in changes if obj is None]
        assert gone == ["c", "b", "a"]


async def test_a_pin_keeps_its_parts_and_takes_a_rotated_secret(in_memory):
    def shop(value, **spec):
        parts = {
            "db": mock(password="${{ secrets.db.password }}"),
            "web": page(value, key="${{ parts.db.password }}"),
        }
        return root(parts, **spec)

    await in_memory.put(secret("db", password="first-password"))
    await in_memory.deploy(shop("one"))
    await in_memory.deploy(shop("two"))
    await in_memory.put(secret("db", password="second-password"))
    await in_memory.deploy(shop("two", revision=1))
    assert await in_memory.data("page") == {"value": "one", "key": "second-password"}
    await in_memory.put(secret("db", password="third-password"))
    assert await in_memory.data("page") == {"value": "one", "key": "third-password"}


async def test_a_failed_part_rolls_all_parts_back(in_memory):
    def shop(value, **more):
        parts = {"db": mock(out=value), "web": page("${{ parts.db.out }}")} | more
        return root(parts, rollback={"onFailure": True}, publish={"out": "${{ parts.db.out }}"})

    await in_memory.deploy(shop("good"))
    await in_memory.put(shop("new", check={"type": MOCK, "config": {"phase": "Failed"}, "after": ["web"]}))
    await in_memory.fails("shop", "rolled back to revision 1 after this failure: shop/check: ")
    assert (await in_memory.data("page"), await in_memory.exported("out")) == ({"value": "good"}, "good")
    assert len(await in_memory.all("DeployItem")) == 2

    await in_memory.deploy(shop("sick"))
    await in_memory.set_health("shop/web/main", HealthState.DEGRADED)
    await in_memory.fails("shop", "rolled back to revision 1 after this failure: shop/web: ")
    assert await in_memory.data("page") == {"value": "good"}


async def test_an_output_that_changes_between_jobs_reaches_the_parts_that_refer_to_it(in_memory):
    await in_memory.deploy(root({"db": mock(out="old"), "web": page("${{ parts.db.out }}")}))
    cluster, key = in_memory.cluster, Key(in_memory.namespace, "followed")
    cluster.put(Secret.manifest(key, data=encoded_data({CONFIG_KEY: orjson.dumps({"out": "new"})})))
    item = DeployItem.model_validate(await in_memory.get("DeployItem", "shop/db/main"))
    status = item.status.replace(export_ref=ObjectReference(name=key.name), export_updates=1)
    cluster.write(SetStatus(item, status))
    await in_memory.annotate("shop", f"{names.GROUP}/note", "settles the cluster")
    assert await in_memory.data("page") == {"value": "new"}


async def test_a_fleet_with_parts_is_expected_on_the_targets_that_its_members_name(in_memory):
    template = root({"web": page("x")}, target="${{ member.name }}-cluster")["spec"]
    await in_memory.put(target("dev-cluster", {"kubeconfig": "x"}))
    given = ours("Fleet", "shop", spec={"members": [{"name": "dev"}], "template": template, "suspend": True})
    fleet = Fleet.model_validate(await in_memory.put(given))

    async def pending(name):
        on = Target.model_validate(await in_memory.get("Target", name))
        return in_memory.cluster.query(lambda view: pending_of_fleet(view, fleet, on, waits_at_gates=False))

    assert (await pending("dev-cluster")).spells_out(Key("tenant", "page"))
    assert await pending("cluster") is None


async def test_lost_outputs_are_reported_as_those_of_the_part(in_memory):
    db = {"db": mock(host="db")}
    await in_memory.deploy(root(db))
    item = await in_memory.get("DeployItem", "shop/db/main")
    await in_memory.delete(item["status"]["exportRef"]["name"], "Secret")
    await in_memory.put(root(db, publish={"host": "${{ parts.db.host }}"}))
    assert "with its outputs is gone" in await in_memory.fails("shop", "shop/db: ")
