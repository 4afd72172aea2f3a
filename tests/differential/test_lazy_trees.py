"""Compares the lazy view of each commit of a random history with all the files of a real checkout."""

import os
import random
import shutil

import pytest

from landscaper.api.kinds.source import Pin
from landscaper.formats.folders import Folder, with_copies
from landscaper.formats.trees import Tree
from landscaper.sources.access import AccessPolicy
from landscaper.sources.fetcher import Fetcher
from landscaper.sources.sourceignore import without_ignored
from tests.differential.trees import git
from tests.remotes import needs

FOLDERS = ("", "a/", "a/b/", "c/", "c/b/", os.fsdecode(b"\xff/"))
NAMES = ("x.txt", "y.BAT", "ü.txt", "two words", "main.tf", os.fsdecode(b"\xfe.txt"))
TARGETS = ("../a", "../c/b", "b", "x.txt", "../x.txt", "link", "c/link/x.txt", "..", "/etc", "a/b")
ATTRIBUTES = (
    *("*.txt eol=crlf", "*.[bB][aA][tT] text eol=crlf", "b/* ident", "* text=auto", "x.txt -text -ident"),
    *('"two words" ident', "[attr]dos eol=crlf\n*.tf dos", "??.txt ident", "* export-ignore"),
    "*.BAT working-tree-encoding=UTF-16LE",
)
PATTERNS = (["**"], ["a"], ["a/b", "c/*.txt"], ["**/x.txt"], ["*/link/*"], ["c/link/main.tf", "link"])


def change(rng, root):
    """Returns an entry for the index. Files are stored as they are drawn, whatever the attributes say."""
    folder, kind = rng.choice(FOLDERS), rng.choice(["file", "file", "file", "link", "attributes"])
    name, text = {
        "file": (rng.choice(NAMES), f'$Id$\n{rng.randrange(99)} "../{rng.choice("abc")}"\n'),
        "link": ("link", rng.choice(TARGETS)),
        "attributes": (".gitattributes", "\n".join(rng.sample(ATTRIBUTES, 2))),
    }[kind]
    (root / ".git/drawn").write_text(text)
    blob = git(root, "hash-object", "-w", "--no-filters", ".git/drawn")
    return "--cacheinfo", f"{120000 if kind == 'link' else 100644},{blob},{folder}{name}"


def all_of(checkout):
    entries = {str(entry.relative_to(checkout)): entry for entry in checkout.rglob("*")}
    links = {name: str(entry.readlink()) for name, entry in entries.items() if entry.is_symlink()}
    files = {
        name: entry.read_bytes() for name, entry in entries.items() if name not in links and entry.is_file()
    }
    return Folder(*with_copies(files, links, {}))


@pytest.mark.parametrize("seed", range(int(os.environ.get("LANDSCAPER_TREES", "4"))))
async def test_a_lazy_tree_has_the_files_and_the_digests_of_a_checkout(seed, tmp_path):
    needs("git")
    rng, root, checkout = random.Random(seed), tmp_path / "repository", tmp_path / "checkout"
    git(tmp_path, "init", f"--object-format={'sha256' if seed % 4 == 3 else 'sha1'}", root)
    fetcher, ignore = Fetcher(None, AccessPolicy(local_paths=True)), "b/\n!x.txt" if seed % 4 == 2 else ""
    for count in (25, 2, 2, 2, 2):
        git(root, "update-index", "--add", *(part for _ in range(count) for part in change(rng, root)))
        git(root, "commit", "--allow-empty", "--message=change")
        git(tmp_path, "clone", "--quiet", root, checkout)
        shutil.rmtree(checkout / ".git")
        pin = Pin(kind="git", url=str(root), revision=git(root, "rev-parse", "HEAD"), ignore=ignore)
        whole = without_ignored(all_of(checkout), ignore)
        ours, theirs = await fetcher.tree("", pin), Tree.of(whole)
        assert ours.folder(["**"]) == whole
        for patterns in PATTERNS:
            assert ours.select(patterns) == theirs.select(patterns), patterns
            assert ours.digest(patterns) == theirs.digest(patterns), patterns
        for path in (f"{folder}{name}" for folder in FOLDERS[:-1] for name in ("b", "link", "link/x.txt")):
            assert ours.kind(path) == theirs.kind(path), path
        shutil.rmtree(checkout)
