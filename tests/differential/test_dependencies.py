"""Compares the dependencies that are fetched for a chart with those of `helm dependency build`."""

import json
import shutil

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.formats.hosts import HostPolicy
from landscaper.sources.access import AccessPolicy
from landscaper.sources.build.checkouts import write_folder
from landscaper.sources.charts.dependencies import Dependencies
from tests.builders import blueprint, installation, ours, secret, source, typed_item
from tests.chart_repositories import chart_repository, charts_for, named_chart, offline_fetcher
from tests.remotes import BASIC, archive

LOCAL = named_chart("local", "0.1.0") | {
    ".helmignore": "*.md",
    "notes.md": "ignored",
    "kept.txt": "kept",
    "templates": {
        "it.yaml": "{kind: Files, metadata: {name: local}, "
        "data: '{{ range $name, $_ := .Files }}{{ $name }} {{ end }}'}"
    },
}


def needs(name, version, repository, **more):
    return {"name": name, "version": version, "repository": repository} | more


async def completed(tree, charts=None):
    root = tree if isinstance(tree, Folder) else Folder.from_inline(tree)
    return await Dependencies(root, (charts or charts_for()).from_repository).added_to("app")


def without_vendored(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and each.suffix != ".tgz")
    return Folder({str(each.relative_to(folder)): each.read_bytes() for each in files})


@pytest.fixture
async def charts():
    async with chart_repository() as repository:
        for name, version in (("db", "1.0.0"), ("db", "1.1.0"), ("db", "2.0.0"), ("extra", "1.0.0")):
            repository.publish(name, version)
        yield repository


@pytest.fixture
def compare(helm_program, tmp_path):
    async def rendered_by_both(*values):
        """Has each side fetch the dependencies of source/app, and returns the names and versions rendered."""
        ours = await completed(without_vendored(tmp_path / "source"))
        shutil.rmtree(tmp_path / "ours", ignore_errors=True)
        write_folder(ours, tmp_path / "ours")
        await helm_program("dependency", "build", "source/app", "--plain-http")
        outputs = [
            (await helm_program("template", "it", each, *values)).out for each in ("ours", "source/app")
        ]
        assert outputs[0] == outputs[1]
        objects = (each.value for each in yaml.documents(outputs[0]))
        return {
            each["metadata"]["name"]: each["data"].get("version")
            for each in objects
            if each["kind"] != "Files"
        }

    return rendered_by_both


async def test_ranges_aliases_and_conditions_and_then_the_lock_give_what_helm_builds(
    helm_program, compare, charts, registry, tmp_path
):
    async def push(version):
        (tmp_path / "cache.tgz").write_bytes(archive({"cache": named_chart("cache", version)}))
        await helm_program("push", "cache.tgz", f"oci://{registry.host}/dependencies", "--plain-http")

    imports = ["data", {"parent": "é", "child": "note"}]
    dependencies = [
        needs("db", ">=1 <2", charts.url, alias="old"),
        needs("db", "^2", f"{charts.url}/", alias="new", tags=["a&b"], **{"import-values": imports}),
        needs("extra", 1.0, charts.url, condition="extra.enabled"),
        needs("cache", "~1.0", f"oci://{registry.host}/dependencies", enabled=True),
        needs("local", "0.x", "file://../shared/local"),
        {"name": "vendored", "version": "1.0.0"},
    ]
    app = named_chart("app", dependencies=dependencies) | {"charts": {"vendored": named_chart("vendored")}}
    write_folder(Folder.from_inline({"app": app, "shared": {"local": LOCAL}}), tmp_path / "source")
    await push("1.0.1+build")
    await helm_program("repo", "add", "charts", charts.url)
    expected = {"app": "1.0.0", "old": "1.1.0", "new": "2.0.0", "cache": "1.0.1+build", "vendored": "1.0.0"}
    assert await compare() == expected | {"extra": "1.0.0"}

    charts.publish("db", "1.2.0")
    await push("1.0.2")
    assert await compare("--set=extra.enabled=false") == expected

    file = tmp_path / "source/app/Chart.yaml"
    file.write_text(file.read_text().replace("^2", "^2.0"))
    assert "out of sync" in (await helm_program("dependency", "build", "source/app", status=1)).err
    with pytest.raises(BadInput, match=r"Chart\.lock is out of sync"):
        await completed(without_vendored(tmp_path / "source"))


async def test_a_repositorys_name_needs_the_url_from_a_lock(helm_program, compare, charts, tmp_path):
    old_style = named_chart("app") | {
        "Chart.yaml": "{apiVersion: v1, name: app, version: 1.0.0}",
        "requirements.yaml": json.dumps({"dependencies": [needs("db", "^1", "@stable")]}),
    }
    with pytest.raises(BadInput, match='dependency "db": its repository "@stable" is no URL'):
        await completed({"app": old_style})
    write_folder(Folder.from_inline({"app": old_style}), tmp_path / "source")
    await helm_program("repo", "add", "stable", charts.url)
    await helm_program("dependency", "update", "source/app")
    charts.publish("db", "1.2.0")
    assert await compare() == {"app": "1.0.0", "db": "1.1.0"}


