"""Tests of patterns, and of what a Tree selects with them."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats.folders import Folder
from landscaper.formats.patterns import EVERYTHING, literal, minimal, widened
from landscaper.formats.trees import Tree

FILES = ("a/x.yaml", "a/b/y.yaml", "a/b/.z", "ab/x.yaml", "[a]/*", "[a]/x")
TREE = Tree.of(Folder(dict.fromkeys(FILES, b""), {"ab/link": "is broken"}))


@pytest.mark.parametrize(
    ("pattern", "selected"),
    [
        ("a", {"a/x.yaml", "a/b/y.yaml", "a/b/.z"}),
        ("a/*.yaml", {"a/x.yaml"}),
        ("a/**/*.yaml", {"a/x.yaml", "a/b/y.yaml"}),
        ("a/*/?z", {"a/b/.z"}),
        ("a/x.yaml/*", set()),
        ("**/b", {"a/b/y.yaml", "a/b/.z", "ab/link"}),
        ("ab/link/below", {"ab/link"}),
        ("[a]/x.yaml", {"a/x.yaml"}),
        (literal("[a]/*"), {"[a]/*"}),
        (literal(""), {*FILES, "ab/link"}),
    ],
)
def test_a_pattern_selects_what_it_matches_and_the_unreadable_entries_on_its_way(pattern, selected):
    assert set(TREE.select([pattern])) == set(TREE.folder([pattern]).entries) == selected


def test_patterns_are_shortened_without_losing_a_file():
    assert minimal(["a/b/*", "a-b", "a", "a/**", "c/*"]) == ("a", "a-b", "c/*")
    assert minimal(["a", EVERYTHING]) == (EVERYTHING,)
    assert widened(["a/b/c", "a/b/d", "e/f"], 2) == ("a/b", "e/f")
    assert widened(["a/b", "e"], 1) == (EVERYTHING,)


def test_a_path_that_cannot_be_read_is_refused_with_its_cause():
    assert [TREE.kind(path) for path in ("a/b", "a/b/.z", "ab/link/x", "c")] == [
        *("folder", "file", "unreadable", None)
    ]
    with pytest.raises(BadInput, match='"ab/link" is broken'):
        TREE.read("ab/link/x")
    with pytest.raises(BadInput, match=r'no file "a/x\.yml".*a/x\.yaml'):
        TREE.read("a/x.yml")
