"""Tests of the members that a Fleet makes from branches and pull requests."""

import asyncio
import json
import os

import pytest
from aiohttp import web

from landscaper.api import names
from landscaper.api.builtin import Secret, encoded_data
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.generator import Head
from landscaper.api.kinds.notification import Notification
from landscaper.api.kinds.source import Pin
from landscaper.api.meta.base import utc_now
from landscaper.base.tasks import stop
from landscaper.controller.notification_formats import requests_for
from landscaper.controller.receiver import Receiver
from landscaper.engine.fleet import previews
from landscaper.engine.notifications import with_due_messages
from landscaper.formats.folders import Folder
from landscaper.formats.trees import Tree
from landscaper.sandbox.processes import free_port
from tests.builders import as_file, blueprint, claim, config_map, item, ours, secret, source, unplaced
from tests.promotion.git_hosts import TOKEN, Request, git_host
from tests.promotion.test_generated_members import add_target, deployed, members
from tests.remotes import needs
from tests.tenant import PATIENCE, landscaper, run
from tests.ui.server import serving

BRANCHES = {"branches": {"source": "repo", "pattern": "preview/*"}}
OTHER_BRANCHES = {"branches": {"source": "repo", "pattern": "other/*"}}
PULL_REQUESTS = {"pullRequests": {"source": "repo"}}
MOCK = {"type": f"{names.GROUP}/mock", "config": {}}


def fleet(generate=BRANCHES, part=None, **spec):
    template = {
        "source": {"name": "repo"},
        "target": "cluster",
        "parts": {"app": part or {"manifests": "./deploy"}},
        "publish": {"url": "https://${{ member.name }}.example.com"},
    }
    return ours("Fleet", "app", spec={"generate": generate, "template": template} | spec)


def named(branch):
    """Returns the name of the member for preview/BRANCH."""
    return names.unchosen_name([branch])


async def listed(in_memory, problem="", **branches):
    """Stores a listing as its controller would. Each branch is given as its files, or as one file's text."""
    heads = []
    for name, files in branches.items():
        tree = Tree.of(Folder.from_inline({"deploy/it.yaml": files} if isinstance(files, str) else files))
        heads.append(Head(branch=f"preview/{name}", commit=tree.digest(["**"]).ljust(40, "0")[:40]))
        in_memory.cluster.trees[heads[-1].commit] = tree
    own = Fleet.model_validate(await in_memory.get("Fleet", "app"))
    pin = Pin(kind="git", url="https://example.com/repo", revision="")
    listing = previews.empty_listing(own).replace(pin=pin, heads=tuple(heads), problem=problem)
    await in_memory.put(
        Secret.manifest(previews.listing_key(own), data=encoded_data(previews.encoded(listing)))
    )
    return [head.commit for head in heads]


async def test_each_preview_follows_its_own_commit_and_nothing_else(in_memory):
    await in_memory.commit({"deploy/it.yaml": "main"})
    await in_memory.put(fleet())
    await in_memory.says("app", "waiting for the list of the branches", kind="Fleet")
    await listed(in_memory, a="a1", b="b1")
    await in_memory.succeeded("app", kind="Fleet")
    untouched = await in_memory.get("Installation", f"app-{named('b')}")
    await listed(in_memory, a="a2", b="b1")
    await in_memory.commit({"deploy/it.yaml": "main again"})
    assert [await deployed(in_memory, named(name)) for name in "ab"] == ["a2", "b1"]
    assert await in_memory.get("Installation", f"app-{named('b')}") == untouched
    assert len((await in_memory.get("Fleet", "app"))["status"]["history"]) == 1
    await listed(in_memory, b="b1")
    assert list(await members(in_memory)) == [named("b")]
    await in_memory.at_rest()


async def test_a_preview_reads_its_blueprint_at_its_own_commit(in_memory):
    def files(text):
        shown = config_map("{{ installation.name }}", text=text, branch="{{ imports.branch }}")
        return {"shop": blueprint(item("main", shown), imports=["branch"])}

    await in_memory.commit({"README.md": "the blueprint is yet to be merged"})
    template = {
        "blueprint": {"source": {"name": "repo", "path": "shop"}},
        "imports": {"targets": [{"name": "cluster", "target": "cluster"}]},
        "values": {"branch": "${{ member.branch }}"},
    }
    await in_memory.put(fleet(template=template))
    for text in ("one", "two"):
        await listed(in_memory, a=files(text), b={"README.md": "no blueprint"})
        assert await in_memory.data(f"app-{named('a')}") == {"text": text, "branch": "preview/a"}
    await in_memory.fails(f"app-{named('b')}", 'there is no folder "shop"')


