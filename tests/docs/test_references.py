import importlib
import json
import pkgutil
import re

import jsonschema_rs
import pytest
from prometheus_client import REGISTRY

import landscaper
from landscaper.controller.metrics import ObjectCollector
from landscaper.engine.core.landscape import Landscape
from landscaper.formats import yaml
from landscaper.runtime.shards import Shard
from tests.pages import ROOT

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md")), *(ROOT / "examples").rglob("*.md")]


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {file}#{anchor}"
    readme = PAGES[0].read_text()
    assert [
        page.name for page in (ROOT / "docs").rglob("*.md") if str(page.relative_to(ROOT)) not in readme
    ] == []


def test_every_metric_is_explained():
    page = (ROOT / "docs" / "guides" / "operations.md").read_text()
    for module in pkgutil.walk_packages(landscaper.__path__, "landscaper."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    families = [*REGISTRY.collect(), *ObjectCollector(Landscape(), Shard(), root_names=True).collect()]
    names = {m.name.removeprefix("landscaper_") for m in families if m.name.startswith("landscaper_")}
    assert len(names) > 10
    assert [name for name in names if f"`{name}" not in page] == []


@pytest.fixture
def editor():
    return jsonschema_rs.validator_for(json.loads((ROOT / "docs" / "blueprint.schema.json").read_text()))


def test_the_editors_schema_accepts_all_our_blueprints(editor):
    files = [
        file for folder in ("examples", "landscaper") for file in (ROOT / folder).rglob("blueprint.yaml")
    ]
    assert len(files) > 10
    for file in files:
        editor.validate(yaml.load(file.read_text()))
    assert editor.is_valid({"subinstallations": [{"file": "part.yaml"}]})


@pytest.mark.parametrize(
    "mistake",
    [
        {"import": []},
        {"deployExecutions": [{"type": "jinja"}]},
        {"subinstallations": [{"name": "a", "blueprint": {"pth": "a"}}]},
    ],
)
def test_the_editors_schema_marks_a_mistake(editor, mistake):
    assert not editor.is_valid(mistake)


def test_every_file_that_the_architecture_page_names_exists():
    paths = set(re.findall(r"`([\w/.]+/[\w.]*)`", (ROOT / "docs/internals/architecture.md").read_text()))
    assert len(paths) > 40
    missing = [
        path for path in paths if not (ROOT / path).exists() and not (ROOT / "landscaper" / path).exists()
    ]
    assert missing == ["cli/commands/NAME.py"]
