"""Tests of git and OCI Sources against real servers."""

import hashlib

import pytest

from landscaper.formats import yaml
from tests.builders import (
    blueprint,
    child,
    config_map,
    from_source,
    installation,
    item,
    relay,
    secret,
    source,
    typed_item,
    unplaced,
)
from tests.remotes import PASSWORD, USER, archive
from tests.sources.polling import poll
from tests.tenant import Tenant, message, phase


def version(value):
    return {"blueprints": {"app": blueprint(item("main", config_map("app", v=value)))}}


def git_credentials(pki, password=PASSWORD):
    return secret("git", username=USER, password=password, **{"ca.crt": (pki / "ca.crt").read_text()})


async def test_a_new_commit_reruns_its_users_only_if_their_blueprint_changed(tenant, repository):
    await repository.commit(version("one"))
    await tenant.deploy(
        from_source("app", "platform", "blueprints/app"),
        source("platform", "1s", git={"url": str(repository.folder)}),
    )
    await repository.commit(version("two"))
    await tenant.until("ConfigMap", "app", lambda obj: obj["data"] == {"v": "two"})
    unrelated = await repository.commit({"README.md": "text"})
    await tenant.until("Source", "platform", lambda obj: obj["status"]["pin"]["revision"] == unrelated)
    await tenant.succeeded("app")
    assert await tenant.runs("app") == [2]
    await tenant.delete("platform", "Source")


async def test_a_git_source_follows_branches_tags_commits_and_ranges(tenant, repository):
    tags = ["v1.2.0", "v1.10.0", "v1.11.0-rc.1", "v2.0.0"]
    commits = {tag: await repository.commit({"v": tag}, tag) for tag in tags}
    await repository.git("branch", "stable", "v1.2.0")
    untagged, head = await repository.commit({"v": "untagged"}), await repository.commit({"v": "head"})
    for given, expected in (
        ({}, head),
        ({"ref": "stable"}, commits["v1.2.0"]),
        ({"ref": "v2.0.0"}, commits["v2.0.0"]),
        ({"ref": untagged}, untagged),
        ({"semver": "^1"}, commits["v1.10.0"]),
        ({"semver": ">= 1.0, < 1.5"}, commits["v1.2.0"]),
    ):
        await tenant.put(source("platform", git={"url": f"file://{repository.folder}"} | given))
        assert (await poll(tenant))["status"]["pin"]["revision"] == expected, given
    for given, cause in (
        ({"ref": "mian"}, 'did you mean "main"'),
        ({"semver": "^3"}, "no tag in the range"),
        ({"semver": "new"}, "no version range"),
    ):
        await tenant.put(source("platform", git={"url": str(repository.folder)} | given))
        assert cause in message(await poll(tenant))


async def test_a_wrong_password_shows_at_the_root_and_a_fixed_one_is_used_at_once(
    tenant, repository, git_https, pki
):
    await repository.commit(version("one"))
    await tenant.put(
        git_credentials(pki, "wrong-password"),
        source("platform", secret_name="git", git={"url": git_https.url}),
    )
    await tenant.put(from_source("app", "platform", "blueprints/app"))
    assert "wrong-password" not in await tenant.fails("app", "refused the credentials")
    await tenant.put(git_credentials(pki))
    await tenant.succeeded("app")
    await tenant.put(from_source("typo", "platform", "blueprints/ap"))
    await tenant.fails("typo", 'there is no folder "blueprints/ap" (did you mean "blueprints/app"?)')
    assert (await tenant.cli("wait", "typo")).status == 1
    assert git_https.fetches == 1


async def test_an_unreachable_remote_leaves_what_is_deployed_even_through_a_restart(
    tenant, repository, git_https, pki
):
    await repository.commit(version("one"))
    platform = source("platform", secret_name="git", git={"url": git_https.url})
    await tenant.deploy(git_credentials(pki), platform, from_source("app", "platform", "blueprints/app"))
    git_https.down = True
    await tenant.plane.processes["controller"].stop()
    await tenant.plane.processes["controller"].start()
    assert "503" in await tenant.says(
        "app", 'stays on the last revision of the Source "platform"', "Succeeded"
    )
    assert phase(await tenant.get("Source", "platform")) == "Failed"
    git_https.down = False
    await tenant.until("Installation", "app", lambda obj: not message(obj))
    assert await tenant.runs("app") == [1]


async def test_ssh_checks_the_hosts_key(tenant, repository, git_ssh, tmp_path):
    url, keys = git_ssh
    await repository.commit(version("one"))
    impostor = f"{keys['known_hosts'].split()[0]} {(tmp_path / 'client.pub').read_text()}"
    await tenant.put(
        secret("ssh", **keys | {"known_hosts": impostor}),
        source("platform", secret_name="ssh", git={"url": url}),
    )
    await tenant.put(from_source("app", "platform", "blueprints/app"))
    await tenant.fails("app", "Host key verification failed")
    await tenant.put(secret("ssh", **keys))
    await tenant.succeeded("app")


async def test_an_oci_source_works_with_token_auth_a_range_and_a_digest(tenant, registry):
    name = f"{tenant.namespace}/platform"
    first = await registry.push(name, "1.0.0", archive(version("one")))
    await registry.push(name, "1.1.0", archive(version("two")))
    url = f"oci://{registry.guarded}/{name}"
    await tenant.put(
        source("platform", oci={"url": url, "semver": "^1"}), from_source("app", "platform", "blueprints/app")
    )
    await tenant.fails("app", "wrong or missing credentials (401)")
    await tenant.put(secret("pull", **registry.pull_secret))
    for given, value in (({"semver": "^1"}, "two"), ({"ref": first}, "one")):
        await tenant.put(source("platform", secret_name="pull", oci={"url": url} | given))
        await tenant.succeeded("app")
        assert await tenant.data("app") == {"v": value}