async def test_a_broken_preview_holds_up_no_other(in_memory):
    await in_memory.commit({"deploy/it.yaml": "main"})
    await in_memory.put(fleet())
    await listed(in_memory, a="broken", b="b1", c="c1")
    await listed(in_memory, a="broken", b="b2", d="d1")
    assert "halts" not in await in_memory.fails("app", f"app-{named('a')}/app", "Fleet")
    assert sorted(await members(in_memory)) == [*map(named, "abd")]
    assert [await deployed(in_memory, named(name)) for name in "bd"] == ["b2", "d1"]


async def test_a_waves_approval_is_for_one_commit(in_memory):
    async def request():
        return (await in_memory.get("Fleet", "app"))["status"]["pendingApproval"]["id"]

    await in_memory.commit({"deploy/it.yaml": "main"})
    await in_memory.put(fleet(rollout={"waves": [{"name": "all", "approval": True}]}))
    await listed(in_memory, a="a1")
    await in_memory.annotate("app", names.APPROVE, await request(), "Fleet")
    await listed(in_memory, a="a2")
    stale = await request()
    await listed(in_memory, a="a3")
    await in_memory.annotate("app", names.APPROVE, stale, "Fleet")
    assert await deployed(in_memory, named("a")) == "a1"
    await in_memory.annotate("app", names.APPROVE, await request(), "Fleet")
    assert await deployed(in_memory, named("a")) == "a3"


async def test_a_preview_reaches_its_targets_wave_by_wave(in_memory):
    await in_memory.commit({"deploy/it.yaml": "main"})
    await add_target(in_memory, "eu", ring="first")
    await add_target(in_memory, "us", ring="second")
    waves = [{"name": ring, "matchLabels": {"ring": ring}} for ring in ("first", "second")]
    everywhere = {"matchExpressions": [{"key": "ring", "operator": "Exists"}]}
    await in_memory.put(fleet(targets=everywhere, rollout={"waves": waves}))
    for text, on_second in ("a1", "a1"), ("broken", "a1"), ("a3", "a3"):
        await listed(in_memory, a=text)
        assert await deployed(in_memory, f"{named('a')}-us") == on_second
    await listed(in_memory)
    await in_memory.says("app", "it has no members", "Succeeded", "Fleet")
    assert await members(in_memory) == {}


async def test_a_lost_or_outdated_listing_removes_nobody(in_memory):
    await in_memory.commit({"deploy/it.yaml": "main"})
    await in_memory.put(fleet())
    await listed(in_memory, a="a1")
    await in_memory.put(fleet(OTHER_BRANCHES))
    await in_memory.delete(previews.listing_key(Fleet.model_validate(fleet())).name, "Secret")
    await in_memory.says("app", "waiting for the list", kind="Fleet")
    assert list(await members(in_memory)) == [named("a")]


@pytest.mark.parametrize(("kind", "failure"), [("github", "failure"), ("gitlab", "failed")])
async def test_each_commit_of_a_preview_gets_its_own_status(in_memory, kind, failure):
    given = ours("Notification", "it", spec={"to": {"type": kind, "secretRef": {"name": "to"}}})
    given["metadata"] |= {"namespace": in_memory.namespace, "generation": 1}
    notification = Notification.model_validate(given | {"status": {"observedGeneration": 1}})

    def posted():
        nonlocal notification
        status = in_memory.cluster.query(lambda view: with_due_messages(view, notification, None, utc_now()))
        notification = notification.replace(status=status.replace(pending=()))
        requests = [sent for message in status.pending for sent in requests_for(kind, "", "ns", message)]
        return {
            url.removeprefix("/statuses/"): (body["state"], body.get("target_url")) for url, body in requests
        }

    await in_memory.commit({"deploy/it.yaml": "main"})
    await in_memory.put(fleet())
    first, other = await listed(in_memory, a="a1", b="b1")
    assert posted() == {
        first: ("success", f"https://{named('a')}.example.com"),
        other: ("success", f"https://{named('b')}.example.com"),
    }
    broken, _ = await listed(in_memory, a="broken", b="b1")
    assert posted() == {broken: (failure, None)}
    readme, _ = await listed(in_memory, a={"deploy/it.yaml": "a1", "README.md": ""}, b="b1")
    assert posted() == {readme: ("success", f"https://{named('a')}.example.com")}
    await listed(in_memory, b="b1")
    assert posted() == {}


