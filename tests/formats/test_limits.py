"""Tests that large and awkward input is refused at a counted limit, and that input below it still works."""

import io
import itertools
import json
import tarfile
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import reduce

import orjson
import pytest

from landscaper.api.meta.parsing import parse
from landscaper.api.meta.selectors import Selector
from landscaper.apply.health.checks import holds
from landscaper.apply.model.fields import without_ignored_fields
from landscaper.apply.model.merge import Merge
from landscaper.apply.model.options import IgnoredField, Requirement
from landscaper.base.errors import BadInput, nearest
from landscaper.base.limits import checked_size, is_too_deep, load_json
from landscaper.base.masking import masked
from landscaper.engine.inputs.scope import import_name
from landscaper.formats import jsonpath, yaml
from landscaper.formats.archives import unpack
from landscaper.formats.durations import next_occurrence
from landscaper.formats.folders import Folder
from landscaper.formats.hosts import HostPolicy
from landscaper.formats.versions import highest_in, parse_range, parse_version
from landscaper.kube.tenant_kubeconfig import tenant_connection


def nested(levels, leaf=1):
    return reduce(lambda value, _: {"a": value}, range(levels), leaf)


def archive(name):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    return content.getvalue()


def tenfold(levels):
    lines = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, levels))
    return "\n".join(["a0: &a0 x", *lines])


ALIAS_CHAIN = "\n".join(["a0: &a0 []", *(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 200))])
TEN_TIMES = "[0,0,0,0,0,0,0,0,0,0]"
PAST_A_LIMIT = {
    "descents": (lambda: jsonpath.find_all("..a" * 8 + "..z", nested(26)), "more than 200,000 values"),
    "unions": (lambda: jsonpath.find_all(TEN_TIMES * 9, yaml.load("[" * 9 + "1" + "]" * 9)), "200,000"),
    "filter": (lambda: jsonpath.find_all(f"[?(@{'..a' * 8}..z)]", [nested(26)]), "200,000 values"),
    "matches": (lambda: jsonpath.find_one(TEN_TIMES * 2, [["x" * 2**20]]), "selects more than 16 MiB"),
    "long path": (lambda: jsonpath.compiled("." + "a" * 5000), "4,096 characters"),
    "alias chain": (lambda: yaml.load(ALIAS_CHAIN), "nested more than 100 levels"),
    "aliases in many documents": (lambda: list(yaml.documents(f"{tenfold(7)}\n---\n" * 5)), "16 MiB"),
    "kubeconfig": (lambda: tenant_connection("[" + "1," * 500_000 + "]", HostPolicy()), "20,000 keys"),
    "small with aliases": (lambda: yaml.load_small(tenfold(6)), "20,000 keys and values"),
    "nesting": (lambda: checked_size(nested(101)), "nested more than 100 levels"),
    "cron": (lambda: next_occurrence("1," * 600 + "1 * * * *", datetime.now(UTC)), "1,024 characters"),
    "range": (lambda: parse_range(">1 " * 100), "256 characters"),
    "version": (lambda: parse_version("1.0.0-" + "a." * 200), "256 characters"),
    "inline folders": (lambda: Folder.from_inline({"a/" * 101 + "b": ""}), "100 folders"),
    "name in an archive": (lambda: unpack(archive("a" * 2000)), "1,024 characters"),
    "header in an archive": (lambda: unpack(archive("1" * 1_000_000)), "header of more than 8 KiB"),
    "unknown fields": (lambda: parse(Selector, {f"f{n}": 1 for n in range(10**5)}, []), "1,000 fields"),
}


