"""Generated Go template expressions give what `helm template` gives, or fail where it fails.

Helm stops at the first error. So all expressions that work here go into one chart, and each that fails here
needs a run of its own.
"""

import json
import os
import random

import pytest

from landscaper.base.errors import BadInput
from landscaper.base.tasks import concurrently
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.sandbox.tools import fetch_tools
from landscaper.sources.build.checkouts import write_folder
from landscaper.templating.go import rendering as go
from landscaper.templating.template import Template, TemplateContext
from tests.builders import chart
from tests.tenant import GO_SETTINGS, run

COUNT = int(os.environ.get("LANDSCAPER_GO_EXPRESSIONS", "300"))
VALUES = {
    "n": 3,
    "s": "a-b",
    "e": "",
    "t": True,
    "l": [2, "x", None, {"a": 1}],
    "m": {"a": {"b": "c"}, "n": 0},
}
ATOMS = [
    *(".n", ".s", ".e", ".t", ".l", ".m", ".m.a", ".m.a.b", ".m.n"),
    *(".opt", ".opt", ".m.opt", "(.opt)", "(.opt).x", "(.m.opt).x.y", ".opt.x", "(.m).opt.x", ".s.x"),
    *("$v", "$v.x", "$m.a", "$m.opt", "nil", "0", "1", "2.0", '"a"', '""', "true", "list", "dict"),
]
UNARY = (
    "not len toYaml toJson toString quote squote empty kindOf typeOf upper int float64 print first last "
    "compact uniq b64enc trim toStrings html urlquery sortAlpha"
)
BINARY = "eq ne lt ge and or index default hasKey get list dict print coalesce cat join has append add concat"
FORMS = [
    "{{ %s }}",
    "{{ if %s }}y{{ else }}n{{ end }}",
    "{{ with %s }}{{ . }}{{ else }}n{{ end }}",
    "{{ range $k, $e := %s }}{{ $k }}={{ $e }};{{ else }}n{{ end }}",
    "{{ range %s }}{{ .a }}{{ end }}",
    "{{ $w := %s }}{{ $w.a }}",
    '{{ printf "%%v|%%s|%%d" (%s) .opt .n }}',
]
TIME = '(toDate "2006-01-02T15:04:05Z07:00" "2026-02-28T23:30:15Z").UTC'
METHODS = "Unix UnixMilli UnixNano Year Month Day Hour Minute Second Weekday YearDay IsZero String"
FIXED = [
    *(f"{{{{ {TIME}.{name} }}}}" for name in (*METHODS.split(), 'Format "Jan 2 15:04"')),
    f"{{{{ {TIME} }}}} {{{{ toJson {TIME} }}}} {{{{ quote {TIME} }}}}",
    f"{{{{ ({TIME}.AddDate 0 1 1).Unix }}}} {{{{ {TIME}.Add 3600000000000 }}}} {{{{ {TIME}.Before now }}}}",
    f'{{{{ $d := ({TIME} | dateModify "90m").Sub {TIME} }}}}{{{{ $d }}}} {{{{ $d.Hours }}}}',
    f'{{{{ printf "%02d" {TIME}.Month }}}} {{{{ now.Year | kindOf }}}} {{{{ {TIME}.Truncate 60000000000 }}}}',
    '{{ $s := semver "v1.2.3-rc.1" }}{{ $s.IncPatch }} {{ $s.IncMinor }} {{ $s.LessThan (semver "1.2.3") }}',
    "{{ range $i := 3 }}{{ if eq $i 1 }}{{ break }}{{ end }}{{ $i }}{{ end }}",
    "{{ $a := 1 }}{{ range .l }}{{ $a = add $a 1 }}{{ $a := 0 }}{{ end }}{{ $a }}",
    '{{ block "inner" .m }}{{ .a.b }}{{ $.n }}{{ end }}{{ template "inner" }}',
    '{{ repeat 2.0 "x" }} {{ round 1.26 1 }} {{ slice .l 1 3 }} {{ index .s 0 }} {{ len "ä" }}',
    '{{ printf "%s %q %5.1f%%" .l .m .n }} {{ print "now.Unix" }}',
    '{{ or .t (fail "no") }} {{ and .opt .opt.x }} {{ eq .s "x" "a-b" }}',
]


def expression(chance, depth):
    def operand():
        return (
            f"({expression(chance, depth - 1)})" if depth and chance.random() < 0.3 else chance.choice(ATOMS)
        )

    unary, binary = chance.choice(UNARY.split()), chance.choice(BINARY.split())
    first, second = operand(), operand()
    calls = [f"{unary} {first}", f"{first} | {unary}", *[f"{binary} {first} {second}"] * 2]
    return chance.choice([first, *calls, f"{first} | {binary} {second}"])


def ours(body):
    context = TemplateContext({"Values": VALUES}, Folder({"it": body.encode()}), tolerates_missing=True)
    try:
        text = go.render(Template('it: {{ include "it" .Values | toJson }}', "t"), context)["it"]
    except BadInput:
        return None
    return text


async def helms(folder, bodies):
    """Returns None if any of them fails."""
    text = "".join(f'{{{{ define "p{n}" }}}}{body}{{{{ end }}}}' for n, body in enumerate(bodies))
    text += "".join(f'\np{n}: {{{{ include "p{n}" .Values | toJson }}}}' for n in range(len(bodies)))
    write_folder(Folder.from_inline(chart(out=text, files={"values.yaml": json.dumps(VALUES)})), folder)
    ran = await run(
        await fetch_tools() / "helm", "template", folder, env=GO_SETTINGS | {"HOME": str(folder), "TZ": "UTC"}
    )
    return None if ran.status else list(yaml.load(ran.out).values())


async def differences(folder, bodies):
    found = await helms(folder, bodies)
    if found is None and len(bodies) > 1:
        half = len(bodies) // 2
        return await differences(folder, bodies[:half]) + await differences(folder, bodies[half:])
    pairs = zip(bodies, found or [None], strict=True)
    return [(body, ours(body), theirs) for body, theirs in pairs if ours(body) != theirs]


@pytest.mark.parametrize("seed", os.environ.get("LANDSCAPER_GO_SEEDS", "1").split())
async def test_expressions_give_what_go_gives(tmp_path, seed):
    chance = random.Random(seed)
    drawn = [chance.choice(FORMS[:1] * 6 + FORMS) % expression(chance, 2) for _ in range(COUNT)]
    bodies = [f"{{{{ $v := .opt }}}}{{{{ $m := .m }}}}{body}" for body in dict.fromkeys([*FIXED, *drawn])]
    working = [body for body in bodies if ours(body) is not None]
    groups = [working, *([body] for body in bodies if body not in working)]
    found = await concurrently(
        lambda numbered: differences(tmp_path / str(numbered[0]), numbered[1]), enumerate(groups), 2
    )
    assert len(working) > len(bodies) / 3
    assert [difference for group in found for difference in group] == []