async def test_only_what_is_not_vendored_is_fetched_and_always_to_the_same_bytes(charts):
    dependencies = [
        needs("db", "^1", charts.url, alias="old"),
        needs("db", "^2", charts.url, alias="new"),
        needs("outdated", "^2", "@unknown"),
        needs("local", "^1", "file://../local"),
    ]
    tree = {
        "app": named_chart("app", dependencies=dependencies)
        | {"charts": {"folder": named_chart("outdated")}},
        "local": named_chart("local", dependencies=[needs("extra", "*", charts.url)]),
    }
    root = Folder({**Folder.from_inline(tree).files, "app/charts/any.tgz": charts.archives["db-1.0.0.tgz"]})
    first = await completed(root)
    added = first.files.keys() - root.subfolder("app").files.keys()
    assert added == {"charts/db-2.0.0.tgz", "charts/local-1.0.0.tgz"}
    assert charts.statuses("extra-1.0.0.tgz") == [200]
    charts.publish("db", "2.0.0")
    assert await completed(root) == first
    vendored = Folder({f"app/{name}": data for name, data in {**first.files, "Chart.lock": b"stale"}.items()})
    assert await completed(vendored) == vendored.subfolder("app")


async def test_a_helmignore_does_not_hide_what_was_fetched(helm_program, charts, tmp_path):
    files = {".helmignore": "*.tgz\nit.yaml"} | named_chart(
        "app", dependencies=[needs("db", "2", charts.url)]
    )
    write_folder(await completed({"app": files}), tmp_path / "app")
    rendered = yaml.documents((await helm_program("template", "app")).out)
    assert [each.value["metadata"]["name"] for each in rendered] == ["db"]


@pytest.mark.parametrize(
    ("dependencies", "cause"),
    [
        ([needs("it", "1", "file://../../it")], "outside the Source"),
        ([needs("it", "1", "file:///it")], "outside the Source"),
        ([needs("it", "1", "file://../loca")], 'did you mean "local"'),
        ([needs("local", "^1", "file://../local")], r"has the version 0\.1\.0, but \^1 is needed"),
        ([needs("app", "1", "file://.")], "depends on itself"),
        ([needs("it", "1", "")], "is not in charts/"),
        ([needs("it", "1", "alias:stable")], "is no URL"),
        ([needs("it", "1", "http://127.0.0.1:1")], "--allowed-hosts"),
        ([needs("it", "1", "oci://127.0.0.1:1")], "--allowed-hosts"),
        ([needs("local", f"<{number + 1}", "file://../local") for number in range(201)], "more than 200"),
    ],
)
async def test_a_dependency_that_cannot_be_fetched_names_its_cause(dependencies, cause):
    charts = charts_for(offline_fetcher(AccessPolicy(HostPolicy(("allowed.test",)))))
    with pytest.raises(BadInput, match=cause):
        await completed({"app": named_chart("app", dependencies=dependencies), "local": LOCAL}, charts)


async def test_an_item_fetches_dependencies_with_the_contexts_credentials(
    tenant, repository, charts, registry
):
    charts.authorization = BASIC
    await registry.push(f"{tenant.namespace}/cache", "1.0.0", archive({"cache": named_chart("cache")}))
    dependencies = [
        needs("db", "^1", charts.url),
        needs("cache", "~> 1.0", f"oci://{registry.guarded}/{tenant.namespace}"),
        needs("local", "1.0.0", "file://../local"),
    ]
    await repository.commit(
        {"app": named_chart("app", dependencies=dependencies), "local": named_chart("local")}
    )
    settings = {"helmChartRepoCredentials": {"auths": [{"url": charts.url, "authHeader": BASIC}]}}
    item = typed_item("helm", source={"name": "platform", "path": "app"})
    await tenant.deploy(
        secret("pull", **registry.pull_secret),
        ours("Context", "default", configurations=settings, registryPullSecrets=[{"name": "pull"}]),
        source("platform", git={"url": str(repository.folder)}),
        installation("app", blueprint(item | {"config": {"name": "it", "namespace": tenant.namespace}})),
    )
    versions = [(await tenant.data(name))["version"] for name in ("db", "cache", "local")]
    assert versions == ["1.1.0", "1.0.0", "1.0.0"]


async def test_a_chart_of_a_blueprint_reaches_a_dependency_beside_it(tenant):
    app = named_chart("app", dependencies=[needs("local", "^1", "file://../local")])
    item = typed_item("helm", source={"path": "app"}) | {
        "config": {"name": "it", "namespace": tenant.namespace}
    }
    await tenant.deploy(
        installation("app", blueprint(item, files={"app": app, "local": named_chart("local")}))
    )
    assert (await tenant.data("local"))["version"] == "1.0.0"
