"""Tests that the manifest deployer reads a folder as Flux does."""

import json
import os

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.sandbox.tools import fetch_tools
from landscaper.sources.blueprint_folders import packed_folder
from landscaper.sources.build.checkouts import checked_out, write_folder
from landscaper.sources.build.kustomize import Kustomize
from tests.builders import as_file, blueprint, config_map, installation, source, unplaced, workload
from tests.flux.files import flux, imported
from tests.remotes import needs
from tests.sources.test_sources import folder_item
from tests.tenant import run


def manifest(name, **data):
    return yaml.dump(unplaced(config_map(name, **data)))


@pytest.fixture
async def read(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{await fetch_tools()}{os.pathsep}{os.environ['PATH']}")

    async def read(files, path="app"):
        checkout = await checked_out(Folder.from_inline(files), tmp_path / "source", path)
        return {obj["metadata"]["name"]: obj for obj in await Kustomize(tmp_path).build(checkout)}

    return read


async def test_a_subfolder_with_a_kustomization_is_built_beside_plain_files(tenant, repository):
    await repository.commit(
        {
            ".sourceignore": "values.yaml\n",
            "app/plain.yaml": manifest("plain"),
            "app/values.yaml": "replicas: 3",
            "app/deep/er/kustomization.yaml": "resources: [it.yaml]\nnamePrefix: built-",
            "app/deep/er/it.yaml": manifest("it"),
            "app/deep/er/unlisted.yaml": manifest("unlisted"),
        }
    )
    await tenant.put(source("platform", git={"url": str(repository.folder)}))
    await tenant.deploy(installation("app", blueprint(folder_item("app"))))
    names = {each["metadata"]["name"] for each in await tenant.all("ConfigMap")}
    assert names - {"kube-root-ca.crt"} == {"plain", "built-it"}


async def test_the_scan_knows_each_name_of_a_kustomization_and_stops_at_the_outermost(read):
    files = {
        "app/a/kustomization.yml": "resources: [inner]\nnamePrefix: a-",
        "app/a/inner/kustomization.yaml": "resources: [it.yaml]",
        "app/a/inner/it.yaml": manifest("it"),
        "app/a/patch.yaml": "- {op: remove, path: /data}",
        "app/b/Kustomization": "resources: [../../base]\ncomponents: [../../part]",
        "app/github.com/x/y.yaml": manifest("y"),
        "app/empty.yaml": "# nothing\n",
        "app/renovate.json": '{"extends": []}',
        "app/object.json": json.dumps(unplaced(config_map("json"))),
        "app/cloudbuild.yaml": "steps: []",
        "app/.github/ci.yaml": "on: push",
        "base/kustomization.yaml": "resources: [it.yaml]",
        "base/it.yaml": manifest("it"),
        "part/kustomization.yaml": "kind: Component\nnameSuffix: -part",
    }
    assert (await read(files)).keys() == {"a-it", "it-part", "y", "json"}


async def test_a_plain_file_finds_the_config_map_that_a_subfolder_generates(read):
    web = unplaced(workload("web"))
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "configMap": {"name": "settings"}}]
    generator = "configMapGenerator: [{name: settings, literals: [a=b]}]"
    found = await read({"app/web.yaml": yaml.dump(web), "app/settings/kustomization.yaml": generator})
    (volume,) = found.pop("web")["spec"]["template"]["spec"]["volumes"]
    assert volume["configMap"]["name"].startswith("settings-")
    assert found.keys() == {volume["configMap"]["name"]}