@pytest.mark.parametrize(("read", "cause"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_with_that_limit(read, cause):
    with pytest.raises(BadInput, match=cause):
        read()


def test_large_input_below_the_limits_is_read():
    pods = {"items": [{"spec": {"containers": [{"image": f"i{n}"}]}} for n in range(20_000)]}
    assert jsonpath.find_one("..image", pods) == [f"i{n}" for n in range(20_000)]
    assert checked_size(nested(100)) == len(orjson.dumps(nested(100)))
    assert list(unpack(archive("a/" * 99 + "b")).files) == ["a/" * 99 + "b"]
    assert highest_in("^1", ["1.2.0", "1.3.0+" + "a" * 300]) == "1.2.0"
    assert import_name("[" * 1_000_000) == "[" * 1_000_000
    bases = ", ".join(f"{{k{n}: {n}, same: {n}}}" for n in range(5000))
    assert yaml.load(f"<<: [{bases}]\nk1: own") == {f"k{n}": n for n in range(5000)} | {
        "same": 0,
        "k1": "own",
    }


def test_the_paths_of_one_check_or_object_share_a_budget():
    obj = {"kind": "Thing", "metadata": {"name": "it"}, "spec": [0] * 40_000}
    ignored = IgnoredField(json_path=".spec[*].x")
    assert without_ignored_fields(obj, obj, [ignored]) == obj
    with pytest.raises(BadInput, match="200,000 values"):
        without_ignored_fields(obj, obj, [ignored] * 1000)
    values = [{"value": n} for n in range(1000)]
    requirement = Requirement(json_path=".spec[*]", operator="in", values=values)
    with pytest.raises(BadInput, match="200,000 values"):
        holds(requirement, obj, jsonpath.new_budget())


def test_adopted_members_are_found_in_a_long_list():
    going = {"f:env": {f'k:{{"name":"n{n}"}}': {".": {}, "f:name": {}} for n in range(1, 10_000)}}
    live = {"env": [{"name": f"n{n}"} for n in range(10_000)]}
    body = {"apiVersion": "v1", "env": [{"name": "n1"}]}
    assert Merge(live, body, going, {}).result["env"] == [{"name": "n0"}, {"name": "n1"}]


def test_json_that_is_too_deep_to_parse_keeps_its_neighbours_and_cannot_be_written_back():
    around = {"before": 'a "[{" \\', "deep": "DEEP", "again": "DEEP", "after": [{"b": "]"}]}
    read = load_json(json.dumps(around).replace('"DEEP"', '{"[":[' * 2000 + "]}" * 2000).encode())
    assert read | {"deep": "DEEP", "again": "DEEP"} == around
    assert is_too_deep(read["deep"])
    with pytest.raises(orjson.JSONEncodeError):
        orjson.dumps(read)
    for broken in (b'{"a": "b', b"[" * 5000, b"]" * 5000):
        with pytest.raises(orjson.JSONDecodeError):
            load_json(broken)


def test_a_message_that_is_too_much_work_to_mask_is_not_shown():
    secrets = [f"secret {n:05}" for n in range(5000)]
    assert masked("it is secret\n  04999.", secrets) == "it is ***."
    assert masked("secret 04999 " * 100_000, secrets).startswith("(not shown")


def test_suggestions_look_at_a_bounded_number_of_short_names():
    known = [*dir(str), *dir(dict), *dir(pytest)]
    for name in ("starts_with", "uper", "fixtrue", "__itr__", "parametrise", "zzz"):
        assert nearest(name, known) == "".join(get_close_matches(name, known, n=1))
    assert nearest("name-7x", (f"name-{n}" for n in itertools.count())) == "name-7"
    assert nearest("ab" * 100_000, ["ba" * 100_000]) == ""


def test_a_selector_matches_when_each_of_its_requirements_does():
    meanings = {
        "In": lambda found, values: found in values,
        "NotIn": lambda found, values: found not in values,
        "Exists": lambda found, _: found is not None,
        "DoesNotExist": lambda found, _: found is None,
    }
    terms = list(itertools.product("ab", meanings, ([], ["1"], ["1", "2"])))
    for pair in itertools.product(terms, repeat=2):
        selector = Selector(match_expressions=[{"key": k, "operator": o, "values": v} for k, o, v in pair])
        for labels in ({}, {"a": "1"}, {"a": "2", "b": "1"}, {"a": "3", "c": "1"}):
            assert selector.matches(labels) == all(meanings[o](labels.get(k), v) for k, o, v in pair)
