"""Tests of Jinja templates. An inserted value keeps its type and cannot add YAML structure."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.templating import jinja
from landscaper.templating.template import Template, TemplateContext

AWKWARD = [
    "no",
    "004",
    "a: b\nc",
    "",
    " padded ",
    "'",
    '"',
    "{{ x }}",
    "# c",
    "- a",
    "*a",
    7,
    1.5,
    True,
    None,
    {"a": [1]},
    [],
]


def render(text, files=None, sealed=False, **bindings):
    return jinja.render(Template(text, "t.j2"), TemplateContext(bindings, Folder(files or {}), sealed=sealed))


@pytest.mark.parametrize("value", AWKWARD, ids=repr)
def test_a_value_stays_the_value_it_was(value):
    assert render("a: {{ x }}\nb: [{{ x }}]\nc: {k: {{ x }}}", x=value) == {
        "a": value,
        "b": [value],
        "c": {"k": value},
    }


@pytest.mark.parametrize(
    "text",
    [
        'a: "{{ x }}"',
        "a: |-\n  {{ x }}",
        "{% set y %}{{ x }}{% endset %}a: {{ y }}",
        "{% macro m() %}a: {{ x }}{% endmacro %}{{ m() | raw_yaml }}",
        "{% macro m() %}a: {{ caller() }}{% endmacro %}{% call m() %}{{ x }}{% endcall %}",
        "a: {% filter lower %}{{ x }}{% endfilter %}",
        "{% filter indent(2) %}a: {{ x }}{% endfilter %}",
        "{% include 'part.j2' %}",
    ],
)
def test_a_value_never_adds_structure(text):
    evil = '"\nb: injected'
    assert render(text, {"part.j2": b"a: {{ x }}"}, x=evil) == {"a": evil}


def test_inside_longer_or_quoted_scalars_a_value_is_text():
    assert render("a: v{{ n }}\nb: '{{ n }}'\n{{ n }}: x{{ t }}", n=1, t=True) == {
        "a": "v1",
        "b": "1",
        "1": "xtrue",
    }


def test_constants_are_values_too():
    assert render("a: {{ 'no' }}") == {"a": "no"}


def test_raw_yaml_takes_an_explicit_filter():
    assert render("a:\n  {{ x | raw_yaml | indent(2) }}\nb: {{ x | to_yaml }}", x={"k": "no", "l": 1}) == {
        "a": {"k": "no", "l": 1},
        "b": 'k: "no"\nl: 1',
    }


def test_keys_come_before_methods():
    assert render("[{{ d.items }}, {{ d.values }}, {{ d.get('x', 3) }}]", d={"items": 1, "values": 2}) == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\nb: {{ nope }}", "t.j2:2: 'nope' is undefined"),
        ("a: {{ [d.nope] }}", 'there is no key "nope"'),
        ("a: {{ d.__class__.__mro__ }}", "unsafe"),
        ("a: {{ d.update(x=1) }}", "unsafe"),
        ("{% include '/etc/passwd' %}", 'there is no file "etc/passwd"'),
        ("{{ read_file('../x') }}", "leads out of its folder"),
        ("{{ d.nope | required('set it') }}", "t.j2:1: set it"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "calls itself"),
        ("a: 1\n{% include 'part.j2' %}", "part.j2:2: the rendered text is not valid YAML"),
    ],
)
def test_errors_name_file_line_and_cause(text, cause):
    with pytest.raises(BadInput) as raised:
        render(text, {"part.j2": b"b: 1\nc: d: e\n"}, d={})
    assert cause in str(raised.value)


def test_a_sealed_templates_error_shows_no_value():
    with pytest.raises(BadInput, match=r"a: \*\*\*: b") as raised:
        render("a: {{ x | b64encode }}: b", sealed=True, x="pw")
    assert "cHc" not in str(raised.value)
