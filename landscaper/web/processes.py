"""Finds which of Landscaper's processes are not running, so that their reports may be outdated."""

from collections.abc import Iterable

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.meta.base import Json, utc_now
from landscaper.engine.core.landscape import Landscape
from landscaper.runtime.shards import running_since


def stopped_processes(leases: Iterable[Json], landscape: Landscape) -> frozenset[tuple[str, str]]:
    """Returns each with every namespace that depends on it. For the controller, the namespace is empty."""
    stopped = {name for name, since in running_since(leases, utc_now()).items() if not since}
    found = {("the controller", "")} if "controller" in stopped else set()
    # A deployer that was removed leaves its Lease behind.
    for item in landscape.stores[DeployItem].objects.values() if stopped else ():
        deployer = item.status.deployer
        if deployer and item.status.health and f"deployer-{deployer.identity}" in stopped:
            found.add((f"the deployer {deployer.name}", item.key.namespace))
    return frozenset(found)
