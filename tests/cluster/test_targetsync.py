"""Tests of TargetSync, which creates Targets from Secrets."""

from tests.builders import blueprint, config_map, installation, item, ours, secret, target


def labelled(obj, **labels):
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}


def own_labels(obj):
    return obj and {key: value for key, value in obj["metadata"]["labels"].items() if "/" not in key}


async def test_local_secrets_become_labelled_targets_that_stay_while_they_are_used(tenant):
    kubeconfig = tenant.plane.kubeconfig.read_text()
    spec = {
        "secretNameExpression": "-kubeconfig$",
        "secretSelector": {"matchLabels": {"sync": "on"}},
        "key": "value",
        "copyLabels": ["env"],
    }
    await tenant.put(
        *(
            labelled(secret(name, value=kubeconfig), sync="on", env="dev")
            for name in ("a-kubeconfig", "b-kubeconfig", "a-ca")
        ),
        secret("c-kubeconfig", value=kubeconfig),
        ours("TargetSync", "sync", spec=spec),
    )
    await tenant.until("TargetSync", "sync", lambda obj: obj["status"].get("targets") == 2)
    assert own_labels(await tenant.get("Target", "a-kubeconfig")) == {"env": "dev"}
    await tenant.deploy(installation("app", blueprint(item("main", config_map("it"))), target="a-kubeconfig"))

    for name in ("a-kubeconfig", "b-kubeconfig"):
        await tenant.patch("Secret", name, {"metadata": {"labels": {"sync": None}}})
    await tenant.gone("b-kubeconfig", "Target")
    await tenant.until("Target", "a-kubeconfig", lambda obj: own_labels(obj) == {})
    await tenant.delete("app")
    await tenant.gone("a-kubeconfig", "Target")
    assert not await tenant.get("ConfigMap", "it")


async def test_remote_secrets_are_copied_and_their_rotation_is_followed(tenant, remote):
    await remote.put(secret("one", kubeconfig="first"), secret("mine", kubeconfig="theirs"))
    spec = {
        "secretRef": {"name": "remote", "key": "kubeconfig"},
        "sourceNamespace": remote.namespace,
        "secretNameExpression": "*",
    }
    await tenant.put(target("mine", {"own": True}), ours("TargetSync", "sync", spec=spec))
    await tenant.fails("sync", "other objects have these names: mine", "TargetSync")
    assert (await tenant.get("Target", "mine"))["spec"]["config"] == {"own": True}
    assert (await tenant.get("Target", "one"))["spec"]["secretRef"] == {"name": "one", "key": "kubeconfig"}
    rotated = await remote.put(secret("one", kubeconfig="second"))
    await tenant.until("Secret", "one", lambda obj: obj["data"] == rotated["data"])

    await tenant.delete("sync", "TargetSync")
    await tenant.gone("sync", "TargetSync")
    assert [obj["metadata"]["name"] for obj in await tenant.all("Secret")] == ["remote"]
    assert await tenant.get("Target", "one") is None


async def test_another_namespace_and_a_bad_expression_are_refused(tenant):
    await tenant.put(
        ours("TargetSync", "nosy", spec={"sourceNamespace": "kube-system", "secretNameExpression": "*"}),
        ours("TargetSync", "odd", spec={"secretNameExpression": "("}),
    )
    await tenant.fails("nosy", "need secretRef", "TargetSync")
    await tenant.fails("odd", '"(" is no regular expression', "TargetSync")
