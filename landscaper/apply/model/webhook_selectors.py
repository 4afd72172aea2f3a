"""Keeps the terms that a cluster adds to the selectors of an item's admission webhooks.

AKS and Gardener add such terms to spare their own namespaces. A selector is applied as a whole, so the item
has to send those terms too. The inventory remembers the item's own terms, so that one that a new version
drops is not mistaken for the cluster's.
"""

from collections.abc import Collection, Iterator
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.apply.model.field_sets import ListKeys
from landscaper.apply.model.managers import Managers
from landscaper.base.digests import digest
from landscaper.base.values import map_at

WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_SELECTORS = ("namespaceSelector", "objectSelector")


def selector_terms(body: Json) -> tuple[str, ...] | None:
    """Returns a digest of each term of a webhook configuration's selectors, and None for other kinds."""
    if body["kind"] not in WEBHOOK_KINDS:
        return None
    return tuple(
        sorted({term for hook in _webhooks(body) for name in _SELECTORS for term in _terms(hook, name)})
    )


def with_added_terms(body: Json, managers: Managers, own_terms: Collection[str] | None) -> Json:
    """`own_terms` are those that the item has applied so far, or None if that is not known."""
    if body["kind"] not in WEBHOOK_KINDS or not isinstance(body.get("webhooks"), list):
        return body
    controllers, tools = (fields.get("f:webhooks", {}) for fields in (managers.controllers, managers.tools))
    keys, webhooks = ListKeys(controllers, tools), list(body["webhooks"])
    live = {hook["name"]: hook for hook in _webhooks(managers.live)}
    for index, hook in enumerate(webhooks):
        if not isinstance(hook, dict) or not (theirs := live.get(str(hook.get("name")))):
            continue
        for name in _SELECTORS:
            by_controller, by_hand = (
                f"f:{name}" in fields.get(keys.step_to(theirs), {}) for fields in (controllers, tools)
            )
            # A selector that the item has changed since is the item's again, with the added terms in it.
            if by_controller or not (by_hand or own_terms is None):
                webhooks[index] = webhooks[index] | _selector(hook, theirs, name, own_terms or ())
    return body | {"webhooks": webhooks}


def _selector(hook: Json, live: Json, name: str, own_terms: Collection[str]) -> Json:
    """Returns the field to apply, or nothing if the manifest's own will do."""
    ours, theirs = _terms(hook, name), _terms(live, name)
    added = {term: value for term, value in theirs.items() if term not in own_terms and term not in ours}
    if not added:
        return {name: {}} if theirs and not hook.get(name) else {}
    if theirs.keys() == ours.keys() | added.keys():
        return {name: live[name]}
    expressions = [value for value in (ours | added).values() if isinstance(value, dict)]
    labels: Json = dict(value for value in (added | ours).values() if isinstance(value, tuple))
    return {name: {"matchExpressions": expressions, "matchLabels": labels}}


def _terms(hook: Json, name: str) -> dict[str, Any]:
    """Returns each expression and each label of a selector by its digest."""
    selector, terms = map_at(hook, name), {}
    listed = selector.get("matchExpressions")
    for term in map(map_at, listed if isinstance(listed, list) else ()):
        meaning = term.get("key"), term.get("operator"), term.get("values") or []
        terms[digest([hook.get("name"), name, *meaning], 12)] = term
    labels = map_at(selector, "matchLabels").items()
    return terms | {digest([hook.get("name"), name, *label], 12): label for label in labels}


def _webhooks(obj: Json) -> Iterator[Json]:
    return map(map_at, obj["webhooks"] if isinstance(obj.get("webhooks"), list) else ())
