"""A folder that stands for a cloud: each resource that Terraform creates is a file with a random name.

A resource that is created twice, or drops out of its state, is thus a file that no state lists.
"""

import asyncio
import hashlib
import json
import os
import signal
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from landscaper.sdk import BadInput, StateFile
from tests.builders import typed_item
from tests.tenant import PATIENCE

RESOURCES = 2
# Each run has a working folder of its own, so a file's name says which run has created it.
_MODULE = """
variable "folder" {}
variable "v" {}
resource "local_file" "it" {
  for_each = toset([for index in range(RESOURCES) : "${var.v}-${index}"])
  filename = "${var.folder}/resources/${md5(path.cwd)}-${uuid()}"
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


class _Program(NamedTuple):
    pid: int
    command: list[str]
    folder: str

    @property
    def is_tofu(self):
        return Path(self.command[0]).name == "tofu"


class Cloud:
    def __init__(self, folder, disk):
        self.disk = disk.resolve()
        """The Terraform deployer's temporary folder. As in a pod, it survives a restart."""
        self.lost = 0
        self._folder = folder.resolve() / "cloud"
        self._not_handed_over = set()

    def item(self, tenant, name, version):
        folder = self._folder / tenant.namespace
        (folder / "resources").mkdir(parents=True, exist_ok=True)
        variables = {"folder": str(folder), "v": version}
        files = {"main.tf": _MODULE}
        return typed_item("terraform", name, files=files, variables=variables, approval="never")

    def resources(self, tenant=None):
        return set(self._folder.glob(f"{tenant.namespace if tenant else '*'}/resources/*"))

    def write_off(self, unlisted):
        """Removes those of the files that a kill was allowed to lose."""
        for file in unlisted & self._not_handed_over:
            file.unlink()
            self.lost += 1

    def hold(self, tenant):
        """Makes the next apply wait once it has created its resources."""
        (self._folder / tenant.namespace / "held").unlink(missing_ok=True)
        (self._folder / tenant.namespace / "hold").touch()

    async def until_held(self, tenant):
        await _poll((self._folder / tenant.namespace / "held").exists)

    def release(self, tenant):
        (self._folder / tenant.namespace / "hold").unlink(missing_ok=True)

    async def until_no_apply_runs(self):
        await _poll(lambda: not self._applies())

    @asynccontextmanager
    async def killing(self):
        """Surrounds a kill of the deployer, and notes which resources it may lose.

        Those are the ones that an apply which was still running had created, and not yet written to its file.
        """
        before, runs = self.resources(), self._applies()
        yield
        await _poll(lambda: not any(program.is_tofu for program in self._programs()))
        # Providers and provisioners outlive OpenTofu here. In a pod they would end with the container.
        await _poll(self._end_programs)
        written = set()
        for file in self.disk.glob("landscaper-tfstate-*/*.tfstate"):
            with suppress(BadInput):
                written |= listed_in(StateFile.parse(file.read_bytes()))
        self._not_handed_over |= {
            file
            for file in self.resources() - written
            if file not in before or file.name.partition("-")[0] in runs
        }

    def _applies(self):
        running = (each for each in self._programs() if each.is_tofu and "apply" in each.command)
        return {hashlib.md5(each.folder.encode()).hexdigest() for each in running}

    def _end_programs(self):
        programs = list(self._programs())
        for program in programs:
            with suppress(ProcessLookupError):
                os.kill(program.pid, signal.SIGKILL)
        return not programs

    def _programs(self):
        """Yields what the deployer has started. Nothing else works in its temporary folder."""
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder := (process / "cwd").readlink()).is_relative_to(self.disk):
                    command = (process / "cmdline").read_text().split("\0")
                    yield _Program(int(process.name), command, str(folder))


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
