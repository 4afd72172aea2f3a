"""Tests of a controller that lists from the watch cache after a restart."""

import json

from landscaper.api import names
from landscaper.api.builtin import LEASE
from landscaper.api.meta.base import Key
from landscaper.runtime.bundled import HOME_NAMESPACE
from tests.builders import blueprint, child, data_object, installation, relay, secret


async def test_changes_during_a_shutdown_are_deployed_and_nothing_else_runs_again(tenant):
    def reader(name, source):
        return installation(name, relay(name, "it"), imports={"it": source}, exports={"out": f"{name}-out"})

    def tree(key):
        inner = child("inner", relay("inner", "it"), imports={"it": "it"})
        return installation("tree", blueprint(imports=["it"], subinstallations=[inner]), imports={"it": key})

    password = {"secretRef": {"name": "password", "key": "it"}}
    await tenant.deploy(
        *(data_object(key, key) for key in "ab"),
        secret("password", it="first-password"),
        *(reader(name, "a") for name in ("same", "changed", "deleted", "lost")),
        reader("next", "changed-out"),
        reader("sealed", password),
        tree("a"),
    )
    untouched, lost = await tenant.job_id("same/main"), await tenant.uid("DeployItem", "lost/main")
    controller = tenant.plane.processes["controller"]
    await controller.stop()
    try:
        lease = await tenant.client.get(LEASE, Key(HOME_NAMESPACE, "landscaper-controller"))
        await tenant.put(
            reader("changed", "b"),
            reader("new", "same-out"),
            tree("b"),
            secret("password", it="next-password"),
        )
        await tenant.delete("deleted")
        await tenant.delete("lost/main", "DeployItem")
    finally:
        await controller.start()

    assert "/deployitems" in json.loads(lease["metadata"]["annotations"][names.NEWEST_SEEN])["versions"]
    await tenant.holds("next", it="changed(b)")
    await tenant.holds("new", it="same(a)")
    await tenant.holds("inner", it="b")
    await tenant.holds("sealed", it="next-password")
    await tenant.gone("deleted")
    await tenant.until("DeployItem", "lost/main", lambda obj: obj and obj["metadata"]["uid"] != lost)
    await tenant.at_rest()
    assert not await tenant.get("ConfigMap", "deleted")
    assert await tenant.job_id("same/main") == untouched
    assert await tenant.runs("same", "changed", "next", "sealed", "new") == [1, 2, 2, 2, 1]
