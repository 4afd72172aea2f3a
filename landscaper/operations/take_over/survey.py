"""Reads Gardener Landscaper's objects from all namespaces."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from landscaper.api import names
from landscaper.api.builtin import CRD, WEBHOOKS, Secret
from landscaper.api.kinds.data import DataObject, Target
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import NotFound

EXECUTION = Kind(names.API_VERSION, "Execution", "executions")
CONTAINER_STATE = {"labelSelector": f"container.deployer.{names.GROUP}/type=state"}
_WEBHOOK = "landscaper-validation-webhook"


@dataclass
class Survey:
    executions: list[Json]
    installations: list[Json]
    """Those that this Landscaper has never run."""
    items: list[Json]
    values: list[Json]
    """The DataObjects and Targets that Gardener's controller has written."""
    template_states: list[Json]
    container_states: list[Json]
    definitions: list[Json]
    webhook: Json | None

    @property
    def everything(self) -> list[Json]:
        secrets = *self.template_states, *self.container_states
        own = *self.installations, *self.executions, *self.items, *self.values
        return [*self.definitions, *filter(None, [self.webhook]), *own, *secrets]

    def items_of(self, installation: Json) -> list[Json]:
        return self._parts.get(("items", key_of(installation)), [])

    def children_of(self, installation: Json) -> list[Json]:
        return self._parts.get(("children", key_of(installation)), [])

    def states_of(self, installation: Json) -> list[Json]:
        return self._parts.get(("states", key_of(installation)), [])

    @cached_property
    def _parts(self) -> dict[tuple[str, Key], list[Json]]:
        # An Execution has the name of its Installation.
        parts = defaultdict(list)
        for role, objects in (
            ("items", self.items),
            ("children", self.installations),
            ("states", self.template_states),
        ):
            for obj in objects:
                parts[role, owner_of(obj)].append(obj)
        return parts


def owner_of(obj: Json) -> Key:
    """Returns the Installation or Execution that owns the object. The name is empty if there is none."""
    owners = obj["metadata"].get("ownerReferences") or ()
    ours = (owner for owner in owners if owner["apiVersion"] == names.API_VERSION)
    name = next((owner["name"] for owner in ours if owner["kind"] in ("Installation", EXECUTION.name)), "")
    return Key(key_of(obj).namespace, name)


async def executions_in(client: Client) -> list[Json]:
    return await _listed(client, EXECUTION)


async def survey_of(client: Client) -> Survey:
    found = await _listed(client, Installation.kind)
    installations = [obj for obj in found if "run" not in (obj.get("status") or {})]
    uids = {obj["metadata"]["uid"] for obj in installations}
    keys = set(map(key_of, installations))
    written = {"labelSelector": names.DATA_SOURCE}
    values = [obj for model in (DataObject, Target) for obj in await _listed(client, model.kind, written)]
    states = []
    for namespace in {key.namespace for key in keys}:
        async for page in client.pages(Secret.kind, namespace):
            states += [secret for secret in page["items"] if _is_template_state(secret, uids)]
    definitions = [crd for crd in await _listed(client, CRD) if crd["spec"]["group"] == names.GROUP]
    return Survey(
        await executions_in(client),
        installations,
        [item for item in await _listed(client, DeployItem.kind) if owner_of(item) in keys],
        [value for value in values if owner_of(value) in keys],
        states,
        await _listed(client, Secret.kind, CONTAINER_STATE),
        definitions,
        await client.get(WEBHOOKS, Key("", _WEBHOOK)),
    )


def _is_template_state(secret: Json, installations: set[str]) -> bool:
    owners = {owner["uid"] for owner in secret["metadata"].get("ownerReferences") or ()}
    return bool(owners & installations) and "config" in (secret.get("data") or {})


async def _listed(client: Client, kind: Kind, selectors: dict[str, str] | None = None) -> list[Json]:
    with suppress(NotFound):
        return await client.list_all(kind, "", selectors or {})
    return []
