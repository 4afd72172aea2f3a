"""Finds the webhooks, admission policies and quotas of an item that may have refused one of its objects."""

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.model.desired import Desired
from landscaper.apply.model.inventory import Entry, Inventory
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError

_GROUP = "admissionregistration.k8s.io"
_LIMITS = (("", "ResourceQuota"), ("", "LimitRange"))

Refusal = tuple[Desired, ApiError]


async def own_admission_for(client: Client, inventory: Inventory, refusals: list[Refusal]) -> list[Entry]:
    """Returns the entries whose live objects have a say on a refused one. Some may be dropped already."""
    kinds = {desired.kind for desired, _ in refusals}
    over_limit = {desired.key.namespace for desired, error in refusals if error.status == 403}
    found = []
    for entry in inventory.entries:
        if entry.identity[:2] in _LIMITS:
            # A limit that stays is applied early, so it matters here only if it is dropped.
            matches = entry.dropped and entry.namespace in over_limit
        elif entry.identity.group == _GROUP:
            rules = await _rules_of(client, entry.api_version, entry.kind, entry.name)
            matches = any(_covers(rule, kind) for rule in rules for kind in kinds)
        else:
            matches = False
        found += [entry] * matches
    return found


async def _rules_of(client: Client, api_version: str, kind_name: str, name: str) -> list[Json]:
    kind = await client.served_kind(api_version, kind_name)
    if not kind or not (live := await client.get(kind, Key("", name))):
        return []
    spec = live.get("spec") or {}
    if kind_name.endswith("Binding"):
        return await _rules_of(client, api_version, kind_name.removesuffix("Binding"), spec["policyName"])
    of_webhooks = [rule for webhook in live.get("webhooks") or () for rule in webhook.get("rules") or ()]
    return of_webhooks + (spec.get("matchConstraints", {}).get("resourceRules") or [])


def _covers(rule: Json, kind: Kind) -> bool:
    resources = {each.partition("/")[0] for each in rule.get("resources") or ()}
    return bool({"*", kind.group} & set(rule.get("apiGroups") or ()) and {"*", kind.plural} & resources)
