"""The rules for which files an item reads, where no real tool is needed to judge them."""

import json

import pytest

from landscaper.base.errors import BadInput
from landscaper.engine.reads import paths_read, query_of
from landscaper.formats.diff import UNKNOWN
from landscaper.formats.folders import Folder
from landscaper.formats.patterns import EVERYTHING
from landscaper.formats.trees import Tree

MANIFEST = "kubernetes-manifest"
ALL = (EVERYTHING,)
OTHERS = {"README.md": "", "envs/a.json": "", "envs/b.json": "", "modules/vpc/main.tf": ""}


def tree_of(files):
    return Tree.of(Folder({path: text.encode() for path, text in files.items()}))


def paths(files, item_type, path, config=None, include=None):
    return paths_read(tree_of(files), query_of(item_type, path, config, include))


def read(files, *item):
    return set(tree_of(files).select(paths(files, *item)))


def installation(path):
    spec = {"blueprint": {"path": path}}
    return json.dumps(
        {"apiVersion": "landscaper.gardener.cloud/v1alpha1", "kind": "Installation", "spec": spec}
    )


@pytest.mark.parametrize(
    ("code", "further"),
    [
        ('# file(var.x) in ../envs\n/* "../envs" */ locals { a = "wait... {1..3}" }', []),
        ('variable "a" { description = "as in ../envs" }\nresource "aws_lb" "external" {}', []),
        ('resource "a" "b" { source = "${path.module}/${var.name}.zip" }', []),
        ('locals { a = "$${file(var.x)}", b = basename(abspath(path.root)) }', []),
        ('module "a" { source = "acme/vpc/aws" }\nlocals { a = file("../../outside") }', []),
        ('module "a" { source = "../modules/vpc" }', ["modules/vpc/main.tf"]),
        ('locals { a = jsondecode(file("\\u002e./envs/a.json")) }', ["envs/a.json"]),
        ('locals { a = "${path.module}/../envs" }', ["envs/a.json", "envs/b.json"]),
        ('module "a" { source = local.place }', None),
        ('module "a" { source = "./a" == var.b ? var.c : var.d }', None),
        ('module "a" {\n source = "acme/vpc/aws"\n policy = "../envs/a.json"\n}', None),
        ('locals { a = format("%s/../envs/a.json", path.module) }', None),
        ("locals { a = templatestring(var.text, {}) }", None),
        ('resource "a" "b" { source = "${path.module}-data/a" }', None),
        ('data "external" "a" { program = ["./run"] }', None),
        ('resource "a" "b" { arguments = "--file ../envs/a.json" }', None),
        ('locals { a = "it does not end }', None),
        ("locals { a = " + "[" * 2000, None),
    ],
)
def test_a_module_reads_what_its_code_spells_out_and_else_everything(code, further):
    files = OTHERS | {"net/main.tf": code}
    assert read(files, "terraform", "net") == {"net/main.tf", *(OTHERS if further is None else further)}
    included = read(files, "terraform", "net", {}, ["envs/b.*"])
    assert included == {"net/main.tf", "envs/b.json", *(further or ())}


def test_a_file_that_a_provider_gets_may_lead_further():
    files = {"net/main.tf": "", "net/README.md": "../envs", "net/chart/Chart.yaml": "file://../library"}
    assert paths(files, "terraform", "net") == ("net",)
    assert paths(files | {"net/chart/Chart.yaml": "file://../../library"}, "terraform", "net") == ALL


@pytest.mark.parametrize(
    "config",
    [
        {"variables": {"a": [{"b": "../hunter2"}]}},
        {"env": [{"name": "TF_VAR_a", "value": "../hunter2"}]},
        {"files": {"it.tf": 'resource "a" "b" { password = "../envs/hunter2" }'}},
    ],
)
def test_no_pattern_holds_the_text_of_a_value(config):
    files = OTHERS | {"net/main.tf": ""}
    assert "envs/a.json" in read(files, "terraform", "net", config)
    assert "hunter2" not in str(paths(files, "terraform", "net", config, []))


def test_a_query_does_not_change_with_values_that_name_no_file():
    for item_type, field in (("terraform", "variables"), ("helm", "values"), (MANIFEST, "manifests")):
        assert len({query_of(item_type, "a", {field: {"a": value}}).key for value in (1, "b", UNKNOWN)}) == 1


