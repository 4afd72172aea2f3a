"""Which refused updates lead to `recreate`, and which causes the API server gives as data."""

import asyncio

import pytest

from landscaper.kube.errors import ApiError, Invalid, error_from
from tests.builders import blueprint, claim, config_map, crd, installation, item, kube, workload
from tests.tenant import PATIENCE


def app(*objects, **config):
    config = {"readinessChecks": {"disableDefault": True}, **config}
    return installation("app", blueprint(item("main", *objects, **config)), prune="always")


async def assert_refused_and_kept(tenant, new, text, *others):
    """Without `recreate` there is no advice about it, and with it nothing is deleted."""
    kind, name = f"{new['apiVersion']}:{new['kind']}", new["metadata"]["name"]
    uid = await tenant.uid(kind, name)
    for recreate in (False, True):
        await tenant.put(app(new, *others, recreate=recreate))
        assert "recreate" not in await tenant.fails("app", text)
        assert await tenant.uid(kind, name) == uid


async def test_an_invalid_object_with_immutable_in_its_name_gets_no_advice(tenant):
    await tenant.put(app(config_map("immutable-settings", **{"immutable key": "x"})))
    assert "recreate" not in await tenant.fails("app", "a valid config key")
    await tenant.deploy(app(config_map("immutable-settings", key="x")))
    new = config_map("immutable-settings", **{"immutable key": "x"})
    await assert_refused_and_kept(tenant, new, "a valid config key")


async def test_there_is_no_advice_if_the_new_object_could_not_be_created(tenant):
    await tenant.deploy(app(workload("it")))
    new = workload("it", app="other", replicas=-1)
    await assert_refused_and_kept(tenant, new, "must be greater than or equal to 0")


async def test_a_defaulted_field_that_is_in_the_way_recreates_nothing(tenant):
    await tenant.deploy(app(workload("immutable")))
    new = workload("immutable", strategy={"type": "Recreate"})
    uid = await tenant.uid("Deployment", "immutable")
    await tenant.deploy(app(new, recreate=True))
    assert await tenant.uid("Deployment", "immutable") == uid


async def test_a_smaller_volume_claim_recreates_nothing(tenant):
    def sized(storage):
        obj = claim("immutable")
        return obj | {"spec": obj["spec"] | {"resources": {"requests": {"storage": storage}}}}

    await tenant.deploy(app(sized("2Gi")))
    await tenant.until("PersistentVolumeClaim", "immutable", lambda obj: obj["status"]["phase"] == "Bound")
    capacity = {"status": {"capacity": {"storage": "2Gi"}}}
    await tenant.patch("PersistentVolumeClaim", "immutable", capacity, subresource="status")
    await assert_refused_and_kept(tenant, sized("1Gi"), "spec.resources.requests.storage")


async def test_a_custom_resource_is_recreated_for_an_immutable_field_but_not_for_a_downgrade(tenant):
    def rule(expression, message):
        return {"type": "integer", "x-kubernetes-validations": [{"rule": expression, "message": message}]}

    def widget(**spec):
        return kube(f"{group}/v1", "Widget", "immutable", spec=spec)

    group = f"{tenant.namespace}.example.com"
    definition = crd(
        group, zone=rule("self == oldSelf", "is immutable"), version=rule("self >= oldSelf", "no downgrade")
    )
    await tenant.deploy(app(widget(zone=1, version=2), definition))
    await assert_refused_and_kept(tenant, widget(zone=1, version=1), "no downgrade", definition)
    uid = await tenant.uid(f"{group}/v1:Widget", "immutable")
    await tenant.deploy(app(widget(zone=2, version=2), definition, recreate=True))
    assert await tenant.uid(f"{group}/v1:Widget", "immutable") != uid


async def test_a_denial_by_an_admission_policy_recreates_nothing(tenant):
    await tenant.deploy(app(config_map("frozen", key="old")))
    version, name = "admissionregistration.k8s.io/v1", tenant.namespace
    updates = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["UPDATE"],
        "resources": ["configmaps"],
    }
    policy = {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [updates | {"resourceNames": ["frozen"]}],
        },
        "validations": [{"expression": "false", "message": "settings are immutable this week"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    await tenant.put(
        kube(version, "ValidatingAdmissionPolicy", name, spec=policy),
        kube(version, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    )
    await tenant.refuses("ConfigMap", "frozen")
    await assert_refused_and_kept(tenant, config_map("frozen", key="new"), "immutable this week")


async def test_a_terminating_namespace_is_a_cause_that_survives_a_new_message(tenant):
    await tenant.patch("Namespace", tenant.namespace, {"metadata": {"finalizers": ["example.com/test"]}})
    await tenant.delete(tenant.namespace, "Namespace")
    kind, key = await tenant.locate("ConfigMap", "late")
    # Admission reads namespaces from a cache.
    async with asyncio.timeout(PATIENCE):
        while True:
            try:
                await tenant.client.dry_run().create(kind, {"metadata": key._asdict()})
            except ApiError as error:
                copy = error.with_message("other words")
                break
            await asyncio.sleep(0.1)
    await tenant.patch("Namespace", tenant.namespace, {"metadata": {"finalizers": None}})
    assert (str(copy), copy.status, copy.reason) == ("other words", 403, "Forbidden")
    assert copy.has_cause("NamespaceTerminating")


@pytest.mark.parametrize("details", [None, "text", {"causes": 1}, {"causes": [None, "text"]}])
def test_malformed_details_give_no_causes(details):
    error = error_from(422, "refused", "Invalid", details)
    assert isinstance(error, Invalid)
    assert error.causes == ()
