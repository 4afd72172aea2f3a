"""Compares version ranges with the real `helm`."""

import json
import random
import re

from semantic_version import Version

from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.formats.versions import parse_range
from landscaper.sources.build.checkouts import write_folder
from landscaper.sources.charts.metadata import identity_of
from landscaper.sources.errors import Missing
from tests.chart_repositories import chart_repository, charts_for, named_chart
from tests.remotes import archive
from tests.version_ranges import HELM_SIGNS, version, version_range

COMPARISONS = """
kind: Results
results:
{{- range $range := .Values.ranges }}
- "{{ range $.Values.versions }}{{ if semverCompare $range . }}1{{ else }}0{{ end }}{{ end }}"
{{- end }}
"""


async def test_seeded_ranges_admit_the_versions_that_helm_admits(helm_program, tmp_path):
    rng = random.Random(1)
    ranges = [version_range(rng, HELM_SIGNS) for _ in range(1000)]
    versions = sorted({version(rng) for _ in range(80)})
    chart = {
        "Chart.yaml": "{apiVersion: v2, name: ranges, version: 1.0.0}",
        "values.yaml": json.dumps({"ranges": ranges, "versions": versions}),
        "templates": {"results.yaml": COMPARISONS},
    }
    write_folder(Folder.from_inline(chart), tmp_path / "chart")
    results = yaml.load((await helm_program("template", "chart")).out)["results"]
    parsed = [Version(each) for each in versions]
    differences = [
        (text, str(each), verdict)
        for text, verdicts in zip(ranges, results, strict=True)
        for each, verdict in zip(parsed, verdicts, strict=True)
        if parse_range(text).admits(each) != (verdict == "1")
    ]
    assert differences[:10] == []
    assert min("".join(results).count(verdict) for verdict in "01") > 5000


PUBLISHED = ("1.0.0", "1.2.0", "1.2.7+build", "1.3.0", "1.4.0-rc.1", "0.9.0", "2.0.0-beta.1")
WANTED = (
    "^v1",
    "~> 1.2",
    "!=1.3.0",
    ">=1.0.0-0",
    "",
    "1.2.x",
    "1.0 - 1.2",
    "<2",
    "^1.3.0-0",
    "1.2.7+build",
    "^3",
)


async def picks_of_helm_and_ours(helm_program, url, wanted, *arguments):
    ran = await helm_program("show", "chart", *arguments, f"--version={wanted}", status=None)
    try:
        ours = identity_of(await charts_for().from_repository(url, "app", wanted))[1]
    except Missing:
        ours = None
    return None if ran.status else re.search('^version: "?([^"\n]*)', ran.out, re.MULTILINE)[1], ours


async def test_a_range_picks_from_a_repository_what_helm_picks(helm_program):
    async with chart_repository() as repository:
        for each in (*PUBLISHED, "v0.9.5", "0.8"):
            repository.publish("app", each)
        picked = set()
        for wanted in (*WANTED, "1.2", "1.2.7", "^0.9", "~0.8"):
            by_helm, ours = await picks_of_helm_and_ours(
                helm_program, repository.url, wanted, "app", f"--repo={repository.url}"
            )
            assert ours == by_helm, wanted
            picked.add(ours)
    assert picked == {"1.3.0", "1.2.7+build", "2.0.0-beta.1", "1.4.0-rc.1", "v0.9.5", "0.8", None}


async def test_a_range_picks_from_a_registry_what_helm_picks(helm_program, registry, tmp_path):
    url, picked = f"oci://{registry.host}/ranges", set()
    for each in (*PUBLISHED, "v1.9.0"):
        (tmp_path / "app.tgz").write_bytes(archive({"app": named_chart("app", each)}))
        await helm_program("push", "app.tgz", url, "--plain-http")
    for wanted in (*WANTED, "v1.9.0"):
        by_helm, ours = await picks_of_helm_and_ours(helm_program, url, wanted, f"{url}/app", "--plain-http")
        assert ours == by_helm, wanted
        picked.add(ours)
    assert picked == {"1.3.0", "1.2.7+build", "2.0.0-beta.1", "1.4.0-rc.1", "v1.9.0", None}
    # Helm finds nothing for the first two. The last is the form of `chart.ref`.
    for wanted, expected in {"1.2": "1.2.7+build", "~1.9": "v1.9.0", "~> 1.0": "1.0.0"}.items():
        assert identity_of(await charts_for().from_registry(f"{url}/app:{wanted}"))[1] == expected
