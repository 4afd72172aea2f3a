"""Tests that `validate` names what leads nowhere, and suggests what was meant."""

import pytest

from landscaper.api import names
from landscaper.formats.folders import Folder
from landscaper.sources.build.checkouts import write_folder
from tests.builders import as_file, blueprint, config_map, installation, item, relay, typed_item, unplaced
from tests.tenant import landscaper

DATABASE = installation("database", relay("database"), exports={"out": "endpoint"})


async def validated(*objects, flags=()):
    return await landscaper("validate", "--strict", "-f", "-", *flags, stdin=as_file(*objects))


@pytest.mark.parametrize(
    ("wired", "expected"),
    [
        ({"dependsOn": ["databse"], "values": {"x": 1}}, 'may never be met (did you mean "database"?)'),
        ({"dependsOn": ["nothing"], "values": {"x": 1}}, 'the Installation "nothing" is not in these files'),
        ({"imports": {"x": "endpiont"}}, '"endpiont" is not in these files (did you mean "endpoint"?)'),
    ],
)
async def test_a_name_that_leads_nowhere_fails_a_strict_check(wired, expected):
    ran = await validated(DATABASE, installation("web", relay("web", "x"), **wired))
    assert (ran.status, expected in ran.err) == (1, True), ran


async def test_names_that_exist_or_resemble_none_pass():
    web = installation("web", relay("web", "x"), imports={"x": "endpoint-2"}, dependsOn=["database"])
    ran = await validated(DATABASE, web)
    assert ran.status == 0, ran


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("helm", "helm"),
        ("manifest", "kubernetes-manifest"),
        (f"{names.GROUP}/terrafrom", "terraform"),
        ("landscaper.gardner.cloud/helm", "helm"),
        ("example.com/helm", None),
    ],
)
async def test_a_type_that_nearly_names_a_deployer_fails_a_strict_check(given, meant):
    ran = await validated(installation("app", blueprint({"name": "main", "type": given, "config": {}})))
    assert ran.status == (1 if meant else 0), ran
    assert not meant or f'"{given}" (did you mean "{names.GROUP}/{meant}"?)' in ran.err


@pytest.mark.parametrize(
    ("made", "source", "resource", "expected"),
    [
        (item("main"), {"name": "git", "path": "app"}, "settings.yaml", None),
        (item("main"), {"name": "git", "path": "app"}, "setings.yaml", 'did you mean "settings.yaml"?'),
        (item("main"), {"path": "app"}, "setings.yaml", 'did you mean "settings.yaml"?'),
        (typed_item("terraform"), {"name": "git", "path": "apps"}, "settings.yaml", 'did you mean "app"?'),
        (item("main"), {"name": "gitt", "path": "app"}, "settings.yaml", 'did you mean "git"?'),
    ],
)
async def test_the_files_of_an_item_are_built(tmp_path, made, source, resource, expected):
    own = {"kustomization.yaml": f"resources: [{resource}]"}
    files = {"app": own | {"settings.yaml": as_file(unplaced(config_map("it"))).decode()}}
    write_folder(Folder.from_inline(files), tmp_path)
    app = installation("app", blueprint(made | {"source": source}, files=files))
    ran = await validated(app, flags=["--source", f"git={tmp_path}"])
    assert ran.status == (1 if expected else 0), ran
    assert not expected or expected in ran.err, ran
