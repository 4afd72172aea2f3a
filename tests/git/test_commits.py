"""Tests that `wait --commit`, `plan` and `history` say which commit is deployed, and which is held back."""

import json

import pytest

from landscaper.api import names
from tests.builders import (
    as_file,
    blueprint,
    claim,
    config_map,
    from_source,
    item,
    ours,
    relay,
    source,
    unplaced,
    wiring,
)
from tests.git.test_bootstrap import bootstrap, merged, plan, root


def version(number):
    return {"app": blueprint(item("main", config_map("it", v=str(number))))}


async def waited(tenant, commit, *arguments):
    return await tenant.cli("wait", "--commit", commit, "--timeout", "90s", *arguments)


async def following(tenant, repository, *objects):
    await tenant.put(source("repo", git={"url": str(repository.folder)}))
    await tenant.deploy(*objects)


async def test_a_skipped_ancestor_counts_as_deployed_and_a_removed_commit_does_not(tenant, repository):
    first = await repository.commit(version(1))
    await following(tenant, repository, from_source("app", "repo", "app"))
    skipped, removed = await repository.commit(version(2)), await repository.commit(version(3))
    ran = await waited(tenant, skipped[:8])
    assert ran.status == 0, ran.err
    assert await tenant.data("it") == {"v": "3"}

    await repository.git("reset", "--hard", skipped)
    assert (await waited(tenant, await repository.commit(version(4)))).status == 0
    ran = await tenant.cli("wait", "--commit", removed, "--timeout", "1s")
    assert (ran.status, "as after a force push" in ran.err) == (1, True), ran
    assert (await waited(tenant, first)).status == 0


def folder(kind, number):
    """The folder for `bootstrap`, with a root or a Fleet that deploys the number."""
    spec = {"blueprint": {"path": "../app"}} | wiring(values={"x": number})
    if kind == "Fleet":
        spec = {"members": [{"name": "one"}], "template": spec}
    return {"cluster": {"app.yaml": as_file(ours(kind, "app", spec=spec)).decode()}, "app": relay("it", "x")}


@pytest.mark.parametrize("kind", ["Installation", "Fleet"])
async def test_a_pin_holds_back_a_commit_and_wait_and_plan_say_so(tenant, repository, kind):
    first = await repository.commit(folder(kind, 1))
    await bootstrap(tenant, repository)
    await tenant.succeeded("app", kind=kind)
    second = await repository.commit(folder(kind, 2))
    assert (await waited(tenant, second)).status == 0
    assert (await tenant.cli("rollback", "app", "--wait")).status == 0
    assert (await waited(tenant, second)).status == 1
    await merged(tenant, repository, {"README.md": "no change for it"})

    ran = await waited(tenant, await repository.commit(folder(kind, 3)))
    assert ran.status == 1, ran
    assert "app is pinned to revision 1, so its latest inputs are held back" in ran.err
    assert await tenant.data("it") == {"x": "1"}
    assert (await waited(tenant, first)).status == 0
    planned = await plan(tenant, repository, {})
    assert planned.status == 2, planned
    assert f"{kind} app is pinned to revision 1, so the change is held back" in planned.out
    assert '.data.x: "1" -> "3"' in planned.out.partition("Once nothing is held back")[2]


async def test_a_pin_holds_back_a_blueprint_from_a_source(tenant, repository):
    await repository.commit(version(1))
    await following(tenant, repository, from_source("app", "repo", "app"))
    await tenant.patch("Installation", "app", {"spec": {"revision": 1}})
    ran = await waited(tenant, await repository.commit(version(2)), "app")
    assert (ran.status, "held back" in ran.err) == (1, True), ran
    planned = await tenant.cli("plan", "--source", f"repo={repository.folder}", "-o", "markdown")
    assert planned.out.startswith("### Landscaper plan: the change is held back\n"), planned


