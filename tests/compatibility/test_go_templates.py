"""Tests of Go templates, including a comparison with the output of Helm."""

import json

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.sandbox.tools import fetch_tools
from landscaper.sources.build.checkouts import write_folder
from landscaper.templating.go import rendering as go
from landscaper.templating.template import Template, TemplateContext
from tests.builders import chart
from tests.tenant import run

VALUES = {
    "n": 3,
    "big": 12345678,
    "s": "a-b c",
    "no": "no",
    "l": [2, "x", None],
    "m": {"b": 1, "a": {"items": [1.5]}},
}
PROBES = [
    "{{ .n }} {{ .big }} {{ int .big }} {{ .l }} {{ .m }} {{ kindOf .n }}",
    (
        "{{ eq .n 3.0 }} {{ eq (int .n) 3 }} {{ add .n 1 }} {{ div 7 2 }} {{ mulf .n 1.5 }} "
        '{{ printf "%05.1f %q %v" .n .s .l }}'
    ),
    "{{ toYaml .m }}|{{ toYaml .no }}|{{ toYaml .big }}|{{ toYaml .nope }}|{{ toJson .m }}|{{ toJson .big }}",
    '{{ (fromYaml "a: [1, no]").a }} {{ .m.a.items }} {{ index .m "a" "items" 0 }}',
    '{{ .nope | default "d" }} {{ empty .nope }} {{ coalesce .nope .s }} {{ ternary 1 2 (not .nope) }}',
    (
        "{{ range $k, $v := .m }}{{ $k }};{{ end }}{{ range until 3 }}{{ if eq . 1 }}{{ continue }}{{ "
        "end }}{{ . }}{{ end }}"
    ),
    "a  {{- /* comment */ -}}  b {{ with .nope }}x{{ else }}y{{ end }}",
    (
        "{{ .s | upper | quote }} {{ camelcase .s }} {{ trunc 3 .s }} {{ .s | nindent 2 }} "
        "{{ squote .no }} {{ title .s }}"
    ),
    (
        '{{ b64enc .s }} {{ sha256sum .s }} {{ regexReplaceAll "(\\\\w)-" .s "${1}_" }} '
        '{{ (splitn "-" 2 .s)._1 }}'
    ),
    (
        '{{ $d := dict "k" 1 }}{{ $_ := set $d "z" 2 }}{{ $_ := unset $d "k" }}{{ $_ := mergeOverwrite '
        "$d .m }}{{ $d }}"
    ),
    (
        '{{ append .l 1 | compact | uniq }} {{ keys .m | sortAlpha | join "," }} '
        '{{ dig "a" "x" "none" .m }} {{ pick .m "b" }}'
    ),
    (
        '{{ semverCompare ">=1.2.0-0" "v1.3.0-rc.1" }} {{ (semver "1.2.3").Minor }} '
        '{{ hasPrefix "-----" (genCA "ca" 1).Cert }}'
    ),
    '{{ toDate "2006-01-02" "2026-12-25" | date "Jan 2" }} {{ urlParse "https://h:1/p" | toJson }}',
]


def render(text, files=None, sealed=False, **bindings):
    return go.render(Template(text, "t.yaml"), TemplateContext(bindings, Folder(files or {}), sealed=sealed))


async def test_templates_give_what_helm_gives(tmp_path):
    actions = [f'p{number}: {{{{ include "p{number}" .Values | toJson }}}}' for number in range(len(PROBES))]
    definitions = "".join(
        f'{{{{ define "p{number}" }}}}{probe}{{{{ end }}}}' for number, probe in enumerate(PROBES)
    )
    files = chart(out=definitions + "\n" + "\n".join(actions), files={"values.yaml": json.dumps(VALUES)})
    write_folder(Folder.from_inline(files), tmp_path)
    ran = await run(await fetch_tools() / "helm", "template", tmp_path, env={"HOME": str(tmp_path)})
    assert ran.status == 0, ran.err
    included = {f"p{number}": probe.encode() for number, probe in enumerate(PROBES)}
    assert render("\n".join(actions), included, Values=VALUES) == yaml.load(ran.out)


def test_files_of_the_blueprint_can_be_included_read_and_listed():
    files = {"data/a.txt": b"{{ .x }}!", "data/sub/b": b""}
    text = """
included: {{ include "data/a.txt" (dict "x" 1) }}
read: {{ readFile "/data/a.txt" | toString | quote }}
bytes: {{ readFile "data/a.txt" | len }}
listed: [{{ range readDir "data" }}{{ .Name }}-{{ .IsDir }}, {{ end }}]
"""
    assert render(text, files) == {
        "included": "1!",
        "read": "{{ .x }}!",
        "bytes": 9,
        "listed": ["a.txt-false", "sub-true"],
    }


def test_numbers_and_edge_case_strings_arrive_unchanged():
    values = {"huge": 9007199254740993, "million": 1000000, "yes": "yes", "zeros": "004"}
    assert render("a: {{ .v.huge }}\nb: {{ .v.million }}\nv:{{ toYaml .v | nindent 2 }}", v=values) == {
        "a": values["huge"],
        "b": 1000000,
        "v": values,
    }


def test_set_changes_its_argument_but_not_the_callers_value():
    given = {"a": 1}
    assert render('{{ $_ := set .m "b" 2 }}{{ toYaml .m }}', m=given) == {"a": 1, "b": 2}
    assert given == {"a": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a: 1\n{{- range until 3 }}\nb{{ . }}: 1\n{{- end }}\nc: {{ .nope }}",
            "t.yaml:5: a value is missing",
        ),
        ("{{ range until 3 }}\na: 1\n{{ end }}\nb: c: d", "t.yaml:4: the rendered text is not valid YAML"),
        ('a: 1\n{{ env "HOME" }}', "t.yaml:2: function 'env' not defined"),
        ('{{ expandenv "$HOME" }}', "not defined"),
        ('{{ getHostByName "localhost" }}', "not defined"),
        ('\n{{ fail "stop" }}', "t.yaml:2: function 'fail' failed: stop"),
        ('{{ include "self" . }}', "includes itself"),
        ('{{ readFile "../x" }}', "leads out of its folder"),
        ('a: {{ "x" | dict "s" | toJson }}{{ .s.upper }}', "t.yaml:1: "),
    ],
)
def test_errors_name_file_line_and_cause(text, cause):
    with pytest.raises(BadInput) as raised:
        render(text, {"self": b'{{ include "self" . }}'}, s="x")
    assert cause in str(raised.value)


def test_a_sealed_templates_error_shows_no_derived_value():
    with pytest.raises(BadInput, match=r"a: \*\*\*=: b"):
        render("a: {{ .x | b64enc }}: b", sealed=True, x="pw")
