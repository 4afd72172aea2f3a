"""Tests of `bootstrap`, and of planning a commit before it is made."""

import json

from landscaper.api.kinds.preview import FieldChange, ObjectChange
from landscaper.describe.plan_markdown import plan_markdown
from landscaper.engine.simulation.plan import InstallationPlan, ItemPlan, Plan
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.sandbox.components import webhook
from landscaper.sources.build.checkouts import write_folder
from tests.builders import as_file, blueprint, config_map, from_source, item, ours, relay, wiring
from tests.tenant import landscaper


def root(name, path, **wired):
    return as_file(ours("Installation", name, spec={"blueprint": {"path": path}} | wiring(**wired))).decode()


def landscape(key="link"):
    return {
        "cluster": {
            "a.yaml": root("a", "../blueprints/a", values={"x": 1}, exports={"out": key}),
            "more": {"b.yaml": root("b", "b", imports={"x": key}), "b": relay("b", "x")},
        },
        "blueprints": {"a": relay("a", "x")},
    }


async def bootstrap(tenant, repository, path="cluster"):
    ran = await tenant.cli(
        "bootstrap", "--url", repository.folder, "--path", path, "--target", "cluster", "--interval", "none"
    )
    assert ran.status == 0, ran.err


async def merged(tenant, repository, files):
    ran = await tenant.cli("wait", "--commit", (await repository.commit(files))[:8], "--timeout", "2m")
    assert ran.status == 0, ran.err


async def plan(tenant, repository, files, *flags):
    write_folder(Folder.from_inline(files), repository.folder)
    return await tenant.cli("plan", "--source", f"bootstrap={repository.folder}", *flags)


async def test_applied_files_are_taken_over_without_a_run_and_then_follow_commits(tenant, repository):
    await repository.commit(landscape())
    assert (await tenant.cli("apply", "-R", "-f", repository.folder / "cluster", "--wait")).status == 0
    await bootstrap(tenant, repository)
    await tenant.succeeded("a", "b")
    assert await tenant.runs("a", "b") == [1, 1]
    assert (await plan(tenant, repository, {"README.md": "new"})).out == "No changes.\n"

    changed = {
        "blueprints": {"a": blueprint(item("main", config_map("a")), imports=["x"], exports={"out": "new"})}
    }
    assert 'Installation b runs: import "x" changed' in (await plan(tenant, repository, changed)).out
    await merged(tenant, repository, changed)
    assert await tenant.data("b") == {"x": "new"}
    (tree,) = json.loads((await tenant.cli("status", "-o", "json")).out)["installations"]
    assert [part["path"] for part in tree["parts"]] == ["bootstrap/main", "a", "b"]

    assert (await tenant.cli("rollback", "a", "--wait")).status == 0
    await merged(tenant, repository, {"README.md": "again"})
    assert await tenant.data("b") == {"x": "a(1)"}
    await tenant.delete("bootstrap")
    await tenant.gone("bootstrap")
    assert "deletionTimestamp" not in (await tenant.get("Installation", "a"))["metadata"]


async def test_a_key_is_renamed_on_both_sides_in_one_commit(tenant, repository):
    await repository.commit(landscape())
    await bootstrap(tenant, repository)
    await tenant.succeeded("a", "b")
    async with webhook(tenant.plane):
        planned = await plan(tenant, repository, landscape("renamed"))
        assert (planned.status, "+ export renamed" in planned.out) == (2, True), planned
        broken = await plan(tenant, repository, {"cluster": {"more": landscape()["cluster"]["more"]}})
        assert (broken.status, "which breaks b" in broken.err) == (1, True), broken
        await merged(tenant, repository, landscape("renamed"))
    assert await tenant.get("DataObject", "renamed")


async def test_a_removed_root_is_marked_in_the_plan_and_waits_for_approval(tenant, repository):
    await repository.commit(landscape())
    await bootstrap(tenant, repository)
    await tenant.succeeded("a", "b")
    await repository.git("rm", "-r", "cluster/more")
    comment = (await plan(tenant, repository, {}, "-o", "markdown")).out
    assert comment.startswith("### Landscaper plan: ⚠️ 3 destructive changes\n")
    assert f"- {tenant.namespace}:b/main: delete ConfigMap {tenant.namespace}/b" in comment
    commit = await repository.commit({})
    assert "timed out" in (await tenant.cli("wait", "--commit", commit, "--timeout", "2s")).err
    await tenant.says("bootstrap", "landscaper approve bootstrap")
    assert await tenant.get("ConfigMap", "b")
    await tenant.approve("bootstrap")
    await tenant.gone("b", "ConfigMap")


async def test_a_path_is_relative_to_its_own_file_in_a_kustomization(tenant, repository):
    patch = {"target": {"name": "a"}, "patch": "- {op: replace, path: /spec/values/x, value: 7}"}
    overlay = {"resources": ["../../base", "../../cluster/more/b.yaml"], "patches": [patch]}
    base = {"kustomization.yaml": "resources: [../cluster/a.yaml]"}
    await repository.commit(
        landscape() | {"base": base, "overlays": {"dev": {"kustomization.yaml": yaml.dump(overlay)}}}
    )
    await bootstrap(tenant, repository, "overlays/dev")
    await tenant.holds("b", x="a(7)")
    await tenant.succeeded("a", "b")
    planned = await tenant.cli("plan", "-k", repository.folder / "overlays/dev")
    assert (planned.status, planned.out) == (0, "No changes.\n"), planned


async def test_a_blueprint_outside_the_repository_is_refused(tenant, repository):
    await repository.commit({"a.yaml": root("a", "../elsewhere")})
    ran = await tenant.cli("bootstrap", "--url", repository.folder, "--path", ".", "--target", "cluster")
    assert 'a.yaml: blueprint.path: "../elsewhere" leads out of the source' in ran.err


async def test_a_local_folder_stands_for_a_source_offline(tmp_path):
    files = {
        "b": blueprint(item("main", config_map("it", v="local"))),
        "i.yaml": as_file(from_source("app", "git", "b")).decode(),
    }
    write_folder(Folder.from_inline(files), tmp_path)
    assert (
        "v: local"
        in (await landscaper("render", "-f", tmp_path / "i.yaml", "--source", f"git={tmp_path}")).out
    )
    assert (
        "takes NAME=DIR"
        in (await landscaper("validate", "-f", tmp_path / "i.yaml", "--source", tmp_path)).err
    )


def test_a_huge_plan_fits_a_comment_and_its_values_stay_text():
    change = ObjectChange(
        action="replace", subject="ConfigMap ```<b>", fields=[FieldChange(path=".a", after="x" * 2000)] * 50
    )
    items = [ItemPlan(path="p", action="update", type="t", previewed=True, changes=[change] * 5)]
    roots = [InstallationPlan(namespace="n", path=f"<i>{n}", action="run", items=items) for n in range(200)]
    comment = plan_markdown(Plan(installations=roots), False)
    assert (len(comment) < 65_536, comment.endswith("did not fit here; see `landscaper plan`.")) == (
        True,
        True,
    )
    assert "<code>n:&lt;i&gt;0</code></summary>\n\n````diff\n" in comment
