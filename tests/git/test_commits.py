"""Tests that `wait --commit`, `plan` and `history` say which commit is deployed, and which is held back."""

from tests.builders import blueprint, config_map, from_source, item, source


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
