"""Tests that YAML is read as Kubernetes reads it, and that dumped YAML loads unchanged."""

import random

import pytest

from landscaper.formats import yaml

SCALARS = {"y": True, "Off": False, "1e3": 1000.0, "010": 8, "0x1f": 31, "1_000": 1000, "~": None}
TEXTS = ["=", "22:22", "2026-12-25", "1.2.3", "-", "0x"]


def test_scalars_are_read_as_kubernetes_reads_them():
    assert [yaml.load(f"k: {text}")["k"] for text in SCALARS] == list(SCALARS.values())
    assert [yaml.load(f"k: x{text}")["k"][1:] for text in TEXTS] == TEXTS
    assert yaml.load("[=, 22:22, 2026-12-25]") == TEXTS[:3]


def test_what_is_dumped_loads_the_same():
    rng = random.Random(1)
    pieces = [*SCALARS, *TEXTS, "089", "\n", " ", ":", "#", "'", '"', "é", "<<", "\t", "...", "---"]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 3)))
        assert yaml.load(yaml.dump({text: [text]})) == {text: [text]}


def test_merge_keys_and_aliases_work():
    assert yaml.load("a: &a {x: 1, z: 1}\nb: {<<: *a, z: 2}")["b"] == {"x": 1, "z": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "aliases expand",
        ),
        ("[" * 100_000, "nest"),
        ("a: 1\n---\nb: 2", "line 3: a second YAML document"),
        ("a: *nope", "has no anchor"),
        ("a: \x01", "control characters"),
    ],
    ids=["bomb", "depth", "documents", "alias", "control"],
)
def test_bad_yaml_is_refused_with_its_cause(text, cause):
    with pytest.raises(yaml.YamlError, match=cause):
        yaml.load(text)
