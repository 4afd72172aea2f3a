"""Installs our CustomResourceDefinitions."""

import asyncio
from contextlib import suppress

from landscaper.api import crds
from landscaper.api.builtin import CRD
from landscaper.api.meta.approval import policy_objects
from landscaper.base.errors import BadInput
from landscaper.kube.client import Client
from landscaper.kube.errors import NotFound, UnknownKind

NOT_INSTALLED = "this cluster has no Landscaper, or an older one; run `landscaper init`"


async def install_crds(client: Client, timeout: float = 60) -> None:
    """Applies the CRDs and their admission policy, and returns once each kind is served."""
    objects = [*((CRD, definition) for definition in crds.definitions()), *policy_objects()]
    await asyncio.gather(*(client.apply(*each) for each in objects))
    try:
        async with asyncio.timeout(timeout):
            # Discovery cannot be watched.
            while missing := await unserved_kinds(client, by_listing=True):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise BadInput(f"the API server did not start to serve {', '.join(missing)}") from None


async def unserved_kinds(client: Client, by_listing: bool = False) -> list[str]:
    missing = []
    for model in crds.KINDS:
        with suppress(UnknownKind, NotFound):
            await client.kind(model.kind.api_version, model.kind.name)
            if by_listing:
                await client.list_all(
                    model.kind, client.connection.namespace, {"fieldSelector": "metadata.name=x"}
                )
            continue
        missing.append(model.kind.name)
    return missing
