"""The core controller and the deployers, each as a process on a local control plane."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from landscaper.api.builtin import LEASE
from landscaper.kube.client import key_of
from landscaper.sandbox.control_plane import ControlPlane
from landscaper.sandbox.processes import Process
from landscaper.sandbox.tools import terraform_settings


def component(plane: ControlPlane, *arguments: str, environment: Mapping[str, str] = {}) -> Process:
    """`arguments` are those of the command `landscaper`."""
    name = "-".join(arguments[: 2 if arguments[0] == "deployer" else 1])
    command = [
        sys.executable,
        "-P",
        "-m",
        "landscaper",
        *arguments,
        "--kubeconfig",
        plane.kubeconfig,
        "--allow-local-sources",
    ]
    path = os.pathsep.join([str(plane.tools), os.environ.get("PATH", os.defpath)])
    return Process(
        name,
        command,
        plane.folder / "logs",
        {"PATH": path, "TF_CLI_CONFIG_FILE": str(terraform_settings(plane.tools)), **environment},
    )


@asynccontextmanager
async def components(plane: ControlPlane, deployers: Iterable[str], *flags: str) -> AsyncIterator[None]:
    """They appear in `plane.processes`. Each of them gets `flags`."""
    # Those of a run that was killed would hold up this one until they expire.
    for lease in await plane.client.list_all(LEASE, plane.client.connection.namespace):
        if lease["metadata"]["name"].startswith("landscaper-"):
            await plane.client.delete(LEASE, key_of(lease))
    started = [component(plane, "controller", *flags)]
    started += [component(plane, "deployer", name, *flags) for name in deployers]
    plane.processes.update((process.name, process) for process in started)
    try:
        for process in started:
            await process.start()
        yield
    finally:
        await asyncio.gather(*(process.stop() for process in started))
