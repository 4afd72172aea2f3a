"""Tests of Spiff templates. The values are those of Spiff itself, but for the documented differences."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.templating.spiff import rendering as spiff
from landscaper.templating.template import MARKED_STATE, Template, TemplateContext

BINDINGS = {
    "my-name": "shop",
    "n": 3,
    "null": None,
    "list": [{"name": "a", "v": 1}, {"name": "b", "v": 2}],
    "m": {"x": 1, "a.b": 2},
}


FILES = Folder({"plain.txt": b"(( n ))", "part.yaml": b"twice: (( n * 2 ))"})


def render(text, state=None):
    template = Template(text, "t.yaml")
    spiff.check_syntax(template, ())
    return spiff.render(template, TemplateContext(BINDINGS, FILES, marked_state=state))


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
        ("[5 -or 6, 6 -and 3, 0 -or true]", [7, 2, True]),
        ('[1 == "01", "01" == 1, true == "T", [1] == ["1"]]', [True, False, True, True]),
        ('[null // 1, nope // 2, "" // 3]', [1, 2, ""]),
        ('[(n == nil) || "fails", map[null|x|->x] || "fails", n == nil]', ["fails", "fails", False]),
        ("[1 .. -1] [1_000, 1.5e2]", [1, 0, -1, 1000, 150.0]),
        ("[[1..5][1..2], [1..5][-2..], [1..5][..0], [1][1..0]]", [[2, 3], [4, 5], [1], []]),
        ("[list[*].v, list[1..].name, m.[*]]", [[1, 2], ["b"], [2, 1]]),
        ('[list[0, "v"], list[["b", "v"]], ___.n]', [1, 2, 3]),
        ("map[list|e|->e.v > 1 ? e.v :~]", [2]),
        ('map{["a", "bb"]|e|->length(e)}', {"a": 1, "bb": 2}),
        ("[select[list|e|->e.v > 1][0].name, select{m|k,v|->v == 1}]", ["b", {"x": 1}]),
        ('("a" = 1, $b = n) a + b', 4),
        ("(|x|->x < 2 ? x :_(x - 1) + _(x - 2))(10)", 55),
        ("(|a,b=n,c...|->[a, b, c])(1) (|a,c...|->c)(1, [2, 3]...)", [1, 3, [], 2, 3]),
        ("[(|a,b|->a - b)(b=1, 5), (|a,b|->a - b)*(5)(2), (|a|->|b|->a b)(1)(2)]", [4, 3, "12"]),
        ('[join*("-")("a", "b"), (lambda "|x|->x + 1")(1), eval("m." "x")]', ["a-b", 2, 1]),
        ("[catch[1 / 0|v,e|->[v, e]], catch(1).value]", [[None, "division by zero"], 1]),
        ('require(null) || error("%d", 1) || type(~~) type(1.5)', "undeffloat"),
        ('[10.0.0.255 + 2, "10.1.2.1/24" / 12 * 2, 10.0.1.0 - 10.0.0.1]', ["10.0.1.1", "10.1.2.32/28", 255]),
        ('[max_ip("10.0.0.1/30"), num_ip("10.0.0.1/30")]', ["10.0.0.3", 4]),
        ('[length("é"), index("éa", "a"), lastindex([1, "1"], 1), substr("shop", 1, -1)]', [2, 2, 1, "ho"]),
        ('[contains([1], "1"), contains("a1", 1), contains(m, "x")]', [True, True, True]),
        ('[asjson({"a" = "<"}), format("%s %03d", "a", n)]', [r'{"a":"\u003c"}', "a 003"]),
        ('[split(2, "abcde", 2), split_match("[0-9]", "a1b2")]', [["ab", "cde"], ["a", "b", ""]]),
        ('[match("(a)(x)?", "ba"), match("[[:digit:]]", 12, true)]', [["a", "a", ""], [["1"], ["2"]]]),
        ('replace_match("ab", "(a)(b)", "${2}$1") replace("aa", "a", |m|->upper(m[0]), 1)', "baAa"),
        ('trim([" a"]) compact(["", 0, [], ~]) uniq([1, "1", 2])', ["a", 0, 1, 2]),
        ('sort(["bb", "c", "a"], |a,b|->length(a) < length(b)) reverse([1, 2])', ["c", "a", "bb", 2, 1]),
        ("list_to_map(list) makemap(1, intersect([1, 2], [2]))", {"a": {"v": 1}, "b": {"v": 2}, "1": [2]}),
        ('merge({"a" = 1, "b" = {"c" = 1}}, {"b" = {"c" = 2, "d" = 2}, "e" = 2})', {"a": 1, "b": {"c": 2}}),
        ('[basename("http://h/a/b?c"), dirname("a/b"), parseurl("https://h:1/p").port]', ["b", "a", 1]),
        ('[integer("12"), string(255, 16), bool("F"), round(2.5), floor(-0.5)]', [12, "ff", False, 3, -1]),
        ('[semvermatch("v1.2", "~1.2"), semversort("1.10.0", "1.9.0")]', [True, ["1.9.0", "1.10.0"]]),
        ('[md5("a"), length(rand("[:alnum:]", 12)), rand(1)]', ["0cc175b9c0f1b6a831c399e269772661", 12, 0]),
        ('[read("plain.txt"), read("part.yaml").twice, parse("[(( n ))]")]', ["(( n ))", 6, ["(( n ))"]]),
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
        ("auto || 1", '"auto" is part of Spiff that is not supported'),
        ("&inject(1)", "the marker &inject"),
        ('exec("ls") || 1', "the function exec()"),
        ('env("HOME")', "the function env()"),
        ("sync[n|v|->true]", "sync["),
        ("lib::x", "a tag"),
        ("merge", "there is nothing to merge"),
        ('read("../outside")', "outside"),
        ("[1 .. 1000000]", "at most 100000 entries"),
        ('match("(?=a)", "a")', "no regular expression"),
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


def test_a_lambda_sees_the_fields_around_its_call_and_its_own_through_the_underscore():
    text = """
