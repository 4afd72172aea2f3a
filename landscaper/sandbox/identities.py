"""Gives each local process the ServiceAccount and the rights that the chart gives its pod."""

import json
from collections.abc import Iterable
from pathlib import Path

from landscaper.api.builtin import NAMESPACE, SERVICE_ACCOUNT
from landscaper.api.meta.base import Json, Key
from landscaper.formats import yaml
from landscaper.formats.errors import BadInput
from landscaper.kube.client import path_of
from landscaper.runtime.bundled import HOME_NAMESPACE, bundled
from landscaper.runtime.programs import run_program
from landscaper.runtime.tasks import each
from landscaper.sandbox.control_plane import ControlPlane

_TOKEN_SECONDS = 365 * 24 * 3600


def kubeconfig_of(plane: ControlPlane, process: str) -> Path:
    return plane.folder / "identities" / process


async def create_identities(plane: ControlPlane, deployers: Iterable[str]) -> None:
    client, everywhere = plane.client, {"enabled": True, "namespaces": ["*"]}
    values = json.dumps(dict.fromkeys(deployers, everywhere))
    helm = [
        str(plane.tools / "helm"),
        "template",
        str(bundled("deploy/chart")),
        f"--namespace={HOME_NAMESPACE}",
    ]
    helm += [f"--set-json=deployers={values}", "--set=image=none", "--show-only=templates/rbac.yaml"]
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

    await each(install, [document.value for document in yaml.documents(ran.output.decode())])


async def write_kubeconfig(plane: ControlPlane, account: Key, file: Path) -> None:
    request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
    answer = await plane.client.request("POST", path_of(SERVICE_ACCOUNT, account) + "/token", request)
    kubeconfig = yaml.load(plane.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": answer["status"]["token"]}
    kubeconfig["contexts"][0]["context"]["namespace"] = account.namespace
    file.parent.mkdir(exist_ok=True)
    file.touch(mode=0o600)
    file.write_text(yaml.dump(kubeconfig))
