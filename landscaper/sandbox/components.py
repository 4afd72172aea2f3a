"""Runs the controller, the webhook and the deployers as local processes, with the rights of their pods."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from landscaper.api.builtin import LEASE, MUTATING_WEBHOOKS, NAMESPACE, SERVICE_ACCOUNT, WEBHOOKS
from landscaper.api.meta.base import Json, Key
from landscaper.api.names import WEBHOOK_NAME
from landscaper.base.errors import BadInput
from landscaper.base.tasks import concurrently, until_first
from landscaper.formats import yaml
from landscaper.kube.client import key_of, path_of
from landscaper.kube.errors import ApiError
from landscaper.runtime.bundled import HOME_NAMESPACE, bundled
from landscaper.runtime.programs import run_program
from landscaper.runtime.watch import Located, selections_for, wait_until
from landscaper.sandbox.control_plane import ControlPlane
from landscaper.sandbox.processes import Process, free_port
from landscaper.sandbox.tools import terraform_settings

_TOKEN_SECONDS = 365 * 24 * 3600


def component(plane: ControlPlane, *arguments: str, environment: Mapping[str, str] = {}) -> Process:
    """Returns a process for `landscaper ARGUMENTS`, not yet started.

    It runs as an administrator unless it has a ServiceAccount of its own.
    """
    name = f"deployer-{Path(arguments[1]).name}" if arguments[0] == "deployer" else arguments[0]
    identity = kubeconfig_of(plane, name)
    command = [
        sys.executable,
        "-P",
        "-m",
        "landscaper",
        "--kubeconfig",
        identity if identity.exists() else plane.kubeconfig,
        *arguments,
        *([] if name == "webhook" else ["--allow-local-sources"]),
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
            wait_until(plane.client, selections_for([place]), check),
            process.fail_when_ended(),
        )
        yield
    finally:
        await process.stop()
        with suppress(ApiError):
            await plane.client.delete(*place)
            await plane.client.delete(MUTATING_WEBHOOKS, place[1])


def kubeconfig_of(plane: ControlPlane, process: str) -> Path:
    return plane.folder / "identities" / process


async def create_identities(plane: ControlPlane, deployers: Iterable[str]) -> None:
    """Gives each process the ServiceAccount and the rights that the chart gives its pod.

    It also creates the chart's roles for people.
    """
    client, everywhere = plane.client, {"enabled": True, "namespaces": ["*"]}
    values = json.dumps(dict.fromkeys(deployers, everywhere))
    helm = [
        str(plane.tools / "helm"),
        "template",
        str(bundled("deploy/chart")),
        f"--namespace={HOME_NAMESPACE}",
    ]
    helm += [f"--set-json=deployers={values}", "--set=image=none"]
    helm += [f"--show-only=templates/{name}.yaml" for name in ("rbac", "user-roles")]
    ran = await run_program(helm, plane.folder / "logs")
    if ran.status:
        raise BadInput(f"helm: {ran.errors}")
    await client.apply(
        NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME_NAMESPACE}}
    )

    async def install(obj: Json) -> None:
        await client.apply(await client.kind(obj["apiVersion"], obj["kind"]), obj)
        if obj["kind"] == SERVICE_ACCOUNT.name:
            account = Key(HOME_NAMESPACE, obj["metadata"]["name"])
            await write_kubeconfig(
                plane, account, kubeconfig_of(plane, account.name.removeprefix("landscaper-"))
            )

    await concurrently(install, [document.value for document in yaml.documents(ran.output.decode())])


async def write_kubeconfig(plane: ControlPlane, account: Key, file: Path) -> None:
    request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
    answer = await plane.client.request("POST", path_of(SERVICE_ACCOUNT, account) + "/token", request)
    kubeconfig = yaml.load(plane.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": answer["status"]["token"]}
    kubeconfig["contexts"][0]["context"]["namespace"] = account.namespace
    file.parent.mkdir(exist_ok=True)
    file.touch(mode=0o600)
    file.write_text(yaml.dump(kubeconfig))
