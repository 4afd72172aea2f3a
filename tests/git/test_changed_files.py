"""A commit runs those whose files it changes, and leaves all others as they are."""

import random
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial

import pytest

from landscaper.api import names
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Key
from landscaper.engine.installation.settled import has_succeeded
from tests.builders import blueprint, child, from_source, gate, installation, item, ours, wiring
from tests.fleets.test_fleet_gates import approve, request, waves
from tests.tenant import message

README = "README.md"


def overlay(name, value="1", bases=("base",)):
    resources = ["own.yaml", *(f"../{base}" for base in bases)]
    return {f"{name}/kustomization.yaml": f"resources: {resources}", f"{name}/own.yaml": f"{name}{value}"}


def files(*overlays):
    found = overlay("base", bases=()) | {README: ""}
    for name in overlays:
        found |= overlay(name)
    return found


def reading(path, name="main", **config):
    return item(name, **config) | {"source": {"name": "repo", "path": path}}


def app(name, **fields):
    return installation(name, blueprint(reading(name)), **fields)


def fleet(members, on_failure="halt", **gates):
    template = {
        "blueprint": {"inline": {"filesystem": blueprint(reading("{{ imports.path }}"), imports=["path"])}}
    }
    listed = [
        {"name": name, "labels": {"ring": ring}, "values": {"path": name}} for name, ring in members.items()
    ]
    rollout = {"waves": waves(**gates), "onFailure": on_failure}
    return ours("Fleet", "app", spec={"template": template | wiring(), "members": listed, "rollout": rollout})


MEMBERS = {"a": "canary", "b": "production"}


async def value(tenant, path):
    shown = await tenant.data((await tenant.get("Installation", path))["metadata"]["name"])
    return shown["value"]


@asynccontextmanager
async def only_the_source_is_written(tenant):
    def others():
        return {subject: obj for subject, obj in tenant.cluster.objects.items() if subject[0] is not Source}

    before = others()
    yield
    await tenant.at_rest()
    assert others() == before


async def idle_commit(tenant):
    """Commits to the README, also to a controller that has just restarted."""
    async with only_the_source_is_written(tenant):
        await tenant.commit({README: f"at {len(tenant.cluster.trees)}"})
        tenant.cluster.restart()
        await tenant.commit({README: f"at {len(tenant.cluster.trees)}"})


async def test_a_commit_requeues_only_the_roots_whose_files_it_changes(in_memory):
    await in_memory.commit(
        files("a", "b") | {"blueprint/blueprint.yaml": blueprint(reading("b"))["blueprint.yaml"]}
    )
    await in_memory.put(app("a"), from_source("b", "repo", "blueprint"))

    async def queued_by(changes):
        await in_memory.commit(changes, steps=0)
        queued = {key.name for _, key in in_memory.cluster.queued}
        await in_memory.commit({})
        return queued

    assert await queued_by({README: "new", "a/README.md": "new"}) == set()
    assert await queued_by(overlay("a", "2")) == {"a"}
    assert await queued_by(overlay("base", "2", ())) == {"a", "b"}
    assert await queued_by({"blueprint/notes.txt": "a template may read it"}) == {"b"}
    assert [await value(in_memory, name) for name in "ab"] == ["a2 base2", "b1 base2"]
    await idle_commit(in_memory)


async def test_a_poll_on_request_holds_up_new_runs_and_writes_nothing_else(in_memory):
    await in_memory.commit(files("a", "b") | {"own/blueprint.yaml": blueprint()["blueprint.yaml"]})
    await in_memory.put(app("a"), from_source("b", "repo", "own"), fleet(MEMBERS))
    async with only_the_source_is_written(in_memory):
        await in_memory.annotate("repo", names.OPERATION, "reconcile", kind="Source")
    for name in "ab":
        assert not in_memory.cluster.query(partial(has_succeeded, key=Key(in_memory.namespace, name)))
        await in_memory.annotate(name, names.OPERATION, "reconcile")
    assert await in_memory.runs("a", "b") == [1, 1]
    await in_memory.annotate("repo", names.OPERATION, None, kind="Source")
    assert await in_memory.runs("a", "b") == [2, 2]


async def test_a_run_starts_jobs_only_for_the_items_whose_files_have_changed(in_memory):
    await in_memory.commit(files("a", "b"))
    children = [child(name, blueprint(reading(name))) for name in "ab"]
    await in_memory.put(installation("app", blueprint(subinstallations=children)))
    await idle_commit(in_memory)
    job = await in_memory.job_id("app/b/main")
    commit = await in_memory.commit(overlay("a", "2"))
    assert await value(in_memory, "app/a") == "a2 base1"
    assert await in_memory.job_id("app/b/main") == job
    history = (await in_memory.get("Installation", "app"))["status"]["history"]
    assert [revision["commit"] for revision in history][1:] == [commit]


