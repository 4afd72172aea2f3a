"""Seeded property tests: generated text parses to its known value, and random text never crashes a parser."""

import json
import operator
import random
from contextlib import suppress
from datetime import timedelta

import pytest

from landscaper.api.files.components import Component, Components, normalize_descriptor
from landscaper.base.errors import BadInput
from landscaper.deployer.scope import Selector
from landscaper.formats import jsonpath, yaml
from landscaper.formats.durations import format_duration, parse_duration
from landscaper.formats.folders import Folder
from landscaper.formats.versions import parse_range
from landscaper.sources.oci.registry import Reference
from landscaper.templating.spiff import rendering as spiff
from landscaper.templating.template import Template, TemplateContext

ROUNDS = 500
BINDINGS = {"n": 3, "my-name": "shop", "list": [1, {"name": "a"}], "m": {"x": 1}, "none": None}
KEYS = ["a", "tls.crt", "a/b", "1a", "with space", "größe", "x-y_z", "[", "*", "$", "@"]


@pytest.fixture
def rng():
    return random.Random(1)


def evaluated(expression):
    template = Template(yaml.dump({"it": f"(( {expression} ))"}), "t.yaml")
    return spiff.render(template, TemplateContext(BINDINGS, Folder({}))).get("it")


def components_in_a_row(names):
    def component(number):
        descriptor = normalize_descriptor({"component": {"name": f"c{number}", "version": "1"}})
        following = dict.fromkeys(names[number : number + 1], f"c{number + 1}:1")
        return Component(descriptor=descriptor, references=following)

    return Components(root="c0:1", by_id={f"c{n}:1": component(n) for n in range(len(names) + 1)})


def test_a_duration_is_the_sum_of_its_terms_and_survives_printing(rng):
    units = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "\xb5s": 1e-6, "\u03bcs": 1e-6}
    for _ in range(ROUNDS):
        terms = [
            (rng.choice([rng.randrange(500), rng.randrange(500) / 4]), unit)
            for unit in rng.sample(list(units), 3)
        ]
        seconds = sum(amount * units[unit] for amount, unit in terms)
        text = "".join(f"{amount}{unit}" for amount, unit in terms)
        assert parse_duration(text).total_seconds() == pytest.approx(seconds, abs=1e-6), text
        whole = timedelta(seconds=round(seconds))
        assert parse_duration(format_duration(whole)) == whole


def test_a_jsonpath_finds_the_leaf_that_it_was_written_for(rng):
    for _ in range(ROUNDS):
        value, path = "leaf", ""
        for _ in range(rng.randint(1, 5)):
            if rng.random() < 0.6:
                key, other = rng.sample(KEYS, 2)
                escaped = "".join(letter if letter.isalnum() else f"\\{letter}" for letter in key)
                value, step = (
                    {other: "decoy", key: value},
                    rng.choice([f".{escaped}", f"['{key}']", f'["{key}"]']),
                )
            else:
                size = rng.randint(1, 4)
                at = rng.randrange(size)
                value = [{"n": n, "name": f"e{n}", "it": value if n == at else "decoy"} for n in range(size)]
                ways = [at, at - size, f"{at}:{at + 1}", f"?(@.n=={at})", f"?(@.name == 'e{at}')"]
                step = f"[{rng.choice(ways)}].it"
            path = step + path
        assert jsonpath.find_all(rng.choice([path, f"${path}", f"{{{path}}}"]), value) == ["leaf"], path


def test_an_oci_reference_gives_back_its_parts(rng):
    for _ in range(ROUNDS):
        host = rng.choice(["example.com", "a-b.example.com:5000", "127.0.0.1:80", "[::1]:5000", "localhost"])
        name = "/".join(rng.choices(["a", "my-app", "a.b", "a__b", "0"], k=rng.randint(1, 4)))
        tag, digest = (
            rng.choice(["", "v1.2.3-rc.1", "_x", "5000"]),
            rng.choice(["", f"sha256:{rng.randbytes(32).hex()}"]),
        )
        text = f"{rng.choice(['', 'oci://'])}{host}/{name}{tag and ':'}{tag}{digest and '@'}{digest}"
        assert Reference.parse(text) == Reference(host, name, digest or tag)
    assert Reference.parse("docker.io/nginx:1") == Reference("registry-1.docker.io", "library/nginx", "1")


