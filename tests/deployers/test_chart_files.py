"""Tests of which files of a chart are packed and read. They need `helm`, but no cluster."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats.archives import unpack
from landscaper.formats.folders import Folder
from landscaper.runtime.programs import run_program
from landscaper.sandbox.tools import fetch_tools
from landscaper.sources.blueprint_folders import packed_folder
from landscaper.sources.build.checkouts import write_folder
from landscaper.sources.charts.helmignore import HelmIgnore
from landscaper_deployers.helm.chart import ChartFiles
from tests.builders import chart
from tests.remotes import archive


def written(folder, tree):
    write_folder(Folder.from_inline(tree), folder)
    return folder


async def test_helmignore_leaves_out_what_helm_package_does(tmp_path):
    rules = (
        "# a.txt\n *.md \n/top\nfiles/*.bak\nfolder/\n/files/deep/er/\n?.log\n[a-c].ini\n[^a].cfg\n*/mid\n"
    )
    leaves = ("a.txt", "a.md", "top", "a.bak", "a.log", "ab.log", "b.ini", "d.ini", "a.cfg", "b.cfg", "mid")
    level = dict.fromkeys((*leaves, ".hidden"), "x")
    deep = level | {"folder": level, "er": level}
    files = level | {".helmignore": rules, "files": level | {"folder": "x", "deep": deep}, "templates": level}
    folder = written(tmp_path / "chart", chart(files=files))
    ran = await run_program([await fetch_tools() / "helm", "package", folder], tmp_path)
    assert ran.status == 0, ran.errors
    packed = unpack((tmp_path / "app-1.0.0.tgz").read_bytes()).subfolder("app").files
    given = Folder.from_inline(chart(files=files)).files
    assert {path for path in given if not HelmIgnore.parse(rules).ignores(path)} == packed.keys()


def test_only_the_hidden_files_that_a_chart_reads_are_packed(tmp_path):
    reads = '{{ .Files.Get ".npmrc" }} {{ .Files.Glob "conf/*" }}'
    files = {".npmrc": "", ".env": "", "conf": {".a": "", ".ignored": ""}, "other": {".b": ""}}
    files[".helmignore"] = ".ignored"
    tree = {"blueprint.yaml": "", ".env": "", "reading": chart(it=reads, files=files)}
    packed = packed_folder(written(tmp_path, tree | {"plain": chart(it="conf/", files=files)}))
    assert sorted(path for path in packed.files if "/." in f"/{path}") == [
        "plain/.helmignore",
        "reading/.helmignore",
        "reading/.npmrc",
        "reading/conf/.a",
    ]


def test_what_helm_ignores_is_left_out_only_to_make_room(tmp_path):
    files = {".helmignore": "docs/\n", "docs": {"values.yaml": ""}}
    written(tmp_path, {"blueprint.yaml": "", "chart": chart(files=files)})
    assert "chart/docs/values.yaml" in packed_folder(tmp_path).files
    (tmp_path / "chart/docs/large.png").write_bytes(bytes(2**20))
    assert sorted(packed_folder(tmp_path).files) == [
        "blueprint.yaml",
        "chart/.helmignore",
        "chart/Chart.yaml",
    ]
    with (tmp_path / "chart/large.png").open("wb") as file:
        file.truncate(64 * 2**20)
    with pytest.raises(BadInput, match="more than 64 MiB"):
        packed_folder(tmp_path)


def test_packaged_subcharts_share_one_limit():
    large, nested = archive({"app": chart(files={"zeros": "0" * 2**24})}), archive({"app": chart()})
    for _ in range(16):
        inner = Folder({"app/charts/app.tgz": nested})
        nested = archive(inner.to_inline())
    for subcharts in ([large] * 4, [nested]):
        files = {f"charts/{index}.tgz": content for index, content in enumerate(subcharts)}
        with pytest.raises(BadInput, match="unpack to more than 64 MiB, or are nested more than 16 deep"):
            ChartFiles.of(files, packaged=False)