lib: {<<: (( &temporary )), who: lib, f: '(( |x|->[who, _.who, ($who = "local") __.who] ))'}
use: {who: use, result: (( lib.f(1) ))}
"""
    assert render(text)["use"]["result"] == ["use", "lib", "use"]


def test_lists_are_merged_by_their_key_and_an_undefined_merge_removes_its_map():
    text = """
people: [{"key:id": a, age: 1}, {id: b, age: 2}]
age: (( people.b.age ))
own: [{name: b, v: mine}, <<: (( list ))]
gone: {<<: "(( n > 5 ? {} :~~ ))", a: 1}
"""
    assert render(text) == {
        "people": [{"id": "a", "age": 1}, {"id": "b", "age": 2}],
        "age": 2,
        "own": [{"name": "b", "v": "mine"}, {"name": "a", "v": 1}],
    }


def test_what_is_marked_as_state_replaces_the_template_in_the_next_run():
    text = """
password: (( &state(rand("[:alnum:]", 20)) ))
keys: {<<: (( &state )), old: '(( rand("a-z", 20) ))'}
runs: {<<: (( &state(merge none) )), count: (( (stub() || 0) + 1 ))}
items: [{name: a, token: '(( &state(rand("a-z", 20)) ))', fresh: (( rand() ))}]
copy: (( password ))
"""
    first = render(text)
    second = render(text.replace("old:", "new: 1, old:"), first[MARKED_STATE])
    assert second["copy"] == second["password"] == first["password"]
    assert (second["keys"], second["runs"]) == (first["keys"] | {"new": 1}, {"count": 2})
    assert second["items"][0]["token"] == first["items"][0]["token"]
    assert second["items"][0]["fresh"] != first["items"][0]["fresh"]


@pytest.mark.parametrize(
    ("text", "merged"),
    [
        ("a: {<<: (( merge )), x: 0, own: 0}", {"x": 1, "z": 2, "own": 0}),
        ("a: {<<: (( merge replace )), own: 0}", {"x": 1, "z": 2}),
        ("a: {<<: (( merge none )), x: 0}", {"x": 0}),
        ("a: {<<: (( merge b )), x: 0}", {"x": 3}),
        ("a: {x: (( (merge) + 1 )), v: (( merge || 0 ))}", {"x": 2, "v": 0}),
        ("c: [<<: (( merge on id )), {id: q, v: 0}]", [{"id": "p"}, {"id": "q", "v": 1}]),
    ],
)
def test_merge_reads_the_state(text, merged):
    state = {"a": {"x": 1, "z": 2}, "b": {"x": 3}, "c": [{"id": "p"}, {"id": "q", "v": 1}]}
    assert render(text, state) == {text[0]: merged}


def test_endless_recursion_is_an_error():
    with pytest.raises(BadInput, match="too deeply"):
        render("a: (( (|x|->_(x))(1) ))")
