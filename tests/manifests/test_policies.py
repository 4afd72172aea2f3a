"""Tests of a manifest item's policies, update strategies and deletion groups."""

import pytest

from landscaper.api import names
from tests.builders import blueprint, config_map, installation, item, kube, secret


def app(*objects, name="app", **config):
    return installation(name, blueprint(item("main", *objects, **config)))


async def uninstall(tenant, name="app"):
    await tenant.uninstall(name)


async def test_each_policy_creates_updates_and_deletes_as_it_says(tenant):
    policies = ("manage", "fallback", "keep", "immutable", "ignore")

    def version(value):
        return app(*({"policy": policy, "manifest": config_map(policy, v=value)} for policy in policies))

    async def values():
        return {
            obj["metadata"]["name"]: obj["data"]["v"]
            for obj in await tenant.all("ConfigMap")
            if "v" in obj["data"]
        }

    await tenant.deploy(version("old"))
    await tenant.deploy(version("new"))
    assert await values() == {"manage": "new", "fallback": "new", "keep": "new", "immutable": "old"}
    await uninstall(tenant)
    assert await values() == {"keep": "new"}


async def test_a_fallback_leaves_what_another_item_manages(tenant):
    await tenant.deploy(app(config_map("shared", by="owner"), name="owner"))
    await tenant.deploy(app({"policy": "fallback", "manifest": config_map("shared", by="fallback")}))
    await uninstall(tenant)
    assert await tenant.data("shared") == {"by": "owner"}


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("update", {"changed": "new", "added": "new"}),
        ("patch", {"changed": "new", "added": "new"}),
        ("merge", {"changed": "old", "dropped": "old", "byhand": "x", "added": "new"}),
        ("mergeOverwrite", {"changed": "new", "dropped": "old", "byhand": "x", "added": "new"}),
    ],
)
async def test_each_update_strategy_updates_as_documented(tenant, strategy, expected):
    await tenant.deploy(app(config_map("it", changed="old", dropped="old"), updateStrategy=strategy))
    await tenant.patch("ConfigMap", "it", {"data": {"byhand": "x"}}, manager="kubectl-edit")
    await tenant.patch("ConfigMap", "it", {"metadata": {"labels": {"from": "operator"}}}, manager="operator")
    await tenant.deploy(app(config_map("it", changed="new", added="new"), updateStrategy=strategy))
    stored = await tenant.get("ConfigMap", "it")
    assert stored["data"] == expected
    assert stored["metadata"]["labels"]["from"] == "operator"


async def test_annotations_and_patches_are_applied_in_their_phases(tenant):
    def version(value):
        return app(
            {
                "manifest": config_map("it", v=value),
                "annotateBeforeCreate": {"born": value},
                "annotateBeforeDelete": {"may-go": "true"},
                "patchAfterDeployment": {"data": {"after": value}},
                "patchBeforeDelete": {"data": {"last": "words"}},
            }
        )

    async with tenant.history("ConfigMap") as changes:
        await tenant.deploy(version("one"))
        await tenant.deploy(version("two"))
        await uninstall(tenant)
    first, *_, last = [obj for name, obj in changes if name == "it" and obj]
    assert (first["data"], first["metadata"]["annotations"]["born"]) == ({"v": "one"}, "one")
    assert last["data"] == {"v": "two", "after": "two", "last": "words"}
    assert last["metadata"]["annotations"].items() >= {"born": "one", "may-go": "true"}.items()


def group(kind, **options):
    resource = {"apiVersion": "v1", "kind": kind} | options.pop("only", {})
    return {"customResourceGroup": {"resources": [resource]} | options}


async def test_a_deletion_group_is_gone_before_the_next_starts_and_the_rest_is_left(tenant):
    held = kube("v1", "ConfigMap", "held", metadata={"finalizers": ["example.com/hold"]})
    objects = held, secret("second"), kube("v1", "ServiceAccount", "left")
    await tenant.deploy(app(*objects, deletionGroups=[group("configmaps"), group("Secret")]))
    await tenant.delete("app")
    await tenant.says("app", "held to be gone; its finalizers are example.com/hold", "Deleting")
    assert await tenant.get("Secret", "second")
    await tenant.patch("ConfigMap", "held", {"metadata": {"finalizers": None}})
    await tenant.gone("app")
    assert await tenant.get("Secret", "second") is None
    assert await tenant.get("ServiceAccount", "left")


async def test_deletion_groups_honour_force_delete_and_delete_all_resources(tenant):
    only = {"names": ["foreign"], "namespaces": [tenant.namespace]}
    forced = {"predefinedResourceGroup": {"type": "namespaced-resources", "forceDelete": True}}
    held = kube("v1", "ConfigMap", "held", metadata={"finalizers": ["example.com/hold"]})
    await tenant.put(config_map("foreign"), config_map("unrelated"))
    await tenant.deploy(
        app(held, deletionGroups=[group("ConfigMap", only=only, deleteAllResources=True), forced])
    )
    await uninstall(tenant)
    assert {obj["metadata"]["name"] for obj in await tenant.all("ConfigMap")} - {"kube-root-ca.crt"} == {
        "unrelated"
    }


async def test_groups_for_updates_decide_what_is_pruned(tenant):
    await tenant.deploy(app(config_map("it"), secret("it")))
    await tenant.deploy(app(deletionGroupsDuringUpdate=[group("Secret")]))
    assert await tenant.get("ConfigMap", "it")
    assert await tenant.get("Secret", "it") is None


async def test_an_object_that_somebody_replaced_is_not_deleted(tenant):
    await tenant.deploy(app(config_map("it"), drift="ignore"))
    await tenant.delete("it", "ConfigMap")
    await tenant.put(config_map("it", by="somebody"))
    await uninstall(tenant)
    assert await tenant.data("it") == {"by": "somebody"}


async def test_delete_without_uninstall_leaves_objects_and_no_records(tenant):
    await tenant.deploy(app(config_map("it")))
    await tenant.annotate("app", names.DELETE_WITHOUT_UNINSTALL, "true")
    await uninstall(tenant)
    assert await tenant.get("ConfigMap", "it")
    assert await tenant.all("Secret") == []


async def test_a_field_that_only_gardener_knows_warns(tenant):
    await tenant.deploy(app(config_map("it"), deleteTimeout="5m"))
    (warning,) = (await tenant.get("DeployItem", "app/main"))["status"]["warnings"]
    assert warning == "config.deleteTimeout is not a known field"
