"""The client and the callbacks that applying and deleting get from their job."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from landscaper.apply.model.desired import Owner
from landscaper.apply.model.inventory import Identity
from landscaper.apply.wait.watch import Progress
from landscaper.kube.client import Client

_HOLDS_DATA = {
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("cluster.x-k8s.io", "Cluster"),
}
_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Context:
    client: Client
    owner: Owner
    progress: Progress
    approve_removal: Callable[[str], Awaitable[None]]
    is_claimed: Callable[[Owner, Identity], Awaitable[bool]]
    """Returns whether the given other item still wants the object."""
    other_cluster: Callable[[str], Awaitable[Client]]

    async def guard(self, to_delete: list[Identity], verb: str = "deleting") -> None:
        """Waits for approval if any of the objects is of a kind that holds data."""
        if risky := sorted(str(each) for each in to_delete if (each.group, each.kind) in _HOLDS_DATA):
            more = f" and {len(risky) - _NAMES_SHOWN} more" if len(risky) > _NAMES_SHOWN else ""
            await self.approve_removal(f"{verb} {', '.join(risky[:_NAMES_SHOWN])}{more} would destroy data")
