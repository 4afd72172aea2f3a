"""Reads and writes files in a deployer's pod, and runs programs there."""

import asyncio
import base64
import secrets
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from landscaper.api.builtin import JOB, POD
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.wait.pod_causes import cause_of
from landscaper.apply.wait.workloads import wait_and_diagnose
from landscaper.base.errors import BadInput
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, Conflict
from landscaper.pods.manifest import AGENT, MAIN
from landscaper.pods.session import PodLost, Session, has_ended, state_of
from landscaper.runtime.pod_agent import CHUNK
from landscaper.runtime.programs import Finished, Output

_POLL_SECONDS = 0.2
_RELEASE_SECONDS = 10
_DEFAULT_LIMIT = 64 * 2**20


class Pod:
    """The pod of one Kubernetes Job. Its methods raise PodLost once it has ended."""

    def __init__(
        self,
        client: Client,
        job: Json,
        progress: Callable[[str], None],
        log: Callable[[str], None],
        item: Key,
    ) -> None:
        self.name = key_of(job).name
        """The name of the Job."""
        self._client = client
        self._job = job
        self._progress = progress
        self._log = log
        self._item = item
        self._pod: Json | None = None
        self._session: Session | None = None

    async def has_started(self) -> bool:
        """Returns whether the user's container has started, or else the only one. It does not wait."""
        if not (pod := await self._find()):
            return False
        state = state_of(pod, MAIN if len(pod["spec"]["containers"]) > 1 else AGENT)
        return "running" in state or "terminated" in state

    async def is_pending(self) -> bool:
        """Returns whether the Job has yet to get its pod, or that pod has yet to start all containers."""
        pod = await self._find()
        return pod["status"].get("phase") == "Pending" if pod else not _has_had_pod(self._job)

    async def has_ended(self) -> bool:
        return not (pod := await self._find()) or has_ended(pod)

    async def wait_until_running(self) -> None:
        await self._wait(lambda pod: "running" in state_of(pod, AGENT), "start")

    async def wait_for_container(self) -> str:
        """Waits until the user's container has ended. Returns why it has failed, or an empty string."""

        def has_exited(pod: Json) -> bool:
            # A program that is told to stop may exit with 0 although its work is not done.
            if "deletionTimestamp" in pod["metadata"]:
                raise PodLost(f"the pod {key_of(pod)} has been deleted or evicted")
            ended = state_of(pod, MAIN).get("terminated") or {}
            if ended.get("exitCode"):
                raise BadInput("")
            return bool(ended)

        try:
            await self._wait(has_exited, "end")
        except BadInput as error:
            return str(error)
        return ""

    async def stop_container(self, grace: float) -> None:
        """Sends SIGTERM to the user's container, and SIGKILL after `grace` seconds."""
        # The kubelet has sent it to a pod that is being deleted.
        deadline, number = time.monotonic() + grace, 0 if await self._is_deleted() else signal.SIGTERM
        while await self._call("signal_others", number):
            number = signal.SIGKILL if time.monotonic() > deadline else 0
            await asyncio.sleep(_POLL_SECONDS)

    async def delete(self, keep: PurePath) -> None:
        """Deletes the Job. The path that it was started to keep is removed first, so that it ends at once."""
        if (pod := await self._find()) and "running" in state_of(pod, AGENT):
            with suppress(PodLost):
                await self.remove(keep)
        with suppress(Conflict):
            await self._client.delete(JOB, key_of(self._job), self._job["metadata"]["uid"])
        await self.disconnect()

    async def release(self, keep: PurePath) -> None:
        """Deletes the Job unless `keep` exists in its pod. It never fails: an idle pod ends by itself."""
        with suppress(ApiError, PodLost, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                if not self._session or await self.has_ended() or not await self.stamp(keep):
                    await self._client.delete(JOB, key_of(self._job))

    async def disconnect(self) -> None:
        if self._session:
            await self._session.close()

    async def read(self, path: PurePath, limit: int = _DEFAULT_LIMIT) -> bytes | None:
        content = bytearray()
        while (data := await self._call("read", str(path), len(content))) is not None:
            content += (chunk := base64.b64decode(data))
            if len(content) > limit:
                raise BadInput(f"{path.name} is larger than {limit // 2**20} MiB")
            if len(chunk) < CHUNK:
                return bytes(content)
        return None

    async def write(self, path: PurePath, content: bytes) -> None:
        """Replaces the file in one step."""
        for offset in range(0, len(content) or 1, CHUNK):
            data = base64.b64encode(content[offset : offset + CHUNK]).decode()
            await self._call("write", str(path), offset, data, offset + CHUNK >= len(content))

    async def stamp(self, path: PurePath) -> object:
        """Returns a value that changes whenever the file does, or None if there is no such file."""
        return await self._call("stamp", str(path))

    async def make_folder(self, path: PurePath) -> None:
        await self._call("make_folder", str(path))

    async def remove(self, path: PurePath) -> None:
        await self._call("remove", str(path))

    async def link(self, path: PurePath, target: PurePath) -> None:
        await self._call("link", str(path), str(target))

    async def unpack(self, archive: bytes, folder: PurePath) -> None:
        await self.write(file := PurePath("/tmp/in.tar"), archive)
        await self._call("unpack", str(file), str(folder))
        await self.remove(file)

    async def pack(self, folder: PurePath, limit: int) -> bytes:
        """Returns the folder as a gzipped tar archive, without symbolic links."""
        file = PurePath(f"/tmp/the compressed folder {folder.name}")
        for name in await self._call("pack", str(folder), str(file)):
            self._log(f"[{folder / name} is no plain file, and is not kept]\n")
        return await self.read(file, limit) or b""

    async def run(
        self,
        command: Sequence[str],
        home: PurePath,
        *,
        folder: PurePath,
        environment: Mapping[str, str] = {},
        size_limit: int = _DEFAULT_LIMIT,
        grace: float = 0,
        log: Callable[[str], None] | None = None,
    ) -> Finished:
        """Like `run_program`, but the program also gets the pod's environment, and outlives this process."""
        run, basics = secrets.token_hex(8), {"HOME": str(home), "TMPDIR": str(home), "LC_ALL": "C"}
        output = Output(size_limit, command[0], log)
        try:
            await self._call("start", run, list(command), str(folder), basics | dict(environment))
            finished = await self._follow(run, output)
        except (asyncio.CancelledError, BadInput):
            with suppress(PodLost):
                await self._interrupt(grace)
            raise
        if finished.status and await self._is_deleted():
            raise PodLost(f"the pod of the Job {key_of(self._job)} has been deleted or evicted")
        return finished

    async def wait_for_programs(self, grace: float) -> None:
        """Waits for what another process has started with `run`. A cancellation stops it in the same way."""
        try:
            while await self._call("running"):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        except asyncio.CancelledError:
            with suppress(PodLost):
                await self._interrupt(grace)
            raise

    async def _follow(self, run: str, output: Output) -> Finished:
        while True:
            polled = await self._call("poll", run, output.offsets)
            if not output.add([base64.b64decode(chunk or "") for chunk in polled["chunks"]]):
                if polled["status"] is not None:
                    return output.finished(polled["status"])
                await asyncio.sleep(_POLL_SECONDS)

    async def _interrupt(self, grace: float) -> None:
        await self._call("interrupt", False)
        deadline = time.monotonic() + grace
        while await self._call("running"):
            await self._call("interrupt", time.monotonic() > deadline)
            await asyncio.sleep(_POLL_SECONDS)

    async def _call(self, name: str, *arguments: object) -> Any:
        if not self._session:
            if not (pod := self._pod or await self._find()):
                raise PodLost(f"the Job {key_of(self._job)} has no pod")
            self._session = self._session or Session(self._client, pod, self._progress)
        return await self._session.call(name, *arguments)

    async def _is_deleted(self) -> bool:
        return not (pod := await self._find()) or "deletionTimestamp" in pod["metadata"]

    async def _find(self) -> Json | None:
        selector = f"batch.kubernetes.io/controller-uid={self._job['metadata']['uid']}"
        pods = await self._client.list_all(POD, key_of(self._job).namespace, {"labelSelector": selector})
        self._pod = pods[0] if pods else None
        return self._pod

    async def _wait(self, holds: Callable[[Json], bool], event: str) -> None:
        def job_waits(_: Kind, job: Json | None) -> str | None:
            if not job or job["metadata"]["uid"] != self._job["metadata"]["uid"]:
                raise PodLost(f"the Job {key_of(self._job)} has been deleted")
            self._job = job
            return None if _has_had_pod(job) else " to get its pod"

        def pod_waits(_: Kind, pod: Json | None) -> str | None:
            if pod and holds(pod):
                return None
            if not pod or has_ended(pod):
                cause = pod and cause_of(pod)
                raise PodLost(
                    f"the pod of the Job {key_of(self._job)} has ended" + (f": {cause.text}" if cause else "")
                )
            return f" to {event}"

        job = {(JOB, key_of(self._job)): self._job}
        await wait_and_diagnose(self._client, job, job_waits, self._progress, lambda _: None)
        if not (pod := await self._find()):
            raise PodLost(f"the pod of the Job {key_of(self._job)} has been deleted")
        await wait_and_diagnose(
            self._client, {(POD, key_of(pod)): pod}, pod_waits, self._progress, self._log, item=self._item
        )


def _has_had_pod(job: Json) -> bool:
    return any(job["status"].get(count) for count in ("active", "failed", "succeeded", "terminating"))
