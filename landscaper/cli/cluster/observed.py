"""Waits for the controller's first word on objects that may have been stored a moment ago."""

import asyncio
from collections.abc import Mapping

from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.apply.wait.watch import Located, selections_for, wait_until
from landscaper.engine.inputs.sources import is_observed
from landscaper.formats.errors import BadInput
from landscaper.kube.client import Client

_ANSWER_SECONDS = 60
_NO_ANSWER = "no controller has answered; is one running?"


async def wait_until_observed(
    client: Client, model: type[Source] | type[Module], keys: list[Key]
) -> list[Json]:
    """Without those that do not exist."""
    places, found = [(model.kind, key) for key in keys], list[Json]()

    def is_answered(obj: Json) -> bool:
        if model is Source:
            return is_observed(Source.model_validate(obj))
        return bool(obj["status"].get("observedGeneration") == obj["metadata"]["generation"])

    def check(seen: Mapping[Located, Json]) -> str | None:
        found[:] = [seen[place] for place in places if place in seen]
        return None if all(map(is_answered, found)) else _NO_ANSWER

    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            if keys:
                await wait_until(client, selections_for(places), check, lambda _: None)
    except TimeoutError:
        raise BadInput(_NO_ANSWER) from None
    return found