async def test_validate_renders_a_stand_in_preview(tmp_path):
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy" / "it.yaml").write_text(json.dumps(unplaced(config_map("it"))))
    for path, status in ("./deploy", 0), ("./${{ member.number }}", 1):
        given = as_file(fleet(PULL_REQUESTS, {"manifests": path, "namespace": "${{ member.name }}"}))
        ran = await landscaper("validate", "-f", "-", f"--source=repo={tmp_path}", stdin=given)
        assert (ran.status, "a stand-in is used" in ran.out + ran.err) == (status, True), ran


async def test_a_field_of_another_generator_and_a_rollback_are_refused():
    for given, problem in (
        (fleet(part={"manifests": "./${{ member.number }}"}), "number"),
        (fleet(rollout={"onFailure": "rollback"}), "cannot be rollback with previews"),
    ):
        ran = await landscaper("validate", "-f", "-", stdin=as_file(given))
        assert (ran.status, problem in ran.err) == (1, True), ran


def manifests(tenant, *objects):
    placed = (obj | {"metadata": obj["metadata"] | {"namespace": tenant.namespace}} for obj in objects)
    return {"deploy": {f"{number}.yaml": json.dumps(obj) for number, obj in enumerate(placed)}}


async def poll(tenant):
    await tenant.annotate("repo", names.POLL_REQUESTED, utc_now().isoformat() + os.urandom(4).hex(), "Source")


async def test_a_branch_ends_and_its_data_goes_only_if_the_fleet_says_so(tenant, repository):
    await repository.commit({"README.md": ""})
    await repository.git("switch", "--create", "preview/a")
    await repository.commit(manifests(tenant, claim("data"), config_map("it", version="1")))
    await repository.git("switch", "main")
    await tenant.deploy(source("repo", git={"url": str(repository.folder), "ref": "main"}), fleet())
    assert await tenant.data("it") == {"version": "1"}
    changed = fleet(part={"manifests": "./deploy", "labels": {"team": "web"}, "timeout": "1m"})
    planned = await tenant.cli("plan", "-f", "-", stdin=as_file(changed))
    assert f"app-{named('a')}/app" in planned.out, planned.out + planned.err
    other = await tenant.cli("plan", "-f", "-", stdin=as_file(fleet(OTHER_BRANCHES)))
    assert "waiting for the list of the branches" in other.err
    assert "What they deploy: unknown" in other.out
    await repository.git("branch", "--delete", "--force", "preview/a")
    await poll(tenant)
    await tenant.says("app", "would destroy data", kind="Fleet")
    assert "deletionTimestamp" not in (await tenant.get("PersistentVolumeClaim", "data"))["metadata"]
    await tenant.deploy(fleet(deletionPolicy="uninstall"))
    assert (await members(tenant), await tenant.get("ConfigMap", "it")) == ({}, None)


