"""Tests that `plan` fails with the server's reason whenever the API server refuses what it tries."""

from landscaper.sandbox.components import webhook
from tests.builders import (
    blueprint,
    config_map,
    crd,
    data_object,
    installation,
    item,
    kube,
    pod_template,
    target,
    workload,
)
from tests.cli.test_plan import applied, plan
from tests.controller.test_webhook import wait_until_registered


async def refusal(tenant, *objects, flags=()):
    ran = await plan(tenant, *objects, flags=flags)
    assert ran.status == 1, ran.out + ran.err
    assert "no change" not in ran.out.lower()
    return ran.err


async def test_a_refused_file_is_an_error_unless_another_file_provides_what_is_missing(tenant):
    await tenant.put(config_map("frozen", a="1") | {"immutable": True})
    assert "field is immutable" in await refusal(tenant, config_map("frozen", a="2"))

    group, elsewhere = f"{tenant.namespace}.example.com", f"{tenant.namespace}-new"
    widget, flags = kube(f"{group}/v1", "Widget", "it"), ("-n", elsewhere)
    assert "Widget" in await refusal(tenant, widget)
    assert f'"{elsewhere}" not found' in await refusal(tenant, config_map("it"), flags=flags)
    whole = await plan(
        tenant, kube("v1", "Namespace", elsewhere), config_map("it"), crd(group), widget, flags=flags
    )
    assert whole.status == 2, whole.err


async def test_what_a_target_refuses_is_an_error_even_beside_unknown_values(tenant):
    await tenant.put(
        kube("v1", "ServiceAccount", "weak"),
        target("weak", {"selfConfig": {"serviceAccount": {"name": "weak"}}}),
    )
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    rbac = "rbac.authorization.k8s.io"
    await tenant.put(
        kube(f"{rbac}/v1", "Role", "reader", rules=rules),
        kube(
            f"{rbac}/v1",
            "RoleBinding",
            "reader",
            roleRef={"apiGroup": rbac, "kind": "Role", "name": "reader"},
            subjects=[{"kind": "ServiceAccount", "name": "weak", "namespace": tenant.namespace}],
        ),
    )
    await applied(tenant, installation("fixed", blueprint(item("main", workload("web")))))

    made = {"apiVersion": "v1", "kind": "ConfigMap", "name": "new", "namespace": tenant.namespace}
    uid = {"exports": [{"key": "uid", "jsonPath": ".metadata.uid", "fromResource": made}]}
    first = blueprint(
        item("main", config_map("new"), exports=uid), exports={"out": "{{ deployitems.main.uid }}"}
    )
    web = workload("web", app="other")
    web["metadata"]["annotations"] = {"x": "{{ imports.x }}"}
    unknown = {"imports": {"x": "out"}}
    strict = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    await tenant.put(
        kube("v1", "Namespace", tenant.namespace, metadata=strict), kube("v1", "ServiceAccount", "default")
    )
    pod = kube("v1", "Pod", "it", spec=pod_template("it")["spec"])
    errors = await refusal(
        tenant,
        installation("forbidden", blueprint(item("main", config_map("it"))), target="weak"),
        installation("denied", blueprint(item("main", pod))),
        installation("first", first, exports={"out": "out"}),
        installation("fixed", blueprint(item("main", web), imports=["x"]), **unknown),
        installation("invalid", blueprint(item("main", config_map("Bad")), imports=["x"]), **unknown),
        installation(
            "open", blueprint(item("main", config_map("{{ imports.x }}")), imports=["x"]), **unknown
        ),
    )
    said = {line.split()[1]: line for line in errors.splitlines() if line.startswith("error: ")}
    assert said.keys() == {"forbidden/main:", "denied/main:", "fixed/main:", "invalid/main:"}
    assert "is forbidden" in said["forbidden/main:"]
    assert "field is immutable" in said["fixed/main:"]
    assert "violates PodSecurity" in said["denied/main:"]
    assert "RFC 1123" in said["invalid/main:"]


async def test_the_webhooks_refusal_stands_unless_the_other_files_lift_it(tenant):
    def user(kind):
        files = blueprint(imports=[{"name": "x", "schema": {"type": kind}}])
        return installation("user", files, imports={"x": "value"})

    await applied(tenant, data_object("value", "text"), user("string"))
    await tenant.patch("Installation", "user", {"spec": {"suspend": True}})
    async with webhook(tenant.plane):
        await wait_until_registered(tenant.plane)
        assert 'the new value of "value" breaks' in await refusal(tenant, data_object("value", 1))
        together = await plan(tenant, data_object("value", 1), user("integer"))
        assert together.status == 2, together.err
