"""Tests of the supported subset of Spiff templates."""

import pytest

from landscaper.formats.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.templating.spiff import rendering as spiff
from landscaper.templating.template import Template, TemplateContext

BINDINGS = {
    "my-name": "shop",
    "n": 3,
    "null": None,
    "list": [{"name": "a", "v": 1}, {"name": "b", "v": 2}],
    "m": {"x": 1, "a.b": 2},
}


def render(text):
    template = Template(text, "t.yaml")
    spiff.check_syntax(template, ())
    return spiff.render(template, TemplateContext(BINDINGS, Folder({})))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("my-name", "shop"),
        ('my-name "-" n true', "shop-3true"),
        ("n - 1", 2),
        ("1 + 2 * 3 (7 / -2)", "7-3"),
        ("list[1].v", 2),
        ("list.[-1].v", 2),
        ("list.a.v", 1),
        ('m["a.b"]', 2),
        ("[1] [2] 3", [1, 2, 3]),
        ('{ "a" = n, $b = [], "gone" = ~~ } m', {"a": 3, "b": [], "x": 1, "a.b": 2}),
        ('m.nope.deeper || ~~ || "last"', "last"),
        ("null || 1", None),
        ('n > 2 ? "big" :"small"', "big"),
        ('n == 1 ? "one" : n == 3 ? "three" : nope', "three"),
        ('[n != 3, n<=3, "a" < "b", n == "3", null == nil, !n]', [False, True, True, True, True, False]),
        ("valid(m.nope) -and m.nope.x -or n == 3", True),
        ("[valid(null), defined(null), valid(m.x), defined(nope)]", [False, True, True, False]),
        ("map[list|e|->e.name]", ["a", "b"]),
        ("map[list|i,e|->i == 0 ? ~~ :e.v]", [2]),
        ("map{m|k,v|->v + 1}", {"x": 2, "a.b": 3}),
        ("sum[list|0|s,e|->s + e.v]", 3),
        ("sum[m|{}|s,k,v|->s { k = v * n }]", {"x": 3, "a.b": 6}),
        ("(lambda |x|->x x)(n)", "33"),
        ("asyaml(m)", "a.b: 2\nx: 1\n"),
        ("base64(my-name)", "c2hvcA=="),
        ('join(",", split("-", "a-b"), length(list))', "a,b,2"),
        (r'"a\"\n(( b ))"', 'a"\n(( b ))'),
    ],
)
def test_expressions_give_the_expected_values(expression, value):
    assert render(f"result: |-\n  (( {expression} ))") == {"result": value}


def test_references_look_outwards_and_in_any_order():
    text = """
a: {own: 1, inner: {sum: (( own + later.v )), n: (( n + 1 )), top: (( .own ))}, self: (( a.own ))}
later: {v: 10}
own: top
gone: (( ~~ ))
text: ((! not evaluated ))
""".replace(" n:", " 'n':")
    assert render(text) == {
        "a": {"own": 1, "inner": {"sum": 11, "n": 4, "top": "top"}, "self": 1},
        "later": {"v": 10},
        "own": "top",
        "text": "(( not evaluated ))",
    }


def test_merges_temporaries_and_templates_are_supported():
    text = """
helper: (( &temporary ( "h" ) ))
defaults:
  <<: (( &temporary ))
  a: 1
  b: 1
entry:
  <<: (( &template &temporary ))
  name: (( helper "-" e.name ))
  again: (( name ))
merged:
  <<: (( defaults ))
  b: (( a + 1 ))
entries:
- first
- <<: (( map[list|e|->*entry] ))
- <<: (( ~~ ))
"""
    assert render(text) == {
        "merged": {"a": 1, "b": 2},
        "entries": ["first", {"name": "h-a", "again": "h-a"}, {"name": "h-b", "again": "h-b"}],
    }


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("merge || 1", '"merge" is part of Spiff that is not supported'),
        ("&state(1)", "the marker &state"),
        ('exec("ls") || 1', "the function exec()"),
        ("select[list|e|->true]", "select["),
        ("list.[*].v", "a projection"),
        ("[1 .. 3]", "a range"),
        ("n // 1", "the operator //"),
        ("[1, ", "a value was expected at its end"),
        ("my-nme", '"my-nme" is not defined (did you mean "my-name"?)'),
        ("b", '"b" refers to itself'),
        ('"a" m', "a string and a map cannot be concatenated"),
        ("base64(1)", "base64() cannot take a number"),
    ],
)
def test_what_cannot_work_is_refused_by_name_with_its_line(expression, cause):
    with pytest.raises(BadInput, match=r"^t\.yaml:2: ") as raised:
        render(f"a: 1\nb: (( {expression} ))")
    assert cause in str(raised.value)
