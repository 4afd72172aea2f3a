"""Runs the controller, the webhook and the deployers, each as a process on a local control plane."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from landscaper.api.builtin import LEASE, MUTATING_WEBHOOKS, WEBHOOKS
from landscaper.api.meta.base import Json, Key
from landscaper.api.names import WEBHOOK_NAME
from landscaper.apply.wait.watch import Located, selections_for, wait_until
from landscaper.kube.client import key_of
from landscaper.kube.errors import ApiError
from landscaper.runtime.bundled import HOME_NAMESPACE
from landscaper.runtime.tasks import until_first
from landscaper.sandbox.control_plane import ControlPlane
from landscaper.sandbox.identities import create_identities, kubeconfig_of
from landscaper.sandbox.processes import Process, free_port
from landscaper.sandbox.tools import terraform_settings


def component(plane: ControlPlane, *arguments: str, environment: Mapping[str, str] = {}) -> Process:
    """Returns a process for `landscaper ARGUMENTS`, not yet started.

    It runs as an administrator unless it has a ServiceAccount of its own.
    """
    name = "-".join(arguments[: 2 if arguments[0] == "deployer" else 1])
    identity = kubeconfig_of(plane, name)
    command = [
        sys.executable,
        "-P",
        "-m",
        "landscaper",
        "--kubeconfig",
        identity if identity.exists() else plane.kubeconfig,
        *arguments,
        *["--allow-local-sources"] * (name != "webhook"),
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
    """Runs the controller and the deployers, each with `flags`, and lists them in `plane.processes`."""
    deployers = list(deployers)
    await create_identities(plane, deployers)
    # The Leases of a run that was killed would hold up this one until they expire.
    for lease in await plane.client.list_all(LEASE, HOME_NAMESPACE):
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


@asynccontextmanager
async def webhook(plane: ControlPlane, *flags: str) -> AsyncIterator[None]:
    """Runs the webhook, and lists it in `plane.processes`. It is registered only while it runs."""
    address, place = f"127.0.0.1:{free_port()}", (WEBHOOKS, Key("", WEBHOOK_NAME))
    process = component(plane, "webhook", f"--address={address}", f"--url=https://{address}", *flags)
    plane.processes[process.name] = process

    def check(seen: Mapping[Located, Json]) -> str | None:
        current = (
            place in seen and seen[place]["webhooks"][0]["clientConfig"].get("url") == f"https://{address}"
        )
        return None if current else "unregistered"

    await process.start()
    try:
        await until_first(
            wait_until(plane.client, selections_for([place]), check, lambda _: None),
            process.fail_when_ended(),
        )
        yield
    finally:
        await process.stop()
        with suppress(ApiError):
            await plane.client.delete(*place)
            await plane.client.delete(MUTATING_WEBHOOKS, place[1])
