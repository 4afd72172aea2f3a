"""What `deletionPolicy` makes of the deletion of an Installation, a Fleet or a Module."""

from landscaper.sandbox.components import component, create_identities
from tests.builders import (
    blueprint,
    child,
    claim,
    config_map,
    installation,
    item,
    kube,
    ours,
    source,
    target,
    typed_item,
)
from tests.tenant import Tenant

MODULE = 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }'


def shop(name="shop", **spec):
    database = blueprint(
        item("disk", claim("data")),
        typed_item("terraform", files={"main.tf": MODULE}, approval="never"),
        exports={"id": "{{ deployitems.main.id }}"},
    )
    files = blueprint(
        item("main", config_map("shop")),
        subinstallations=[child("db", database, exports={"id": "id"})],
        exports={"id": "{{ dataobjects.id }}"},
    )
    return installation(name, files, exports={"id": "id"}, **spec)


async def held(tenant):
    uids = [await tenant.uid(*each) for each in (("PersistentVolumeClaim", "data"), ("ConfigMap", "shop"))]
    return uids, await tenant.data("id", "DataObject")


async def test_approve_lists_the_data_and_a_deletion_can_be_taken_back_before_anything_goes(tenant):
    await tenant.deploy(shop(prune="always"))
    before = await held(tenant)
    await tenant.kubectl("delete", "installation", "shop", "--cascade=foreground", "--wait=false")
    await tenant.says("shop", "landscaper approve shop")
    summary = (await tenant.get("Installation", "shop"))["status"]["pendingApproval"]["summary"]
    assert f"shop/db/disk: deleting PersistentVolumeClaim {tenant.namespace}/data" in summary
    assert "destroy terraform_data.it" in summary
    assert await held(tenant) == before

    await tenant.deploy(shop("store", movedFrom="shop"))
    await tenant.gone("shop")
    await tenant.at_rest()
    assert await held(tenant) == before

    await tenant.delete("store")
    await tenant.says("store", "landscaper approve store")
    assert (await tenant.cli("approve", "store")).status == 0
    await tenant.gone("store")
    assert await tenant.all("Secret") == await tenant.all("PersistentVolumeClaim") == []


async def test_a_root_without_data_goes_at_once_and_no_deployer_is_asked(tenant):
    await tenant.deploy(installation("it", blueprint(item("one", config_map("it")), typed_item("mock"))))
    async with tenant.history("DeployItemPreview") as previews:
        await tenant.delete("it")
        await tenant.gone("it")
    assert (await tenant.get("ConfigMap", "it"), previews) == (None, [])


async def test_an_uninstall_that_was_thought_harmless_still_asks_before_it_destroys_data(tenant):
    await tenant.deploy(installation("it", blueprint(item("main", config_map("it"))), prune="always"))
    await tenant.annotate("it", "argocd.argoproj.io/sync-options", "Delete=confirm", "ConfigMap")
    await tenant.delete("it")
    await tenant.says("it", "landscaper approve it")
    assert await tenant.get("ConfigMap", "it")
    await tenant.approve("it")
    await tenant.gone("it")


async def test_the_command_shows_the_request_and_destroys_data_only_when_told_to(tenant):
    await tenant.deploy(installation("it", blueprint(item("main", claim("data")))))
    asked = await tenant.cli("delete", "it")
    assert (asked.status, "landscaper approve it" in asked.err) == (1, True), asked
    assert await tenant.get("PersistentVolumeClaim", "data")
    approved = await tenant.cli("delete", "it", "--approve")
    assert (approved.status, "deleting PersistentVolumeClaim" in approved.out) == (0, True), approved
    assert await tenant.all("Installation") == []


async def test_an_approval_is_for_the_list_that_was_shown(tenant):
    async def asked(other_than=""):
        def asks(obj):
            return obj["status"].get("pendingApproval", {"id": other_than})["id"] != other_than

        return (await tenant.until("Installation", "it", asks))["status"]["pendingApproval"]

    await tenant.deploy(installation("it", blueprint(item("main", claim("data"), claim("logs")))))
    await tenant.delete("it")
    first = await asked()
    assert (await tenant.cli("reconcile", "it")).status == 0
    shown = await asked(first["id"])

    # The list is also made again while another root has some of the objects, and once that root has gone.
    other = installation("other", blueprint(item("main", claim("logs"))), deletionPolicy="orphan")
    await tenant.put(other)
    between = await asked(shown["id"])
    await tenant.uninstall("other")
    latest = await asked(between["id"])
    assert latest["summary"] != shown["summary"]
    for stale in first, shown:
        refused = await tenant.cli("approve", "it", "--id", stale["id"])
        assert (refused.status, "now asks for" in refused.err) == (1, True), refused
    assert (await tenant.cli("approve", "it", "--id", latest["id"])).status == 0
    await tenant.gone("it")


