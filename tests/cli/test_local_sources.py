"""`--source` sees a folder as a commit of it would be, and reads only what it must."""

import subprocess
from pathlib import Path

import pytest

from landscaper.formats import folders
from landscaper.formats.patterns import EVERYTHING
from landscaper.formats.trees import Tree
from landscaper.operations.files.local_sources import read_checkout, read_sources
from landscaper.operations.files.validation import validate
from tests.builders import as_file, blueprint, installation, source, typed_item
from tests.sources.test_unreadable import manifest

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"


def git(root, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def committed(root, files):
    write(root, files)
    git(root, "init")
    git(root, "add", ".")
    git(root, "commit", "-m", "Add files")
    return root


def tree_of(root):
    return read_sources([f"it={root}"])["it"]


def assert_holds(root, files):
    """The IDs that come from git must be those of the contents."""
    assert read_checkout(root).files == files
    assert tree_of(root).digest([EVERYTHING]) == Tree.of(read_checkout(root)).digest([EVERYTHING])


@pytest.fixture
def opened(monkeypatch):
    """The paths of the files that are opened."""
    paths, original = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *a, **k: paths.append(path) or original(path, *a, **k))
    return paths


def test_every_kind_of_uncommitted_change_is_seen(tmp_path):
    names = (
        "same",
        "edited",
        "staged",
        "deleted",
        "unwatched",
        "sparse",
        "was-file",
        "was-folder/a",
        "linked/a",
    )
    root = committed(tmp_path, dict.fromkeys(names, b"old") | {".gitignore": b"ignored"})
    git(root, "update-index", "--assume-unchanged", "unwatched")
    git(root, "update-index", "--skip-worktree", "sparse")
    for name in ("deleted", "sparse", "was-file", "was-folder/a", "linked/a"):
        (root / name).unlink()
    for name in ("was-folder", "linked"):
        (root / name).rmdir()
    (root / "linked").symlink_to("new")
    changed = "edited", "staged", "unwatched", "announced", "new/a", "was-file/a", "was-folder"
    write(root, dict.fromkeys((*changed, "ignored"), b"newer"))
    git(root, "add", "staged")
    git(root, "add", "--intent-to-add", "announced")

    expected = dict.fromkeys((*changed, "linked/a"), b"newer")
    assert_holds(root, expected | {"same": b"old", ".gitignore": b"ignored"})


def test_files_are_converted_by_the_repositorys_attributes_and_not_by_the_users_settings(tmp_path):
    attributes = b"*.bat eol=crlf\n*.txt working-tree-encoding=UTF-16LE\n*.bin filter=lfs\n"
    files = {".gitattributes": attributes, "a.bat": b"a\r\n", "a.txt": b"a\0", "a.bin": POINTER, "a": b"a\n"}
    root = committed(tmp_path, files)
    git(root, "config", "core.autocrlf", "true")
    (root / "a").unlink()
    git(root, "checkout", "a")
    assert (root / "a").read_bytes() == b"a\r\n"
    assert_holds(root, files)

    write(root, {"a.bin": b"large"})
    assert read_checkout(root).files["a.bin"].endswith(b"\nsize 5\n")


def test_a_plain_folder_is_taken_whole(tmp_path):
    write(tmp_path, files := {"a/b": b"1", ".gitignore": b"a"})
    (tmp_path / "empty").mkdir()
    assert_holds(tmp_path, files)


def test_comparing_reads_only_the_modified_files_that_are_asked_about(tmp_path, opened):
    root = committed(tmp_path, {f"{folder}/{name}": b"old" for folder in "ab" for name in "xy"})
    before = tree_of(root).digest(["a"])
    write(root, {"a/x": b"newer", "b/x": b"newer"})
    opened.clear()
    assert tree_of(root).digest(["a"]) != before
    assert opened == [root / "a/x"]


def test_validate_reads_only_an_items_files_and_leaves_out_what_the_source_ignores(tmp_path, opened):
    files = {"app/it.yaml": manifest("it").encode(), "app/notes.yaml": b"[", "other/it.yaml": b"["}
    root = committed(tmp_path / "repository", files)
    with (root / "huge").open("wb") as huge:
        huge.truncate(folders.SIZE_LIMIT + 1)

    def errors(path, **fields):
        item = typed_item("kubernetes-manifest", source={"name": "it", "path": path})
        given = (
            source("it", git={"url": "https://example.com/it"}, **fields),
            installation("app", blueprint(item)),
        )
        (tmp_path / "app.yaml").write_bytes(as_file(*given))
        opened.clear()
        return validate([str(tmp_path / "app.yaml")], False, [], {"it": tree_of(root)}, None, [])[0].errors

    assert errors("app", ignore="notes.yaml") == []
    assert {path for path in opened if root in path.parents} == {root / "app/it.yaml"}
    assert "notes.yaml" in errors("app")[0]
    assert 'there is no folder "ap" (did you mean "app"?)' in errors("ap")[0]


def test_changes_are_seen_where_git_cannot_run_a_filter(tmp_path):
    attributes = {".gitattributes": b"*.bin filter=absent\n"}
    root = committed(tmp_path, attributes | {"a.bin": b"1", "edited": b"old", "deleted": b""})
    git(root, "config", "filter.absent.process", "no-such-program")
    git(root, "config", "filter.absent.required", "true")
    (root / "deleted").unlink()
    changed = {"a.bin": b"2", "edited": b"new text", "added": b""}
    write(root, changed)
    assert_holds(root, attributes | changed)
