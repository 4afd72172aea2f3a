"""Tests that version ranges which were stored before keep their results.

The yardstick is semantic_version's NpmSpec, which earlier releases used.
"""

import random
import re

import pytest
from semantic_version import NpmSpec, Version

from landscaper.base.errors import BadInput
from landscaper.formats.versions import highest_in, is_in, parse_range
from tests.version_ranges import SIGNS, version, version_range

ODD_SPELLINGS = ["", "1.x ||", "v>=1", ">=1,,<2", ",1", "> =1", "1.2.0-", "1.2.0+", "1.x.2", " 1  -  2 "]


def earlier_ranges(rng, count):
    for text in [*ODD_SPELLINGS, *(version_range(rng, SIGNS) for _ in range(count))]:
        try:
            yield text, NpmSpec(" ".join(re.sub(r"([<>=^~])\s+", r"\1", text).replace(",", " ").split()))
        except (ValueError, AttributeError):
            assert text not in ODD_SPELLINGS


def test_every_module_range_admits_the_same_versions_as_before():
    rng, compared = random.Random(1), []
    for text, before in earlier_ranges(rng, 3000):
        for each in (Version(version(rng)) for _ in range(30)):
            compared.append(before.match(each))
            assert parse_range(text).admits_module(each) == compared[-1], (text, each)
    assert min(compared.count(True), compared.count(False)) > 5000


def test_a_sources_range_picks_the_same_release_as_before():
    """Only ranges and tags with pre-releases may differ, and ~0.0.0, because they now follow Helm."""
    rng, picked = random.Random(2), 0
    for text, before in earlier_ranges(rng, 3000):
        tags = [each for each in (version(rng) for _ in range(30)) if "-" not in each]
        earlier = before.select(map(Version, tags))
        if earlier and not re.search(r"\d-\w|~ ?0\.0\.0|\+.*[ ,|]|[ ,|].*\+", text):
            picked += 1
            assert highest_in(text, tags) == str(earlier), (text, tags)
    assert picked > 300


def test_only_a_chart_repository_has_versions_in_short_forms():
    tags = ["v1.2.0", "1.3", "20240101", "latest", "1.2.1_build"]
    assert highest_in("*", tags) == "1.2.1_build"
    assert highest_in("^1", tags, short_forms=True) == "1.3"


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("^v1", "1.9.0", "2.0.0"),
        ("~> 1.2", "1.2.9", "1.3.0"),
        ("!=1.3.0", "1.4.0", "1.3.0"),
        (">=1.0.0-0, !=1.0", "1.1.0", "1.0.0"),
        ("=>1.2 =<1.4", "1.4.9", "1.5.0"),
    ],
)
def test_modules_take_helms_spellings_too(wanted, inside, outside):
    assert (is_in(wanted, inside), is_in(wanted, outside)) == (True, False)
    assert not parse_range(wanted).admits_module(Version(f"{inside}-rc.1"))


@pytest.mark.parametrize("wanted", ["latest", "1.2.3.4", ">", "==1", "1 -", "^1 - 2", "1|2", "1.0.0-01"])
def test_what_is_no_range_is_refused(wanted):
    with pytest.raises(BadInput, match="no version range"):
        parse_range(wanted)
