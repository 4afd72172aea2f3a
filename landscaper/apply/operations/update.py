"""Brings a live object to its manifest. Jobs, drift repair and previews all update through this module."""

from dataclasses import dataclass, replace

from landscaper.api import names
from landscaper.api.meta.base import Json, Key, Kind
from landscaper.apply.model import fields
from landscaper.apply.model.desired import Desired, Owner
from landscaper.apply.model.inventory import Identity, Inventory
from landscaper.apply.model.managers import CONTROLLER_MANAGER, Managers, with_entries
from landscaper.apply.model.marks import MERGE, has_mark
from landscaper.apply.model.options import ApplyOptions
from landscaper.apply.model.webhook_selectors import with_added_terms
from landscaper.apply.operations.write import Write, merge_patch, with_managers
from landscaper.base.values import merged
from landscaper.formats.diff import Difference, differences
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import Forbidden, NotFound

_AUTOSCALER = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
_SET_BY_SERVER = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp")


def as_finished(desired: Desired) -> Desired:
    """Returns the object as a finished job leaves it, which includes `patchAfterDeployment`."""
    patch = desired.manifest.patch_after_deployment
    return replace(desired, body=merged(desired.body, patch)) if patch else desired


@dataclass(frozen=True)
class Updater:
    client: Client
    owner: Owner
    options: ApplyOptions
    inventory: Inventory

    def dry_run(self) -> "Updater":
        return replace(self, client=self.client.dry_run())

    async def read(self, desired: Desired) -> Json | None:
        """Returns the live object to update, less the claim of an autoscaler that is gone or going."""
        if not (live := await self.client.get(desired.kind, desired.key)):
            return None
        claims = [entry for entry in fields.autoscalers_of(live) if entry["manager"] == CONTROLLER_MANAGER]
        if not claims or await self._has_autoscaler(desired.kind, desired.key):
            return live
        entries = [entry for entry in live["metadata"]["managedFields"] if entry not in claims]
        return with_entries(live, entries)

    async def is_autoscaled(self, desired: Desired, live: Json) -> bool:
        """Whether the manifest leaves `replicas` to an autoscaler, and the default would take pods away."""
        ours, theirs = desired.body.get("spec"), live.get("spec")
        if not isinstance(ours, dict) or not isinstance(theirs, dict) or ours.get("replicas") is not None:
            return False
        if not isinstance(theirs.get("replicas"), int) or theirs["replicas"] <= 1:
            return False
        return desired.autoscaled_alongside or await self._has_autoscaler(desired.kind, desired.key)

    async def _has_autoscaler(self, kind: Kind, key: Key) -> bool:
        try:
            autoscalers = await self.client.list_all(_AUTOSCALER, key.namespace)
        except (Forbidden, NotFound):
            return True
        dropped = {entry.identity for entry in self.inventory.dropped}
        targets = (
            autoscaler["spec"]["scaleTargetRef"]
            for autoscaler in autoscalers
            if Identity(_AUTOSCALER.group, _AUTOSCALER.name, *key_of(autoscaler)) not in dropped
        )
        return any((target["kind"], target["name"]) == (kind.name, key.name) for target in targets)

    async def update(
        self, desired: Desired, live: Json, *, if_unchanged: bool = True, removes_leftovers: bool = True
    ) -> Json:
        """Writes the wanted fields.

        Raises Conflict if the object has changed since `live` was read. Without `if_unchanged`, it does so
        only if that could matter.
        """
        live = await with_managers(self.client, desired.kind, live, self.owner.manager)
        # An autoscaler owns `replicas` only once it has scaled. Until then, the item must hold the field.
        if not fields.autoscalers_of(live) and await self.is_autoscaled(desired, live):
            desired = replace(desired, body=fields.with_replicas_of(live, desired.body))
        body, adopts = self.wanted_of(desired, live), Owner.of(live) != self.owner
        # The precondition also makes the write fail if another item has taken the object in the meantime.
        if_unchanged = if_unchanged or adopts
        if self.options.merges or desired.is_never_updated:
            version = {"resourceVersion": live["metadata"]["resourceVersion"]} if if_unchanged else {}
            patch = body | {"metadata": body["metadata"] | version}
            return await merge_patch(self.client, desired.kind, desired.key, patch, self.owner.manager)
        removes_leftovers = removes_leftovers and not has_mark(MERGE, body, live)
        write = Write(self.client, desired.kind, body, self.owner.manager, removes_leftovers, adopts)
        return await write.over(live, if_unchanged)

    def wanted_of(self, desired: Desired, live: Json) -> Json:
        """Returns the fields that an update sets."""
        mark, managers = {"metadata": self.owner.marked({})}, Managers(live, self.owner.manager)
        if desired.is_never_updated:
            return mark
        body = fields.without_ignored_fields(desired.body, live, self.options.ignore_fields)
        if self.options.update_strategy == "merge":
            return merged(fields.missing_from(live, body), mark)
        body = fields.without_filled_in_fields(body, managers)
        if desired.entry.selector_terms is None:
            return body
        known = (entry for entry in self.inventory.entries if entry.identity == desired.entry.identity)
        return with_added_terms(body, managers, next((entry.selector_terms for entry in known), None))


def changed_fields(before: Json | None, after: Json | None) -> list[Difference]:
    return list(differences(_content(before), _content(after)))


def content_without_marks(obj: Json | None) -> Json | None:
    """Returns the part of an object that a diff shows.

    kubectl's last-applied annotation is left out, because it is a second copy of the object, including a
    Secret's data.
    """
    marks = {"labels": {names.MANAGED: None}, "annotations": {names.ITEM: None, names.LAST_APPLIED: None}}
    unnamed = {"apiVersion": None, "kind": None, "metadata": marks | {"name": None, "namespace": None}}
    if not obj:
        return None
    content = merged(_content(obj) or {}, unnamed)
    return dict(
        content, metadata={name: value for name, value in content["metadata"].items() if value} or None
    )


def _content(obj: Json | None) -> Json | None:
    if not obj:
        return None
    metadata = {name: value for name, value in obj["metadata"].items() if name not in _SET_BY_SERVER}
    # An object that an earlier release applied lacks this annotation until its next job. That is no drift.
    if names.KEPT in (metadata.get("annotations") or {}):
        metadata = merged(metadata, {"annotations": {names.KEPT: None}})
    return {name: value for name, value in obj.items() if name != "status"} | {"metadata": metadata}
