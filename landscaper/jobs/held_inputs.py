"""Keeps an item of a Fleet's member on the inputs that it reads itself, until its wave accepts a change.

The core cannot see these inputs, such as a Secret in the target cluster. So the deployer keeps a copy of what
it deploys, and reports the latest in `status.inputs`. The core names the changes that the item may take in an
annotation, which only the items of members have.
"""

from collections.abc import Collection, Sequence
from typing import Any

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem, ItemInput
from landscaper.api.meta.base import Json, Key
from landscaper.jobs.status import Channel
from landscaper.jobs.storage import HELD_INPUTS, State
from landscaper.kube.client import Client


async def held_values(
    client: Client, channel: Channel, kinds: Collection[str], found: Sequence[tuple[ItemInput, Any]]
) -> dict[str, Any]:
    """Returns the values to deploy, by ID. `found` has all inputs of these kinds, with their latest values.

    A value of None cannot be deployed, so nothing stays on it.
    """
    others = [known for known in channel.inputs if known.kind not in kinds]
    if not found and len(others) == len(channel.inputs):
        return {}
    state, accepted = State(client, channel.item.key, HELD_INPUTS), channel.item.accepted_inputs
    stored = await state.load() or {}
    values = {
        latest.id: value if latest.digest in accepted or stored.get(latest.id) is None else stored[latest.id]
        for latest, value in found
    }
    await state.save({known.id: stored.get(known.id) for known in others} | values)
    reported = {latest.id: latest.replace(held=values[latest.id] != value) for latest, value in found}
    await channel.report_inputs(tuple(sorted([*others, *reported.values()], key=lambda known: known.id)))
    return values


async def is_from_same_member(client: Client, item: DeployItem, obj: Json) -> bool:
    """Whether an item of the same member has applied the object, whose content has thus passed the wave."""
    namespace, _, name = (obj["metadata"].get("annotations") or {}).get(names.ITEM, "").partition("/")
    applier = namespace == item.key.namespace and await client.get(DeployItem.kind, Key(namespace, name))
    return bool(applier) and DeployItem.model_validate(applier).member == item.member