async def test_uninstall_asks_nothing(tenant):
    await tenant.deploy(installation("it", blueprint(item("main", claim("it"))), deletionPolicy="uninstall"))
    await tenant.delete("it")
    await tenant.gone("it")
    assert await tenant.all("PersistentVolumeClaim") == []


async def test_orphan_leaves_everything_and_the_same_name_finds_it_again(tenant):
    await tenant.deploy(shop(deletionPolicy="orphan"))
    before = await held(tenant)
    await tenant.delete("shop")
    await tenant.gone("shop")
    assert await tenant.all("DeployItem") == await tenant.all("Installation") == []
    assert not [each for each in await tenant.all("Secret") if each["metadata"].get("finalizers")]

    await tenant.deploy(shop())
    assert await held(tenant) == before
    await tenant.uninstall("shop")
    assert await tenant.all("Secret") == await tenant.all("PersistentVolumeClaim") == []


async def test_a_deleted_namespace_waits_for_the_approval_too(tenant, remote):
    files = blueprint(item("main", config_map("it"), claim("data")))
    await tenant.deploy(installation("it", files, target="remote"))
    await tenant.delete(tenant.namespace, "Namespace")
    await tenant.says("it", "its namespace is being deleted")
    await tenant.patch("Installation", "it", {"spec": {"deletionPolicy": "orphan"}})
    await tenant.gone(tenant.namespace, "Namespace")
    assert await remote.get("ConfigMap", "it")


async def test_a_fleet_asks_once_for_all_its_members(tenant):
    files = blueprint(item("main", claim("{{ installation.name }}")))
    spec = {"members": [{"name": "a"}, {"name": "b"}], "template": installation("it", files)["spec"]}
    await tenant.deploy(ours("Fleet", "all", spec=spec))
    await tenant.delete("all", "Fleet")
    message = await tenant.says("all", "landscaper approve fleet/all", kind="Fleet")
    assert "all-a/main" in message
    assert "all-b/main" in message
    assert not any("deletionTimestamp" in each["metadata"] for each in await tenant.all("Installation"))
    assert (await tenant.cli("approve", "all")).status == 0
    await tenant.gone("all", "Fleet")
    assert await tenant.all("PersistentVolumeClaim") == []


async def test_a_module_waits_with_its_dependencies_and_can_orphan_them(tenant, repository):
    app = blueprint(item("main", config_map("app")), requires=[{"module": "db"}])
    await repository.commit({"db/1.0.0": blueprint(item("main", claim("data"))), "app/1.0.0": app})
    spec = {"catalog": "main", "name": "app", "target": "cluster"}
    await tenant.deploy(source("main", git={"url": str(repository.folder)}), ours("Module", "app", spec=spec))
    uid = await tenant.uid("PersistentVolumeClaim", "data")
    await tenant.delete("app", "Module")
    await tenant.says("app", "db-cluster/main: deleting PersistentVolumeClaim", kind="Module")
    await tenant.patch("Module", "app", {"spec": {"deletionPolicy": "orphan"}})
    await tenant.gone("app", "Module")
    assert await tenant.get("ConfigMap", "app")

    await tenant.deploy(ours("Module", "app", spec=spec))
    assert await tenant.uid("PersistentVolumeClaim", "data") == uid
    await tenant.delete("app", "Module")
    await tenant.says("app", "landscaper approve module/app", kind="Module")
    assert (await tenant.cli("approve", "app")).status == 0
    await tenant.gone("app", "Module")
    assert await tenant.all("PersistentVolumeClaim") == []


async def test_the_controllers_default_holds_with_the_rights_that_the_chart_gives(new_plane):
    async with new_plane() as plane:
        await create_identities(plane, ["manifest"])
        tenant = Tenant(plane, "default")
        controller = component(plane, "controller")
        processes = controller, component(plane, "deployer", "manifest")
        try:
            for process in processes:
                await process.start()
            await tenant.deploy(
                target("cluster", {"kubeconfig": plane.kubeconfig.read_text()}),
                installation("it", blueprint(item("main", claim("data")))),
            )
            await tenant.delete("it")
            await tenant.says("it", "deleting PersistentVolumeClaim default/data")
            await tenant.at_rest()
        finally:
            for process in processes:
                await process.stop()


async def test_approve_lists_a_namespace_that_will_go_once_its_importer_has(tenant):
    name = f"{tenant.namespace}-home"
    home = blueprint(item("main", kube("v1", "Namespace", name)))
    inside = config_map("app") | {"metadata": {"name": "app", "namespace": name}}
    await tenant.deploy(
        installation("home", home),
        installation("app", blueprint(item("main", inside)), dependsOn=["home"]),
    )
    await tenant.delete("home")
    await tenant.says("home", f"deleting Namespace {name}")
