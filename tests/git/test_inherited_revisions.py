"""Members and children take their revisions from above, and must still end up on the right files."""

import orjson

from landscaper.api import names
from landscaper.base.errors import BadInput
from landscaper.engine.core.requests import FindFiles
from tests.builders import blueprint, child, installation
from tests.fleets.test_fleet_gates import approve
from tests.git.test_changed_files import MEMBERS, README, files, fleet, overlay, reading, value


def values_of(changes, name):
    return [obj["data"]["value"] for changed, obj in changes if changed == name and obj]


def refuse(tenant, revision):
    """The remote no longer has this commit, as after a force push."""
    respond = tenant.cluster.respond

    def refusing(wanted):
        if isinstance(wanted, FindFiles) and wanted.pin.revision == revision:
            return BadInput("the commit is gone")
        return respond(wanted)

    tenant.cluster.respond = refusing


async def test_a_fleet_recovers_when_its_source_is_created_again(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS))
    await in_memory.delete("repo", kind="Source")
    await in_memory.commit({})
    await in_memory.commit({README: "new"})
    await in_memory.succeeded("app", kind="Fleet")


async def test_a_reverted_commit_never_reaches_a_member_that_had_not_run_it(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS))
    await in_memory.patch("Installation", "app-a", {"spec": {"suspend": True}})
    await in_memory.commit(overlay("a", "bad"))
    await in_memory.commit(overlay("a", "1"))
    async with in_memory.history("ConfigMap") as changes:
        await in_memory.patch("Installation", "app-a", {"spec": {"suspend": False}})
    assert set(values_of(changes, "app-a")) == {"a1 base1"}


async def test_a_member_whose_files_cannot_be_found_gets_the_next_commit(in_memory):
    first = await in_memory.commit(files("a"))
    await in_memory.put(fleet({"a": "canary"}, canary={"approval": True}))
    refuse(in_memory, first)
    await approve(in_memory)
    await in_memory.commit(overlay("a", "2"))
    await approve(in_memory)
    assert await value(in_memory, "app-a") == "a2 base1"


async def test_a_child_whose_files_cannot_be_found_gets_the_next_commit(in_memory):
    refuse(in_memory, await in_memory.commit(files("a")))
    await in_memory.put(
        installation("app", blueprint(subinstallations=[child("a", blueprint(reading("a")))]))
    )
    await in_memory.fails("app", "the commit is gone")
    await in_memory.commit(overlay("a", "2"))
    await in_memory.succeeded("app")


async def test_a_commit_for_another_member_does_not_disarm_the_rollback(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS, on_failure="rollback"))
    # The engine moves "a", and its job has not ended when the next commit comes.
    step, in_memory._deployer.step = in_memory._deployer.step, lambda: False
    await in_memory.commit({"a/own.yaml": "broken"})
    await in_memory.commit(overlay("b", "2"))
    in_memory._deployer.step = step
    await in_memory.commit({})
    await in_memory.fails("app", "rolled back", kind="Fleet")


async def test_a_commit_for_another_member_does_not_deploy_a_rolled_back_version_again(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS, on_failure="rollback"))
    await in_memory.commit({"a/own.yaml": "broken"})
    await in_memory.fails("app", "rolled back", kind="Fleet")
    before = await in_memory.runs("app-a")
    await in_memory.commit(overlay("b", "2"))
    assert await in_memory.runs("app-a") == before


async def test_a_first_install_behind_a_gate_gets_the_latest_files(in_memory):
    await in_memory.commit(files("a") | overlay("b", "bad"))
    await in_memory.put(fleet(MEMBERS, production={"approval": True}))
    await in_memory.commit(overlay("b", "mended"))
    async with in_memory.history("ConfigMap") as changes:
        await approve(in_memory)
        await approve(in_memory)
    assert values_of(changes, "app-b") == ["bmended base1"]


async def test_a_resumed_child_deploys_no_files_that_were_replaced_long_ago(in_memory):
    await in_memory.commit(files("a"))
    await in_memory.put(
        installation("app", blueprint(subinstallations=[child("a", blueprint(reading("a")))]))
    )
    await in_memory.patch("Installation", "app/a", {"spec": {"suspend": True}})
    await in_memory.commit(overlay("a", bases=["new"]) | overlay("new", "bad", ()))
    await in_memory.commit(overlay("new", "mended", ()))
    name = (await in_memory.get("Installation", "app/a"))["metadata"]["name"]
    async with in_memory.history("ConfigMap") as changes:
        await in_memory.patch("Installation", "app/a", {"spec": {"suspend": False}})
    assert values_of(changes, name) == ["a1 base1", "a1 newmended"]


async def test_a_sensitive_value_stays_out_of_the_paths(in_memory):
    await in_memory.commit({"chart/Chart.yaml": "name: c\nversion: 1.0.0"})
    helm = {"name": "main", "type": f"{names.GROUP}/helm", "source": {"name": "repo", "path": "chart"}}
    helm["config"] = {"name": "c", "namespace": "n", "valuesFiles": ["../values/{{ imports.token }}.yaml"]}
    in_memory._deployer.step = lambda: False
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "s"},
        "stringData": {"k": "hunter2hunter2"},
    }
    imports = {"token": {"secretRef": {"name": "s", "key": "k"}}}
    await in_memory.put(secret, installation("app", blueprint(helm, imports=["token"]), imports=imports))
    assert "configRef" in (await in_memory.get("DeployItem", "app/main"))["spec"]
    for kind in ("Installation", "DeployItem"):
        assert b"hunter2" not in orjson.dumps(await in_memory.all(kind))
