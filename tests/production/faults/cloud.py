"""A folder that stands for a cloud: each resource that Terraform creates is a file with a random name.

A resource that is created twice, or drops out of its state, is thus a file that no state lists.
"""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

from tests.builders import typed_item
from tests.tenant import PATIENCE

RESOURCES = 2
_MODULE = """
variable "folder" {}
variable "v" {}
resource "local_file" "it" {
  for_each = toset([for index in range(RESOURCES) : "${var.v}-${index}"])
  filename = "${var.folder}/resources/${uuid()}"
  content  = var.v
  lifecycle { ignore_changes = [filename] }
}
resource "terraform_data" "last" {
  triggers_replace = [for file in local_file.it : file.filename]
  provisioner "local-exec" {
    command = "while [ -e ${var.folder}/hold ]; do touch ${var.folder}/held; sleep 0.1; done"
  }
}
output "v" { value = var.v }
""".replace("RESOURCES", str(RESOURCES))


class Cloud:
    def __init__(self, folder, disk):
        self.disk = disk.resolve()
        """The Terraform deployer's temporary folder, which also holds that of each pod."""
        self._folder = folder.resolve() / "cloud"

    def item(self, tenant, name, version):
        folder = self._folder / tenant.namespace
        (folder / "resources").mkdir(parents=True, exist_ok=True)
        variables = {"folder": str(folder), "v": version}
        files = {"main.tf": _MODULE}
        return typed_item("terraform", name, files=files, variables=variables, approval="never")

    def resources(self, tenant):
        return set(self._folder.glob(f"{tenant.namespace}/resources/*"))

    def hold(self, tenant):
        """Makes the next apply wait once it has created its resources."""
        (self._folder / tenant.namespace / "held").unlink(missing_ok=True)
        (self._folder / tenant.namespace / "hold").touch()

    async def until_held(self, tenant):
        await _poll((self._folder / tenant.namespace / "held").exists)

    def release(self, tenant):
        (self._folder / tenant.namespace / "hold").unlink(missing_ok=True)

    async def until_no_apply_runs(self):
        await _poll(lambda: not any(map(self._is_apply, Path("/proc").glob("[0-9]*"))))

    def _is_apply(self, process):
        """Nothing else works in the deployer's temporary folder. A pod knows its folder by another path."""
        with suppress(OSError):
            if (process / "cmdline").read_bytes().split(b"\0")[1:2] == [b"apply"]:
                folder, of_pods = process / "cwd", self.disk.glob("*/module")
                return folder.readlink().is_relative_to(self.disk) or any(map(folder.samefile, of_pods))
        return False


def listed_in(state):
    resources = json.loads(state.content).get("resources") or ()
    files = (
        each for resource in resources if resource["type"] == "local_file" for each in resource["instances"]
    )
    return {Path(each["attributes"]["filename"]) for each in files}


async def _poll(holds):
    """Waits for files or processes, which no watch reports."""
    async with asyncio.timeout(PATIENCE):
        while not holds():  # noqa: ASYNC110
            await asyncio.sleep(0.1)
