"""Tests of revision history and of manual and automatic rollbacks."""

import json

from landscaper.api import names
from tests.builders import (
    as_file,
    blueprint,
    child,
    config_map,
    data_object,
    installation,
    item,
    relay,
    secret,
)


def shop(version, extra=False, **wired):
    """With the import "name" at "Bad", its second part fails after the first has been updated."""
    first = blueprint(
        item("main", config_map("first", version=str(version), given="{{ imports.name }}")), imports=["name"]
    )
    second = blueprint(item("main", config_map("{{ imports.name }}")), imports=["name"])
    parts = [
        child("first", first, imports={"name": "name"}),
        child("second", second, imports={"name": "name"}, dependsOn=["first"]),
        *[child("extra", relay("extra"))] * extra,
    ]
    files = blueprint(
        imports=["name"], subinstallations=parts, exports={"out": version}, version=f"{version}.0.0"
    )
    return installation("shop", files, imports={"name": "name"}, exports={"out": "out"}, **wired)


async def history(tenant):
    return json.loads((await tenant.cli("history", "shop", "-o", "json")).out)["revisions"]


async def test_rollback_restores_the_blueprint_and_imports_of_the_whole_tree(tenant):
    await tenant.deploy(
        data_object("name", "one"), shop(1), installation("user", relay("user", "x"), imports={"x": "out"})
    )
    await tenant.cli("suspend", "shop")
    await tenant.put(data_object("name", "two"), shop(2, extra=True))
    await tenant.cli("resume", "shop")
    await tenant.succeeded("shop", "user")
    await tenant.cli("reconcile", "shop", "--wait")
    first, second = await history(tenant)
    assert (first["version"], second["current"]) == ("1.0.0", True)
    assert {"version 1.0.0 -> 2.0.0", 'import "name" changed'} <= set(second["changes"])

    assert (await tenant.cli("rollback", "shop", "--wait")).status == 0
    await tenant.succeeded("user")
    assert await tenant.data("first") == {"version": "1", "given": "one"}
    assert await tenant.data("user") == {"x": "1"}
    assert [bool(await tenant.get("ConfigMap", name)) for name in ("one", "two", "extra")] == [
        True,
        False,
        False,
    ]
    assert "pinned" in (await tenant.cli("history", "shop")).out
    assert (
        "--unpin"
        in (
            await tenant.cli(
                "apply", "-f", "-", stdin=as_file(data_object("name", "two"), shop(2, extra=True))
            )
        ).err
    )

    assert "there are: 1, 2" in (await tenant.cli("rollback", "shop", "--to", "7")).err
    assert "name its root" in (await tenant.cli("rollback", "shop/first")).err
    assert (await tenant.cli("rollback", "shop", "--unpin", "--wait")).status == 0
    assert await tenant.data("first") == {"version": "2", "given": "two"}
    assert len(await history(tenant)) == 2


async def test_an_automatic_rollback_stays_failed_and_does_not_retry(tenant):
    automatic = {
        "rollback": {"onFailure": True},
        "automaticReconcile": {"failedReconcile": {"interval": "1s"}},
    }
    await tenant.deploy(data_object("name", "good"), shop(1, **automatic))
    await tenant.put(data_object("name", "Bad"))
    said = await tenant.fails("shop", "rolled back to revision 1")
    assert "shop/second/main: ConfigMap" in said
    assert await tenant.data("first") == {"version": "1", "given": "good"}
    runs = await tenant.runs("shop")

    controller = tenant.plane.processes["controller"]
    await controller.stop()
    await controller.start()
    await tenant.deploy(installation("user", relay("user", "x"), imports={"x": "out"}))
    await tenant.at_rest()
    assert await tenant.runs("shop") == runs
    assert (await tenant.cli("wait", "shop")).status == 1

    await tenant.put(data_object("name", "fixed"))
    await tenant.succeeded("shop")
    assert [each["number"] for each in await history(tenant)] == [1, 2]


async def test_the_history_is_bounded_and_so_are_its_secrets(tenant):
    await tenant.put(data_object("name", "one"))
    for version in (1, 2, 3):
        await tenant.deploy(shop(version, revisionHistoryLimit=2))
    await tenant.at_rest()
    kept = await history(tenant)
    own = [
        each
        for each in await tenant.all("Secret")
        if each["metadata"]["labels"].get(names.INSTALLATION) == "shop"
    ]
    assert [each["number"] for each in kept] == [2, 3]
    assert {each["metadata"]["name"] for each in own} == {each["snapshot"] for each in kept}


async def test_a_sensitive_import_stays_current_and_is_never_shown(tenant):
    wired = {"imports": {"x": {"secretRef": {"name": "given", "key": "x"}}}}
    await tenant.deploy(secret("given", x="first-secret"), installation("shop", relay("it", "x"), **wired))
    await tenant.put(secret("given", x="second-secret"))
    await tenant.succeeded("shop")
    await tenant.cli("rollback", "shop", "--wait")
    assert await tenant.data("it") == {"x": "second-secret"}
    assert "-secret" not in json.dumps([await tenant.all("Installation"), await tenant.all("DeployItem")])
