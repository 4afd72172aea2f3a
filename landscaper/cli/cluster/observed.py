"""Waits until the controller has observed Sources or Modules that may have been written a moment ago."""

import asyncio
from collections.abc import Mapping

from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.apply.wait.watch import Located, selections_for, wait_until
from landscaper.engine.inputs.sources import is_observed
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client

_TIMEOUT_SECONDS = 60
_NOT_OBSERVED = "no controller has answered; is one running?"


async def wait_until_observed(
    client: Client, model: type[Source] | type[Module], keys: list[Key]
) -> list[Json]:
    """Returns the objects once their statuses are current. Those that do not exist are left out."""
    places, found = [(model.kind, key) for key in keys], list[Json]()

    def has_current_status(obj: Json) -> bool:
        if model is Source:
            return is_observed(Source.model_validate(obj))
        return bool(obj["status"].get("observedGeneration") == obj["metadata"]["generation"])

    def check(seen: Mapping[Located, Json]) -> str | None:
        found[:] = [seen[place] for place in places if place in seen]
        return None if all(map(has_current_status, found)) else _NOT_OBSERVED

    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            if keys:
                await wait_until(client, selections_for(places), check, lambda _: None)
    except TimeoutError:
        raise BadInput(_NOT_OBSERVED) from None
    return found
