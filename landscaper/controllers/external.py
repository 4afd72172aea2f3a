"""Serves the engine's requests for what lies outside the management cluster.

These are the files of Sources, component descriptors and their blobs, and kubeconfigs for Targets.
"""

import asyncio
from typing import Any

from landscaper.controllers.kubeconfigs import create_kubeconfig
from landscaper.controllers.previewer import preview_deletion
from landscaper.engine.core.requests import (
    CreateKubeconfig,
    ExternalRequest,
    PreviewDeletion,
    ReadBlob,
    ReadComponents,
    ReadSource,
)
from landscaper.formats.archives import unpack
from landscaper.formats.errors import BadInput
from landscaper.sdk.targets import Clusters
from landscaper.sources.components import ComponentReader
from landscaper.sources.errors import Unavailable
from landscaper.sources.fetcher import Fetcher


class ExternalResponder:
    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._clusters = Clusters(fetcher.client, fetcher.access_policy.hosts)

    async def respond(self, request: ExternalRequest) -> Any:
        fetcher, namespace = self._fetcher, request.reader.namespace
        match request:
            case ReadSource(pin=pin, path=path):
                try:
                    return (await fetcher.files(namespace, pin)).subfolder(path)
                except Unavailable as error:
                    raise BadInput(str(error)) if request.optional else error from None
            case ReadComponents(wanted=wanted, lookup=lookup, occasion=occasion):
                return await ComponentReader(fetcher, namespace, lookup.pull_secrets).closure(
                    wanted, lookup, occasion
                )
            case ReadBlob(blob=blob, pull_secrets=secrets):
                content = await ComponentReader(fetcher, namespace, secrets).content(blob)
                return await asyncio.to_thread(unpack, content) if request.unpacked else content
            case CreateKubeconfig(parameters=call):
                return await create_kubeconfig(fetcher.client, self._clusters, namespace, call)
            case PreviewDeletion(items=items, deleted_roots=roots):
                return await preview_deletion(fetcher.client, items, roots)

    async def close(self) -> None:
        await self._clusters.close()