async def test_a_kustomization_loads_files_from_anywhere_in_the_source(read):
    kustomization = {
        "resources": ["../../shared/it.yaml"],
        "patches": [{"path": "../../shared/patch.yaml"}],
        "configMapGenerator": [{"name": "made", "files": ["../../shared/a.txt", "b=../../shared/a.txt"]}],
        "generatorOptions": {"disableNameSuffixHash": True},
    }
    shared = {"it.yaml": manifest("it"), "patch.yaml": manifest("it", v="patched"), "a.txt": "text"}
    found = await read({"app/sub/kustomization.yaml": yaml.dump(kustomization), "shared": shared})
    assert found["it"]["data"] == {"v": "patched"}
    assert found["made"]["data"] == {"a.txt": "text", "b": "text"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"values.yaml": "a: 1"}, r"app/values.yaml:1: apiVersion is missing.*\.sourceignore"),
        ({"cut.json": '{"apiVersion": "v1", '}, "app/cut.json:"),
        ({"part/kustomization.yaml": "kind: Component"}, "app/part/kustomization.yaml is a Component"),
        ({"twice.yaml": manifest("it")}, "already registered id"),
        ({"b/kustomization.yaml": "resources: [../../../outside.yaml]"}, "is not in the source"),
        ({"b/kustomization.yaml": "resources: [http://127.0.0.1:1/x]"}, "remote bases and files"),
        ({".sourceignore": "*.yaml"}, "has no YAML files"),
        ({".sourceignore": "x\n" * 40_000}, "larger than 64 KiB"),
    ],
)
async def test_what_cannot_be_built_names_its_cause(read, tmp_path, files, cause):
    (tmp_path / "outside.yaml").write_text(manifest("outside"))
    nested = {"a/kustomization.yaml": "resources: [it.yaml]", "a/it.yaml": manifest("it")}
    with pytest.raises(BadInput, match=cause):
        await read({"app": nested | files})


@pytest.mark.parametrize(
    "rules",
    [
        "# a.yaml\n\nb.y?ml  \n",
        "/app/a.yaml\nsub/\na.yaml/",
        "*.yaml\n![^b].yaml\n\\#x.yml",
        "app/**/b.yaml\n**/deep/a.yaml",
        "app/sub/**\n/a.yaml\nsub/a.yaml\napp/a.yaml/**",
        "app/*/a.yaml",
    ],
)
async def test_a_sourceignore_is_read_as_git_reads_its_own(tmp_path, rules):
    needs("git")
    names = [f"app/{folder}{name}" for folder in ("", "sub/", "sub/deep/") for name in ("a.yaml", "b.yaml")]
    files = dict.fromkeys([*names, "app/#x.yml"], "") | {".sourceignore": rules}
    files["app/sub/deep/.sourceignore"] = "/b.yaml"
    checkout = await checked_out(Folder.from_inline(files), tmp_path, "app")
    await run("git", "init", "-q", tmp_path)
    theirs = await run("git", "ls-files", "-o", "--exclude-per-directory=.sourceignore", cwd=tmp_path)
    ours = {str(file.relative_to(tmp_path)) for file in checkout.visible_files()}
    assert ours == {name for name in theirs.out.splitlines() if not name.endswith(".sourceignore")}


async def test_as_in_flux_a_rule_brings_back_a_file_of_an_ignored_folder(read):
    files = {"app/in/it.yaml": manifest("in"), "app/out/it.yaml": manifest("out")}
    assert (await read(files | {".sourceignore": "/*\n!/app/in"})).keys() == {"in"}


def test_apply_packs_a_sourceignore_with_the_blueprint(tmp_path):
    write_folder(
        Folder.from_inline({"blueprint.yaml": "", "app": {".sourceignore": "", ".env": ""}}), tmp_path
    )
    assert packed_folder(tmp_path).files.keys() == {"blueprint.yaml", "app/.sourceignore"}


async def test_the_import_follows_the_same_scan(repository):
    own = {"sourceRef": {"kind": "GitRepository", "name": "flux-system"}, "prune": True}
    top, nested, ignored = (flux("Kustomization", name, path=name, **own) for name in ("top", "in", "out"))
    files = {
        "stack.yaml": as_file(top).decode(),
        "top/sub/kustomization.yaml": "resources: [it.yaml]",
        "top/sub/it.yaml": as_file(nested).decode(),
        "top/ignored.yaml": as_file(ignored).decode(),
        "in/it.yaml": manifest("it"),
        ".sourceignore": "ignored.yaml",
    }
    await repository.commit(files)
    ran, specs = await imported(repository.folder / "stack.yaml", "--target=cluster")
    assert "in" in specs
    assert "out" not in specs
    assert "kustomization.yaml" not in ran.err
