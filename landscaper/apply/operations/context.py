"""The client and the callbacks that applying and deleting get from their job."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from landscaper.apply.model.desired import Owner
from landscaper.apply.model.inventory import Identity
from landscaper.apply.wait.pod_output import Log
from landscaper.kube.client import Client
from landscaper.runtime.watch import Progress


@dataclass(frozen=True)
class Context:
    client: Client
    owner: Owner
    progress: Progress
    log: Log
    approve_removal: Callable[[str, list[str]], Awaitable[None]]
    """Takes a summary, and the list of what would go."""
    is_claimed: Callable[[Owner, Identity], Awaitable[bool]]
    """Returns whether the given other item manages the object, and is not about to give it up."""
    is_wanted: Callable[[Owner, Identity], Awaitable[bool]]
    """Returns whether the given other item manages or shares the object, and is not being removed."""
    other_cluster: Callable[[str], Awaitable[Client]]