def with_files(*objects, number=1, **config):
    """A root whose item reads a folder of the Source `bootstrap`."""
    made = item("main", **config) | {"source": {"name": "bootstrap", "path": "files"}}
    made["config"]["namespace"] = "{{ installation.namespace }}"
    return {
        "cluster": {"app.yaml": root("app", "../app", values={"x": number})},
        "app": blueprint(made, imports=["x"]),
        "files": {"all.yaml": as_file(*map(unplaced, objects)).decode()},
    }


async def test_history_names_the_commit_whose_files_were_deployed(tenant, repository):
    commits = [await repository.commit(with_files(config_map("it", v="0")))]
    await bootstrap(tenant, repository)
    await tenant.succeeded("app")
    for value in "12":
        commits.append(await repository.commit(with_files(config_map("it", v=value))))
        assert (await waited(tenant, commits[-1])).status == 0
    listed = json.loads((await tenant.cli("history", "app", "-o", "json")).out)["revisions"]
    assert [revision["commit"] for revision in listed] == commits


async def test_a_commit_to_the_readme_writes_nothing_and_counts_as_deployed(tenant, repository):
    async def stored():
        kinds = "Installation", "DeployItem", "Secret", "ConfigMap"
        return [obj["metadata"]["resourceVersion"] for kind in kinds for obj in await tenant.all(kind)]

    await repository.commit(with_files(config_map("it", v="0"), claim("data")))
    await bootstrap(tenant, repository)
    await merged(tenant, repository, with_files(config_map("it", v="1"), claim("data")))
    before = await stored()
    await merged(tenant, repository, {"README.md": "1", "files/README.md": "1", "cluster/README.md": "1"})
    await repository.commit({"README.md": "2"})
    assert (await tenant.cli("reconcile", "source/bootstrap")).status == 0
    assert (await tenant.cli("wait", "--timeout", "90s")).status == 0
    assert await stored() == before

    # Neither a pin nor a request for approval takes such a commit for news.
    assert (await tenant.cli("rollback", "app", "--wait")).status == 0
    await merged(tenant, repository, {"README.md": "3"})
    assert (await tenant.cli("rollback", "app", "--unpin", "--wait")).status == 0
    commit = await repository.commit(with_files(config_map("it", v="2")))
    await tenant.annotate("bootstrap", names.OPERATION, "reconcile", "Source")
    await tenant.says("app", f"This run deploys the commit {commit[:12]}")
    await tenant.at_rest()
    before, latest = await stored(), await repository.commit({"README.md": "4"})
    await tenant.annotate("bootstrap", names.OPERATION, "reconcile", "Source")
    await tenant.until("Source", "bootstrap", lambda obj: obj["status"]["pin"]["revision"] == latest)
    await tenant.at_rest()
    assert await stored() == before


async def test_an_item_that_runs_twice_in_a_plan_is_shown_once_with_its_replacement(tenant, repository):
    def files(value):
        frozen = config_map("frozen", v=value) | {"immutable": True}
        return with_files(config_map("it"), manifests=[{"manifest": frozen}], recreate=True)

    await repository.commit(files("1"))
    await bootstrap(tenant, repository)
    await tenant.succeeded("app")
    planned = await plan(tenant, repository, files("2"))
    assert f"± ConfigMap {tenant.namespace}/frozen" in planned.out, planned
    assert "changes nothing" not in planned.out, planned.out


async def test_the_plan_of_a_moved_root_destroys_nothing(tenant, repository):
    files = {"data": blueprint(item("main", claim("volume")))}
    await repository.commit(files | {"cluster": {"it.yaml": root("old", "../data")}})
    await bootstrap(tenant, repository)
    await tenant.succeeded("old")
    uid = await tenant.uid("PersistentVolumeClaim", "volume")
    renamed = {"cluster": {"it.yaml": root("new", "../data", movedFrom="old")}}
    comment = (await plan(tenant, repository, renamed, "-o", "markdown")).out
    assert comment.startswith("### Landscaper plan: nothing is deleted\n"), comment
    assert "is moved from old" in comment
    assert "approval" not in comment
    await merged(tenant, repository, renamed)
    assert await tenant.uid("PersistentVolumeClaim", "volume") == uid
