"""Brings back an object that is applied while Landscaper holds up its deletion.

That is a root Installation, a Fleet or a Module, or a Target or its Secret that waits for an uninstall.
"""

from contextlib import suppress

from landscaper.api import names
from landscaper.api.meta.base import Json, Kind
from landscaper.apply.wait.watch import Progress, wait_until_gone
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import Conflict, NotFound

_KINDS = ("Installation", "Fleet", "Module")


def is_top_level(kind: Kind) -> bool:
    return kind.group == names.GROUP and kind.name in _KINDS


def can_make_way(kind: Kind, live: Json) -> bool:
    """Whether the object is being deleted, and can be replaced."""
    return "deletionTimestamp" in live["metadata"] and (is_top_level(kind) or _is_only_in_use(live))


async def make_way(client: Client, kind: Kind, live: Json, progress: Progress) -> None:
    """Lets the object go without an uninstall. The caller then creates it again."""
    key, uid = key_of(live), live["metadata"]["uid"]
    change: Json = {"annotations": {names.RESTORE: "true"}}
    if _is_only_in_use(live):
        # It must stay if it cannot be made again, as in a namespace that is being deleted.
        with suppress(Conflict):
            await client.dry_run().create(kind, live | {"metadata": key._asdict()})
        change = {"finalizers": None}
    with suppress(NotFound, Conflict):
        await client.patch(kind, key, {"metadata": {"uid": uid} | change})
    await wait_until_gone(client, {(kind, key): uid}, progress)


def _is_only_in_use(live: Json) -> bool:
    return bool(live["metadata"].get("finalizers") == [names.IN_USE_FINALIZER])
