"""The single write that brings a live object back to its manifest. Drift repair and previews use it."""

from landscaper.api import names
from landscaper.api.meta.base import Json
from landscaper.apply.model import fields
from landscaper.apply.model.desired import Desired, Owner
from landscaper.apply.model.options import ApplyOptions
from landscaper.formats.diff import Difference, differences
from landscaper.formats.values import merged
from landscaper.kube.client import Client

_SET_BY_SERVER = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp")


def final_body(desired: Desired) -> Json:
    """Returns the object as a finished job leaves it, which includes `patchAfterDeployment`."""
    return merged(desired.body, desired.manifest.patch_after_deployment or {})


async def update(client: Client, owner: Owner, options: ApplyOptions, desired: Desired, live: Json) -> Json:
    """Writes the wanted fields. Raises Conflict if the object has changed since `live` was read."""
    body = wanted_of(owner, options, desired, live)
    version = {"resourceVersion": live["metadata"]["resourceVersion"]}
    body = body | {"metadata": body["metadata"] | version}
    if options.merges or desired.manifest.policy == "immutable":
        return await client.patch(desired.kind, desired.key, body, manager=owner.manager)
    return await client.apply(desired.kind, body, owner.manager)


def wanted_of(owner: Owner, options: ApplyOptions, desired: Desired, live: Json) -> Json:
    """Returns the fields that an update sets."""
    mark = {"metadata": owner.marked({})}
    if desired.manifest.policy == "immutable":
        return mark
    body = fields.without_ignored_fields(final_body(desired), live, options.ignore_fields)
    if options.update_strategy == "merge":
        return merged(fields.missing_from(live, body), mark)
    return body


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