async def test_content_that_does_not_match_its_digest_is_refused(tenant, registry):
    layer = archive(version(tenant.namespace))
    await registry.push(tenant.namespace, "latest", layer)
    (stored,) = registry.storage.glob(f"**/blobs/sha256/*/{hashlib.sha256(layer).hexdigest()}/data")
    stored.write_bytes(layer[:4] + b"evil" + layer[8:])
    await tenant.put(source("platform", oci={"url": f"{registry.host}/{tenant.namespace}"}))
    assert "does not match its digest" in message(await poll(tenant))


async def test_the_cache_serves_nothing_to_a_namespace_that_only_knows_the_revision(
    tenant, repository, git_https, pki
):
    commit = await repository.commit(version("one"))
    remote = {"url": git_https.url, "ref": commit}
    await tenant.put(git_credentials(pki), source("platform", secret_name="git", git=remote))
    assert phase(await poll(tenant)) == "Succeeded"
    other = Tenant(tenant.plane, f"{tenant.namespace}-other")
    await other.put({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other.namespace}})
    await other.put(git_credentials(pki, "a-guess"), source("platform", secret_name="git", git=remote))
    assert phase(await poll(other)) == "Failed"


def manifests(value):
    return {"plain": {"it.yaml": yaml.dump(unplaced(config_map("it", v=value)))}}


def folder_item(path, name="platform", **config):
    return typed_item(
        "kubernetes-manifest",
        source={"name": name, "path": path},
        namespace="{{ installation.namespace }}",
        **config,
    )


async def test_a_source_that_only_a_grandchild_uses_is_awaited_pinned_and_followed(tenant, repository):
    await repository.commit(manifests("one") | {"leaf": blueprint(folder_item("plain"))})
    leaf = child("leaf", {}) | {"blueprint": {"source": {"name": "blueprints", "path": "leaf"}}}
    parts = [child("middle", blueprint(subinstallations=[leaf])), child("bystander", relay("bystander"))]
    await tenant.put(installation("app", blueprint(subinstallations=parts)))
    for name in ("blueprints", "platform"):
        await tenant.says("app", f'app/middle/leaf: the Source "{name}" does not exist')
        await tenant.put(source(name, git={"url": str(repository.folder)}))
    await tenant.succeeded("app")
    commit = await repository.commit(manifests("two"))
    assert (await tenant.cli("reconcile", "source/platform", "--wait")).status == 0
    assert await tenant.data("it") == {"v": "two"}
    assert (await tenant.get("DeployItem", "app/middle/leaf/main"))["spec"]["source"]["pin"][
        "revision"
    ] == commit
    assert await tenant.runs("app/bystander") == [1]


KUSTOMIZED = {
    "base": {
        "kustomization.yaml": "resources: [it.yaml]",
        "it.yaml": yaml.dump(unplaced(config_map("it", v="base"))),
    },
    "overlay": {"kustomization.yaml": "resources: [../base]\nnamePrefix: prod-"},
}


async def test_a_kustomization_of_the_blueprint_reaches_its_base(tenant):
    await tenant.deploy(installation("app", blueprint(folder_item("overlay", name=""), files=KUSTOMIZED)))
    assert await tenant.data("prod-it") == {"v": "base"}
    await tenant.delete("app")
    await tenant.gone("app")
    assert await tenant.all("Secret") == []


async def test_an_items_own_folder_is_untouched_by_other_changes_to_the_blueprint(tenant):
    files = blueprint(folder_item("plain", name=""), files=manifests("one"))
    await tenant.deploy(installation("app", files))
    before = await tenant.get("DeployItem", "app/main")
    await tenant.deploy(installation("app", files | {"README.md": "new"}))
    assert await tenant.get("DeployItem", "app/main") == before


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"kustomization.yaml": "resources: [http://127.0.0.1:1/x.yaml]"},
            "remote bases and files are not loaded",
        ),
        (
            {"kustomization.yaml": "Patches: [{Path: 'http://127.0.0.1:1/x'}]"},
            "remote bases and files are not loaded",
        ),
        ({"kustomization.yaml": "resources: [/]"}, "is not in the source"),
        (
            {
                "kustomization.yaml": "generators: [g.yaml]",
                "g.yaml": "{apiVersion: a/v1, kind: Exec, metadata: {name: x}}",
            },
            "plugins disabled",
        ),
        (
            {"kustomization.yaml": "resources: [a.yaml]", "a.yaml": "kind: X"},
            "kustomize: accumulating resources",
        ),
        ({"a.yaml": "---\n# nothing\n---\nkind: X"}, "a.yaml:4: apiVersion is missing"),
        ({"notes.txt": ""}, "has no YAML files"),
    ],
)
async def test_a_bad_folder_names_its_cause(tenant, files, cause):
    await tenant.put(installation("app", blueprint(folder_item("folder", name=""), files={"folder": files})))
    await tenant.fails("app", cause)


async def test_the_numbers_of_a_tag_may_have_leading_zeros(tenant, repository):
    for tag in ("2024.12.1", "2025.01.0", "2025.02"):
        await repository.commit({}, tag)
    await tenant.put(source("platform", git={"url": str(repository.folder), "semver": ">=2024.0.0"}))
    polled = await tenant.until("Source", "platform", lambda obj: "ref" in obj.get("status", {}))
    assert polled["status"]["ref"] == "2025.01.0"
