"""Adds this version's backup to those that every later one must open: python -m tests.promises.record"""

import asyncio
import sys
import tempfile
from pathlib import Path

from landscaper import __version__
from landscaper.deployer.loading import installed_deployers
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from tests.builders import (
    admin_account,
    blueprint,
    chart,
    child,
    config_map,
    data_object,
    from_source,
    installation,
    item,
    jinja,
    kube,
    ours,
    secret,
    source,
    target,
    typed_item,
    unplaced,
)
from tests.remotes import GitRepository, git_backend, serving
from tests.tenant import Tenant

LANDSCAPES = Path(__file__).parent / "landscapes"
NAMESPACE = "stored"

_PASSWORD = """
resource "random_password" "it" { length = 12 }
output "password" {
  value     = random_password.it.result
  sensitive = true
}
"""
_SALT = """
{% set salt = state.salt | default(random_string(12)) %}
state: {salt: {{ salt }}}
exports: {out: {{ deployitems.main.password }}, salt: {{ salt }}}
"""


def shop():
    """It has one of each thing that is stored: sealed values, both kinds of state, inventories and files."""
    keys = blueprint(
        typed_item("terraform", files={"main.tf": _PASSWORD}),
        exportPorts=[{"name": "out", "sensitive": True}, {"name": "salt", "sensitive": False}],
        exportExecutions=jinja(_SALT),
    )
    imports = "password", "salt", "size", "token"
    shown = config_map("app", **{name: f"{{{{ imports.{name} | string }}}}" for name in imports})
    app = blueprint(
        item("main", shown),
        typed_item("helm", "chart", source={"path": "chart"})
        | {"config": {"name": "release", "namespace": NAMESPACE}},
        imports=imports,
        files={"chart": chart(it=unplaced(config_map("release", random="{{ randAlpha 8 }}")))},
    )
    parts = [
        child("keys", keys, exports={"out": "password", "salt": "salt"}),
        child("app", app, imports={name: name for name in imports}),
    ]
    exports = {"password": "{{ dataobjects.password }}", "salt": "{{ dataobjects.salt }}"}
    return installation(
        "shop",
        blueprint(imports=["size", "token"], exports=exports, subinstallations=parts),
        imports={"size": "size", "token": {"secretRef": {"name": "token", "key": "value"}}},
        exports={name: name for name in exports},
    )


async def record(folder, scratch):
    idle, repository = blueprint(typed_item("mock")), GitRepository(scratch / "repository")
    repository.folder.mkdir()
    await repository.git("init", "--initial-branch=main")
    needy = blueprint(typed_item("mock"), requires=[{"module": "lib"}])
    await repository.commit({"lib/1.0.0": idle, "tool/1.0.0": needy})
    member = installation("member", idle)["spec"]
    async with (
        control_plane(scratch / "cluster") as plane,
        components(plane, installed_deployers()),
        serving(git_backend(repository)) as port,
    ):
        tenant = Tenant(plane, NAMESPACE)
        await tenant.deploy(
            kube("v1", "Namespace", NAMESPACE),
            *admin_account(NAMESPACE, "deployer"),
            target("cluster", {"selfConfig": {"serviceAccount": {"name": "deployer"}}}),
            secret("token", value="hush"),
            data_object("size", 1),
            source("main", git={"url": f"http://127.0.0.1:{port}/repository"}),
            shop(),
            from_source("fetched", "main", "lib/1.0.0"),
            ours("Fleet", "fleet", spec={"members": [{"name": "a"}, {"name": "b"}], "template": member}),
            ours("Module", "tool", spec={"catalog": "main", "name": "tool", "target": "cluster"}),
        )
        await tenant.put(data_object("size", 2))
        await tenant.succeeded("shop")
        await tenant.at_rest()
        ran = await tenant.cli("move", "--to-dir", folder)
        assert ran.status == 0, ran.err


if __name__ == "__main__":
    if (LANDSCAPES / __version__).exists():
        sys.exit(f"{__version__} has its backup, which must stay as it is; raise the version first")
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(record(LANDSCAPES / __version__, Path(temporary)))
