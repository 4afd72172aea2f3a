"""Simulates a node: it writes the status of pods and volume claims, and runs nothing.

Only a pod with simulated output is bound to the node, since the API server asks a pod's node for its log.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from aiohttp import web

from landscaper.api.builtin import CLAIM, POD
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.base.tasks import until_first
from landscaper.kube.client import Client, path_of
from landscaper.kube.errors import ApiError, Conflict, NotFound
from landscaper.runtime.informer import Informer
from landscaper.runtime.workqueue import Retry, WorkQueue
from landscaper.sandbox.simulated_pods import condition, output_of, pod_status, simulated

_NAME = "simulated"
_NODE = Kind("v1", "Node", "nodes", namespaced=False)


class SimulatedNode:
    def __init__(self, client: Client, pki: Path) -> None:
        self._client = client
        self._pki = pki
        self._due: dict[tuple[Kind, Key], Json] = {}
        self._queue: WorkQueue[tuple[Kind, Key]] = WorkQueue(self._sync)

    async def run(self) -> None:
        async with self._serving() as port:
            await self._register(port)
            informers = (Informer(self._client, kind, partial(self._observe, kind)) for kind in (POD, CLAIM))
            await until_first(self._queue.run(8), *(informer.run() for informer in informers))

    async def _register(self, port: int) -> None:
        # DaemonSets make a pod for each Node.
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": _NAME}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": _NAME, "labels": labels}}
        status = {
            "conditions": [condition("Ready", True)],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        try:
            await self._client.create(_NODE, node | {"status": status})
        except Conflict:
            await self._client.patch(_NODE, Key("", _NAME), {"status": status}, "status")

    def _observe(self, kind: Kind, key: Key, obj: Json | None) -> None:
        if obj and (_new_status(obj) or _has_stopped(obj)):
            self._due[kind, key] = obj
            self._queue.add((kind, key))
        else:
            self._due.pop((kind, key), None)

    async def _sync(self, subject: tuple[Kind, Key]) -> None:
        try:
            with suppress(NotFound):
                if obj := self._due.get(subject):
                    await self._update(*subject, obj)
        except ApiError:
            raise Retry from None

    async def _update(self, kind: Kind, key: Key, obj: Json) -> None:
        path, identity = path_of(kind, key), {"uid": obj["metadata"]["uid"]}
        if _has_stopped(obj):
            await self._client.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": identity})
        elif kind == POD and output_of(obj) is not None and not obj["spec"].get("nodeName"):
            binding = {"metadata": identity | {"name": key.name}, "target": {"kind": "Node", "name": _NAME}}
            await self._client.request("POST", f"{path}/binding", binding)
        else:
            await self._client.patch(kind, key, {"metadata": identity, "status": _new_status(obj)}, "status")

    def _routes(self) -> list[web.RouteDef]:
        return [web.get("/containerLogs/{namespace}/{pod}/{container}", self._log)]

    async def _log(self, request: web.Request) -> web.Response:
        pod = await self._client.get(POD, Key(request.match_info["namespace"], request.match_info["pod"]))
        return web.Response(text=(pod and output_of(pod)) or "")

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[int]:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        await asyncio.to_thread(tls.load_cert_chain, self._pki / "apiserver.crt", self._pki / "apiserver.key")
        application = web.Application()
        application.add_routes(self._routes())
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()


def _new_status(obj: Json) -> Json | None:
    bound = None if simulated(obj) == "unbound" else {"phase": "Bound"}
    status = pod_status(obj) if obj["kind"] == POD.name else bound
    return status if status and _summary(status) != _summary(obj["status"]) else None


def _has_stopped(obj: Json) -> bool:
    return bool(obj["spec"].get("nodeName") == _NAME and obj["metadata"].get("deletionGracePeriodSeconds"))


def _summary(status: Json) -> object:
    conditions = [one for one in status.get("conditions", []) if one["type"] in ("PodScheduled", "Ready")]
    return status.get("phase"), sorted((one["type"], one["status"]) for one in conditions)