def test_a_component_address_leads_along_its_references(rng):
    for _ in range(ROUNDS):
        *way, resource = rng.choices(["db", "resources", "componentReferences", "a.b"], k=rng.randint(1, 5))
        address = "cd://" + "".join(f"componentReferences/{name}/" for name in way) + f"resources/{resource}"
        component, name = components_in_a_row(way).resolve(address)
        assert (component.id, name) == (f"c{len(way)}:1", resource)


def arithmetic(rng, depth):
    """The text with no more brackets than it needs, its value, and how tightly it binds."""
    if not depth or rng.random() < 0.2:
        number = rng.randint(-9, 9)
        return rng.choice([(str(number), number, 3), ("n", 3, 3), ("m.x", 1, 3), ("(nope || 2)", 2, 3)])
    sign, function, level = rng.choice(
        [("+", operator.add, 1), ("-", operator.sub, 1), ("*", operator.mul, 2)]
    )
    (left, a, left_level), (right, b, right_level) = arithmetic(rng, depth - 1), arithmetic(rng, depth - 1)
    left, right = left if left_level >= level else f"({left})", right if right_level > level else f"({right})"
    return f"{left} {sign} {right}", function(a, b), level


def test_spiff_keeps_the_order_of_operators(rng):
    for _ in range(ROUNDS):
        (first, a, _), (second, b, _) = arithmetic(rng, 3), arithmetic(rng, 3)
        assert evaluated(f"[{first}, {first} < {second} ? {second} :{first}]") == [a, max(a, b)]


def literal(rng, depth):
    if not depth or rng.random() < 0.3:
        value = rng.choice([rng.randint(-99, 99), 1.5, True, "".join(rng.choices('a "\\\n)(|é,]', k=4))])
        return json.dumps(value), value
    members = [literal(rng, depth - 1) for _ in range(rng.randrange(4))]
    if rng.random() < 0.5:
        return f"[{', '.join(text for text, _ in members)}]", [value for _, value in members]
    named = dict(zip(KEYS, members, strict=False))
    text = ", ".join(f'"{key}" = {text}' for key, (text, _) in named.items())
    return f"{{ {text} }}", {key: value for key, (_, value) in named.items()}


def test_a_spiff_literal_is_its_value(rng):
    for _ in range(ROUNDS):
        text, value = literal(rng, 3)
        assert evaluated(text) == value, text


@pytest.mark.parametrize(
    ("read", "pieces"),
    [
        (parse_duration, [*"019.hms- \n²", "ms", "none", "9" * 400]),
        (
            lambda text: jsonpath.find_all(text, BINDINGS),
            [*".[]*'\"\\:,-01${}@ ", "..", "[?(@", ")]", "==", "<", "list", "m", "9" * 5000],
        ),
        (Reference.parse, [*"a./:@[]-_+A0 é", "oci://", "docker.io/", "sha256:"]),
        (
            components_in_a_row(["db"]).resolve,
            ["cd://", "/", "resources/", "componentReferences/", "db/", "x"],
        ),
        (parse_range, [*"^~<>=.x*01 ,-v+", "||", " - ", "rc"]),
        (Selector.parse, [*"a=!, /.é"]),
        (
            evaluated,
            [
                *'()[]{},.?:"~!*$&|=01 \\',
                *(" + ", " / ", " % ", " == ", " < ", " || ", " -or ", "->", "|x|->", "1.5", "map[", "sum["),
                *BINDINGS,
                *(
                    f"{name}("
                    for name in ("join", "split", "keys", "length", "base64_decode", "contains", "valid")
                ),
            ],
        ),
    ],
    ids=["duration", "jsonpath", "oci", "cd", "range", "selector", "spiff"],
)
def test_random_input_is_parsed_or_refused_and_never_crashes(rng, read, pieces):
    accepted = 0
    for _ in range(10 * ROUNDS):
        with suppress(BadInput):
            read("".join(rng.choices(pieces, k=rng.randint(1, 7))))
            accepted += 1
    assert 0 < accepted < 10 * ROUNDS


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (evaluated, "(" * 10_000, "nested more than 50 levels"),
        (evaluated, "!" * 10_000 + "n", "nested more than 50 levels"),
        (jsonpath.compiled, ".a" * 10_000, "at most 100 steps"),
        (parse_duration, "9" * 10_000 + "h", "longer than 100 years"),
    ],
    ids=["brackets", "negations", "steps", "years"],
)
def test_input_past_a_limit_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(text)
