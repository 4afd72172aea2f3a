"""Serves the engine's requests, and caches the responses.

The engine does no I/O. When it needs something, such as a Secret's content or a rendered template, it raises
ResponseNeeded with a request, and is called again once the response is there.
"""

from collections import ChainMap
from collections.abc import Callable, MutableMapping
from functools import partial
from typing import Any, TypeVar

from cachetools import LRUCache

from landscaper.api.builtin import NAMESPACE, content_of
from landscaper.api.kinds.deployer_schema import ClusterDeployerSchema, DeployerSchema
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.controllers.content_cache import RecentContents
from landscaper.controllers.external import ExternalResponder
from landscaper.controllers.startup import Startup
from landscaper.engine.core.requests import (
    Compute,
    IsTerminating,
    Load,
    ReadContent,
    ReadsConfigRef,
    Request,
    ResponseNeeded,
)
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client, key_of
from landscaper.kube.fairness import FairLoop
from landscaper.runtime.workers import Workers

T = TypeVar("T")
Responses = MutableMapping[Request, Any]

_FAILURES_KEPT = 256


class Responder:
    def __init__(
        self,
        client: Client,
        workers: Workers,
        external: ExternalResponder | None = None,
        startup: Startup | None = None,
    ) -> None:
        """Without `external`, `resolve` raises ResponseNeeded for requests beyond the management cluster."""
        self._external = external
        self._startup = startup
        self._client = client
        self._workers = workers
        self._loop = FairLoop()
        self._contents = RecentContents()
        # Only failures of templates are cached. Results end up in stored objects, but a template that fails,
        # perhaps slowly, would run on every reconcile.
        self._failures: MutableMapping[Request, Any] = LRUCache(_FAILURES_KEPT)

    async def resolve(self, call: Callable[[Responses], T], responses: Responses | None = None) -> T:
        """Calls the engine, responds to the request that it raises, and calls it again until it returns."""
        if responses is None:
            # The first map keeps each response until the end, whatever the caches evict meanwhile.
            responses = ChainMap({}, self._contents, self._failures)
        while True:
            try:
                return await self._loop.call(partial(call, responses))
            except ResponseNeeded as needed:
                request = needed.request
            responses[request] = await self._respond(request)

    def remember(self, kind: Kind, obj: Json) -> None:
        """Caches the content of an object that has just been written, which saves reading it back."""
        request = ReadContent(kind, key_of(obj), obj["metadata"]["resourceVersion"])
        self._contents.add(request, content_of(obj))

    async def _respond(self, request: Request) -> Any:
        match request:
            case ReadContent(kind, key):
                if (obj := await self._client.get(kind, key)) is None:
                    return None
                return self._contents.add(request, content_of(obj))
            case Load():
                assert self._startup
                return await self._startup.load(request)
            case Compute(key, function, argument):
                result = await self._workers.call(function, argument)
                if isinstance(result, BadInput):
                    self._failures[Compute(key, function, None)] = result
                return result
            case IsTerminating(root):
                namespace = await self._client.get(NAMESPACE, Key("", root.namespace))
                installation = (
                    namespace if request.namespace_only else await self._client.get(Installation.kind, root)
                )
                return any(
                    not each or "deletionTimestamp" in each["metadata"] for each in (namespace, installation)
                )
            case ReadsConfigRef():
                schemas = await self._client.list_all(ClusterDeployerSchema.kind, "")
                schemas += await self._client.list_all(DeployerSchema.kind, request.namespace)
                specs = (schema["spec"] for schema in schemas)
                return any(spec["type"] == request.item_type and spec.get("readsConfigRef") for spec in specs)
            case _:
                if not self._external:
                    raise ResponseNeeded(request)
                try:
                    return await self._external.respond(request)
                except BadInput as error:
                    return error
