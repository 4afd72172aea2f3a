"""A simulated node that really runs the pods of the Terraform deployer, and serves `pods/exec` for them.

Each pod's command runs in user, mount and PID namespaces of its own, with a folder of this machine as /tmp.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from aiohttp import web

from landscaper.api import names
from landscaper.api.builtin import POD
from landscaper.api.meta.base import utc_now
from landscaper.base.tasks import stop, until_first
from landscaper.kube.client import path_of
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.sandbox.node import SimulatedNode
from landscaper.sandbox.processes import Process
from tests.launcher import PYTHON
from tests.production.proxy import EXEC_PROTOCOL

_UNSHARE = ("unshare", "--map-root-user", "--mount", "--pid", "--kill-child")
_ENTER = """
for name in $KEPT; do mkdir "$0/$name"; mount --rbind "/tmp/$name" "$0/$name"; done
mount --rbind "$0" /tmp
exec "$@"
"""


@cache
def can_run_pods():
    probe = [*_UNSHARE, "mount", "--rbind", "/tmp", "/tmp"]
    return bool(shutil.which("unshare")) and not subprocess.run(probe, capture_output=True).returncode


def runs_a_module(obj):
    return bool(obj["metadata"].get("labels", {}).keys() & {names.JOB_POD, names.PREVIEW_POD})


class Node(SimulatedNode):
    def __init__(self, plane, disk):
        super().__init__(plane.client, plane.folder / "pki")
        self._plane, self._disk = plane, disk
        self._deleted, self._tasks = {}, []
        needed = map(Path.resolve, (Path(sys.prefix), Path(__file__), plane.folder, plane.tools))
        self._kept = {path.parts[2] for path in needed if path.is_relative_to("/tmp")}

    async def run(self):
        try:
            await super().run()
        finally:
            await stop(self._tasks)

    def _observe(self, kind, key, obj):
        if kind == POD and obj and runs_a_module(obj) and key not in self._deleted:
            self._deleted[key] = asyncio.Event()
            self._tasks.append(asyncio.create_task(self._run_pod(key, obj)))
        if kind != POD or key not in self._deleted:
            super()._observe(kind, key, obj)
        elif not obj or "deletionTimestamp" in obj["metadata"]:
            self._deleted[key].set()

    async def _run_pod(self, key, pod):
        (container,), path, folder = pod["spec"]["containers"], path_of(POD, key), self._disk / key.name
        folder.mkdir()
        arguments = container["command"][container["command"].index("python3") + 1 :]
        environment = {each["name"]: each["value"] for each in container["env"]}
        environment |= {"TMPDIR": "/tmp", "KEPT": " ".join(self._kept)}
        command = [*_UNSHARE, "sh", "-ec", _ENTER, folder, PYTHON, *arguments]
        process = Process("pods", command, self._plane.folder / "logs", environment)

        async def report(phase, state):
            status = {"name": container["name"], "image": container["image"], "imageID": "", "state": state}
            statuses = [status | {"ready": phase == "Running", "restartCount": 0}]
            changes = {"status": {"phase": phase, "containerStatuses": statuses}}
            await _insist(lambda: self._client.patch(POD, key, changes, "status"))

        async def end_when_deleted():
            await self._deleted[key].wait()
            # `unshare` waits through this signal, and the programs have process groups of their own.
            os.killpg(process.pid, signal.SIGTERM)
            await asyncio.sleep(pod["spec"]["terminationGracePeriodSeconds"])

        binding = {"metadata": {"name": key.name}, "target": {"kind": "Node", "name": "simulated"}}
        await _insist(lambda: self._client.request("POST", f"{path}/binding", binding))
        await process.start()
        try:
            await report("Running", {"running": {"startedAt": utc_now().isoformat()}})
            await asyncio.gather(
                until_first(process.fail_when_ended(), end_when_deleted()), return_exceptions=True
            )
        finally:
            await process.stop(grace=0)
            shutil.rmtree(folder, ignore_errors=True)
        await report("Succeeded", {"terminated": {"exitCode": 0}})
        await self._deleted[key].wait()
        await _insist(lambda: self._client.request("DELETE", path, {"gracePeriodSeconds": 0}))

    def _routes(self):
        return [*super()._routes(), web.route("*", "/exec/{namespace}/{pod}/{container}", self._exec)]

    async def _exec(self, request):
        """Does what the agent's `relay` does. The first byte of a message names its stream."""
        folder = self._disk / request.match_info["pod"]
        while True:
            if not folder.exists():
                raise web.HTTPNotFound
            with suppress(OSError):
                reader, writer = await asyncio.open_unix_connection(folder / "landscaper-agent/socket")
                break
            await asyncio.sleep(0.05)
        stream = web.WebSocketResponse(protocols=[EXEC_PROTOCOL], max_msg_size=0)

        async def requests():
            async for message in stream:
                if message.type == web.WSMsgType.BINARY:
                    writer.write(message.data[1:])

        async def responses():
            while data := await reader.read(2**16):
                await stream.send_bytes(b"\x01" + data)

        with suppress(ConnectionError):
            try:
                await stream.prepare(request)
                await until_first(requests(), responses())
            finally:
                writer.close()
        return stream


async def _insist(request):
    """Repeats a request through restarts of the API server, unless it has been overtaken."""
    while True:
        with suppress(ApiError):
            with suppress(NotFound, Conflict):
                await request()
            return
        await asyncio.sleep(0.2)
