"""Sends a merge patch whose content comes from a manifest, and keeps the object out of the error.

If the patched object cannot be decoded, the API server quotes all of it, including a Secret's data.
"""

from landscaper.api.meta.base import Json, Key, Kind
from landscaper.kube.client import Client
from landscaper.kube.errors import Invalid

WHOLE_OBJECT = "patch"
"""The field of the cause that quotes the patched object."""


async def merge_patch(client: Client, kind: Kind, key: Key, patch: Json, manager: str = "") -> Json:
    try:
        return await client.patch(kind, key, patch, manager=manager)
    except Invalid as error:
        if all(cause.field != WHOLE_OBJECT for cause in error.causes):
            raise
        refusal = Invalid("the patch has a value of the wrong type or format", error.status, error.reason)
    # An apply of the same fields fails for the same reason, and its error does not quote the live object.
    given = patch.get("metadata")
    metadata = (given if isinstance(given, dict) else {}) | key._asdict()
    trial = patch | {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    await client.dry_run().apply(kind, trial, manager)
    raise refusal
