"""Which files of a large repository are stored with a module."""

import pytest

from landscaper.sources.build.module_files import used_files

OTHERS = {
    "stacks/network/main.tf": b"",
    "stacks/common.tfvars": b"",
    "modules/vpc/main.tf": b'source = "../subnet"',
    "modules/subnet/main.tf": b'command = "../../scripts/run.sh"\nsource = "../vpc"',
    "envs/prod-a.json": b"",
    "envs/test.json": b"",
    "scripts/run.sh": b"",
}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("for name in {1..3}; do echo wait...; done", []),
        ('source = "../../modules/vpc"', ["modules/subnet/main.tf", "modules/vpc/main.tf", "scripts/run.sh"]),
        ('file("${path.module}/../../envs/prod-${var.zone}.json")', ["envs/prod-a.json"]),
        ('fileset("${path.root}/../../envs/", "*")', ["envs/prod-a.json", "envs/test.json"]),
        ('file("files/../../common.tfvars")', ["stacks/common.tfvars"]),
        ('working_dir = ".."', ["stacks/common.tfvars", "stacks/network/main.tf"]),
        ('root = "${path.module}/../.."', sorted(OTHERS)),
        ("root = dirname(dirname(abspath(path.root)))", sorted(OTHERS)),
        ('file("../../../outside")', []),
    ],
)
def test_a_module_is_stored_with_what_its_paths_can_reach(text, wanted):
    own = {"stacks/net/main.tf": text.encode()}
    assert sorted(used_files(OTHERS | own, "stacks/net", b"").keys() ^ own.keys()) == wanted


def test_a_path_in_a_variable_counts_and_a_module_at_the_top_has_everything():
    assert used_files(OTHERS, "stacks/net", b'{"file": "../../envs/test.json"}').keys() == {"envs/test.json"}
    assert used_files(OTHERS, ".", b"") == OTHERS
