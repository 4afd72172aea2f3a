"""Records a backup with the stored formats that the landscape of `record` does not use."""

import asyncio
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from landscaper import __version__
from landscaper.api import names
from landscaper.api.meta.base import Key
from landscaper.deployer.loading import installed_deployers
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from landscaper.sdk import StateFile, TerraformState
from landscaper.tfstate import layout
from landscaper.tfstate import store as terraform_state
from tests.builders import (
    admin_account,
    blueprint,
    chart,
    child,
    config_map,
    installation,
    kube,
    target,
    typed_item,
    unplaced,
)
from tests.deployers.test_terraform_state import HttpBackend
from tests.remotes import serving
from tests.tenant import Tenant

FORMATS = Path(__file__).parent / "formats"
NAMESPACE = "stored"
_MODULE = 'resource "terraform_data" "it" {}\noutput "id" { value = terraform_data.it.id }\n'


def terraform(name, **part):
    """A blueprint that exports the ID of its one resource."""
    main = typed_item("terraform", name, files={"main.tf": _MODULE}) | part
    return blueprint(main, exports={"id": f"{{{{ deployitems.{name}.id }}}}"})


def shop(renamed):
    """With `renamed`, the root, its child and that child's item all have new names."""
    new = ("store", "database", "state") if renamed else ("shop", "db", "main")
    old = [{"movedFrom": name} if renamed else {} for name in ("shop", "db", "main")]
    parts = [child(new[1], terraform(new[2], **old[2]), exports={"id": "id"}) | old[1]]
    files = blueprint(subinstallations=parts, exports={"id": "{{ dataobjects.id }}"})
    return installation(new[0], files, exports={"id": "id"}, **old[0])


def orphan(name="orphan", **spec):
    return installation(name, terraform("main"), exports={"id": "orphan-id"}, **spec)


def state_of(tenant, *path):
    name = path[0]
    for part in path[1:]:
        name = names.part_name(name, part)
    return TerraformState(tenant.client, Key(NAMESPACE, name))


async def record(folder, scratch):
    release = {"name": "release", "namespace": "created", "createNamespace": True}
    shared = blueprint(
        typed_item("helm", source={"path": "chart"}) | {"config": release},
        files={"chart": chart(it=unplaced(config_map("release")))},
    )
    async with (
        control_plane(scratch) as plane,
        components(plane, installed_deployers()),
        serving(HttpBackend().handle) as port,
    ):
        tenant = Tenant(plane, NAMESPACE)
        elsewhere = typed_item(
            "terraform",
            files={"main.tf": _MODULE + 'terraform {\n backend "http" {}\n}\n'},
            backend="module",
            backendConfig={"address": f"http://127.0.0.1:{port}/state"},
        )
        await tenant.deploy(
            kube("v1", "Namespace", NAMESPACE),
            *admin_account(NAMESPACE, "deployer"),
            target("cluster", {"selfConfig": {"serviceAccount": {"name": "deployer"}}}),
            shop(renamed=False),
            orphan(deletionPolicy="orphan"),
            installation("elsewhere", blueprint(elsewhere)),
            installation("shared", shared),
        )
        await tenant.deploy(shop(renamed=True))
        await tenant.delete("orphan")
        await tenant.gone("orphan")
        # Small parts give a split state and a kept version without a megabyte in the repository.
        state = state_of(tenant, "shop", "db", "main")
        with (
            patch.object(layout, "SECRET_SIZE_LIMIT", 128),
            patch.object(terraform_state, "SECRET_SIZE_LIMIT", 128),
        ):
            await state.push(StateFile.parse((await state.read()).content + b"\n"))
        await tenant.at_rest()
        ran = await tenant.cli("move", "--to-dir", folder)
        assert ran.status == 0, ran.err


if __name__ == "__main__":
    if (FORMATS / __version__).exists():
        sys.exit(f"{__version__} has its backup, which must stay as it is; raise the version first")
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(record(FORMATS / __version__, Path(temporary)))
