"""Compares version ranges with the real `helm`."""

import json
import random

from semantic_version import Version

from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.formats.versions import parse_range
from landscaper.sdk.checkouts import write_folder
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
