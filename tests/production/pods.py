"""Runs the chart's pods as local processes, with their own arguments and ServiceAccount tokens."""

import os
import sys

from landscaper.api.meta.base import Key
from landscaper.sandbox.components import kubeconfig_of, write_kubeconfig
from landscaper.sandbox.processes import Process, free_port
from tests.launcher import PYTHON


class Pod(Process):
    """Only the addresses differ, as there is no pod network."""

    @classmethod
    async def of(cls, plane, pod, mounts=None):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        await write_kubeconfig(
            plane, Key(namespace, pod["spec"]["serviceAccountName"]), kubeconfig_of(plane, name)
        )
        metrics, webhook = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        moved = {
            "--metrics-address=:8080": f"--metrics-address={metrics}",
            "--address=:9443": f"--address={webhook}",
            "--service=landscaper-webhook": f"--url=https://{webhook}",
        } | (mounts or {})
        arguments = [moved.get(each, each) for each in pod["spec"]["containers"][0]["args"]]
        environment = {
            "KUBECONFIG": str(kubeconfig_of(plane, name)),
            "PATH": f"{plane.tools}:{os.environ['PATH']}",
        }
        # A test stops this shard's leader with SIGSTOP.
        python = PYTHON if name.startswith("landscaper-controller-0-") else sys.executable
        made = cls(name, [python, "-m", "landscaper", *arguments], plane.folder / "logs", environment)
        made.metrics, made.job = metrics, pod["metadata"]["labels"]["app.kubernetes.io/instance"]
        return made