@pytest.mark.parametrize(
    ("item_type", "config"),
    [
        ("helm", UNKNOWN),
        ("helm", {"valuesFiles": [f"../{UNKNOWN}.yaml"]}),
        (MANIFEST, {"fromSource": UNKNOWN}),
        (MANIFEST, {"fromSource": {"components": UNKNOWN}}),
        (MANIFEST, {"fromSource": {"components": ["../envs/../a"], "ignoreMissingComponents": True}}),
        ("terraform", {"files": {"it.tf": UNKNOWN}}),
        ("example.com/dns", {}),
    ],
)
def test_an_item_whose_reads_are_not_known_reads_everything(item_type, config):
    assert paths({"a/Chart.yaml": ""}, item_type, "a", config) == ALL


@pytest.mark.parametrize(
    "bad", [None, 7, "\0", "a: [", "- 1", {"a": None}, [["a"], {"path": 7}, "/", "../.."]]
)
def test_bad_content_is_left_to_the_deployer(bad):
    fields = (
        "resources",
        "patches",
        "transformers",
        "dependencies",
        "components",
        "edit",
        "dropFields",
        "spec",
    )
    given = dict.fromkeys((*fields, "valuesFiles", "files", "variables"), bad)
    for text in (json.dumps(given), str(bad)):
        for item_type, name in (
            (MANIFEST, "kustomization.yaml"),
            ("helm", "Chart.yaml"),
            ("terraform", "a.tf.json"),
        ):
            assert f"a/{name}" in read({f"a/{name}": text}, item_type, "a", given | {"fromSource": given})


def test_other_deployers_read_their_folder_and_what_the_item_includes():
    assert paths(OTHERS, "container", "envs") == ("envs",)
    assert paths(OTHERS, "example.com/dns", "envs", {}, ["/modules/*/main.tf"]) == (
        "envs",
        "modules/*/main.tf",
    )
    assert paths(OTHERS, "example.com/dns", ".", {}, ["envs"]) == ("envs",)
    assert paths(OTHERS, "example.com/dns", ".", {}, []) == ALL


@pytest.mark.parametrize(
    ("include", "problem"),
    [(["../a"], "starts at the root"), (["!a"], "cannot leave files out"), (["a"] * 101, "more than 100")],
)
def test_a_bad_include_is_refused(include, problem):
    with pytest.raises(BadInput, match=f"source.include: .*{problem}"):
        query_of("terraform", "a", {}, include)


def test_a_chart_is_read_whole_if_templates_that_are_not_in_the_source_may_read_its_files():
    files = {"app/Chart.yaml": "", "app/README.md": "", "app/templates/a.yaml": "{{ tpl .Values.a . }}"}
    remote = {"app/Chart.yaml": "dependencies: [{name: a, repository: 'oci://example.com'}]"}
    assert "app/README.md" not in read(files, "helm", "app")
    assert paths(files, "helm", "app", {"valuesFrom": [{"kind": "Secret", "name": "a"}]}) == ("app",)
    assert paths(files | remote, "helm", "app") == ("app",)
    # This is how `helm push` lays out an artifact.
    assert paths(files, "helm", "") == ALL


def test_a_misspelt_entry_brings_the_files_that_may_be_meant():
    files = {"a/kustomization.yaml": "resources: [servce.yaml, ../bse]", "a/service.yaml": ""}
    files |= {"base/kustomization.yaml": ""}
    assert read(files | {"base/big.yaml": "", "README.md": ""}, MANIFEST, "a") == files.keys()


@pytest.mark.parametrize("has_kustomization", [False, True])
def test_hundreds_of_roots_take_few_patterns_and_are_parsed_once(has_kustomization, monkeypatch):
    roots = {f"app-{number}.yaml": installation(f"blueprints/{number}") for number in range(300)}
    files = roots | {f"blueprints/{number}/notes.txt": "" for number in range(300)}
    files |= {"kustomization.yaml": json.dumps({"resources": [*roots]})} if has_kustomization else {}
    others = {"README.md": "", "src/main.go": ""}
    assert len(paths(files | others, MANIFEST, ".")) <= 100
    assert read(files | others, MANIFEST, ".") == files.keys()

    opened, original = [], Tree.read
    monkeypatch.setattr(Tree, "read", lambda tree, path: opened.append(path) or original(tree, path))
    paths(files | {"app-7.yaml": installation(f"new-{has_kustomization}")}, MANIFEST, ".")
    assert opened == ["app-7.yaml"]


@pytest.mark.parametrize(
    "patch",
    ["#" * 2**23, "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(15))],
    ids=["large", "aliases"],
)
def test_a_search_that_is_too_much_work_takes_everything(patch):
    files = {"a/kustomization.yaml": "patches: [{path: it.yaml}]", "a/it.yaml": patch}
    assert paths(files, MANIFEST, "a", {}, []) == ALL