async def test_a_preview_expires_and_a_new_commit_brings_it_back(tenant, repository):
    async def commit(branch, date):
        await repository.git("switch", "--force-create", branch, "main")
        settings = {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": date}
        command = "git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty"
        assert (await run(*command, f"--message={date}", cwd=repository.folder, env=settings)).status == 0

    await repository.commit({"README.md": ""})
    await commit("preview/old", "2020-01-01T00:00:00Z")
    await commit("preview/future", "2099-01-01T00:00:00Z")
    part = MOCK
    repo = source("repo", "none", git={"url": str(repository.folder), "ref": "main"})
    await tenant.deploy(repo, fleet(BRANCHES | {"expireAfter": "7d"}, part))
    await tenant.says("app", "branch preview/old has expired", "Succeeded", "Fleet")
    assert list(await members(tenant)) == [named("future")]
    await commit("preview/old", utc_now().isoformat())
    await poll(tenant)
    await tenant.until("Installation", f"app-{named('old')}")
    await tenant.put(fleet(BRANCHES | {"expireAfter": "2s"}, part))
    await tenant.gone(f"app-{named('future')}")
    await tenant.gone(f"app-{named('old')}")


async def test_a_preview_of_a_verified_source_takes_only_signed_commits(tenant, repository, tmp_path):
    await run(needs("ssh-keygen"), "-q", "-N", "", "-t", "ed25519", "-f", tmp_path / "key")
    for setting in (
        ("gpg.format", "ssh"),
        ("user.signingkey", str(tmp_path / "key")),
        ("commit.gpgSign", "true"),
    ):
        await repository.git("config", *setting)
    await repository.commit({"README.md": ""})
    await repository.git("switch", "--create", "preview/a")
    await repository.commit(manifests(tenant, config_map("it", version="signed")))
    repo = source("repo", git={"url": str(repository.folder), "ref": "main"})
    repo["spec"]["verify"] = {"secretRef": {"name": "keys"}}
    await tenant.deploy(secret("keys", key=(tmp_path / "key.pub").read_text()), repo, fleet())
    await repository.git("config", "commit.gpgSign", "false")
    await repository.commit(manifests(tenant, config_map("it", version="unsigned")))
    await repository.git("branch", "preview/b")
    await poll(tenant)
    await tenant.says(
        "app", "preview/b has a last commit that no trusted key has signed", "Succeeded", "Fleet"
    )
    assert (list(await members(tenant)), await tenant.data("it")) == ([named("a")], {"version": "signed"})


async def test_an_outage_and_a_rate_limit_remove_nobody_and_an_idle_poll_writes_nothing(tenant, tmp_path):
    async with git_host("github", tmp_path) as host:
        commit, pages = await host.repository.commit({"README.md": ""}), asyncio.Queue()

        async def polled(count):
            host.before_page = pages.put_nowait
            async with asyncio.timeout(PATIENCE):
                for _ in range(count):
                    await pages.get()

        async def versions():
            found = [obj for kind in ("Secret", "Fleet", "Installation") for obj in await tenant.all(kind)]
            return [obj["metadata"]["resourceVersion"] for obj in found]

        host.requests = {1: Request(commit), 2: Request(commit, is_fork=True)}
        repo = source("repo", "1s", "login", git={"url": host.url})
        await tenant.deploy(secret("login", password=TOKEN), repo, fleet(PULL_REQUESTS, MOCK))
        await tenant.says("app", "pull request 2 comes from a fork", "Succeeded", "Fleet")
        await tenant.at_rest()
        before = await versions()
        await polled(2)
        assert await versions() == before
        host.before_page = lambda _: web.Response(status=502)
        host.requests[1].is_open = False
        await tenant.fails("app", "it keeps its members, as it cannot list the pull requests", "Fleet")
        host.before_page = lambda _: host.rate_limited(3000)
        await tenant.fails("app", "the rate limit is used up", "Fleet")
        host.before_page, asked = lambda _: None, len(host.answers)
        await poll(tenant)
        await tenant.at_rest()
        assert (list(await members(tenant)), len(host.answers)) == (["pr-1"], asked)
        await tenant.put(secret("login", password=TOKEN, username="another"))
        await tenant.gone("app-pr-1")


@pytest.fixture
async def receiver(tenant):
    port = free_port()
    running = asyncio.create_task(Receiver(tenant.client).run("127.0.0.1", port))
    yield f"http://127.0.0.1:{port}"
    await stop([running])


async def test_a_pull_request_in_gitea_gets_a_preview_and_its_address(tenant, gitea, receiver, tmp_path):
    repo = await gitea.repository(tenant.namespace, tmp_path / "clone")
    await repo.push("main", {"README.md": ""})
    hook = {"url": f"{receiver}/hooks/{tenant.namespace}/repo", "content_type": "json", "secret": "s3cret"}
    await repo.api("POST", "/hooks", type="gitea", active=True, events=["push", "pull_request"], config=hook)
    followed = source("repo", "none", "login", git={"url": repo.url})
    followed["spec"]["webhook"] = {"secretRef": {"name": "hook"}}
    await tenant.deploy(
        secret("login", **gitea.credentials),
        secret("hook", token="s3cret"),
        secret("statuses", url=f"{gitea.url}/api/v1/repos/{repo.name}", token=gitea.token),
        ours("Notification", "it", spec={"to": {"type": "gitea", "secretRef": {"name": "statuses"}}}),
        followed,
        fleet(PULL_REQUESTS),
    )
    await repo.git("commit", "--allow-empty", "--message=from a reader")
    await repo.git("push", "origin", "HEAD:refs/for/main/agit")
    await repo.push("search", manifests(tenant, config_map("it", version="1")))
    number = await repo.open_pull_request("search")
    await tenant.holds("it", version="1")
    commit = await repo.push("search", manifests(tenant, config_map("it", version="2")))
    await tenant.holds("it", version="2")
    await tenant.says("app", "pull request 1 comes from a fork", "Succeeded", "Fleet")
    async with asyncio.timeout(PATIENCE):  # Gitea has no watch.
        while (shown := await repo.api("GET", f"/commits/{commit}/status"))["state"] != "success":  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert [status["target_url"] for status in shown["statuses"]] == [f"https://pr-{number}.example.com"]
    address = f"https://pr-{number}.example.com"
    assert f"at {commit[:12]}: {address}" in (await tenant.cli("status", "app")).out
    async with serving(tenant.plane.kubeconfig, "-n", tenant.namespace) as server:
        await server.until(f"/fleets/{tenant.namespace}/app", f'<a href="{address}"')
    await repo.merge(number)
    await tenant.gone(f"app-pr-{number}")
    assert await tenant.get("ConfigMap", "it") is None