async def test_a_base_that_an_overlay_gains_is_followed_and_one_that_it_drops_is_not(in_memory):
    await in_memory.commit(files("a") | overlay("other", bases=()))
    await in_memory.put(app("a"))
    await in_memory.commit(overlay("a", bases=["other"]))
    async with only_the_source_is_written(in_memory):
        await in_memory.commit(overlay("base", "2", ()))
    await in_memory.commit(overlay("other", "2", ()))
    assert await value(in_memory, "a") == "a1 other2"


async def test_an_unrelated_commit_leaves_a_job_that_waits_alone(in_memory):
    await in_memory.commit(files("a"))
    await in_memory.put(installation("a", blueprint(reading("a", **gate("never")))))
    await in_memory.until("DeployItem", "a/main", lambda obj: "its gate waits" in message(obj))
    await idle_commit(in_memory)


@pytest.mark.parametrize("nested", [False, True])
async def test_only_a_commit_to_the_files_of_the_failed_run_lifts_a_rollback(in_memory, nested):
    await in_memory.commit(files("a", "b"))
    children = [child("a", blueprint(reading("a"))), child("b", blueprint(reading("b")), dependsOn=["a"])]
    own = blueprint(subinstallations=children) if nested else blueprint(reading("a"))
    await in_memory.put(installation("a", own, rollback={"onFailure": True}))
    path = "a/a" if nested else "a"
    await in_memory.commit(
        overlay("a", bases=["new"]) | overlay("new", bases=()) | {"new/own.yaml": "broken"}
    )
    await in_memory.fails("a", "rolled back to revision 1")
    await idle_commit(in_memory)
    assert await value(in_memory, path) == "a1 base1"
    await in_memory.commit({"new/own.yaml": "mended"})
    await in_memory.succeeded("a")
    assert await value(in_memory, path) == "a1 mended"


async def test_a_forced_run_after_an_unrelated_commit_is_no_new_revision(in_memory):
    await in_memory.commit(files("a"))
    await in_memory.put(app("a"))
    latest = await in_memory.commit({README: "new"})
    await in_memory.annotate("a", names.OPERATION, "reconcile")
    assert (await in_memory.get("DeployItem", "a/main"))["spec"]["source"]["pin"]["revision"] == latest
    assert len((await in_memory.get("Installation", "a"))["status"]["history"]) == 1


async def test_new_values_find_the_latest_commit(in_memory):
    await in_memory.commit(files("a", "b", "c"))
    members = {"a": "canary"}
    await in_memory.put(app("a"), fleet(members))
    await in_memory.commit(overlay("b", "2") | overlay("c", "2"))
    await in_memory.put(installation("a", blueprint(reading("b"))), fleet(members | {"c": "canary"}))
    assert [await value(in_memory, name) for name in ("a", "app-c")] == ["b2 base1", "base1 c2"]
    assert await in_memory.runs("app-a") == [1]


async def test_a_commit_for_one_wave_asks_nothing_of_another(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS, production={"approval": True}))
    await approve(in_memory, "first install of b")
    await idle_commit(in_memory)
    production = await in_memory.get("Installation", "app-b")
    await in_memory.commit(overlay("a", "2"))
    await in_memory.succeeded("app", kind="Fleet")
    assert await value(in_memory, "app-a") == "a2 base1"
    assert await in_memory.get("Installation", "app-b") == production


async def test_an_unrelated_commit_restarts_no_soak_and_no_approval(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS, canary={"soak": "1h"}, production={"approval": True}))
    await approve(in_memory)
    commit = await in_memory.commit(overlay("base", "2", ()))
    await in_memory.says("app", "soaks until", kind="Fleet")
    in_memory.cluster.now += timedelta(minutes=30)
    await idle_commit(in_memory)
    asked = await request(in_memory)
    assert f'At the commit {commit[:12]}: Source "repo" changed (base/own.yaml)' in asked["summary"]
    await idle_commit(in_memory)
    assert await value(in_memory, "app-b") == "b1 base1"
    assert await approve(in_memory) == asked
    assert (await in_memory.get("DeployItem", "app-b/main"))["spec"]["source"]["pin"]["revision"] == commit


