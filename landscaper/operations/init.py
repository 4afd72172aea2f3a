"""Installs or upgrades Landscaper's CRDs and its Helm chart."""

import json
import tempfile
from pathlib import Path

from landscaper.api import crds
from landscaper.api.builtin import NAMESPACE
from landscaper.api.meta.base import Json, Key
from landscaper.base.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.connection import kubeconfig_for
from landscaper.operations.take_over import procedure
from landscaper.runtime.bundled import bundled
from landscaper.runtime.crds import install_crds
from landscaper.runtime.programs import run_program
from landscaper.sandbox.tools import program


async def require_image(client: Client, namespace: str, values: Json) -> None:
    """Only an upgrade can do without an image, as it keeps the earlier one."""
    if not await client.get(NAMESPACE, Key("", namespace)) and not values.get("image"):
        raise BadInput("give --image, or --crds-only to run the processes yourself")


async def install_kinds(client: Client) -> list[str]:
    await procedure.refuse_gardeners_cluster(client)
    await install_crds(client)
    return [model.kind.name for model in crds.KINDS]


async def install_chart(client: Client, namespace: str, values: Json, timeout: float | None) -> None:
    """Waits until the processes run, unless `timeout` is None."""
    if not await client.get(NAMESPACE, Key("", namespace)):
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        await client.create(NAMESPACE, {"metadata": {"name": namespace, "labels": restricted}})
    with tempfile.TemporaryDirectory(prefix="landscaper-") as folder:
        home = Path(folder)
        (home / "kubeconfig").write_text(json.dumps(await kubeconfig_for(client.connection)))
        (home / "values.json").write_text(json.dumps(values, ensure_ascii=False))
        helm = [await program("helm"), "upgrade", "--install", "landscaper", str(bundled("deploy/chart"))]
        helm += ["--kubeconfig=kubeconfig", f"--namespace={namespace}", "--values=values.json"]
        helm += ["--reset-then-reuse-values"]
        if timeout is not None:
            helm += ["--wait", f"--timeout={int(timeout) or 10**6}s"]
        ran = await run_program(helm, home, network=True)
    if ran.status:
        raise BadInput(f"helm: {ran.errors.removeprefix('Error: ')}")
