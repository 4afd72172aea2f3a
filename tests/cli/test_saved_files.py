"""Files as people and their tools save them give what the clean file gives."""

import json

import pytest

from landscaper.cli.files import load_objects
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from tests.builders import as_file, data_object, source

OBJECTS = [
    data_object("greeting", {"text": "Grüße 世界 🙂\nsecond line\n"}),
    data_object("size", [1, 1.5, None]),
]
CLEAN = as_file(*OBJECTS)
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
ANCHORED = """\
kind: List
apiVersion: v1
items:
- &first
  apiVersion: landscaper.gardener.cloud/v1alpha1
  kind: DataObject
  metadata: {name: greeting}
  data: {text: "Grüße 世界 🙂\\nsecond line\\n"}
- {<<: *first, metadata: {name: size}, data: [1, 1.5, ~]}
"""
FORMS = {
    "crlf.yaml": CLEAN.replace(b"\n", b"\r\n"),
    "mark.yaml": b"\xef\xbb\xbf" + CLEAN,
    "joined-with-marks.yaml": b"---\n".join(b"\xef\xbb\xbf" + as_file(each) for each in OBJECTS),
    "empty-documents.yaml": b"---\n---\n# only a comment\n---\n" + CLEAN + b"---\n\n...\n",
    "no-last-break.yaml": CLEAN.rstrip(),
    "short.yml": CLEAN,
    "UPPER.YAML": CLEAN,
    "anchors.yaml": ANCHORED.encode(),
    "list.yaml": as_file(LIST),
    "typed-list.yaml": as_file(LIST | {"kind": "DataObjectList", "apiVersion": OBJECTS[0]["apiVersion"]}),
    "list.json": json.dumps(LIST, ensure_ascii=False).encode(),
    "tabs.json": json.dumps(LIST, indent="\t", ensure_ascii=False).encode(),
    "escaped.json": json.dumps(LIST).encode(),
}


def objects_in(folder):
    return [each.obj for each in load_objects([str(folder)], recursive=False)]


@pytest.mark.parametrize("name", FORMS)
def test_it_gives_the_same_objects(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    (tmp_path / "comments-only.yaml").write_text("# nothing yet\n")
    assert objects_in(tmp_path) == OBJECTS


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(BadInput, match="larger than 32 MiB"):
        objects_in(tmp_path)


def test_a_local_repository_is_relative_to_its_file(tmp_path):
    (tmp_path / "source.yaml").write_text(yaml.dump(source("main", git={"url": "../repository"})))
    assert objects_in(tmp_path)[0]["spec"]["git"]["url"] == str(tmp_path.parent.resolve() / "repository")
