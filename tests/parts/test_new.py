"""`landscaper new` writes a first landscape that validates."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.operations.files.first_landscape import write_first_landscape
from landscaper.sources.build.checkouts import write_folder
from tests.builders import chart, target
from tests.parts.test_packing import settings
from tests.tenant import landscaper

BASE = {"kustomization.yaml": "resources: [a.yaml]", "a.yaml": settings("a")}
OVERLAY = {"kustomization.yaml": "{resources: [../../base], namespace: own}"}
MODULE = {"main.tf": ""}


def paths_in(file):
    return {
        name: next(iter(part.values())) for name, part in yaml.load(file.read_text())["spec"]["parts"].items()
    }


async def test_only_what_stands_alone_becomes_a_part(tmp_path):
    variables = 'variable "region" {}\nvariable "size" { default = 1 }\nvariable "zone" {}\n'
    web = chart(files={"charts": {"sub": chart()}}, it='# {{ required "no password" .Values.db.password }}')
    web["Chart.yaml"] += "dependencies: [{name: app, version: 1.0.0, repository: 'file://../common'}]\n"
    files = {
        "infra": {
            "main.tf": variables + 'module "net" { source = "../net" }',
            "terraform.tfvars": 'zone = "a"',
            ".terraform": {"modules": {"x": MODULE}},
        },
        "net": MODULE | {"examples": {"simple": MODULE}},
        "charts": {"web": web, "common": chart()},
        "app": {"base": BASE, "overlays": {"production": OVERLAY, "dev": OVERLAY, "eu": OVERLAY}},
        "remote": {"kustomization.yaml": "resources: ['https://example.com/a.yaml']"},
        "k8s": {"a.yaml": settings("a"), "more": {"b.yaml": settings("b")}},
        "docs": {"mkdocs.yml": "site_name: docs"},
    }
    write_folder(Folder.from_inline(files), root := tmp_path / "My Shop")
    ran = await landscaper("new", root)
    file = root / "landscape.yaml"
    assert paths_in(file) == {
        "infra": "./infra",
        "app": "./app/overlays/dev",
        "web": "./charts/web",
        "k8s": "./k8s",
    }
    parts = yaml.load(file.read_text())["spec"]["parts"]
    assert (parts["app"]["namespace"], parts["k8s"]["namespace"]) == ("own", "my-shop")
    for note in (
        "infra needs variables that have no default: region\n",
        "web needs values that have no default: db.password\n",
        "and not ./app/overlays/eu, ./app/overlays/production\n",
        "./remote is left out: ",
    ):
        assert note in ran.err
    (tmp_path / "target.yaml").write_text(yaml.dump(target("default", {"kubeconfig": "unused"})))
    validate = "validate", "-f", file, "-f", tmp_path / "target.yaml"
    assert "infra.variables.region is missing" in (await landscaper(*validate)).err
    (root / "infra" / "it.auto.tfvars").write_text('region = "eu"')
    checked = await landscaper(*validate)
    assert (checked.status, "4 DeployItems" in checked.out) == (0, True), checked
    before = file.read_text()
    assert ("exists already" in (await landscaper("new", root)).err, file.read_text()) == (True, before)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (chart(), ["."]),
        ({"envs": {"prod": MODULE, "staging": MODULE}, "modules": {"unused": MODULE}}, ["./envs/staging"]),
        ({"dev": {"db": MODULE}, "prod": {"db": MODULE, "backup": MODULE}}, ["./dev/db"]),
        ({"web-dev": MODULE, "db-dev": MODULE, "web-prod": MODULE}, ["./db-dev", "./web-dev"]),
        ({"a": {"db": MODULE}, "b": {"db": MODULE}}, ["./a/db", "./b/db"]),
        ({"base": BASE, "sites": {"eu": OVERLAY, "us": OVERLAY}}, ["./sites/eu"]),
        (
            {"a.yaml": settings("a"), "dev": {"b.yaml": settings("b")}, "prod": {"b.yaml": settings("b")}},
            ["./dev"],
        ),
    ],
)
def test_no_two_environments_are_deployed_at_once(tmp_path, files, expected):
    write_folder(Folder.from_inline(files), tmp_path)
    assert list(paths_in(write_first_landscape(tmp_path)[0]).values()) == expected


def test_an_empty_folder_gets_no_file(tmp_path):
    with pytest.raises(BadInput, match="has no Helm chart"):
        write_first_landscape(tmp_path)
    assert not list(tmp_path.iterdir())


async def test_a_part_for_the_folder_of_its_own_file_applies_only_the_other_files(tenant, tmp_path):
    write_folder(Folder.from_inline({"a.yaml": settings("a", v="one")}), root := tmp_path / tenant.namespace)
    await landscaper("new", root)
    file = root / "landscape.yaml"
    file.write_text(file.read_text() + "  target: cluster\n")
    ran = await tenant.cli("apply", "-f", file, "--wait")
    assert (ran.status, await tenant.data("a")) == (0, {"v": "one"}), ran
    item = await tenant.get("DeployItem", f"{tenant.namespace}/{tenant.namespace}/main")
    assert item["status"]["providerStatus"]["managedResourceCount"] == 1
