"""Tests that JSONPath expressions find what kubectl finds."""

import json

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import jsonpath
from tests.builders import data_object

VALUE = {
    "tls.crt": "c",
    "a/b": 1,
    "1a": 2,
    "list": [{"type": "Ready", "n": 1}, {"type": "Other", "n": 2}, {"n": 3}],
}
PATHS = [
    r".data.tls\.crt",
    ".data.a/b",
    ".data.1a",
    ".data['1a']",
    ".data.list[-1].n",
    ".data.list[*].n",
    ".data.list[0:2].type",
    '.data.list[?(@.type=="Ready")].n',
    ".data.list[?(@.n>1)].n",
    ".data.list[?(@.type)].n",
    ".data..n",
    ".data.nope",
]


async def test_paths_find_what_kubectl_finds(tenant):
    stored = await tenant.put(data_object("value", VALUE))
    for path in PATHS:
        ran = await tenant.kubectl("get", "dataobject", "value", "-o", f"jsonpath-as-json={{{path}}}")
        assert jsonpath.find_all(f"{{{path}}}", stored) == json.loads(ran.out or "[]"), path


def test_an_unreadable_path_says_where():
    with pytest.raises(BadInput, match=r'from "\[oops" on'):
        jsonpath.compiled(".a[oops")
