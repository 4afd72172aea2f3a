"""Tests of `${VAR}`, with the real `flux envsubst` as the judge."""

import random

import pytest

from landscaper.base.errors import BadInput
from landscaper.base.values import as_text
from landscaper.formats import yaml
from landscaper.formats.envsubst import Strings, on_one_line, substituted, substituted_value
from tests.flux.files import flux_program

VARIABLES = {"host": "db.eu.example.com", "empty": "", "path": "/a/b/a.tar.gz", "Word": "Hello"}


def expression(chance, depth=0):
    name = chance.choice([*VARIABLES, "unset"])
    word = chance.choice(["a", ".", "e", "x y", "db", "gz"])
    argument = expression(chance, 1) if not depth and chance.random() < 0.3 else word
    rest = chance.choice(
        [
            *("", "^", "^^", ",", ",,", f":{chance.randrange(9)}", f":1:{chance.randrange(9)}"),
            *(f"{operator}{argument}" for operator in ("=", ":=", ":-", ":+", ":?")),
            *(f"{operator}{word}/{argument}" for operator in ("/", "//", "/#", "/%")),
            *(f"{operator}{chance.choice(['*.', '.*', '?', word])}" for operator in ("#", "##", "%", "%%")),
        ]
    )
    return f"${{{name}{rest}}}" if chance.random() < 0.9 else f"${{#{name}}}"


async def test_expressions_give_what_flux_gives():
    chance = random.Random(1)
    lines = [chance.choice(["", "$$", "$host ", "$$$$", "{}"]) + expression(chance) for _ in range(2000)]
    theirs = await flux_program("envsubst", stdin="\n".join(lines).encode(), env=VARIABLES)
    ours = [substituted(line, VARIABLES, strict=False) for line in lines]
    assert list(zip(lines, ours, strict=True)) == list(zip(lines, theirs.splitlines(), strict=True))


def test_a_variable_without_a_value_is_named():
    with pytest.raises(BadInput, match=r"\$\{unset\} has no value") as raised:
        substituted("${host} ${unset}", VARIABLES, strict=True)
    assert raised.value.subject == "unset"


def test_a_value_adds_no_field():
    variables = on_one_line({"name": "a\nprivileged"})
    assert substituted_value({"name": "${name}"}, variables, strict=True) == {"name": "aprivileged"}


def test_any_value_arrives_whole_in_every_place():
    chance = random.Random(1)
    pieces = [*"0127.-+_e#&*!|>'\"{}[]:,~ \n\t\\$x", "0x", "true", "no", "null", "${A}", "---"]
    patch = '[{op: add, value: ${A}}, {op: add, value: "${A}"}]'
    for _ in range(5000):
        value = "".join(chance.choices(pieces, k=chance.randrange(5)))
        given = {"a": ["${A}"], "b": "<${A}>", "c": {"${A}": 1}, "patches": [{"patch": patch}]}
        result = Strings({"A": value}, strict=True).substituted(given)
        plain, quoted = (each["value"] for each in yaml.load(result["patches"][0]["patch"]))
        assert [as_text(each) for each in (*result["a"], plain)] == [value, value]
        assert (result["b"], result["c"], quoted) == (f"<{value}>", {value: 1}, value)


def test_many_strings_share_one_limit():
    with pytest.raises(BadInput, match=r"more than .* MiB"):
        Strings({"big": "x" * 2**20}, strict=True).substituted(["${big}"] * 1000)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("${host", "malformed"),
        ("${a:=" * 40 + "}" * 40, "malformed"),
        ("${big//x/${big}}", "more than .* MiB"),
        ("${big##*x}", "trims no value of more than"),
    ],
)
def test_bad_and_oversized_expressions_are_refused(text, problem):
    with pytest.raises(BadInput, match=problem):
        substituted(text, {"big": "x" * 100_000}, strict=False)
