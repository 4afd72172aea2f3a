"""Brings back a root Installation, a Fleet or a Module that is applied while it is being deleted."""

from contextlib import suppress

from landscaper.api import names
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.wait.watch import Progress, wait_until_gone
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import Conflict, NotFound

_KINDS = ("Installation", "Fleet", "Module")


def is_top_level(kind: Kind) -> bool:
    return kind.group == names.GROUP and kind.name in _KINDS


async def make_way(client: Client, kind: Kind, live: Json, progress: Progress) -> None:
    """Has the controller let the object go without an uninstall. The caller then creates it again."""
    uid = live["metadata"]["uid"]
    patch = {"metadata": {"uid": uid, "annotations": {names.RESTORE: "true"}}}
    with suppress(NotFound, Conflict):
        await client.patch(kind, key_of(live), patch)
    await wait_until_gone(client, {(kind, key_of(live)): uid}, progress)
