"""Tests that a run records a revision only if something that is deployed could differ."""

from landscaper.api import names
from landscaper.formats import yaml
from tests.builders import (
    blueprint,
    child,
    config_map,
    from_source,
    installation,
    item,
    source,
    typed_item,
    unplaced,
)
from tests.remotes import git_backend, serving


async def revisions(tenant):
    return [each["number"] for each in (await tenant.get("Installation", "app"))["status"]["history"]]


def manifests(name, value):
    return {"it.yaml": yaml.dump(unplaced(config_map(name, value=value)))}


def from_files(name, **where):
    return typed_item(
        "kubernetes-manifest", name, where, fromSource={}, namespace="{{ installation.namespace }}"
    )


async def test_commits_that_change_only_a_readme_record_no_revision(tenant, repository):
    below = {"name": "below", "blueprint": {"source": {"name": "repo", "path": "below"}}}
    files = blueprint(
        from_files("own", path="own"),
        from_files("fetched") | {"source": {"name": "repo", "path": "fetched"}},
        item("first", config_map("first")) | {"hook": {"when": "preInstall"}},
        subinstallations=[child("below", {}) | below],
        files={"own": manifests("own", "a")},
    )

    async def commit(tree):
        revision = await repository.commit(tree)
        await tenant.annotate("repo", names.OPERATION, "reconcile", "Source")
        await tenant.until("Source", "repo", lambda obj: obj["status"]["pin"]["revision"] == revision)
        await tenant.succeeded("app")
        return await revisions(tenant)

    def lower(value):
        return {"below": blueprint(item("main", config_map("below", value=value)))}

    await repository.commit({"app": files, "fetched": manifests("fetched", "a")} | lower("a"))
    async with serving(git_backend(repository)) as port:
        repo = source("repo", git={"url": f"http://127.0.0.1:{port}/repository"})
        await tenant.deploy(repo, from_source("app", "repo", "app", revisionHistoryLimit=3))
        assert await commit({"README.md": "a"}) == [1]
        assert await commit({"fetched": manifests("fetched", "b")}) == [1, 2]
        folders = "", "app/", "app/own/", "fetched/", "below/"
        assert await commit({f"{folder}README.md": "b" for folder in folders}) == [1, 2]
        assert await commit(lower("b")) == [1, 2, 3]
        assert await commit({"app/own": manifests("own", "b")}) == [2, 3, 4]
        await tenant.patch("Installation", "app", {"spec": {"revision": 2}})
        await tenant.succeeded("app")
        assert [(await tenant.data(name))["value"] for name in ("own", "fetched", "below")] == ["a", "b", "a"]


async def test_every_change_that_arrives_somewhere_records_a_revision(in_memory):
    def app(readme="a", unused="a", export="a", passed="a", watched="a", label="a", timeout="5m", read="a"):
        hook = typed_item("mock", "hook") | {"hook": {"when": "postUpgrade", "onChange": ["watched"]}}
        place = {"type": "example.com/place", "config": {}, "labels": {"ring": label}}
        files = blueprint(
            typed_item("mock", timeout=timeout),
            typed_item("mock", "reader", {"path": "site"}),
            hook,
            imports=["unused", "watched"],
            exports={"out": export, "place": place},
            exportPorts=[{"name": "out"}, {"name": "place", "type": "target"}],
            subinstallations=[child("below", blueprint(imports=["x"]), values={"x": passed})],
            files={"README.md": readme, "site": {"README.md": read, "main.tf": 'file("README.md")'}},
        )
        made = installation(
            "app", files, values={"unused": unused, "watched": watched}, exports={"out": "out"}
        )
        made["spec"]["exports"]["targets"] = [{"name": "place", "target": "place"}]
        return made

    await in_memory.deploy(app())
    changed, count = {}, 1
    for name in ("readme", "export", "passed", "watched", "unused", "label", "timeout", "read"):
        changed[name] = "6m"
        await in_memory.deploy(app(**changed))
        count += name not in ("readme", "unused")
        assert (await revisions(in_memory))[-1] == count, name
