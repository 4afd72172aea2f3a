"""Renames and changes of type, with the real deployers."""

import json

from landscaper.api import names
from tests.builders import as_file, blueprint, child, claim, config_map, installation, item, typed_item

MODULE = 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }'


def shop(root="shop", db="db", disk="disk", former=None, **spec):
    old = [{"movedFrom": name} for name in former] if former else [{}] * 3
    database = blueprint(
        item(disk, claim("data")) | old[2],
        typed_item("terraform", files={"main.tf": MODULE}),
        exports={"id": "{{ deployitems.main.id }}"},
    )
    files = blueprint(
        item("main", config_map("shop")),
        subinstallations=[child(db, database, exports={"id": "id"}) | old[1]],
        exports={"id": "{{ dataobjects.id }}"},
    )
    return installation(root, files, exports={"id": "id"}, **old[0], **spec)


async def held(tenant):
    uids = [await tenant.uid(*each) for each in (("PersistentVolumeClaim", "data"), ("ConfigMap", "shop"))]
    return uids, await tenant.data("id", "DataObject")


async def test_a_plan_calls_a_rename_a_move_and_applying_it_keeps_everything(tenant):
    await tenant.deploy(shop())
    before = await held(tenant)
    hinted = await tenant.cli("plan", "-f", "-", stdin=as_file(shop(disk="volume")))
    assert 'give "volume" `movedFrom: disk`' in hinted.err

    renamed = as_file(shop("store", "database", "volume", former=("shop", "db", "disk")))
    plan = json.loads((await tenant.cli("plan", "-f", "-", "-o", "json", stdin=renamed)).out)
    assert [(each["path"], each["action"], each["movedFrom"]) for each in plan["installations"]] == [
        ("store", "move", "shop"),
        ("store/database", "move", "shop/db"),
    ]
    assert [(each["path"], each["action"]) for each in plan["installations"][1]["items"]] == [
        ("store/database/volume", "move")
    ]

    applied = await tenant.cli("apply", "-f", "-", "--wait", stdin=renamed)
    assert applied.status == 0, applied.err
    await tenant.gone("shop")
    assert await held(tenant) == before
    assert (await tenant.cli("explain", "store/database/volume")).out.startswith(
        "store/database is Succeeded"
    )
    assert (await tenant.cli("delete", "--approve", "store")).status == 0
    assert await tenant.all("Secret") == await tenant.all("DeployItem") == []
    assert await tenant.get("ConfigMap", "shop") is None


async def test_the_moved_from_that_an_approval_suggests_still_works_then(tenant):
    def named(name, **more):
        main = typed_item("terraform", name, files={"main.tf": MODULE}) | more
        files = blueprint(main, exports={"id": f"{{{{ deployitems.{name}.id }}}}"})
        return installation("it", files, exports={"id": "id"})

    await tenant.deploy(named("old"))
    before = await tenant.data("id", "DataObject")
    await tenant.put(named("new"))
    await tenant.says("it", 'give "new" `movedFrom: old`')
    await tenant.put(named("new", movedFrom="old"))
    # What the run without movedFrom has created is dropped in its turn.
    await tenant.says("it", "it/new: plan")
    await tenant.approve("it")
    await tenant.succeeded("it")
    assert await tenant.data("id", "DataObject") == before
    assert len(await tenant.all("DeployItem")) == 1


async def test_an_item_that_changes_its_type_destroys_its_resources_after_approval(tenant):
    await tenant.deploy(installation("it", blueprint(typed_item("terraform", files={"main.tf": MODULE}))))
    await tenant.put(installation("it", blueprint(item("main", config_map("new")))))
    await tenant.says("it", "destroy terraform_data.it")
    assert await tenant.get("ConfigMap", "new")
    await tenant.approve("it")
    await tenant.succeeded("it")
    assert len(await tenant.all("DeployItem")) == 1
    assert not [each for each in await tenant.all("Secret") if "tfstate" in each["metadata"]["name"]]


async def test_a_child_that_is_deleted_in_the_foreground_comes_back_without_an_uninstall(tenant):
    inner = blueprint(item("main", config_map("inner")))
    outer = blueprint(item("main", config_map("outer")), subinstallations=[child("inner", inner)])
    await tenant.deploy(installation("shop", blueprint(subinstallations=[child("db", outer)])))
    before = [await tenant.uid("ConfigMap", name) for name in ("inner", "outer")]
    old = await tenant.uid("Installation", "shop/db")
    name = names.part_name("shop", "db")
    assert (await tenant.kubectl("delete", "installation", name, "--cascade=foreground")).status == 0
    await tenant.until("Installation", "shop/db", lambda obj: obj and obj["metadata"]["uid"] != old)
    await tenant.succeeded("shop/db/inner", "shop")
    assert [await tenant.uid("ConfigMap", name) for name in ("inner", "outer")] == before


async def test_an_item_that_applies_a_root_under_a_new_name_gets_the_suggestion_and_then_moves_it(tenant):
    def applying(name, **spec):
        root = installation(name, blueprint(typed_item("mock")), **spec)
        root["metadata"]["namespace"] = tenant.namespace
        return installation("sync", blueprint(item("main", root, readinessChecks={"disableDefault": True})))

    await tenant.deploy(applying("old"))
    await tenant.succeeded("old")
    uid = await tenant.uid("DeployItem", "old/main")
    await tenant.put(applying("new"))
    await tenant.says("sync", "give the new one `movedFrom: old`")
    await tenant.put(applying("new", movedFrom="old"))
    await tenant.gone("old")
    await tenant.succeeded("new", "sync")
    await tenant.gone("new/main", "DeployItem")
    assert await tenant.uid("DeployItem", "old/main") == uid
