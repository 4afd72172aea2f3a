import json
import shutil
from pathlib import Path

import pytest

from landscaper.cli.main import SECTIONS
from landscaper.formats import yaml
from tests.builders import data_object, installation, relay
from tests.tenant import landscaper

SHOP = Path(__file__).parents[2] / "examples" / "shop"


async def test_every_command_has_help():
    for name in (name for commands in SECTIONS.values() for name in commands):
        ran = await landscaper(name, "--help")
        assert (ran.status, ran.err) == (0, "")
        assert f"Usage: landscaper {name}" in ran.out


async def test_files_as_windows_saves_them_render_like_clean_ones(tmp_path):
    shutil.copytree(SHOP, tmp_path / "shop")
    for file in (tmp_path / "shop").rglob("*.*"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    clean, saved = await landscaper("render", "-f", SHOP), await landscaper("render", "-f", tmp_path / "shop")
    assert clean.status == 0
    assert saved.out == clean.out


async def test_render_uses_stand_ins_for_what_is_not_in_the_files():
    app = installation("app", relay("app", "x"), imports={"x": "elsewhere"})
    ran = await landscaper("render", "-f", "-", "-o", "json", stdin=yaml.dump(app).encode())
    (item,) = json.loads(ran.out)["items"]
    assert item["spec"]["config"]["manifests"][0]["manifest"]["data"] == {"x": "<x>"}
    assert 'the DataObject "elsewhere" is not in these files' in ran.err


async def test_validate_finds_a_broken_template_behind_other_installations(tmp_path):
    shutil.copytree(SHOP, tmp_path / "shop")
    (tmp_path / "shop/blueprint/application/deploy.yaml.j2").write_text("a: 1\n{% for %}\n")
    for given in ("shop", "shop/blueprint"):
        ran = await landscaper("validate", "-f", tmp_path / given)
        assert ran.status == 1
        assert ran.err.count("application/deploy.yaml.j2:2: ") == 1


GOOD = yaml.dump(data_object("it", 1))
APP = "apiVersion: landscaper.gardener.cloud/v1alpha1\nkind: Installation\nmetadata: {name: app}\nspec:\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD.encode("utf-16"), "f.yaml:1: not UTF-8 text"),
        (b"", "there are no objects"),
        (b"- a", "f.yaml:1: this is no Kubernetes object"),
        ((GOOD + GOOD).encode(), 'f.yaml:6: the key "apiVersion" is given twice; is a "---" missing?'),
        (f"{GOOD}---\n{GOOD.replace('data: 1', 'data: 2')}".encode(), "is also at"),
        (GOOD.replace("DataObject", "Dataobject").encode(), 'did you mean "DataObject"'),
        (GOOD.replace("name: it", "name: no").encode(), "metadata.name must be text"),
        (f"{APP}  blueprint: {{path: nowhere}}".encode(), "f.yaml:5: spec.blueprint.path: "),
        (
            f"{APP}  blueprint: {{path: x}}\n  suspnd: true".encode(),
            'f.yaml:6: spec.suspnd is not a known field (did you mean "suspend"?)',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_file_gets_its_place_and_cause_and_no_traceback(tmp_path, content, cause):
    (tmp_path / "f.yaml").write_bytes(content)
    ran = await landscaper("validate", "-f", tmp_path / "f.yaml")
    assert (ran.status, ran.out) == (1, "")
    assert ran.err.startswith("error: ")
    assert cause in ran.err


async def test_a_missing_kubeconfig_says_what_to_do(tmp_path):
    ran = await landscaper("status", "--kubeconfig", tmp_path / "none")
    assert ran.status == 1
    assert "landscaper up" in ran.err