async def test_an_approval_does_not_cover_a_later_change_of_the_files(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS, production={"approval": True}))
    await approve(in_memory)
    await in_memory.commit(overlay("b", "2"))
    first = await request(in_memory)
    await in_memory.commit(overlay("b", "3"))
    await in_memory.annotate("app", names.APPROVE, first["id"], kind="Fleet")
    assert (await request(in_memory))["id"] != first["id"]
    assert await value(in_memory, "app-b") == "b1 base1"
    await in_memory.commit(overlay("b", "1"))
    await in_memory.succeeded("app", kind="Fleet")


async def test_a_fleet_stays_rolled_back_until_the_files_of_the_failure_change(in_memory):
    await in_memory.commit(files("a", "b"))
    await in_memory.put(fleet(MEMBERS, on_failure="rollback"))
    await in_memory.commit(
        overlay("a", bases=["new"]) | overlay("new", bases=()) | {"new/own.yaml": "broken"}
    )
    await in_memory.fails("app", "rolled back", kind="Fleet")
    await idle_commit(in_memory)
    await in_memory.commit({"new/own.yaml": "mended"})
    await in_memory.succeeded("app", kind="Fleet")
    assert await value(in_memory, "app-a") == "a1 mended"


async def test_a_catalog_is_resolved_again_only_when_a_definition_changes(in_memory):
    await in_memory.commit(
        files("a") | {"db/1.0.0/blueprint.yaml": blueprint(reading("a"))["blueprint.yaml"]}
    )
    spec = {"name": "db", "catalog": "repo", "target": "cluster", "upgradePolicy": "auto"}
    await in_memory.put(ours("Module", "db", spec=spec))
    await in_memory.succeeded("db", kind="Module")
    await idle_commit(in_memory)
    await in_memory.commit({"db/1.1.0/blueprint.yaml": blueprint(reading("a"))["blueprint.yaml"]})
    assert (await in_memory.get("Module", "db"))["status"]["version"] == "1.1.0"


async def test_more_overlays_than_a_status_lists_are_all_followed(in_memory):
    overlays = [f"n{number}" for number in range(55)]
    await in_memory.commit(files(*overlays))
    await in_memory.put(installation("app", blueprint(*(reading(name, name) for name in overlays))))
    assert len((await in_memory.get("Installation", "app"))["status"]["files"]) == 1
    await idle_commit(in_memory)
    await in_memory.commit(overlay("n7", "2"))
    assert await value(in_memory, "app") == "base1 n72"


@pytest.mark.parametrize("seed", range(6))
async def test_commits_at_any_moment_end_with_the_latest_files_deployed(in_memory, seed):
    """Commits and restarts come in the middle of runs, while the Source's controller lags behind."""
    draw, bases = random.Random(seed), ["x", "y", "z"]
    paths = {"r": "r", "tree/p": "p", "tree/q": "q", "app-a": "a", "app-b": "b"}
    versions, used = dict.fromkeys([*bases, *paths.values()], "0"), {name: [] for name in paths.values()}

    def repository():
        overlays = (overlay(name, version, used.get(name, ())) for name, version in versions.items())
        return {path: text for own in overlays for path, text in own.items()} | {README: str(draw.random())}

    await in_memory.commit(
        repository() | {"q-blueprint/blueprint.yaml": blueprint(reading("q"))["blueprint.yaml"]}
    )
    second = {"name": "q", "blueprint": {"source": {"name": "repo", "path": "q-blueprint"}}}
    children = [child("p", blueprint(reading("p"))), second | wiring(dependsOn=["p"])]
    tree = installation("tree", blueprint(subinstallations=children), rollback={"onFailure": True})
    await in_memory.put(app("r", rollback={"onFailure": True}), tree, fleet(MEMBERS, on_failure="rollback"))
    for _ in range(6):
        for _ in range(draw.randint(1, 4)):
            if draw.random() < 0.5:
                used[draw.choice(list(used))] = draw.sample(bases, draw.randint(0, 2))
            versions[draw.choice(list(versions))] = str(draw.randint(0, 2))
            broken = {f"{draw.choice(list(versions))}/own.yaml": "broken"} if draw.random() < 0.3 else {}
            await in_memory.commit(repository() | broken, steps=draw.randint(0, 40))
            if draw.random() < 0.2:
                in_memory.cluster.restart()
        await in_memory.commit(repository())
        for path, name in paths.items():
            wanted = [f"{read}{versions[read]}" for read in sorted([name, *used[name]])]
            assert (await value(in_memory, path)).split() == wanted, path
        await idle_commit(in_memory)
